// Selects sizes by the condition of an if.
#include "compiler/dialect/BranchExtents.h"

namespace tenon {

Expr BranchExtents::choose(const Expr &ifTrue, const Expr &ifFalse) {
  if (ifTrue == ifFalse)
    return ifTrue;
  for (const Choice &choice : choices)
    if (choice.ifTrue == ifTrue && choice.ifFalse == ifFalse)
      return choice.size;
  mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
  graph.getOpBuilder().setInsertionPoint(branches);
  // A branch's own requirement has the better words for an extent that is negative.
  Expr a = max(ifTrue, 0), b = max(ifFalse, 0);
  Value count = graph.map(Function::Select, {branches.getCondition(), graph.dim(a), graph.dim(b)});
  return choices.emplace_back(ifTrue, ifFalse, graph.size(count, max(a, b), "extent")).size;
}

// The slice has the if's own location, and so differs from any that the model makes.
Value BranchExtents::restate(Value value, ShapeRef shape) {
  if (shapeOf(value) == shape)
    return value;
  return SliceOp::create(graph.getOpBuilder(), branches.getLoc(), typeOf(value).withShape(shape),
                         value, Shape(shape.size(), 0), SmallVector<int64_t>(shape.size(), 1));
}

Value BranchExtents::findOriginal(Value yielded) {
  auto slice = yielded.getDefiningOp<SliceOp>();
  return slice && slice.getLoc() == branches.getLoc() ? slice.getInput() : yielded;
}

} // namespace tenon
