// A view needs no inverse of its own: it is taken of a stand-in, and its ops are undone one by one.
#include "compiler/import/torch/Aliases.h"

#include "compiler/import/ModelBuilder.h"

namespace tenon::torch {
namespace {

using enum Function;

/// `part` is the slice of `whole` on the axes from `axis` on, and has all of it on those before.
Value undoSlice(GraphBuilder &graph, SliceOp slice, Value whole, Value part, int64_t axis) {
  if (axis == rankOf(slice) || graph.hasFailed())
    return part;
  Expr start = slice.getStarts()[axis], count = shapeOf(slice)[axis], length = shapeOf(whole)[axis];
  int64_t step = slice.getSteps()[axis];
  if (count == length && step == 1)
    return undoSlice(graph, slice, whole, part, axis + 1);
  if (count == 0)
    return whole;
  part = undoSlice(graph, slice, graph.sliceAxis(whole, axis, start, count, step), part, axis + 1);
  if (step != 1) {
    Value positions = graph.mul(positionsAlong(graph, count, axis, rankOf(slice)), double(step));
    return graph.scatter(std::nullopt, whole, part, graph.add(positions, graph.dim(start)),
                         shareAllAxesBut(axis, rankOf(slice)));
  }
  // An empty slice may start past the end.
  start = graph.shorten(min(start, length - count));
  Value joined = graph.concat({graph.sliceAxis(whole, axis, 0, start), part,
                               graph.sliceAxis(whole, axis, start + count, length - start - count)},
                              axis);
  return graph.hasFailed() ? whole : graph.refine(joined, shapeOf(whole));
}

/// The first operand of `op` for which its result would be `part`; null if there is none.
Value undo(GraphBuilder &graph, Operation *op, Value part) {
  if (op->getNumOperands() == 0)
    return {};
  Value whole = op->getOperand(0);
  if (isa<ReshapeOp>(op))
    return graph.reshape(part, shapeOf(whole));
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    SmallVector<int64_t> inverse(rankOf(whole));
    for (auto [position, axis] : llvm::enumerate(transpose.getPermutation()))
      inverse[axis] = int64_t(position);
    return graph.transpose(part, inverse);
  }
  if (auto slice = dyn_cast<SliceOp>(op))
    return undoSlice(graph, slice, whole, part, 0);
  if (auto gather = dyn_cast<GatherOp>(op))
    return graph.scatter(std::nullopt, whole, part, gather.getIndices(), gather.getAxes());
  // PyTorch lets only a fill write to elements that repeat, so any of them will do.
  if (isa<BroadcastOp>(op))
    return llvm::is_contained(shapeOf(part), 0) ? whole : graph.refine(part, shapeOf(whole));
  auto map = dyn_cast<MapOp>(op);
  switch (map ? map.getFunction() : Cast) {
  case Surrogate:
    return graph.map(Surrogate, {part, whole});
  case BitCast:
    return graph.bitCast(part, elementTypeOf(whole));
  case Conj:
    return graph.map(Conj, {part});
  case Real:
    return graph.map(Complex, {part, graph.map(Imag, {whole})});
  case Imag:
    return graph.map(Complex, {graph.map(Real, {whole}), part});
  default:
    return {};
  }
}

} // namespace

SmallVector<int64_t> orderByStride(ShapeRef strides) {
  SmallVector<int64_t> order = axisRange(0, std::ssize(strides));
  std::ranges::sort(order, std::greater(), [&](int64_t axis) {
    return std::pair(strides[axis].evaluateAt(genericExtent), -axis);
  });
  return order;
}

Value overwrite(ModelBuilder &model, Value whole, llvm::function_ref<Value(Value)> view,
                Value part) {
  GraphBuilder &graph = model.getGraph();
  // Views of views fold, which would pass over `whole` itself.
  auto standIn = mlir::UnrealizedConversionCastOp::create(graph.getOpBuilder(), graph.getLocation(),
                                                          whole.getType(), whole);
  Value shown = view(standIn.getResult(0));
  part = graph.broadcast(graph.convert(part, elementTypeOf(shown)), shapeOf(shown));
  for (; shown != standIn.getResult(0) && !graph.hasFailed();) {
    Operation *op = shown.getDefiningOp();
    part = op ? undo(graph, op, part) : Value();
    if (!part) {
      part = graph.fail("it writes through a view that cannot be undone, such as view_as_real()");
      break;
    }
    shown = op->getOperand(0);
  }
  standIn.getResult(0).replaceAllUsesWith(whole);
  model.discard(standIn);
  return graph.hasFailed() || part == standIn.getResult(0) ? whole : part;
}

Value Tensor::read() {
  SmallVector<Tensor *> stale;
  for (Tensor *tensor = this; tensor->version != owner->version; tensor = tensor->parent)
    stale.push_back(tensor);
  for (Tensor *tensor : llvm::reverse(stale)) {
    tensor->value = tensor->view(tensor->parent->value);
    tensor->version = owner->version;
  }
  return value;
}

void Tensor::write(ModelBuilder &model, Value next, bool isRecorded) {
  GraphBuilder &graph = model.getGraph();
  read();
  next = graph.conform(graph.convert(next, elementTypeOf(value)), typeOf(value), "what it writes");
  Value whole = next;
  for (Tensor *tensor = this; tensor->parent && !graph.hasFailed(); tensor = tensor->parent)
    whole = overwrite(model, tensor->parent->value, tensor->view, whole);
  if (graph.hasFailed())
    return;
  if (!isRecorded && getInfo(Surrogate).accepts(elementTypeOf(whole)))
    whole = graph.map(Surrogate, {whole, owner->value});
  owner->value = whole;
  ++owner->version;
}

} // namespace tenon::torch
