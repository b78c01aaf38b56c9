// How much a kernel computes and moves: what profiles divide by its time.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

struct Work {
  /// Arithmetic as the model states it, whatever algorithm does it. A multiply-add is two, and an
  /// elementwise function is one.
  Expr flops;
  /// Each element of an operand or a result that the kernel touches, once.
  Expr bytes;
};

Work countWork(FuncOp kernel);

/// The types that a kernel's contraction multiplies, such as "u8 x i8"; empty if it has none.
std::string describeFactors(FuncOp kernel);
/// Whether its contraction sums integers or, if it has none, whether it does without floats.
bool runsInIntegers(FuncOp kernel);

/// The op with the most arithmetic; null in a kernel that only moves data.
Operation *findHeaviestOp(FuncOp kernel);

} // namespace tenon
