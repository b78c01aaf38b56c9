// Calls compiled code through its descriptor, in memory where a stray access is noticed.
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
};

struct CallResult {
  tenon_status status = TENON_OK;
  Tensors outputs;
  /// Whether a byte beside a buffer has changed.
  bool hasStrayWrite = false;
};

CallResult callGuarded(const tenon_function &function, ArrayRef<HostTensor> inputs,
                       const DimValues &dims, const CallOptions &options);

} // namespace tenon::fuzz
