// Kernels are dealt out to shards, each of which becomes an object on some thread. The first also
// holds the weights and the descriptor. A linker merges them.
#include "compiler/driver/CodeGeneration.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/gpu/Shaders.h"
#include "compiler/dialect/Constants.h"
#include "compiler/emit/Abi.h"
#include "compiler/emit/Backend.h"
#include "compiler/emit/Files.h"
#include "compiler/emit/Link.h"
#include "compiler/emit/WeightsFile.h"

#include "llvm/Support/Parallel.h"

#include <mutex>

namespace tenon {
namespace {

/// A shard has a fixed cost, and any more than one have that of starting the linker.
constexpr size_t kernelsPerShard = 4, minKernelsToShard = 10, maxShards = 64;

/// How many kernel variants become machine code.
size_t countJobs(const Model &model) {
  return model.shaders ? 0 : model.kernels.size() * model.targets.size();
}

struct Shard {
  /// Holds every `count`-th kernel variant, from `number` on.
  size_t number = 0, count = 1;

  template <typename Visit>
  void forEachKernel(const Model &model, Visit visit) const {
    size_t variants = model.targets.size();
    for (size_t job = number; job < countJobs(model); job += count)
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
  return module;
}

llvm::Error writeShard(const Model &model, Shard shard, StringRef weightsPath, StringRef path) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  auto module = emitLlvm(model, shard, weightsPath, context);
  if (!module)
    return module.takeError();
  return writeFile(path, path, [&](llvm::raw_pwrite_stream &stream) {
    return emitMachineCode(**module, stream, /*asText=*/false, model.targets);
  });
}

} // namespace

llvm::Error writeObject(const Model &model, const PipelineOptions &options, StringRef path) {
  if (llvm::Error error = model.weightsHeader ? writeWeightsFile(model, options.weightsPath)
                                              : checkEmbeddable(model.weights))
    return error;
  llvm::Expected<TemporaryFile> weights = TemporaryFile::create("bin");
  if (!weights)
    return weights.takeError();
  if (!model.weightsHeader)
    if (llvm::Error error =
            writeFile(weights->getPath(), weights->getPath(), [&](llvm::raw_ostream &stream) {
              model.weights.write(stream);
              return llvm::Error::success();
            }))
      return error;
  // The assembler is about to hold the weights twice, and an empty module uses none of ours.
  FuncOp function = model.entries[0].function;
  releaseUnusedWeights(*mlir::OwningOpRef(ModuleOp::create(function.getLoc())));

  size_t jobs = countJobs(model);
  // Only ELF has a linker that merges objects into an object.
  if (jobs < minKernelsToShard || !model.targets[0].triple.isOSBinFormatELF())
    return writeShard(model, Shard(), weights->getPath(), path);

  size_t count = std::min(llvm::divideCeil(jobs, kernelsPerShard), maxShards), done = 0;
  std::vector<TemporaryFile> files;
  std::vector<std::string> paths;
  while (files.size() < count) {
    llvm::Expected<TemporaryFile> file = TemporaryFile::create("o");
    if (!file)
      return file.takeError();
    paths.push_back(files.emplace_back(std::move(*file)).getPath());
  }
  std::mutex progressMutex;
  if (llvm::Error error =
          llvm::parallelForEachError(llvm::to_vector(llvm::seq(count)), [&](size_t number) {
            llvm::Error result =
                writeShard(model, {number, count}, weights->getPath(), paths[number]);
            std::scoped_lock lock(progressMutex);
            if (options.progress)
              options.progress("generating code", ++done, count);
            return result;
          }))
    return error;
  return mergeObjects(paths, path);
}

llvm::Error printCode(const Model &model, CodeForm form, llvm::raw_ostream &stream) {
  if (form == CodeForm::Source) {
    gpu::Sources sources = gpu::printSources(*model.shaders);
    stream << sources.prelude << llvm::join(sources.kernels, "\n");
    return llvm::Error::success();
  }
  if (form == CodeForm::Loops && model.shaders) {
    for (const gpu::Shader &shader : model.shaders->shaders)
      stream << shader.function.get() << '\n';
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
