// The loops and index maps of reducing ops.
#include "compiler/dialect/Reducing.h"

namespace tenon {

SmallVector<int64_t> getReducedAxes(Operation *op) {
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return {int64_t(softmax.getAxis())};
  auto reduce = dyn_cast<ReduceOp>(op);
  return llvm::to_vector(reduce ? reduce.getAxes() : cast<NormalizeOp>(op).getAxes());
}

Shape getWindowIndex(ShapeRef index, ShapeRef step, ArrayRef<int64_t> strides,
                     ArrayRef<int64_t> dilations, int64_t groups, const Expr &channels,
                     const Expr &columns) {
  Shape source(index);
  size_t first = index.size() - 1 - strides.size();
  for (auto [axis, stride, dilation] : llvm::enumerate(strides, dilations))
    source[first + axis] = index[first + axis] * stride + step[axis] * dilation;
  Expr group = groups == 1 ? 0 : floorDiv(index.back(), floorDiv(columns, groups));
  source.back() = group * channels + step.back();
  return source;
}

using Terms = SmallVector<Element, 2>;

static Shape getAxisExtents(Operation *op) {
  return permute(shapeOf(op->getOperand(0)), getReducedAxes(op));
}

static Terms getAxisTerms(Operation *op, ShapeRef index, ShapeRef step) {
  Element input{op->getOperand(0), Shape(index)};
  for (auto [axis, coordinate] : llvm::zip_equal(getReducedAxes(op), step))
    input.index[axis] = coordinate;
  return {input};
}

Function ReduceOp::getCombiner() { return getFunction(); }
Shape ReduceOp::getStepExtents() { return getAxisExtents(*this); }
Terms ReduceOp::getTerms(ShapeRef index, ShapeRef step) { return getAxisTerms(*this, index, step); }

Shape SoftmaxOp::getStepExtents() { return getAxisExtents(*this); }
Terms SoftmaxOp::getTerms(ShapeRef index, ShapeRef step) {
  return getAxisTerms(*this, index, step);
}

Shape NormalizeOp::getStepExtents() { return getAxisExtents(*this); }
Terms NormalizeOp::getTerms(ShapeRef index, ShapeRef step) {
  return getAxisTerms(*this, index, step);
}

Function PoolOp::getCombiner() { return getFunction(); }

Shape PoolOp::getStepExtents() {
  Shape extents;
  llvm::copy_if(getWindow(), std::back_inserter(extents), [](int64_t size) { return size > 1; });
  return extents;
}

Terms PoolOp::getTerms(ShapeRef index, ShapeRef step) {
  Element input{getInput(), Shape(index)};
  for (auto [coordinate, window, stride, dilation] :
       llvm::zip(input.index, getWindow(), getStrides(), getDilations()))
    coordinate = coordinate * stride + (window > 1 ? step.consume_front() * dilation : 0);
  return {input};
}

Shape MatMulOp::getStepExtents() { return {shapeOf(getLhs()).back()}; }

Terms MatMulOp::getTerms(ShapeRef index, ShapeRef step) {
  Element lhs{getLhs(), Shape(index)}, rhs{getRhs(), Shape(index)};
  lhs.index.back() = rhs.index[index.size() - 2] = step[0];
  return {lhs, rhs};
}

int64_t ConvOp::getGroupCount() { return int64_t(getGroups()); }
Shape ConvOp::getStepExtents() { return Shape(shapeOf(getFilter()).drop_back()); }

Terms ConvOp::getTerms(ShapeRef index, ShapeRef step) {
  ShapeRef shape = shapeOf(getFilter()).take_back(2);
  Element filter{getFilter(), Shape(step)};
  filter.index.push_back(index.back());
  return {{getInput(), getWindowIndex(index, step, getStrides(), getDilations(), getGroupCount(),
                                      shape[0], shape[1])},
          filter};
}

} // namespace tenon
