// Optimizes LLVM IR and turns it into machine code.
#include "compiler/codegen/llvm/Backend.h"

#include "compiler/codegen/llvm/MachineCode.h"
#include "compiler/target/Backends.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"

namespace tenon {
namespace {

/// Loops arrive vectorized and unrolled, so what is left is to share and hoist address arithmetic
/// and constants. Instruction selection does the rest.
constexpr llvm::StringLiteral pipeline = "always-inline,"
                                         "function(lower-expect,sroa,early-cse,simplifycfg,"
                                         "instcombine<no-verify-fixpoint>,"
                                         "loop-mssa(loop-rotate,licm),"
                                         "early-cse,simplifycfg),"
                                         "globaldce";

/// Keeps errors, at which LLVM's default handler would exit.
struct ErrorCollector : llvm::DiagnosticHandler {
  explicit ErrorCollector(std::string &errors) : errors(errors) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &diagnostic) override {
    if (diagnostic.getSeverity() == llvm::DS_Error) {
      llvm::raw_string_ostream stream(errors);
      llvm::DiagnosticPrinterRawOStream printer(stream);
      diagnostic.print(printer);
    }
    return true;
  }

  std::string &errors;
};

llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const llvm::Triple &triple, llvm::ArrayRef<Target> variants,
              const llvm::TargetOptions &options) {
  llvm::Expected<const llvm::Target *> backend = findBackend(triple);
  if (!backend)
    return backend.takeError();
  // On Arm and RISC-V a named CPU may lack some of the baseline, and decides the calling convention
  // and the attributes that the linker checks.
  bool followsCpu =
      variants.size() == 1 && (triple.isARM() || triple.isThumb() || triple.isRISCV());
  // There a program is linked for one address, and constants that need relocating would take RAM.
  bool isStatic = triple.isOSUnknown() || triple.isWasm();
  Target whole = followsCpu ? variants[0] : getBaselineTarget(triple);
  return std::unique_ptr<llvm::TargetMachine>((*backend)->createTargetMachine(
      triple, whole.cpu, whole.features, options,
      isStatic ? llvm::Reloc::Static : llvm::Reloc::PIC_,
      // Its default reaches only the lowest 2 GB, and boards have their memory above that.
      triple.isRISCV64() && isStatic ? std::optional(llvm::CodeModel::Medium) : std::nullopt));
}

} // namespace

llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createTargetMachine(const llvm::Triple &triple) {
  return createMachine(triple, {}, {});
}

void setTarget(llvm::Function &function, const Target &target) {
  function.addFnAttr("target-cpu", target.cpu);
  function.addFnAttr("tune-cpu", target.tuneCpu);
  function.addFnAttr("target-features", target.features);
  if (target.triple.isX86())
    function.addFnAttr("prefer-vector-width", std::to_string(target.vectorBytes * 8));
  function.setDoesNotThrow();
}

void optimizeModule(llvm::Module &module) {
  auto machine = llvm::cantFail(createTargetMachine(module.getTargetTriple()));
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get());
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(components);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

llvm::Error emitMachineCode(llvm::Module &module, llvm::raw_pwrite_stream &stream, bool asText,
                            llvm::ArrayRef<Target> variants) {
  std::string errors;
  if (llvm::raw_string_ostream errorStream(errors); llvm::verifyModule(module, &errorStream))
    return llvm::createStringError("internal error: invalid LLVM IR: " + errors);

  llvm::TargetOptions options;
  // Text then keeps an .incbin directive, instead of spelling out the bytes that it names.
  options.DisableIntegratedAS = asText;
  options.MCOptions.AsmVerbose = asText;
  auto machine = createMachine(module.getTargetTriple(), variants, options);
  if (!machine)
    return machine.takeError();
  module.setDataLayout((*machine)->createDataLayout());
  if ((*machine)->isPositionIndependent())
    module.setPICLevel(llvm::PICLevel::BigPIC);
  for (llvm::Function &function : module) {
    function.setDoesNotThrow();
    // Profilers and crash reporters walk the stack by these tables. Firmware has neither, nor the
    // room.
    if (const llvm::Triple &triple = module.getTargetTriple();
        !triple.isOSUnknown() && !triple.isWasm())
      function.setUWTableKind(llvm::UWTableKind::Async);
  }

  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(module.getTargetTriple()));
  auto kind = asText ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  if ((*machine)->addPassesToEmitFile(passes, stream, nullptr, kind))
    return llvm::createStringError("LLVM cannot write object files for the target \"" +
                                   module.getTargetTriple().str() + "\"");

  llvm::LLVMContext &context = module.getContext();
  std::unique_ptr<llvm::DiagnosticHandler> previous = context.getDiagnosticHandler();
  context.setDiagnosticHandler(std::make_unique<ErrorCollector>(errors));
  passes.run(module);
  context.setDiagnosticHandler(std::move(previous));
  if (!errors.empty())
    return llvm::createStringError("cannot write machine code: " + llvm::StringRef(errors).trim());
  return llvm::Error::success();
}

} // namespace tenon
