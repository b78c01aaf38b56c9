// Gives stored values their places: new buffers, or the parts of others that their users offer.
#pragma once

#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/fusion/AwaitedSizes.h"
#include "compiler/transforms/fusion/Demands.h"

#include "mlir/IR/Builders.h"

namespace tenon::fusion {

class Placer {
public:
  Placer(FuncOp function, FusionPlan &plan, WantsByValue &wants)
      : builder(function), sizes(function), awaited(function), plan(plan), wants(wants) {}

  /// A new buffer for `value`.
  Place allocate(Value value, Operation *before);
  /// Gives `value` the place that it is offered, or else a new buffer.
  Place store(Value value, const std::optional<Offer> &offer);
  /// `state` is the argument whose next value the result is, if any. Gives the result's buffer.
  Value placeOutput(mlir::OpOperand &result, Value state);

  /// Makes `operand` end up in `place`, through a copy if it cannot be written there itself.
  void bind(mlir::OpOperand &operand, const Place &place, bool leavesHole = false);
  /// For a place that will be overwritten, and so cannot serve the value's other users.
  void bindCopy(mlir::OpOperand &operand, const Place &place, bool leavesHole = false);
  /// Gives a place in which `operand` will be in row-major order.
  Place bindDense(mlir::OpOperand &operand);
  /// Lets `operand` go to `place` if it is stored anyway, which saves its user a copy.
  void propose(mlir::OpOperand &operand, const Place &place);
  /// A reshape or transpose needs no kernel if its operand can be written to the same memory. Tells
  /// whether that took the offer.
  bool passOffer(Operation *view, Offer offer);

private:
  bool tryOffer(mlir::OpOperand &operand, const Offer &offer);

  mlir::OpBuilder builder;
  Sizes sizes;
  AwaitedSizes awaited;
  FusionPlan &plan;
  WantsByValue &wants;
};

} // namespace tenon::fusion
