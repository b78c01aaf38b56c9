// Ops that have an extent of 0 in an operand or in their result need no computing.
#include "compiler/transforms/simplify/Rules.h"

#include <cmath>

namespace tenon::simplify {
namespace {

bool isEmpty(Value value) { return llvm::is_contained(shapeOf(value), 0); }

Value fillWith(GraphBuilder &graph, Value like, double number) {
  return graph.splat(elementTypeOf(like), shapeOf(like), number);
}

Value dropEmptyResult(Operation *op, GraphBuilder &graph) {
  Value result = op->getResult(0);
  // Updates to an empty tensor are out of range.
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return isEmpty(scatter.getUpdates()) ? scatter.getInput() : Value();
  bool isPlainest = isa<BroadcastOp>(op) && getSplat(result);
  return isEmpty(result) && !isPlainest ? fillWith(graph, result, 0) : Value();
}

Value reduceNothing(ReduceOp reduce, GraphBuilder &graph) {
  if (!isEmpty(reduce.getInput()))
    return {};
  switch (reduce.getFunction()) {
  case Function::Mul:
    return fillWith(graph, reduce, 1);
  case Function::Min:
    return fillWith(graph, reduce, INFINITY);
  case Function::Max:
    return fillWith(graph, reduce, elementTypeOf(reduce) == ElementType::Bool ? 0 : -INFINITY);
  default:
    return fillWith(graph, reduce, 0);
  }
}

Value contractNothing(Operation *op, GraphBuilder &graph) {
  return isContraction(op->getResult(0)) && isEmpty(op->getOperand(1))
             ? fillWith(graph, op->getResult(0), 0)
             : Value();
}

Value padNothing(PadOp pad, GraphBuilder &graph) {
  return isEmpty(pad.getInput()) ? graph.broadcast(pad.getFill(), shapeOf(pad)) : Value();
}

} // namespace

void addEmptyTensorRules(Rules &rules) {
  rules.add(dropEmptyResult, reduceNothing, contractNothing, padNothing);
}

} // namespace tenon::simplify
