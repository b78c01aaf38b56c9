// Sorts the axes of a contraction into batches, rows, columns and depth.
#include "compiler/codegen/gpu/Matrices.h"

#include "compiler/dialect/Reductions.h"

namespace tenon::gpu {

/// How far apart the elements of `access` are along the last of `indices` that varies.
static int64_t getDistance(const Access &access, ShapeRef indices) {
  for (const Expr &coordinate : llvm::reverse(indices))
    if (const Atom *atom = coordinate.getAtom())
      return std::abs(access.address.getStride(atom->id).value_or(2).estimate());
  return INT64_MAX;
}

Matrices::Matrices(Kernel &kernel, Operation *contraction)
    : type(getComputeType(elementTypeOf(contraction->getResult(0)))), kernel(&kernel),
      contraction(contraction), depthExtents(getReductionExtents(contraction)) {
  ShapeRef shape = shapeOf(contraction->getResult(0));
  Shape index = makeIndices(shape), step = makeIndices(depthExtents, Depth);
  std::array<Access, 2> factors{getFactor(Row, index, step), getFactor(Column, index, step)};
  // Axes along which the right-hand side stays the same are all rows of one matrix.
  for (auto [axis, extent] : llvm::enumerate(shape.drop_back())) {
    isBatchAxis.push_back(factors[Column].address.getIndexMask() & maskOf(axis));
    (isBatchAxis.back() ? batchExtents : rowExtents).push_back(extent);
  }
  batchExtents.push_back(getGroupCount(contraction));
  batches = product(batchExtents);
  extents = {product(rowExtents), floorDiv(shape.back(), batchExtents.back())};
  depth = product(depthExtents);

  runsAlongDepth = {
      getDistance(factors[Row], step) <= getDistance(factors[Row], ShapeRef(index).drop_back()),
      getDistance(factors[Column], step) < getDistance(factors[Column], index.back())};
}

const Node *Matrices::getOperand(Axis side, const Expr &outer, const Expr &position) const {
  Shape index = side == Row ? getIndex(outer, 0) : getIndex(0, outer);
  Access access = getFactor(side, index, reshapeIndex(position, depth, depthExtents));
  const Node *load = kernel->program.get({.kind = Node::Load,
                                          .type = kernel->slots[access.slot].type,
                                          .slot = access.slot,
                                          .expr = access.address});
  return load->type == type ? load : kernel->program.cast(load, type);
}

const Node *Matrices::getSum(uint64_t number) const {
  return kernel->program.get({.kind = Node::Accumulator,
                              .type = elementTypeOf(contraction->getResult(0)),
                              .bits = number});
}

Store Matrices::getResult(const Expr &row, const Expr &column, const Node *sum) const {
  Lowering lowering(kernel->program, kernel->function);
  Shape index = getIndex(row, column);
  lowering.define({contraction->getResult(0), index}, sum);
  return lowering.lowerResult(index);
}

Access Matrices::getFactor(Axis side, ShapeRef index, ShapeRef step) const {
  return Lowering(kernel->program, kernel->function)
      .getAccess(getReductionTerms(contraction, index, step)[side]);
}

Shape Matrices::getIndex(const Expr &row, const Expr &column) const {
  std::array parts{reshapeIndex(row, extents[Row], rowExtents),
                   reshapeIndex(Expr::index(Batch, batches), batches, batchExtents)};
  std::array<size_t, 2> taken{};
  Shape index;
  for (bool isBatch : isBatchAxis)
    index.push_back(parts[isBatch][taken[isBatch]++]);
  index.push_back(parts[1].back() * extents[Column] + column);
  return index;
}

} // namespace tenon::gpu
