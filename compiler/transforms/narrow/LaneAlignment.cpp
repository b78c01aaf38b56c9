// Makes up whole lanes with more channels, or, where channels are few, with a wider window.
#include "compiler/transforms/narrow/LaneAlignment.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/Views.h"

#include "compiler/dialect/Compounds.h"
#include <numeric>

namespace tenon::narrow {
namespace {

/// Adds `count` elements of any finite value at the end of an axis.
Value extend(GraphBuilder &graph, Value x, int64_t axis, const Expr &count) {
  Shape low(rankOf(x), 0), high = low;
  Value fill = graph.scalar(elementTypeOf(x), 0);
  if (auto pad = x.getDefiningOp<PadOp>(); pad && isInteger(elementTypeOf(x))) {
    std::tie(low, high) = std::pair(Shape(pad.getLow()), Shape(pad.getHigh()));
    std::tie(x, fill) = std::pair(pad.getInput(), pad.getFill());
  }
  high[axis] += count;
  return graph.pad(x, fill, low, high);
}

/// Adds `count` zeros at the end of an axis. A weight stays a constant.
Value extendWithZeros(GraphBuilder &graph, Value x, int64_t axis, const Expr &count) {
  std::optional<HostTensor> weight = readWeight(x);
  if (!weight)
    return padAxis(graph, x, axis, 0, count);
  SmallVector<int64_t> shape(weight->getShape());
  shape[axis] += count.getConstantTerm();
  HostTensor extended(weight->getElementType(), shape);
  int64_t blocks = product(shapeOf(x).take_front(axis)).getConstantTerm();
  size_t from = weight->getBytes().size() / blocks, to = extended.getBytes().size() / blocks;
  for (int64_t block : llvm::seq(blocks))
    std::copy_n(weight->getData() + block * from, from, extended.getMutableData() + block * to);
  return graph.constant(extended);
}

/// The window's last axis and the channels lie side by side, and so can be one axis that has far
/// less to make up. The extra taps read real elements, so this is not for floats: 0 times an
/// infinity is not 0.
bool tryWideningWindow(GraphBuilder &graph, ConvOp conv, int64_t laneDepth) {
  Value input = conv.getInput(), filter = conv.getFilter();
  int64_t last = rankOf(filter) - 3;
  std::optional<int64_t> width = shapeOf(filter)[last].getConstant();
  std::optional<int64_t> channels = shapeOf(input).back().getConstant();
  if (!width || !channels || conv.getDilations().back() != 1 || !isInteger(elementTypeOf(input)))
    return false;
  auto wider = int64_t(llvm::alignTo(*width, laneDepth / std::gcd(laneDepth, *channels)));
  if (wider * *channels > *width * int64_t(llvm::alignTo(*channels, laneDepth)))
    return false;

  auto mergeWithNext = [&](Value x, int64_t axis) {
    Shape shape(shapeOf(x));
    shape[axis] *= std::exchange(shape[axis + 1], 1);
    return graph.reshape(x, shape);
  };
  conv->setOperands({mergeWithNext(extend(graph, input, last + 1, wider - *width), last + 1),
                     mergeWithNext(extendWithZeros(graph, filter, last, wider - *width), last)});
  SmallVector<int64_t> strides(conv.getStrides());
  strides.back() *= *channels;
  conv.setStrides(strides);
  return true;
}

} // namespace

bool canAlignToLanes(Operation *op, int64_t laneDepth) {
  return getGroupCount(op) == 1 || exactDiv(getReductionExtents(op).back(), laneDepth);
}

void alignToLanes(GraphBuilder &graph, Operation *op, int64_t laneDepth) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  builder.setInsertionPoint(op);
  Expr depth = getReductionExtents(op).back();
  Expr missing = ceilDiv(depth, laneDepth) * laneDepth - depth;
  if (missing == 0 || (isa<ConvOp>(op) && tryWideningWindow(graph, cast<ConvOp>(op), laneDepth)))
    return;
  int64_t rank = rankOf(op->getResult(0));
  Shape shape(shapeOf(op->getOperand(1)));
  shape[rank - 2] += missing;
  Value rhs = extendWithZeros(graph, getSharedMatrix(op, op->getOperand(1)), rank - 2, missing);
  op->setOperands(
      {extend(graph, op->getOperand(0), rank - 1, missing), graph.broadcast(rhs, shape)});
}

} // namespace tenon::narrow
