// Decides, from the results back to the inputs, whether each value is stored or recomputed. By the
// time an op is reached, it is known which kernels want which of its elements and how often, and
// whether a concat, pad or output has a place ready for it.
#include "compiler/transforms/fusion/FusionPlan.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reductions.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seams.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/fusion/AwaitedSizes.h"
#include "compiler/transforms/fusion/Epilogues.h"
#include "compiler/transforms/fusion/FusionRules.h"

#include <deque>

namespace tenon {
namespace {

using namespace fusion;

/// The layout for the operand of a view that gives its result `layout`.
std::optional<Layout> getSourceLayout(Operation *view, const Layout &layout) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return Layout{layout.offset,
                  permute(layout.strides, invertPermutation(transpose.getPermutation()))};
  if (!isa<ReshapeOp>(view))
    return std::nullopt;
  ShapeRef from = shapeOf(view->getOperand(0)), to = shapeOf(view->getResult(0));
  return Layout::fromAddress(layout.getAddress(reshapeIndex(makeIndices(from), from, to)), from);
}

class Planner {
public:
  Planner(FuncOp function, bool fuse)
      : builder(function), fuse(fuse), sizes(function), awaited(function) {
    for (mlir::OpOperand &result : function.front().getTerminator()->getOpOperands())
      plan.outputs.push_back(placeOutput(result, getStateOf(function, result.getOperandNumber())));
    visit(function.front());
  }

  FusionPlan plan;

private:
  /// `state` is the argument whose next value the result is, if any. Gives the result's buffer.
  Value placeOutput(mlir::OpOperand &result, Value state) {
    Layout layout;
    if (state) {
      layout.strides = rowMajorStrides(sizes.getLargestShape(shapeOf(state)));
      plan.places[state] = {state, layout};
      if (auto append = result.get().getDefiningOp<AppendOp>();
          append && append.getState() == state)
        return state;
    }
    Place place = allocate(state ? state : result.get(), result.getOwner());
    if (state) {
      place.layout = layout;
      awaited.add(place.buffer, shapeOf(result.get()));
    }
    bind(result, {place, true, nullptr});
    return place.buffer;
  }

  void visit(mlir::Block &block) {
    epilogues.insert_range(findEpilogues(block));
    nextKernels.clear();
    for (Operation *op = block.getTerminator()->getPrevNode(); op; op = op->getPrevNode()) {
      if (auto branch = dyn_cast<IfOp>(op))
        visitIf(branch);
      else if (auto loop = dyn_cast<LoopOp>(op))
        visitLoop(loop);
      else if (auto size = dyn_cast<SizeOp>(op))
        visitSize(size);
      else if (auto append = dyn_cast<AppendOp>(op))
        visitAppend(append);
      else if (!isa<ConstantOp, BufferOp, RequireOp>(op))
        visit(op);
    }
    nextKernels.clear();
  }

  void visitSize(SizeOp size) {
    bindCopy(size.getValueMutable(), {allocate(size.getValue(), size), true, nullptr});
    nextKernels.clear();
  }

  /// The items go straight to the end of the state, which then is the result.
  void visitAppend(AppendOp append) {
    Place place = plan.places.at(append.getState());
    plan.places[append] = place;
    place.layout.offset =
        shapeOf(append.getState())[append.getAxis()] * place.layout.strides[append.getAxis()];
    bind(append.getItemsMutable(), {place, true, nullptr});
    nextKernels.clear();
  }

  void visitIf(IfOp branch) {
    for (mlir::OpResult result : branch.getResults()) {
      Place place = store(result, wants[result].offer);
      for (mlir::Region &region : branch->getRegions())
        bind(region.front().getTerminator()->getOpOperand(result.getResultNumber()),
             {place, true, nullptr});
    }
    bindCopy(branch.getConditionMutable(),
             {allocate(branch.getCondition(), branch), true, nullptr});
    for (mlir::Region &region : branch->getRegions())
      visit(region.front());
  }

  /// A carried value lives in its result's place. The body writes the next one elsewhere, and
  /// copies it over once nothing needs the old. Items go straight to their row of the stack.
  void visitLoop(LoopOp loop) {
    Operation *yield = loop.getBody()->getTerminator();
    size_t carried = loop.getInitial().size();
    for (auto [position, result, yielded] :
         llvm::enumerate(loop.getResults(), yield->getOpOperands())) {
      Place place = store(result, wants[result].offer);
      if (position < carried) {
        plan.places[loop.getBody()->getArgument(position)] = place;
        bindCopy(loop.getInitialMutable()[position], {place, true, nullptr});
        place = allocate(result, loop);
      } else {
        Shape &strides = place.layout.strides;
        place.layout.offset += loop.getIteration() * strides.front();
        strides.erase(strides.begin());
      }
      bind(yielded, {place, true, nullptr});
    }
    for (size_t position : llvm::seq(carried))
      bindCopy(yield->getOpOperand(position),
               {plan.places.at(loop.getResult(position)), true, nullptr});
    visit(*loop.getBody());
  }

  void visit(Operation *op) {
    Value value = op->getResult(0);
    Wants wanted = std::move(wants[value]);
    wants.erase(value);
    if (isa<View>(op) && wanted.offer && passOffer(op, *wanted.offer))
      wanted.offer.reset();

    if (mustStore(op, wanted)) {
      Place place = store(value, wanted.offer);
      // A scatter's loops run over its updates.
      if (auto scatter = dyn_cast<ScatterOp>(op)) {
        bindCopy(scatter.getInputMutable(), {place, true, &scatter.getInputMutable()});
        value = scatter.getUpdates();
      }
      Kernel &kernel = getKernel(op, shapeOf(value), wanted);
      wanted.demands = {
          {&kernel, isa<ScatterOp>(op) ? makeIndices(shapeOf(value)) : getDomainIndices(value)}};
      if (isa<ConcatOp, PadOp>(op) && !offerPieces(op, place))
        return;
      // A copy that only asks for a layout is free if its source can be written that way.
      if (fuse && isa<CopyOp>(op) && !wanted.offer)
        tryOffer(op->getOpOperand(0), {place, false, &op->getOpOperand(0)});
    } else if (wanted.needsMemory) {
      wants[op->getOperand(0)].needsMemory = true;
    }
    for (const Demand &demand : wanted.demands)
      demandOperands(op, demand);
  }

  //===--- Kernels ---===//

  /// The loops in which to compute the stored result of `op`.
  Kernel &getKernel(Operation *op, ShapeRef shape, const Wants &wanted) {
    Operation *root = op;
    if (canAccompany(op, wanted)) {
      root = nextKernels[0]->root;
      plan.companions[root].push_back(op->getResult(0));
      for (Kernel *kernel : nextKernels)
        if (ShapeRef(kernel->extents) == shape)
          return *kernel;
    } else {
      nextKernels.clear();
    }
    nextKernels.push_back(
        &kernels.emplace_back(Kernel{.root = root,
                                     .extents = Shape(shape),
                                     .rank = shape.size(),
                                     .isPlain = isa<ScatterOp>(op) || epilogues.contains(op)}));
    return kernels.back();
  }

  /// The next kernel can store a value on the side, if it either computes the value anyway or
  /// sweeps over the same memory. Nothing else runs in between that could need the value.
  bool canAccompany(Operation *op, const Wants &wanted) {
    if (!fuse || nextKernels.empty() || !isa<MapOp, View>(op) || epilogues.contains(op))
      return false;
    Value value = op->getResult(0);
    Operation *root = nextKernels[0]->root;
    ShapeRef shape = shapeOf(value), other = shapeOf(root->getResult(0));
    if (!isa<MapOp, View>(root) || plan.companions.lookup(root).size() + 1 >= maxKernelResults ||
        shape.size() != other.size() || llvm::any_of(nextKernels, [](const Kernel *kernel) {
          return kernel->isPlain || kernel->hasReduction || kernel->hasGather ||
                 kernel->opCount >= maxKernelOps / 2;
        }))
      return false;
    bool isComputedAnyway = false;
    for (const Demand &demand : wanted.demands)
      if (demand.kernel->root == root) {
        if (ShapeRef(demand.kernel->extents) != shape || demand.index != makeIndices(shape) ||
            demand.kernel->pieceCount > 1)
          return false;
        isComputedAnyway = true;
      }
    return isComputedAnyway || ((shape == other || shape.drop_back() == other.drop_back()) &&
                                shareSource(value, root->getResult(0)));
  }

  //===--- Store or recompute ---===//

  bool mustStore(Operation *op, const Wants &wanted) {
    if (wanted.offer && wanted.offer->isBinding)
      return true;
    if (isa<View>(op))
      return false;
    if (wanted.needsMemory || isa<CopyOp, ScatterOp>(op) ||
        (isa<DimsOp>(op) && cast<DimsOp>(op).getValues().size() > 1))
      return true;
    if (isa<IotaOp, DimsOp>(op))
      return false;
    if (!fuse)
      return true;
    if (Operation *last = epilogues.lookup(op))
      return op == last;
    if (wanted.demands.size() > maxDemands || llvm::any_of(wanted.demands, isOversized))
      return true;
    if (isa<ConcatOp, PadOp>(op))
      return (wanted.offer && isJoinOfStored(op, epilogues)) || !canCut(op, wanted.demands);
    if (isReducing(op))
      return wanted.demands.size() != 1 || !canNestReduction(op, wanted.demands[0]);
    return !isWorthRecomputing(op, wanted);
  }

  //===--- Demands ---===//

  void addDemand(Value value, Demand demand) {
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
    for (Demand &other : demands)
      if (other.kernel == demand.kernel && other.index == demand.index) {
        other.share = std::max(other.share, demand.share);
        return;
      }
    demands.push_back(std::move(demand));
  }

  void demandOperands(Operation *op, const Demand &demand) {
    Kernel &kernel = *demand.kernel;
    ++kernel.opCount;
    kernel.hasGather |= isa<GatherOp>(op);
    if (auto view = dyn_cast<View>(op))
      return addDemand(op->getOperand(0),
                       {&kernel, view.getSourceIndex(demand.index), demand.share});
    if (isa<ConcatOp, PadOp>(op))
      return demandPieces(op, demand);
    if (isReducing(op) && !isTiled(op))
      return demandTerms(op, demand);
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      if (isAddressed(operand))
        wants[operand.get()].needsMemory = true;
      else
        addDemand(operand.get(), demand);
    }
  }

  void demandPieces(Operation *op, const Demand &demand) {
    Kernel &kernel = *demand.kernel;
    auto cuts = findCuts(op, demand).value_or(Cuts());
    kernel.pieceCount *= countNewPieces(kernel, cuts);
    kernel.cuts.push_back(cuts);
    auto size = [](Value value) { return double(typeOf(value).getElementCount().estimate()); };
    for (auto [operand, origin] : llvm::zip(op->getOperands(), getPieceOrigins(op))) {
      Demand piece = demand;
      for (auto [coordinate, start] : llvm::zip(piece.index, origin))
        coordinate = coordinate - start;
      piece.share *= size(operand) / std::max(size(op->getResult(0)), 1.0);
      addDemand(operand, piece);
    }
    if (auto pad = dyn_cast<PadOp>(op))
      addDemand(pad.getFill(), {&kernel, {}});
  }

  void demandTerms(Operation *op, const Demand &demand) {
    Kernel &kernel = *demand.kernel;
    kernel.hasReduction = true;
    Shape extents = getReductionExtents(op);
    Shape step = makeIndices(extents, kernel.rank);
    // The reduction's loops run inside only those loops that its result depends on.
    uint64_t outer = getIndexMask(demand.index);
    double share = demand.share;
    if (isNormalization(op)) {
      addDemand(op->getOperand(0), demand);
      outer = getIndexMask(getReductionTerms(op, demand.index, step)[0].index);
    }
    for (auto [id, extent] : llvm::enumerate(kernel.extents))
      if (!(outer >> id & 1) && product(extents) != 1)
        share /= double(std::max<int64_t>(extent.estimate(), 1));
    llvm::append_range(kernel.extents, extents);
    for (Element &term : getReductionTerms(op, demand.index, step))
      addDemand(term.tensor, {&kernel, term.index, share});
  }

  //===--- Places ---===//

  Place allocate(Value value, Operation *before) {
    builder.setInsertionPoint(before);
    TensorType type = typeOf(value);
    Shape strides = rowMajorStrides(type.getShape());
    if (isSweptAcrossPlanes(value)) {
      // All planes of a tile lie together, so that each thread has one run of memory. Planes and
      // tiles are an odd number of cache lines apart, which spreads them over the cache's sets.
      ShapeRef shape = type.getShape(), tiles = shape.drop_front().drop_back();
      int64_t line = 64 / getByteSize(type.getElementType());
      auto skew = [&](const Expr &run) { return exactDiv(run, 8 * line) ? run + line : run; };
      Expr planeStride = skew(shape.back()), tileStride = skew(shape[0] * planeStride);
      strides = {planeStride};
      for (const Expr &stride : rowMajorStrides(tiles))
        strides.push_back(stride * tileStride);
      strides.push_back(1);
      type = type.withShape({product(tiles), tileStride});
    }
    // A loop over bands does not run at all for a small tensor, which then needs no room for one.
    if (auto loop = before->getParentOfType<LoopOp>();
        loop && loop.getInitial().empty() && !loop.getTripCount().isConstant())
      type = type.withShape({min(loop.getTripCount(), 1), type.getElementCount()});
    Value buffer = BufferOp::create(builder, value.getLoc(), sizes.getLargestType(type),
                                    ValueRange(), nullptr);
    awaited.add(buffer, shapeOf(value));
    return {buffer, {0, strides}};
  }

  Place store(Value value, const std::optional<Offer> &offer) {
    if (offer && offer->hole)
      plan.holes.insert(offer->hole);
    return plan.places[value] = offer ? offer->place : allocate(value, value.getDefiningOp());
  }

  bool tryOffer(mlir::OpOperand &operand, const Offer &offer) {
    Operation *producer = operand.get().getDefiningOp();
    if (!producer || isa<ConstantOp, AppendOp>(producer) ||
        producer->getBlock() != operand.getOwner()->getBlock() || wants[operand.get()].offer)
      return false;
    // A loop reads its condition from a buffer of its own.
    if (auto loop = dyn_cast<LoopOp>(producer);
        loop && loop.getConditional() && operand.get() == loop.getResult(0))
      return false;
    if (!awaited.allowOffer(producer, operand.getOwner(), offer.place))
      return false;
    wants[operand.get()].offer = offer;
    return true;
  }

  /// Makes `operand` end up in the offered place, through a copy if it has a place already.
  void bind(mlir::OpOperand &operand, const Offer &offer) {
    if (!tryOffer(operand, offer))
      bindCopy(operand, offer);
  }

  /// For a place that will be overwritten, and so cannot serve the value's other users.
  void bindCopy(mlir::OpOperand &operand, const Offer &offer) {
    Operation *user = operand.getOwner();
    builder.setInsertionPoint(user);
    operand.set(CopyOp::create(builder, user->getLoc(), operand.get().getType(), operand.get()));
    tryOffer(operand, offer);
  }

  /// A reshape or transpose needs no kernel if its operand can be written to the same memory.
  bool passOffer(Operation *view, Offer offer) {
    Value source = view->getOperand(0);
    std::optional<Layout> layout = getSourceLayout(view, offer.place.layout);
    if (!layout || !isWorthWritingTo(shapeOf(source), *layout))
      return false;
    offer.place.layout = *layout;
    return tryOffer(view->getOpOperand(0), offer);
  }

  /// Offers the operands of a stored concat or pad their parts of it. Gives whether the op's own
  /// kernel may have anything left to write.
  bool offerPieces(Operation *op, const Place &whole) {
    bool isWide = op->getNumOperands() > maxFusedOperands;
    for (auto [operand, origin] : llvm::zip(op->getOpOperands(), getPieceOrigins(op))) {
      Offer offer{{whole.buffer, {whole.layout.getAddress(origin), whole.layout.strides}},
                  isWide,
                  &operand};
      if (isWide)
        bind(operand, offer);
      else if (fuse && isWorthWritingTo(shapeOf(operand.get()), offer.place.layout))
        tryOffer(operand, offer);
    }
    return !isWide;
  }

  mlir::OpBuilder builder;
  bool fuse;
  Sizes sizes;
  AwaitedSizes awaited;
  llvm::DenseMap<Operation *, Operation *> epilogues;
  std::deque<Kernel> kernels;
  /// The loops of the first kernel after the op being visited.
  SmallVector<Kernel *> nextKernels;
  llvm::DenseMap<Value, Wants> wants;
};

} // namespace

bool isPreexisting(Value value) {
  return isa<mlir::BlockArgument>(value) || (value.getDefiningOp<ConstantOp>() && !getSplat(value));
}

FusionPlan planFusion(FuncOp function, bool fuse) {
  return std::move(Planner(function, fuse).plan);
}

bool isAddressed(mlir::OpOperand &operand) {
  Operation *op = operand.getOwner();
  return isTiled(op) || (isa<GatherOp, ScatterOp>(op) && operand.getOperandNumber() == 0);
}

} // namespace tenon
