// Decides, from the results back to the inputs, whether each value is stored or recomputed. By the
// time an op is reached, it is known which kernels want which of its elements and how often, and
// whether a concat, pad or output has a place ready for it.
#include "compiler/transforms/fusion/FusionPlan.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seams.h"
#include "compiler/transforms/fusion/Epilogues.h"
#include "compiler/transforms/fusion/FusionRules.h"
#include "compiler/transforms/fusion/Overwrites.h"
#include "compiler/transforms/fusion/Places.h"

#include "llvm/ADT/SmallBitVector.h"

#include <deque>

namespace tenon {
namespace {

using namespace fusion;

class Planner {
public:
  Planner(FuncOp function, bool fuse) : fuse(fuse), placer(function, plan, wants) {
    for (mlir::OpOperand &result : function.front().getTerminator()->getOpOperands())
      plan.outputs.push_back(
          placer.placeOutput(result, getStateOf(function, result.getOperandNumber())));
    visit(function.front());
  }

  FusionPlan plan;

private:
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
      else if (standsAlone(op))
        visitAlone(op);
      else if (!isa<ConstantOp, BufferOp, RequireOp>(op))
        visit(op);
    }
    nextKernels.clear();
  }

  void visitSize(SizeOp size) {
    // The caller can work such a value out itself, and so need not wait for a device.
    if (auto dims = size.getValue().getDefiningOp<DimsOp>()) {
      size.setFormulaAttr(dims.getValuesAttr());
      size.getValueMutable().clear();
      nextKernels.clear();
      return;
    }
    placer.bindCopy(size->getOpOperand(0), placer.allocate(size.getValue(), size));
    nextKernels.clear();
  }

  /// The items go straight to the end of the state, which then is the result.
  void visitAppend(AppendOp append) {
    Place place = plan.places.at(append.getState());
    plan.places[append] = place;
    size_t axis = append.getAxis();
    Expr kept = shapeOf(append)[axis] - shapeOf(append.getItems())[axis];
    place.layout.offset = kept * place.layout.strides[axis];
    // What the state holds may be overwritten only here, once nothing before has failed.
    if (kept == shapeOf(append.getState())[axis])
      placer.bind(append.getItemsMutable(), place);
    else
      placer.bindCopy(append.getItemsMutable(), place);
    nextKernels.clear();
  }

  void visitAlone(Operation *op) {
    for (Value result : op->getResults())
      placer.store(result, wants[result].offer);
    for (mlir::OpOperand &operand : op->getOpOperands())
      plan.denseOperands[&operand] = placer.bindDense(operand);
    nextKernels.clear();
  }

  void visitIf(IfOp branch) {
    for (mlir::OpResult result : branch.getResults()) {
      Place place = placer.store(result, wants[result].offer);
      for (mlir::Region &region : branch->getRegions())
        placer.bind(region.front().getTerminator()->getOpOperand(result.getResultNumber()), place);
    }
    placer.bindCopy(branch.getConditionMutable(), placer.allocate(branch.getCondition(), branch));
    for (mlir::Region &region : branch->getRegions())
      visit(region.front());
  }

  /// A carried value lives in its result's place. Unless the body can change it there, that writes
  /// the next one elsewhere, and copies it over once nothing needs the old. Items go straight to
  /// their row of the stack.
  void visitLoop(LoopOp loop) {
    Operation *yield = loop.getBody()->getTerminator();
    size_t carried = loop.getInitial().size();
    for (Value result : loop.getResults())
      placer.store(result, wants[result].offer);
    // These have the first claim on what is yielded.
    llvm::SmallBitVector isInPlace(carried);
    for (size_t position : llvm::seq(fuse ? carried : 0))
      for (mlir::OpOperand *use : prepareOverwrites(loop, position)) {
        isInPlace.set(position);
        overwritten.insert(use);
        wants[getOverwrittenResult(*use)].offer = {plan.places.at(loop.getResult(position)),
                                                   /*isBinding=*/true, nullptr};
      }
    for (auto [position, result, yielded] :
         llvm::enumerate(loop.getResults(), yield->getOpOperands())) {
      Place place = plan.places.at(result);
      if (position < carried) {
        plan.places[loop.getBody()->getArgument(position)] = place;
        if (!overwritten.contains(&loop.getInitialMutable()[position]))
          placer.bindCopy(loop.getInitialMutable()[position], place);
        if (isInPlace[position])
          continue;
        place = placer.allocate(result, loop);
      } else {
        Shape &strides = place.layout.strides;
        place.layout.offset += loop.getIteration() * strides.front();
        strides.erase(strides.begin());
      }
      placer.bind(yielded, place);
    }
    for (size_t position : llvm::seq(carried))
      if (!isInPlace[position])
        placer.bindCopy(yield->getOpOperand(position), plan.places.at(loop.getResult(position)));
    visit(*loop.getBody());
  }

  /// A scatter's kernel writes only the updates.
  void placeInput(ScatterOp scatter, const Place &place) {
    mlir::OpOperand &input = scatter.getInputMutable();
    if (overwritten.contains(&input))
      plan.holes.insert(&input);
    else if (fuse && servesOnlyItsUser(input.get()))
      placer.bind(input, place, /*leavesHole=*/true);
    else
      placer.bindCopy(input, place, /*leavesHole=*/true);
  }

  void visit(Operation *op) {
    Value value = op->getResult(0);
    Wants wanted = std::move(wants[value]);
    wants.erase(value);
    if (isa<View>(op) && wanted.offer && placer.passOffer(op, *wanted.offer))
      wanted.offer.reset();

    if (mustStore(op, wanted)) {
      Place place = placer.store(value, wanted.offer);
      // A scatter's loops run over its updates.
      if (auto scatter = dyn_cast<ScatterOp>(op)) {
        placeInput(scatter, place);
        value = scatter.getUpdates();
      }
      Kernel &kernel = getKernel(op, shapeOf(value), wanted);
      wanted.demands = {
          {&kernel, isa<ScatterOp>(op) ? makeIndices(shapeOf(value)) : getDomainIndices(value)}};
      if (isa<ConcatOp, PadOp>(op) && !offerPieces(op, place))
        return;
      // A copy that only asks for a layout is free if its source can be written that way.
      if (fuse && isa<CopyOp>(op) && !wanted.offer)
        placer.propose(op->getOpOperand(0), place);
    } else if (wanted.needsMemory) {
      wants[op->getOperand(0)].needsMemory = true;
    }
    for (const Demand &demand : wanted.demands)
      demandOperands(wants, op, demand);
  }

  /// Offers the operands of a stored concat or pad their parts of it. Gives whether the op's own
  /// kernel may have anything left to write.
  bool offerPieces(Operation *op, const Place &whole) {
    bool isWide = op->getNumOperands() > maxFusedOperands;
    for (auto [operand, origin] : llvm::zip(op->getOpOperands(), getPieceOrigins(op))) {
      Place part{whole.buffer, {whole.layout.getAddress(origin), whole.layout.strides}};
      if (isWide)
        placer.bind(operand, part, /*leavesHole=*/true);
      else if (fuse && isWorthWritingTo(shapeOf(operand.get()), part.layout))
        placer.propose(operand, part);
    }
    return !isWide;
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
    if (wanted.needsMemory && isa<MapOp>(op) && !epilogues.contains(op) &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<Tiled, GatherOp>))
      remark(op, "map is not fused into its users: one of them reads each element many times");
    if (wanted.needsMemory || isa<CopyOp, ScatterOp>(op) ||
        (isa<DimsOp>(op) && cast<DimsOp>(op).getValues().size() > 1))
      return true;
    if (isa<IotaOp, DimsOp>(op))
      return false;
    if (!fuse)
      return true;
    if (Operation *last = epilogues.lookup(op))
      return op == last;
    StringRef obstacle = findObstacle(op, wanted);
    if (!obstacle.empty())
      remark(op, op->getName().stripDialect() + " is not fused into its users: " + obstacle);
    return !obstacle.empty();
  }

  /// Why the kernels that want a value should not compute it themselves, or nothing.
  StringRef findObstacle(Operation *op, const Wants &wanted) {
    if (wanted.demands.size() > maxDemands)
      return "too many kernels use it";
    if (llvm::any_of(wanted.demands, isOversized))
      return "their kernel is as large as one may be";
    if (isa<ConcatOp, PadOp>(op) && wanted.offer && isJoinOfStored(op, epilogues))
      return "its operands are written straight into it";
    if (isa<ConcatOp, PadOp>(op))
      return canCut(op, wanted.demands) ? "" : "their loops cannot be cut at its seams";
    if (isa<Reducing>(op) && wanted.demands.size() != 1)
      return "it has several, and each would repeat it";
    if (isa<Reducing>(op))
      return canNestReduction(op, wanted.demands[0])
                 ? ""
                 : "their kernel would repeat it, or has another reduction or tiles";
    return isWorthRecomputing(op, wanted)
               ? ""
               : "computing it again for each costs more than storing it";
  }

  bool fuse;
  WantsByValue wants;
  Placer placer;
  llvm::DenseMap<Operation *, Operation *> epilogues;
  /// The operands that are already where their users' results go.
  llvm::DenseSet<mlir::OpOperand *> overwritten;
  std::deque<Kernel> kernels;
  /// The loops of the first kernel after the op being visited.
  SmallVector<Kernel *> nextKernels;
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
  return isa<Tiled>(op) || (isa<GatherOp, ScatterOp>(op) && operand.getOperandNumber() == 0);
}

} // namespace tenon
