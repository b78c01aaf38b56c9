// Calls code that was compiled for a CPU: through its descriptor, in memory where a stray access is
// noticed, or through the runtime.
#pragma once

#include "test/fuzz/graphs/Runs.h"

#include "tenon/abi.h"

namespace tenon::fuzz {

struct CallOptions {
  /// Every kernel that is offered to threads is cut into this many shares.
  int32_t shares = 1;
  /// Whether buffers start at a guard page, or else end at one.
  bool guardsStart = false;
  /// What outputs and the workspace hold at first.
  char poison = char(0xff);
  /// Whether outputs overwrite inputs, wherever the descriptor says that the code allows it.
  bool isInPlace = false;
  /// Whether the shares are the threads of a pool, and the call goes through the runtime.
  bool usesThreads = false;
};

struct CallResult {
  tenon_status status = TENON_OK;
  Tensors outputs;
  /// Whether a byte beside a buffer has changed, or a state in a call that failed.
  bool hasStrayWrite = false;
  /// Whether any kernel was offered to threads.
  bool hasShares = false;
};

/// States follow the inputs, and their next values the outputs.
CallResult callGuarded(const tenon_function &function, int32_t variant, ArrayRef<HostTensor> inputs,
                       const DimValues &dims, const CallOptions &options);

/// The same call as a program makes it: through a context, here with a pool of `threads`.
CallResult callWithThreads(const tenon_module &module, int32_t function, int32_t variant,
                           ArrayRef<HostTensor> inputs, int32_t threads);

/// Output `index` of the last call in `context`, if it lives there.
std::optional<HostTensor> readOutputInContext(tenon_context *context, int32_t index);

/// Calls `visit(offset, denseOffset, size)`, all in bytes, for each row of a tensor that lies at
/// `strides`.
void forEachRow(const HostTensor &tensor, ArrayRef<int64_t> strides,
                llvm::function_ref<void(int64_t, int64_t, int64_t)> visit);

} // namespace tenon::fuzz
