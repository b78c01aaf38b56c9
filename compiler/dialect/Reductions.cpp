// The loops and index maps of reducing ops.
#include "compiler/dialect/Reductions.h"

namespace tenon {

SmallVector<int64_t> getReducedAxes(Operation *op) {
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return {int64_t(softmax.getAxis())};
  auto reduce = dyn_cast<ReduceOp>(op);
  return llvm::to_vector(reduce ? reduce.getAxes() : cast<NormalizeOp>(op).getAxes());
}

Shape getReductionExtents(Operation *op) {
  ShapeRef input = shapeOf(op->getOperand(0));
  if (isa<MatMulOp>(op))
    return {input.back()};
  if (auto conv = dyn_cast<ConvOp>(op))
    return Shape(shapeOf(conv.getFilter()).drop_back());
  Shape extents;
  if (auto pool = dyn_cast<PoolOp>(op))
    llvm::copy_if(pool.getWindow(), std::back_inserter(extents), [](int64_t n) { return n > 1; });
  else
    extents = permute(input, getReducedAxes(op));
  return extents;
}

SmallVector<Element, 2> getReductionTerms(Operation *op, ShapeRef index, ShapeRef step) {
  Element input{op->getOperand(0), Shape(index)};
  if (auto matmul = dyn_cast<MatMulOp>(op)) {
    Element rhs{matmul.getRhs(), Shape(index)};
    input.index.back() = rhs.index[index.size() - 2] = step[0];
    return {input, rhs};
  }
  if (auto conv = dyn_cast<ConvOp>(op)) {
    for (auto [axis, stride, dilation] : llvm::enumerate(conv.getStrides(), conv.getDilations()))
      input.index[axis + 1] = index[axis + 1] * stride + step[axis] * dilation;
    ShapeRef shape = shapeOf(conv.getFilter());
    int64_t groups = getGroupCount(op);
    Expr group = groups == 1 ? 0 : floorDiv(index.back(), floorDiv(shape.back(), groups));
    input.index.back() = group * shape[shape.size() - 2] + step.back();
    Element filter{conv.getFilter(), Shape(step)};
    filter.index.push_back(index.back());
    return {input, filter};
  }
  if (auto pool = dyn_cast<PoolOp>(op)) {
    for (auto [coordinate, window, stride, dilation] :
         llvm::zip(input.index, pool.getWindow(), pool.getStrides(), pool.getDilations()))
      coordinate = coordinate * stride + (window > 1 ? step.consume_front() * dilation : 0);
    return {input};
  }
  for (auto [axis, coordinate] : llvm::zip_equal(getReducedAxes(op), step))
    input.index[axis] = coordinate;
  return {input};
}

int64_t getGroupCount(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  return conv ? int64_t(conv.getGroups()) : 1;
}

} // namespace tenon
