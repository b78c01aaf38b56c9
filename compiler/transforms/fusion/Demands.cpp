// How a demand for an element of an op becomes demands for elements of its operands.
#include "compiler/transforms/fusion/Demands.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/Seams.h"

namespace tenon::fusion {
namespace {

void addDemand(WantsByValue &wants, Value value, Demand demand) {
  if (isPreexisting(value))
    return;
  // Work from outside a region is done there, once.
  if (value.getParentBlock() != demand.kernel->root->getBlock()) {
    wants[value].needsMemory = true;
    return;
  }
  SmallVector<Demand, 2> &demands = wants[value].demands;
  if (demands.size() > maxDemands && !value.getDefiningOp<View>())
    return;
  // A view keeps them all, for its operand. Those of one kernel come close together.
  for (Demand &other : llvm::MutableArrayRef(demands).take_back(4 * maxDemands))
    if (other.kernel == demand.kernel && other.index == demand.index) {
      other.share = std::max(other.share, demand.share);
      return;
    }
  demands.push_back(std::move(demand));
}

void demandPieces(WantsByValue &wants, Operation *op, const Demand &demand) {
  Kernel &kernel = *demand.kernel;
  auto cuts = findCuts(op, demand).value_or(Cuts());
  kernel.pieceCount *= countNewPieces(kernel, cuts);
  kernel.cuts.push_back(cuts);
  auto size = [](Value value) { return double(estimateElements(value)); };
  for (auto [operand, origin] : llvm::zip(op->getOperands(), getPieceOrigins(op))) {
    Demand piece = demand;
    for (auto [coordinate, start] : llvm::zip(piece.index, origin))
      coordinate = coordinate - start;
    piece.share *= size(operand) / std::max(size(op->getResult(0)), 1.0);
    addDemand(wants, operand, piece);
  }
  if (auto pad = dyn_cast<PadOp>(op))
    addDemand(wants, pad.getFill(), {&kernel, {}});
}

void demandTerms(WantsByValue &wants, Operation *op, const Demand &demand) {
  Kernel &kernel = *demand.kernel;
  kernel.hasReduction = true;
  Shape extents = getReductionExtents(op);
  Shape step = makeIndices(extents, kernel.rank);
  // The reduction's loops run inside only those loops that its result depends on.
  uint64_t outer = getIndexMask(demand.index);
  double share = demand.share;
  if (isa<Normalization>(op)) {
    addDemand(wants, op->getOperand(0), demand);
    outer = getIndexMask(getReductionTerms(op, demand.index, step)[0].index);
  }
  for (auto [id, extent] : llvm::enumerate(kernel.extents))
    if (!(outer >> id & 1) && product(extents) != 1)
      share /= double(std::max<int64_t>(estimate(extent, op), 1));
  llvm::append_range(kernel.extents, extents);
  for (Element &term : getReductionTerms(op, demand.index, step))
    addDemand(wants, term.tensor, {&kernel, term.index, share});
}

} // namespace

void demandOperands(WantsByValue &wants, Operation *op, const Demand &demand) {
  Kernel &kernel = *demand.kernel;
  ++kernel.opCount;
  kernel.hasGather |= isa<GatherOp>(op);
  if (auto view = dyn_cast<View>(op))
    return addDemand(wants, op->getOperand(0),
                     {&kernel, view.getSourceIndex(demand.index), demand.share});
  if (isa<ConcatOp, PadOp>(op))
    return demandPieces(wants, op, demand);
  if (isa<Reducing>(op) && !isa<Tiled>(op))
    return demandTerms(wants, op, demand);
  for (mlir::OpOperand &operand : op->getOpOperands()) {
    if (isAddressed(operand))
      wants[operand.get()].needsMemory = true;
    else
      addDemand(wants, operand.get(), demand);
  }
}

std::optional<Cuts> findCuts(Operation *op, const Demand &demand) {
  Cuts cuts;
  for (const Seam &seam : getSeams(op)) {
    if (isPastSeam(demand.index[seam.axis], seam.position).has_value())
      continue;
    std::optional<Cut> cut = findCut(demand.index[seam.axis], seam.position);
    if (!cut || cut->index >= demand.kernel->rank)
      return std::nullopt;
    cuts.emplace_back(cut->index, cut->position);
  }
  return cuts;
}

size_t countNewPieces(const Kernel &kernel, const Cuts &cuts) {
  return llvm::is_contained(kernel.cuts, cuts) ? 1 : cuts.size() + 1;
}

} // namespace tenon::fusion
