// Builds the ops that are algorithms: sorting, scans and suppression. Ops.td says what they mean.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// A tenon.sort of the last axis, which gives `count` positions.
Value sortKeys(GraphBuilder &graph, Value keys, const Expr &count, bool largest);

/// A tenon.scan. The axis may be negative.
Value scanAxis(GraphBuilder &graph, Function function, Value input, int64_t axis, bool exclusive,
               bool isReversed);
/// The same as loops, for any associative and commutative function. `neutral` leaves its other
/// operand as it is.
Value scanInSteps(GraphBuilder &graph, llvm::function_ref<Value(Value, Value)> combine,
                  double neutral, Value input, int64_t axis, bool exclusive, bool isReversed);
/// What a scan with `function` starts from. An infinity stands for the limit of an integer type.
double getNeutral(Function function, ElementType type);

/// A tenon.suppress with room for `most` boxes of each class. `operands` are in the op's order, and
/// are converted to its types.
Value suppressInClasses(GraphBuilder &graph, ValueRange operands, const Expr &most);

/// Whether `op` is a scan that is linear in its input.
inline bool isRunningSum(Operation *op) {
  auto scan = dyn_cast<ScanOp>(op);
  return scan && scan.getFunction() == Function::Add;
}

/// The op that is all of a kernel, or null.
inline Algorithm findAlgorithm(FuncOp kernel) {
  return kernel.empty() ? nullptr : dyn_cast<Algorithm>(kernel.front().front());
}

/// How the kernel of a sort or a suppression divides its scratch. Threads take whole teams of rows,
/// and each team has memory of its own.
struct ScratchLayout {
  explicit ScratchLayout(SortOp op);
  explicit ScratchLayout(SuppressOp op);

  /// The most lanes that these kernels use. Each array has room for whole vectors past its end.
  static constexpr int64_t maxLanes = 16;

  /// Into how many groups a row is dealt to bound its `wanted` best keys. Twice as many candidates
  /// are sorted at once.
  static Expr countGroups(const Expr &wanted) { return ceilDiv(2 * wanted, maxLanes) * maxLanes; }

  Expr getBytes() const { return teams * teamBytes; }

  Expr rows, teams, teamBytes;
  /// The length of each of the two arrays of keys, and of positions, that a sort alternates
  /// between.
  Expr sortLength;
  /// The length of each plane of the boxes that are kept, and of the tree of those that wait. A
  /// suppression that keeps few has no tree.
  Expr keptLength, treeLength;
  /// In bytes, from the start of a team's memory, where the counters of a radix sort are.
  Expr keys, positions, kept, tree, queue, slots;

private:
  ScratchLayout(Operation *op, const Expr &sorted, int64_t keyBytes);
  Expr add(const Expr &bytes) { return std::exchange(teamBytes, teamBytes + bytes); }
};

} // namespace tenon
