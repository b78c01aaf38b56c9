// The buffers that fusion adds, and the rules for who may write into whose.
#include "compiler/transforms/fusion/Places.h"

#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Storage.h"
#include "compiler/transforms/fusion/FusionRules.h"

namespace tenon::fusion {

/// The layout for the operand of a view that gives its result `layout`.
static std::optional<Layout> getSourceLayout(Operation *view, const Layout &layout) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return Layout{layout.offset,
                  permute(layout.strides, invertPermutation(transpose.getPermutation()))};
  if (!isa<ReshapeOp>(view))
    return std::nullopt;
  ShapeRef from = shapeOf(view->getOperand(0)), to = shapeOf(view->getResult(0));
  return Layout::fromAddress(layout.getAddress(reshapeIndex(makeIndices(from), from, to)), from);
}

static bool isDense(Value value, const Layout &layout) {
  return llvm::all_of(llvm::zip(shapeOf(value), layout.strides, rowMajorStrides(shapeOf(value))),
                      [](const auto &axis) {
                        const auto &[extent, stride, denseStride] = axis;
                        return extent == 1 || stride == denseStride;
                      });
}

Place Placer::allocate(Value value, Operation *before) {
  builder.setInsertionPoint(before);
  TensorType type = sizes.getLargestType(getBufferType(value));
  Value buffer = BufferOp::create(builder, value.getLoc(), type, ValueRange(), nullptr);
  awaited.add(buffer, shapeOf(value));
  return {buffer, {0, getStorageStrides(value)}};
}

Place Placer::store(Value value, const std::optional<Offer> &offer) {
  if (offer && offer->hole)
    plan.holes.insert(offer->hole);
  return plan.places[value] = offer ? offer->place : allocate(value, value.getDefiningOp());
}

Value Placer::placeOutput(mlir::OpOperand &result, Value state) {
  Layout layout;
  if (state) {
    layout.strides = rowMajorStrides(sizes.getLargestShape(shapeOf(state)));
    plan.places[state] = {state, layout};
    if (auto append = result.get().getDefiningOp<AppendOp>(); append && append.getState() == state)
      return state;
  }
  Place place = allocate(state ? state : result.get(), result.getOwner());
  if (state) {
    place.layout = layout;
    awaited.add(place.buffer, shapeOf(result.get()));
  }
  bind(result, place);
  return place.buffer;
}

bool Placer::tryOffer(mlir::OpOperand &operand, const Offer &offer) {
  Operation *producer = operand.get().getDefiningOp();
  if (!producer || isa<ConstantOp, AppendOp>(producer) ||
      producer->getBlock() != operand.getOwner()->getBlock() || wants[operand.get()].offer)
    return false;
  // A loop reads its condition from a buffer of its own.
  if (auto loop = dyn_cast<LoopOp>(producer);
      loop && loop.getConditional() && operand.get() == loop.getResult(0))
    return false;
  if (standsAlone(producer) && !isDense(operand.get(), offer.place.layout))
    return false;
  if (!awaited.allowOffer(producer, operand.getOwner(), offer.place))
    return false;
  wants[operand.get()].offer = offer;
  return true;
}

void Placer::bind(mlir::OpOperand &operand, const Place &place, bool leavesHole) {
  if (!tryOffer(operand, {place, /*isBinding=*/true, leavesHole ? &operand : nullptr}))
    bindCopy(operand, place, leavesHole);
}

void Placer::bindCopy(mlir::OpOperand &operand, const Place &place, bool leavesHole) {
  Operation *user = operand.getOwner();
  builder.setInsertionPoint(user);
  operand.set(CopyOp::create(builder, user->getLoc(), operand.get().getType(), operand.get()));
  tryOffer(operand, {place, /*isBinding=*/true, leavesHole ? &operand : nullptr});
}

Place Placer::bindDense(mlir::OpOperand &operand) {
  Value value = operand.get(), source = value;
  while (auto reshape = source.getDefiningOp<ReshapeOp>())
    source = reshape.getInput();
  // States and carried values have places of their own, which may be strided.
  if (source.getDefiningOp<ConstantOp>() ||
      (isa<mlir::BlockArgument>(source) && !plan.places.contains(source)))
    return {source, {0, rowMajorStrides(shapeOf(value))}};
  if (std::optional<Offer> &offer = wants[value].offer;
      offer && offer->isBinding && isDense(value, offer->place.layout))
    return offer->place;
  Place place = allocate(value, operand.getOwner());
  bind(operand, place);
  return place;
}

void Placer::propose(mlir::OpOperand &operand, const Place &place) {
  tryOffer(operand, {place, /*isBinding=*/false, &operand});
}

bool Placer::passOffer(Operation *view, Offer offer) {
  Value source = view->getOperand(0);
  std::optional<Layout> layout = getSourceLayout(view, offer.place.layout);
  if (!layout || !isWorthWritingTo(shapeOf(source), *layout))
    return false;
  offer.place.layout = *layout;
  return tryOffer(view->getOpOperand(0), offer);
}

} // namespace tenon::fusion
