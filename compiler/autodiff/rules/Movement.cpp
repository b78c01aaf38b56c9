// The gradients of views and joins, which move adjoints back to where the elements came from.
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon::autodiff {
namespace {

void differentiateReshape(ReshapeOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getInput(), [&] { return sweep.graph.reshape(adjoint, shapeOf(op.getInput())); });
}

void differentiateTranspose(TransposeOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getInput(),
            [&] { return sweep.graph.transpose(adjoint, invertPermutation(op.getPermutation())); });
}

void differentiateSlice(SliceOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getInput(), Piece{adjoint, Shape(op.getStarts()), llvm::to_vector(op.getSteps())});
}

void differentiateBroadcast(BroadcastOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  ShapeRef from = shapeOf(op.getInput()), to = shapeOf(op);
  auto repeated = llvm::filter_to_vector(
      llvm::seq(rankOf(op)), [&](int64_t axis) { return from[axis] == 1 && to[axis] != 1; });
  if (!repeated.empty())
    adjoint = graph.reduce(Function::Add, adjoint, repeated);
  for (int64_t axis : llvm::seq(rankOf(op))) {
    if (from[axis] == 1 || from[axis] == to[axis])
      continue;
    // Only the sizes of a call tell whether this axis was repeated.
    Expr shared = min(from[axis], to[axis]);
    Value kept =
        padAxis(graph, graph.sliceAxis(adjoint, axis, 0, shared), axis, 0, from[axis] - shared);
    Value sum = graph.reduce(Function::Add, adjoint, axis);
    adjoint = graph.select(graph.map(Function::Eq, {graph.dim(from[axis]), 1}), sum, kept);
  }
  sweep.add(op.getInput(), adjoint);
}

void differentiateConcat(ConcatOp op, Value adjoint, Sweep &sweep) {
  auto axis = int64_t(op.getAxis());
  Expr start;
  for (Value input : op.getInputs()) {
    Expr count = shapeOf(input)[axis];
    sweep.add(input, [&] { return sweep.graph.sliceAxis(adjoint, axis, start, count); });
    start += count;
  }
}

void differentiatePad(PadOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  ShapeRef inner = shapeOf(op.getInput());
  sweep.add(op.getInput(), [&] {
    return graph.slice(adjoint, op.getLow(), SmallVector<int64_t>(inner.size(), 1), inner);
  });
  sweep.add(op.getFill(), [&] {
    Value isBorder = graph.pad(graph.splat(ElementType::Bool, inner, 0),
                               graph.scalar(ElementType::Bool, 1), op.getLow(), op.getHigh());
    return reduceAll(graph, Function::Add, graph.select(isBorder, adjoint, 0));
  });
}

constexpr Rule rules[] = {
    rule<ReshapeOp, differentiateReshape>, rule<TransposeOp, differentiateTranspose>,
    rule<SliceOp, differentiateSlice>,     rule<BroadcastOp, differentiateBroadcast>,
    rule<ConcatOp, differentiateConcat>,   rule<PadOp, differentiatePad>};

} // namespace

const ArrayRef<Rule> movementRules = rules;

} // namespace tenon::autodiff
