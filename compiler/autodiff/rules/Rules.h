// The gradient rules. Every op has a row in the table of its family, and every elementwise function
// one in Elementwise.cpp; a row may say that there is no gradient.
#pragma once

#include "compiler/autodiff/Sweep.h"

namespace tenon::autodiff {

struct Rule {
  StringRef op;
  /// Takes the adjoints of the op's results and adds to those of its operands. Null if no gradient
  /// can pass through the op.
  void (*apply)(Operation *, Sweep &);
};

/// The row of an op with one result, whose adjoint `Apply` is given.
template <typename Op, void (*Apply)(Op, Value, Sweep &)>
constexpr Rule rule{Op::getOperationName(), [](Operation *op, Sweep &sweep) {
                      if (Value adjoint = sweep.take(op->getResult(0)))
                        Apply(cast<Op>(op), adjoint, sweep);
                    }};

template <typename Op>
constexpr Rule noGradient{Op::getOperationName(), nullptr};

extern const ArrayRef<Rule> attentionRules, branchRules, contractionRules, elementwiseRules,
    externRules, indexingRules, loopRules, movementRules, poolingRules, reductionRules;

/// Null if the op has no row.
const Rule *findRule(mlir::OperationName op);

/// Replaces the composite ops that have no rule by their parts, and so too attention whose scores
/// are few enough to save, if it may.
void decomposeComposites(FuncOp function, bool maySaveScores = true);

enum class Derivative : uint8_t {
  Undeclared,
  Defined,
  Zero, ///< the function is a staircase
  None  ///< its result is an integer or a bool
};
Derivative getDerivative(Function function);

//===--- Shared between families ---===//

/// A window's input, and the tensor in it whose adjoint is wanted. Where that lies under a pad,
/// nothing is computed for the padding.
struct WindowSource {
  WindowSource(Value input, const Sweep &sweep);

  Value value;
  /// Where `value` starts in the input.
  Shape origin;
};

/// The x of `value` if that is relu(x), whose gradient needs no more than where `value` is
/// positive.
Value matchRelu(Value value);

/// Whether `x` is the minimum or maximum `extreme` of a set that it belongs to.
Value attains(GraphBuilder &graph, Value x, Value extreme);

/// A product in parts, from which any one factor can be taken out again, even a zero.
struct Factors {
  Value nonzeroProduct, zeroCount;
  /// The sum of the factors that are zero. It is there for its gradient, in second derivatives.
  Value zeroSum;

  /// One factor for each element of `x`.
  static Factors of(GraphBuilder &graph, Value x);
  /// The product of all the factors but `x`.
  Value without(GraphBuilder &graph, Value x) const;
};

/// The adjoint of `input` in a reduction with `function`, which gave `result`.
Value differentiateReduction(GraphBuilder &graph, Function function, Value input, Value result,
                             Axes axes, Value adjoint);

} // namespace tenon::autodiff
