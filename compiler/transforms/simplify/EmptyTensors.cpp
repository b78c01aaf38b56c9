// Ops that have an extent of 0 in an operand or in their result need no computing.
#include "compiler/transforms/simplify/Rules.h"

#include <cmath>

namespace tenon::simplify {
namespace {

bool isEmpty(Value value) { return llvm::is_contained(shapeOf(value), 0); }

Value fillWith(GraphBuilder &builder, Value like, double number) {
  return builder.splat(elementTypeOf(like), shapeOf(like), number);
}

Value dropEmptyResult(Operation *op, GraphBuilder &builder) {
  Value result = op->getResult(0);
  // Updates to an empty tensor are out of range.
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return isEmpty(scatter.getUpdates()) ? scatter.getInput() : Value();
  bool isPlainest = isa<BroadcastOp>(op) && getSplat(result);
  return isEmpty(result) && !isPlainest ? fillWith(builder, result, 0) : Value();
}

Value reduceNothing(ReduceOp reduce, GraphBuilder &builder) {
  if (!isEmpty(reduce.getInput()))
    return {};
  switch (reduce.getFunction()) {
  case Function::Mul:
    return fillWith(builder, reduce, 1);
  case Function::Min:
    return fillWith(builder, reduce, INFINITY);
  case Function::Max:
    return fillWith(builder, reduce, elementTypeOf(reduce) == ElementType::Bool ? 0 : -INFINITY);
  default:
    return fillWith(builder, reduce, 0);
  }
}

Value contractNothing(Operation *op, GraphBuilder &builder) {
  return isContraction(op->getResult(0)) && isEmpty(op->getOperand(1))
             ? fillWith(builder, op->getResult(0), 0)
             : Value();
}

Value padNothing(PadOp pad, GraphBuilder &builder) {
  return isEmpty(pad.getInput()) ? builder.broadcast(pad.getFill(), shapeOf(pad)) : Value();
}

} // namespace

void addEmptyTensorRules(Rules &rules) {
  rules.add(dropEmptyResult, reduceNothing, contractNothing, padNothing);
}

} // namespace tenon::simplify
