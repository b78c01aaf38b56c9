// Which contractions are tiled, and what their tiles stream.
#include "compiler/transforms/Contractions.h"

#include "compiler/dialect/Reductions.h"

namespace tenon {

/// Fewer columns in a group would leave most of each vector empty.
constexpr int64_t minGroupColumns = 4;

/// Copies `count` elements of `size` bytes to places that are `laneDepth` elements apart.
static void copyToLanes(const char *from, char *to, int64_t count, int64_t size,
                        int64_t laneDepth) {
  if (laneDepth == 1) {
    std::copy_n(from, count * size, to);
    return;
  }
  for (int64_t byte = 0; byte < size; ++byte)
    for (int64_t element = 0; element < count; ++element)
      to[element * laneDepth * size + byte] = from[element * size + byte];
}

bool suitsTiles(Operation *op) {
  ShapeRef shape = shapeOf(op->getResult(0));
  int64_t groups = getGroupCount(op), columns = shape.back().estimate() / groups;
  if (columns < (groups > 1 ? minGroupColumns : 2) || product(getReductionExtents(op)) == 0 ||
      product(shape) == 0)
    return false;
  // One row times a transposed matrix is a set of dot products over contiguous memory.
  Value rhs = op->getOperand(1);
  return !isa<MatMulOp>(op) || shape[shape.size() - 2] != 1 ||
         stripViews(rhs).getDefiningOp<ConstantOp>() || getStrides(rhs).back() == Expr(1);
}

Value getSharedMatrix(Operation *op, Value rhs) {
  auto broadcast = rhs.getDefiningOp<BroadcastOp>();
  size_t batchRank = isa<MatMulOp>(op) ? rankOf(rhs) - 2 : 0;
  return broadcast && shapeOf(broadcast.getInput()).drop_front(batchRank) ==
                          shapeOf(rhs).drop_front(batchRank)
             ? broadcast.getInput()
             : rhs;
}

HostTensor packPanels(const HostTensor &weight, ArrayRef<int64_t> shape) {
  auto [batch, groups, panels, steps, width] =
      std::tuple(shape[0], shape[1], shape[2], shape[3], shape[4]);
  int64_t laneDepth = llvm::product_of(shape.drop_front(5)), depth = steps * laneDepth;
  int64_t size = getByteSize(weight.getElementType()), columns = weight.getShape().back() / groups;
  HostTensor packed(weight.getElementType(), shape);
  char *panel = packed.getMutableData();
  for (int64_t matrix : llvm::seq(batch))
    for (int64_t group : llvm::seq(groups))
      for (int64_t first = 0; first < panels * width; first += width) {
        for (int64_t row : llvm::seq(depth)) {
          int64_t from = ((matrix * depth + row) * groups + group) * columns + first;
          int64_t to = row / laneDepth * width * laneDepth + row % laneDepth;
          copyToLanes(weight.getData() + from * size, panel + to * size,
                      std::min(width, columns - first), size, laneDepth);
        }
        panel += depth * width * size;
      }
  return packed;
}

} // namespace tenon
