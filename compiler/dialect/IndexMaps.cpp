// The index map of each view.
#include "compiler/dialect/IndexMaps.h"

namespace tenon {

Shape makeIndices(ShapeRef shape, unsigned firstId) {
  Shape indices;
  for (const Expr &extent : shape)
    indices.push_back(Expr::index(firstId++, extent));
  return indices;
}

Shape reshapeIndex(ShapeRef index, ShapeRef from, ShapeRef to) {
  // Runs of axes with equal sizes are mapped apart, which keeps division out of the other axes.
  Shape result(to.size());
  size_t fromEnd = from.size(), toEnd = to.size();
  while (toEnd > 0) {
    size_t fromBegin = fromEnd, toBegin = toEnd - 1;
    Expr fromSize = 1, toSize = to[toBegin];
    while (fromSize != toSize && (fromBegin > 0 || toBegin > 0)) {
      if (fromBegin > 0 &&
          (toBegin == 0 || fromSize.evaluateAt(genericExtent) <= toSize.evaluateAt(genericExtent)))
        fromSize *= from[--fromBegin];
      else
        toSize *= to[--toBegin];
    }
    size_t count = fromEnd - fromBegin;
    Expr position =
        dot(index.slice(fromBegin, count), rowMajorStrides(from.slice(fromBegin, count)));
    for (size_t axis = toEnd - 1; axis > toBegin; --axis) {
      Expr outer = floorDiv(position, to[axis]);
      result[axis] = position - outer * to[axis];
      position = outer;
    }
    result[toBegin] = to[toBegin] == 1 ? 0 : position;
    fromEnd = fromBegin;
    toEnd = toBegin;
  }
  return result;
}

Shape ReshapeOp::getSourceIndex(ShapeRef index) {
  return reshapeIndex(index, getType().getShape(), shapeOf(getInput()));
}

Shape TransposeOp::getSourceIndex(ShapeRef index) {
  return permute(index, invertPermutation(getPermutation()));
}

Shape SliceOp::getSourceIndex(ShapeRef index) {
  Shape source;
  for (auto [coordinate, start, step] : llvm::zip_equal(index, getStarts(), getSteps()))
    source.push_back(start + coordinate * step);
  return source;
}

Shape BroadcastOp::getSourceIndex(ShapeRef index) {
  Shape source;
  for (auto [coordinate, from, to] :
       llvm::zip_equal(index, shapeOf(getInput()), getType().getShape()))
    source.push_back(from == to ? coordinate : coordinate * min(max(from - 1, 0), 1));
  return source;
}

Element resolveViews(Element element) {
  while (auto view = element.tensor.getDefiningOp<View>())
    element = {view->getOperand(0), view.getSourceIndex(element.index)};
  return element;
}

Value stripViews(Value value) {
  while (auto view = value.getDefiningOp<View>())
    value = view->getOperand(0);
  return value;
}

std::optional<Layout> Layout::fromAddress(const Expr &address, ShapeRef shape) {
  Layout layout;
  for (unsigned axis = 0; axis < shape.size(); ++axis) {
    std::optional<Expr> stride = address.getStride(axis);
    if (!stride || stride->getIndexMask())
      return std::nullopt;
    layout.strides.push_back(*stride);
  }
  layout.offset = address - dot(makeIndices(shape), layout.strides);
  return layout;
}

SmallVector<int64_t> invertPermutation(ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse(permutation.size());
  for (auto [position, axis] : llvm::enumerate(permutation))
    inverse[axis] = int64_t(position);
  return inverse;
}

} // namespace tenon
