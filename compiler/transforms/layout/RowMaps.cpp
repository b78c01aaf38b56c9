// The row map of each kind of op.
#include "compiler/transforms/layout/RowMaps.h"

#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {

int64_t countRows(Value value) {
  return rankOf(value) >= 3 ? shapeOf(value)[rowAxis].getConstant().value_or(0) : 0;
}

static std::optional<RowMap> mapWindow(const Expr &window, int64_t stride, int64_t dilation,
                                       int64_t before = 0) {
  if (!window.isConstant())
    return std::nullopt;
  return RowMap{1, stride, (window.getConstantTerm() - 1) * dilation + 1, before};
}

static std::optional<RowMap> mapContraction(ContractOp op) {
  if (op.getBatchRank() > 0 || op.getStorage())
    return std::nullopt;
  if (op.getStrides().size() + 2 != size_t(rankOf(op)))
    return op.hasWindow() || !op.getRows().empty() ? std::nullopt : std::optional(RowMap());
  return mapWindow(op.getDepth()[0], op.getStrides()[0], op.getDilations()[0],
                   op.getStream() ? op.getStream()->getPadding()[0] : 0);
}

std::optional<RowMap> RowMap::of(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !countRows(op->getResult(0)) ||
      !countRows(op->getOperand(0)))
    return std::nullopt;
  if (auto contraction = dyn_cast<ContractOp>(op))
    return mapContraction(contraction);
  if (auto conv = dyn_cast<ConvOp>(op))
    return mapWindow(shapeOf(conv.getFilter())[0], conv.getStrides()[0], conv.getDilations()[0]);
  if (auto pool = dyn_cast<PoolOp>(op))
    return mapWindow(pool.getWindow()[rowAxis], pool.getStrides()[rowAxis],
                     pool.getDilations()[rowAxis]);
  if (auto pad = dyn_cast<PadOp>(op))
    return pad.getLow()[rowAxis].isConstant()
               ? mapWindow(1, 1, 1, pad.getLow()[rowAxis].getConstantTerm())
               : std::nullopt;
  auto concat = dyn_cast<ConcatOp>(op);
  if (isa<MapOp, CopyOp>(op) || (concat && concat.getAxis() != rowAxis))
    return RowMap{op->getNumOperands()};
  bool keepsRows =
      shapeOf(op->getResult(0)).take_front(2) == shapeOf(op->getOperand(0)).take_front(2);
  return isa<ReshapeOp>(op) && keepsRows ? std::optional(RowMap()) : std::nullopt;
}

Value cloneForRows(GraphBuilder &graph, Operation *op, ValueRange operands, int64_t count,
                   std::pair<int64_t, int64_t> padding) {
  if (auto pad = dyn_cast<PadOp>(op)) {
    Shape low(pad.getLow()), high(pad.getHigh());
    std::tie(low[rowAxis], high[rowAxis]) = padding;
    return graph.pad(operands[0], operands[1], low, high);
  }
  Shape shape(shapeOf(op->getResult(0)));
  shape[rowAxis] = count;
  Operation *copy = cloneWith(graph.getOpBuilder(), op, operands, shape);
  auto contraction = dyn_cast<ContractOp>(copy);
  if (!contraction || !contraction.hasWindow())
    return copy->getResult(0);
  auto withRows = [&](ArrayRef<int64_t> amounts, std::pair<int64_t, int64_t> rows) {
    SmallVector<int64_t> changed(amounts);
    std::tie(changed[0], changed[amounts.size() / 2]) = rows;
    return mlir::DenseI64ArrayAttr::get(op->getContext(), changed);
  };
  if (StreamAttr stream = contraction.getStreamAttr())
    contraction.setStreamAttr(StreamAttr::get(
        op->getContext(), withRows(stream.getPadding(), padding), stream.getFill()));
  if (std::optional<ArrayRef<int64_t>> margins = contraction.getMargins())
    contraction.setMarginsAttr(withRows(*margins, {0, 0}));
  return contraction;
}

} // namespace tenon
