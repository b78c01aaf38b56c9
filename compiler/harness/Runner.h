// Calls a loaded model on host tensors, through the runtime's public API.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/harness/Library.h"

namespace tenon {

using Tensors = SmallVector<HostTensor>;

struct RunOptions {
  int32_t threads = 0; ///< 0 for one on each CPU that the process may use
  std::string variant; ///< empty for the best that the CPU supports
  std::string gpu;     ///< empty for the default
  uint64_t seed = 0;
};

class Runner {
public:
  static llvm::Expected<Runner> create(Library library, const RunOptions &options);

  const Library &getLibrary() const { return library; }
  StringRef getVariant() const { return tenon_context_variant(context.get()); }
  int32_t getThreadCount() const { return tenon_thread_pool_executor(pool.get()).thread_count; }

  /// Allocates the outputs, and calls the model. The value of each state follows the inputs, and
  /// its next value follows the outputs. It draws what a context's first call does.
  llvm::Expected<Tensors> run(ArrayRef<HostTensor> inputs);
  /// Makes the call of the last successful `run` again, `count` times, into the same outputs.
  /// Each time, the states have the shapes that they had then.
  llvm::Error repeat(int64_t count);

  /// Makes the next call draw the random numbers of the first.
  void rewindSeed() { tenon_context_set_seed(context.get(), seed, 0); }

  tenon_context *getContext() const { return context.get(); }
  /// The context's account of a call's status.
  llvm::Error check(tenon_status status) const;

private:
  explicit Runner(Library library) : library(std::move(library)) {}
  tenon_status rewindStates();

  Library library;
  uint64_t seed = 0;
  std::shared_ptr<tenon_thread_pool> pool;
  std::shared_ptr<tenon_context> context;
  /// The inputs and then the outputs of the last call.
  Tensors tensors;
  std::vector<tenon_tensor> inputViews, stateViews, outputViews;
};

} // namespace tenon
