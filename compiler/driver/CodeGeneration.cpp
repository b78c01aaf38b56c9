// Kernels are dealt out to shards, each of which becomes an object on some thread. The first also
// holds the weights and the descriptor.
#include "compiler/driver/CodeGeneration.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/codegen/host/Abi.h"
#include "compiler/codegen/llvm/Backend.h"
#include "compiler/codegen/model/WeightsFile.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Extern.h"
#include "compiler/emit/ObjectSizes.h"

#include "llvm/Support/Parallel.h"

#include <mutex>
#include <set>

namespace tenon {
namespace {

/// A shard has a fixed cost, and any more than one have that of starting the linker.
constexpr size_t kernelsPerShard = 4, minKernelsToShard = 10, maxShards = 64;

/// How many kernel variants become machine code.
size_t countJobs(const Model &model) {
  return model.isOnGpu ? 0 : model.kernels.size() * model.targets.size();
}

struct Shard {
  /// Holds every `count`-th kernel variant, from `number` on.
  size_t number = 0, count = 1;

  template <typename Visit>
  void forEachKernel(const Model &model, Visit visit) const {
    size_t variants = model.targets.size();
    for (size_t job = number; job < countJobs(model); job += count)
      if (!findExtern(model.kernels[job / variants]))
        visit(model.kernels[job / variants], model.targets[job % variants],
              model.getKernelSymbol(job / variants, job % variants));
  }
};

mlir::OwningOpRef<ModuleOp> emitLoops(const Model &model, Shard shard) {
  FuncOp function = model.entries[0].function;
  mlir::OwningOpRef<ModuleOp> module =
      ModuleOp::create(mlir::UnknownLoc::get(function.getContext()));
  shard.forEachKernel(model, [&](FuncOp kernel, const Target &target, const std::string &symbol) {
    emitKernel(*module, symbol, kernel, model.symbols, target);
  });
  return module;
}

llvm::Expected<std::unique_ptr<llvm::Module>>
emitLlvm(const Model &model, Shard shard, StringRef weightsPath, llvm::LLVMContext &context) {
  auto module = translateKernels(*emitLoops(model, shard), model.targets[0].triple, context);
  if (!module)
    return module;
  shard.forEachKernel(model, [&](FuncOp, const Target &target, const std::string &symbol) {
    llvm::Function *kernel = (*module)->getFunction(symbol);
    setTarget(*kernel, target);
    if (shard.count == 1)
      kernel->setLinkage(llvm::GlobalValue::InternalLinkage);
    else
      kernel->setVisibility(llvm::GlobalValue::HiddenVisibility);
  });
  if (shard.number == 0)
    emitAbi(**module, model, weightsPath);
  optimizeModule(**module);
  setAbi(**module, model.abi);
  return module;
}

llvm::Expected<ScratchFile> generateShard(const Model &model, Shard shard, StringRef weightsPath,
                                          StackFrames &frames) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  auto module = emitLlvm(model, shard, weightsPath, context);
  if (!module)
    return module.takeError();
  return ScratchFile::create([&](llvm::raw_pwrite_stream &stream) {
    return emitMachineCode(**module, stream, /*asText=*/false, model.targets,
                           model.isFirmware() ? &frames : nullptr);
  });
}

size_t countShards(const Model &model) {
  size_t jobs = countJobs(model);
  // Only ELF has a linker that merges objects into an object.
  if (jobs < minKernelsToShard || !model.targets[0].triple.isOSBinFormatELF())
    return 1;
  return std::min(llvm::divideCeil(jobs, kernelsPerShard), maxShards);
}

llvm::Error writeEmbeddedWeights(const Model &model, llvm::raw_ostream &stream) {
  if (model.weightsHeader)
    return llvm::Error::success();
  if (llvm::Error error = checkEmbeddable(model.weights))
    return error;
  model.weights.write(stream);
  // The assembler is about to hold the weights twice, and an empty module uses none of ours.
  FuncOp function = model.entries[0].function;
  releaseUnusedWeights(*mlir::OwningOpRef(ModuleOp::create(function.getLoc())));
  return llvm::Error::success();
}

} // namespace

llvm::Expected<Code> generateCode(const Model &model, const PipelineOptions &options) {
  llvm::Expected<ScratchFile> weights = ScratchFile::create(
      [&](llvm::raw_ostream &stream) { return writeEmbeddedWeights(model, stream); });
  if (!weights)
    return weights.takeError();

  size_t count = countShards(model), done = 0;
  std::vector<std::optional<llvm::Expected<ScratchFile>>> shards(count);
  std::vector<StackFrames> frames(count);
  std::mutex progressMutex;
  auto generate = [&](size_t number) {
    shards[number].emplace(
        generateShard(model, {number, count}, weights->getPath(), frames[number]));
    std::scoped_lock lock(progressMutex);
    if (options.progress)
      options.progress("generating code", ++done, count);
  };
  count == 1 ? generate(0) : llvm::parallelFor(0, count, generate);

  // A full disk fails every shard, and is told once.
  std::set<std::string> faults;
  std::vector<ScratchFile> objects;
  for (auto &shard : shards)
    if (*shard)
      objects.push_back(std::move(**shard));
    else
      faults.insert(llvm::toString(shard->takeError()));
  if (!faults.empty())
    return llvm::createStringError(llvm::join(faults, "\n"));
  for (StackFrames &more : llvm::drop_begin(frames))
    frames[0].merge(more);
  Code code{.objects = std::move(objects)};
  if (model.isFirmware())
    code.stackSize =
        findStackSize(frames[0], model.targets[0].triple, !model.interface.states.empty());
  return code;
}

llvm::Expected<FirmwareSizes> measureFirmware(const Model &model, const PipelineOptions &options) {
  llvm::Expected<Code> code = generateCode(model, options);
  if (!code)
    return code.takeError();
  llvm::Expected<ObjectSizes> sizes = measureObjects(code->objects);
  if (!sizes)
    return sizes.takeError();
  FirmwareSizes firmware{.flash =
                             sizes->total + (model.weightsHeader ? model.weights.getSize() : 0),
                         .stack = code->stackSize};
  for (unsigned kernel : llvm::seq(model.kernels.size()))
    firmware.kernels.push_back(sizes->symbols.lookup(model.getKernelSymbol(kernel, 0)));
  return firmware;
}

llvm::Error printCode(const Model &model, CodeForm form, llvm::raw_ostream &stream) {
  if (form == CodeForm::Source) {
    gpu::Sources sources = gpu::printSources(model.module);
    stream << sources.prelude << llvm::join(sources.kernels, "\n");
    return llvm::Error::success();
  }
  if (form == CodeForm::Loops && model.isOnGpu) {
    for (FuncOp shader : gpu::getShaders(model.module))
      stream << shader << '\n';
    return llvm::Error::success();
  }
  if (form == CodeForm::Loops) {
    emitLoops(model, Shard())->print(stream);
    stream << '\n';
    return llvm::Error::success();
  }
  llvm::LLVMContext context;
  auto module = emitLlvm(model, Shard(), model.interface.name + ".weights", context);
  if (!module)
    return module.takeError();
  if (form == CodeForm::LlvmIr) {
    stream << **module;
    return llvm::Error::success();
  }
  llvm::buffer_ostream buffered(stream);
  return emitMachineCode(**module, buffered, /*asText=*/true, model.targets);
}

} // namespace tenon
