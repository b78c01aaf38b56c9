// Checks the ops that the back end lowers, the objects that it writes and the errors that it gives.
#include "compiler/codegen/llvm/Backend.h"
#include "test/unit/Catch.h"
#include "test/unit/scalar/Kernels.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileUtilities.h"

namespace tenon::test {
namespace {

using llvm::cantFail;
using llvm::StringRef;

llvm::Expected<std::unique_ptr<llvm::Module>> translate(StringRef text,
                                                        llvm::LLVMContext &context) {
  mlir::DialectRegistry registry;
  registerBackend(registry);
  mlir::MLIRContext mlirContext(registry);
  mlirContext.loadAllAvailableDialects();
  auto kernels = mlir::parseSourceString<mlir::ModuleOp>(text, &mlirContext);
  REQUIRE(kernels);
  return translateKernels(*kernels, getTarget("", "baseline").triple, context);
}

llvm::Expected<std::string> emit(llvm::Module &module, bool asText = false) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (llvm::Error error = emitMachineCode(module, stream, asText))
    return error;
  return std::string(bytes);
}

llvm::Expected<std::string> assemble(const llvm::Twine &assembly, bool asText = false) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = cantFail(translate("module {}", context));
  module->appendModuleInlineAsm(assembly.str());
  return emit(*module, asText);
}

} // namespace

TEST_CASE("the vector ops that kernels use run at an odd length") {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = cantFail(translate(R"(
    llvm.func @kernel(%data: !llvm.ptr, %count: i64) -> f32 {
      %indices = vector.step : vector<3xindex>
      %lanes = arith.index_cast %indices : vector<3xindex> to vector<3xi64>
      %counts = vector.broadcast %count : i64 to vector<3xi64>
      %mask = arith.cmpi slt, %lanes, %counts : vector<3xi64>
      %ones = arith.constant dense<1.0> : vector<3xf32>
      %x = llvm.intr.masked.load %data, %mask, %ones {alignment = 4 : i32}
          : (!llvm.ptr, vector<3xi1>, vector<3xf32>) -> vector<3xf32>
      %first = vector.extract %x[0] : f32 from vector<3xf32>
      %single = vector.from_elements %first : vector<1xf32>
      %firsts = vector.broadcast %single : vector<1xf32> to vector<3xf32>
      %reversed = vector.shuffle %x, %x [2, 1, 0] : vector<3xf32>, vector<3xf32>
      %changed = vector.insert %first, %reversed[1] : f32 into vector<3xf32>
      %y = vector.fma %x, %firsts, %changed : vector<3xf32>
      %sum = vector.reduction <add>, %y : vector<3xf32> into f32
      llvm.return %sum : f32
    })",
                                                            context));
  optimizeModule(*module);
  auto jit = cantFail(llvm::orc::LLJITBuilder().create());
  cantFail(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(cantFail(emit(*module)))));
  auto *kernel = cantFail(jit->lookup("kernel")).toPtr<float(const float *, int64_t)>();
  const float data[] = {2, 5};
  CHECK(kernel(data, 2) == (2 * 2 + 1) + (5 * 2 + 2) + (1 * 2 + 2));
}

TEST_CASE("an op that cannot be lowered is an error that names it") {
  llvm::LLVMContext context;
  auto module = translate(R"(
    llvm.func @kernel(%x: f32) -> f32 {
      %y = math.erf %x : f32
      llvm.return %y : f32
    })",
                          context);
  CHECK(StringRef(llvm::toString(module.takeError())).contains("math.erf"));
}

TEST_CASE("an object is reproducible, with an unwind table and no executable stack") {
  Signature signature{Function::Pow, ElementType::F64};
  Target target = getTarget("x86_64-linux-gnu", "avx2");
  std::string bytes = compileKernels(signature, target);
  CHECK((bytes == compileKernels(signature, target)));

  llvm::StringSet<> sections;
  auto object = cantFail(llvm::object::ObjectFile::createObjectFile({bytes, "kernels"}));
  for (const llvm::object::SectionRef &section : object->sections())
    sections.insert(cantFail(section.getName()));
  CHECK(sections.contains(".note.GNU-stack"));
  CHECK(sections.contains(".eh_frame"));
}

TEST_CASE("an included file goes into an object, and stays a directive in text") {
  llvm::SmallString<128> path;
  int descriptor = 0;
  REQUIRE_FALSE(llvm::sys::fs::createTemporaryFile("tenon", "bin", descriptor, path));
  llvm::FileRemover remover(path);
  llvm::raw_fd_ostream(descriptor, /*shouldClose=*/true) << "some weights";

  std::string directive = (".incbin \"" + path + "\"").str();
  CHECK(StringRef(cantFail(assemble(directive))).contains("some weights"));
  CHECK(StringRef(cantFail(assemble(directive, /*asText=*/true))).contains(directive));
}

TEST_CASE("an error in LLVM is returned") {
  std::string message = llvm::toString(assemble(".incbin \"missing.bin\"").takeError());
  CHECK(StringRef(message).contains("missing.bin"));
}

} // namespace tenon::test
