// The backward sweep over a block: each op's rule turns the adjoints of its results into
// contributions to those of its operands.
//
// The adjoint of a complex z is dL/dRe(z) - i dL/dIm(z). Under that convention the rule of a
// holomorphic function is the same as on real numbers, with no conjugates.
#pragma once

#include "compiler/autodiff/Pieces.h"

#include "llvm/ADT/MapVector.h"

namespace tenon::autodiff {

inline bool isDifferentiable(ElementType type) { return isFloat(type) || isComplex(type); }

/// The values that vary with `targets`, by way of differentiable values alone.
llvm::SetVector<Value> findVaried(ValueRange targets);

/// Converts between gradients as users see them and the sweep's adjoints.
Value conjugateAndScale(GraphBuilder &graph, Value z, double scale);

/// What has reached a value so far.
struct Contributions {
  Value sum;
  SmallVector<Piece, 0> pieces;
};

class Sweep {
public:
  /// What the sweeps of one function share.
  struct Context {
    llvm::SetVector<Value> varied;
    /// Ops that rules have replaced. They live on so that no new value gets an old one's address.
    std::vector<mlir::OwningOpRef<Operation *>> retired;
  };

  Sweep(GraphBuilder &graph, Context &context) : graph(graph), context(context) {}

  /// A sweep for the inside of a region.
  Sweep nest() const { return {graph, context}; }

  /// Applies the rules of the ops that `block` has now, last first, at the builder's position.
  void run(mlir::Block &block);

  /// Makes what is computed from `targets` vary too, for a rule that builds ops and sweeps over
  /// them.
  void vary(ValueRange targets) { context.varied.insert_range(findVaried(targets)); }
  /// Like `run`, for `ops` alone.
  void run(ArrayRef<Operation *> ops);

  /// Whether any requested gradient needs the adjoint of `value`.
  bool wants(Value value) const;
  /// Adds to an adjoint. The contribution is built only if it is wanted, and may be null for zero.
  void add(Value value, llvm::function_ref<Value()> build);
  void add(Value value, Value contribution) {
    add(value, [&] { return contribution; });
  }
  void add(Value value, Piece piece);

  /// The whole adjoint, once nothing more can be added to it; null if it is zero.
  Value take(Value value);
  Value takeOrZeros(Value value);
  /// The values that have contributions waiting, in the order that they got their first.
  SmallVector<Value> getPending() const;
  Contributions &getContributions(Value value) { return adjoints[value]; }

  /// Takes an op whose results have no more uses out of the function.
  void retire(Operation *op);

  Value zerosLike(Value value) { return graph.splat(elementTypeOf(value), shapeOf(value), 0); }

  GraphBuilder &graph;

private:
  Context &context;
  llvm::MapVector<Value, Contributions> adjoints;
};

} // namespace tenon::autodiff
