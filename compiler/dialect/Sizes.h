// Sizes: the symbols whose values are not known when memory is laid out. Most have a limit instead.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// The argument whose next value is result `position`, or null if that is an ordinary output.
mlir::BlockArgument getStateOf(FuncOp function, unsigned position);

/// The message of a tenon.size that fails.
constexpr llvm::StringLiteral sizeFault = "it gives a size of {0}, but that must be 0 to {1}";

/// The sizes that are defined in one op. It stays valid when their ops go.
class Sizes {
public:
  /// `scope` may be null.
  explicit Sizes(Operation *scope);

  bool empty() const { return limits.empty(); }
  bool occurIn(ShapeRef exprs) const;
  /// In its result types or attributes, leaving its regions aside.
  bool occurIn(Operation *op) const;
  /// Whether the limits are small enough to compute the size of a tensor without overflow.
  bool canAddress(ShapeRef shape) const;

  /// An expression that `extent` never exceeds, and that is not negative. Of these sizes it has
  /// only those without a limit.
  Expr getUpperBound(const Expr &extent) const;
  Shape getLargestShape(ShapeRef shape) const;
  TensorType getLargestType(TensorType type) const {
    return empty() ? type : type.withShape(getLargestShape(type.getShape()));
  }
  /// Of the sizes without a limit that `exprs` have, the last to get its value; or null.
  SizeOp findLastUnbounded(ShapeRef exprs) const;

private:
  struct Interval {
    Expr low, high;
  };
  Interval getInterval(const Expr &expr) const;
  Interval getInterval(const AtomRef &atom) const;
  /// At least the absolute value of every part of `expr`, when each dimension is 1.
  double getMagnitude(const Expr &expr) const;

  /// Themselves upper bounds. A size without a limit is its own.
  llvm::StringMap<Expr> limits;
  /// Those, with their positions in the order of the ops.
  llvm::StringMap<std::pair<size_t, SizeOp>> unbounded;
  llvm::StringMap<double> magnitudes;
};

/// The requirements of `block`, in order, under the size after which each is checked; under null,
/// those that are checked when the block starts.
llvm::DenseMap<Operation *, SmallVector<RequireOp>> groupRequirements(mlir::Block &block);

/// A copy of an op with regions, at the builder's position, whose sizes have new names.
Operation *cloneWithNewSizes(mlir::OpBuilder &builder, Operation *op);

/// Erases the sizes that nothing mentions, and tells whether there were any.
bool eraseUnusedSizes(FuncOp function);

} // namespace tenon
