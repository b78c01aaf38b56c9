// An engine refuses a whole binary for one instruction that it lacks, so relaxed SIMD is no variant
// of the kernels but a second binary. Both follow one schedule, and so share their weights.
#include "compiler/driver/Web.h"

#include "compiler/codegen/model/WeightsFile.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/CodeGeneration.h"
#include "compiler/emit/web/Binary.h"
#include "compiler/emit/web/Script.h"

#include "tenon/abi.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/Compression.h"
#include "llvm/Support/Path.h"

namespace tenon {
namespace {

/// They are one allocation, which a 32-bit C library keeps under 2 GiB.
constexpr int64_t maxWeightsBytes = 2'000'000'000;

llvm::Error refuseUnsuitable(ModuleOp module, const PipelineOptions &options) {
  bool hasTarget = getStage(module) >= Stage::Layout;
  StringRef triple = hasTarget ? getTarget(module).getTriple() : options.target.triple;
  if (llvm::Triple(llvm::Triple::normalize(triple)).getArch() != llvm::Triple::wasm32)
    return makeError("a .mjs runs WebAssembly; {0} --target wasm32-wasip1",
                     hasTarget ? "save the stage again with" : "give it");
  if ((hasTarget ? getDevice(module) : options.target.device) == Device::OpenCl)
    return makeError("the web has no OpenCL; for a .mjs use --device webgpu, or leave it out");
  ExternOp last;
  module.walk([&](ExternOp call) { last = call; });
  if (last)
    return llvm::createStringError(
        blameNode(last.getLoc(), "a .mjs cannot call the C function " + last.getFunction() +
                                     "; define the operator by a graph, or write a .o"));
  return checkHasWebRuntime();
}

llvm::Error refuseUnsuitable(const Model &model) {
  if (model.interface.gradient)
    return makeError("a .mjs cannot train; save the stage again without --grad");
  if (model.weights.getSize() > maxWeightsBytes)
    return makeError("the weights take {0:F2} GB, but WebAssembly has room for 2 GB of them; try "
                     "--quantize int4",
                     double(model.weights.getSize()) / 1e9);
  return checkWebNames(model.interface);
}

llvm::Expected<std::string> generateBinary(const Model &model, const PipelineOptions &options) {
  llvm::Expected<Code> code = generateCode(model, options);
  if (!code)
    return code.takeError();
  return linkWebBinary(code->objects, model.interface.name);
}

} // namespace

llvm::Error compileForWeb(ModuleOp module, PipelineOptions options, StringRef path,
                          OutputFiles &files) {
  if (llvm::Error error = refuseUnsuitable(module, options))
    return error;
  options.hasWeightsFile = true;
  llvm::Expected<Model> model = schedule(module, options);
  if (llvm::Error error = model ? refuseUnsuitable(*model) : model.takeError())
    return error;

  std::string binary, relaxed;
  if (llvm::Error error = generateBinary(*model, options).moveInto(binary))
    return error;
  if (Target &cpu = model->targets[0]; !model->isOnGpu && cpu.name == "baseline" &&
                                       llvm::is_contained(options.target.cpus, "portable")) {
    // `hasFma` stays false: a relaxed multiply-add may round twice, which suits sums of products
    // but not the math functions that count on one rounding.
    cpu.features += ",+relaxed-simd";
    if (llvm::Error error = generateBinary(*model, options).moveInto(relaxed))
      return error;
  }

  std::string stem = llvm::sys::path::stem(path).str();
  WebPackage package{
      .binaryFile = stem + ".wasm",
      .relaxedFile = relaxed.empty() ? "" : stem + ".relaxed.wasm",
      .weightsFile = stem + ".weights",
      .weightsFileSize = int64_t(sizeof(tenon_weights_header)) + model->weights.getSize(),
      .identity = llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(binary))),
      .isOnGpu = model->isOnGpu};
  Interface interface = model->interface.withoutTwins();
  stampWebBinary(binary, package.identity, model->targets[0].name);
  stampWebBinary(relaxed, package.identity, "relaxed");
  // The text of shaders shrinks tenfold, and not every server compresses what it sends.
  if (model->isOnGpu && llvm::compression::zlib::isAvailable()) {
    SmallVector<uint8_t, 0> packed;
    llvm::compression::zlib::compress(llvm::arrayRefFromStringRef(binary), packed,
                                      llvm::compression::zlib::BestSizeCompression);
    binary = llvm::toStringRef(packed);
    package.binaryFile += ".zlib";
  }
  const std::pair<std::string, std::function<void(llvm::raw_ostream &)>> writers[] = {
      {stem + ".mjs", [&](auto &stream) { writeWebScript(interface, package, stream); }},
      {stem + ".d.mts", [&](auto &stream) { writeWebTypes(interface, package, stream); }},
      {package.binaryFile, [&](auto &stream) { stream << binary; }},
      {package.relaxedFile, [&](auto &stream) { stream << relaxed; }},
      {package.weightsFile, [&](auto &stream) { writeWeightsFile(*model, stream); }}};
  StringRef folder = path.drop_back(llvm::sys::path::filename(path).size());
  for (const auto &[name, write] : writers) {
    if (name.empty())
      continue;
    if (llvm::Error error = files.write(folder.str() + name, [&](llvm::raw_ostream &stream) {
          write(stream);
          return llvm::Error::success();
        }))
      return error;
  }
  return llvm::Error::success();
}

} // namespace tenon
