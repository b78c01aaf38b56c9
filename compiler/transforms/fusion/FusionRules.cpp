// The cost rules of fusion.
#include "compiler/transforms/fusion/FusionRules.h"

#include "compiler/dialect/Reducing.h"

namespace tenon::fusion {

/// These bound the code of one kernel along with `maxKernelOps`.
constexpr size_t maxPieces = 64, maxIndexAtoms = 64;
/// Shorter runs of a strided place would be written element by element.
constexpr int64_t minPlacedRun = 16;
/// What storing an element and loading it again costs, in the units of Functions.def.
constexpr double roundTripCost = 6;

/// The number of innermost elements that lie side by side.
static int64_t getContiguousRun(ShapeRef shape, ShapeRef strides) {
  Expr run = 1;
  for (auto [extent, stride] : llvm::zip(llvm::reverse(shape), llvm::reverse(strides))) {
    if (extent != 1 && stride != run)
      break;
    run *= extent;
  }
  return run.evaluateAt(genericExtent);
}

bool isWorthWritingTo(ShapeRef shape, const Layout &layout) {
  return getContiguousRun(shape, layout.strides) >=
         std::min(minPlacedRun, product(shape).evaluateAt(genericExtent));
}

bool isJoinOfStored(Operation *op, const llvm::DenseMap<Operation *, Operation *> &epilogues,
                    int depth) {
  return depth > 0 && isa<ConcatOp>(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
           while (llvm::isa_and_present<ReshapeOp, TransposeOp>(operand.getDefiningOp()))
             operand = operand.getDefiningOp()->getOperand(0);
           Operation *producer = operand.getDefiningOp();
           return producer && (isa<LoopOp>(producer) || epilogues.contains(producer) ||
                               isJoinOfStored(producer, epilogues, depth - 1));
         });
}

bool shareSource(Value a, Value b) {
  auto getSources = [](Value value) {
    constexpr size_t searchLimit = 24;
    llvm::SetVector<Value> sources;
    sources.insert(value);
    for (size_t next = 0; next < sources.size() && next < searchLimit; ++next)
      if (Operation *op = sources[next].getDefiningOp(); op && isa<MapOp, SliceOp, ReshapeOp>(op))
        sources.insert_range(op->getOperands());
    return sources;
  };
  llvm::SetVector<Value> others = getSources(b);
  return llvm::any_of(getSources(a), [&](Value source) {
    return others.contains(source) && !source.getDefiningOp<BroadcastOp>() &&
           estimateElements(source) >= estimateElements(a);
  });
}

bool isOversized(const Demand &demand) {
  return countAtoms(demand.index) > maxIndexAtoms || demand.kernel->opCount >= maxKernelOps;
}

/// A kernel that picks single elements of a value, as of a key, computes each only once, but has
/// the code of all the maps behind the value again for each.
static bool repeatsMuchCode(Operation *op, const Wants &wanted) {
  constexpr size_t maxRepeatedOps = 48;
  size_t picks = llvm::count_if(wanted.demands, [&](const Demand &demand) {
    return demand.kernel == wanted.demands[0].kernel && getStaticShape(demand.index);
  });
  if (picks < 2)
    return false;
  llvm::SetVector<Operation *> behind;
  behind.insert(op);
  for (size_t next = 0; next < behind.size() && next <= maxRepeatedOps; ++next)
    for (Value operand : behind[next]->getOperands())
      if (auto map = stripViews(operand).getDefiningOp<MapOp>())
        behind.insert(map);
  return (picks - 1) * behind.size() > maxRepeatedOps;
}

bool isWorthRecomputing(Operation *op, const Wants &wanted) {
  if (repeatsMuchCode(op, wanted))
    return false;
  double evaluations = 0;
  for (const Demand &demand : wanted.demands)
    evaluations += demand.countEvaluations();
  auto size = double(estimateElements(op->getResult(0)));
  if (evaluations <= size * 1.01)
    return true;
  auto map = dyn_cast<MapOp>(op);
  // A pool widens bytes as it loads them.
  if (map && map.getFunction() == Function::Cast && !wanted.offer &&
      llvm::is_contained({ElementType::I8, ElementType::U8}, elementTypeOf(map.getInputs()[0])) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<PoolOp>))
    return true;
  if (!map || (evaluations - size) * std::max(getInfo(map.getFunction()).cost, 1U) >
                  size * roundTripCost / 2)
    return false;
  // Its place has to be written anyway, and recomputing it would repeat its operands too.
  if (wanted.offer && llvm::any_of(op->getOperands(), [](Value operand) {
        Operation *producer = stripViews(operand).getDefiningOp();
        return producer && !isa<ConstantOp>(producer);
      }))
    return false;
  if (llvm::all_equal(llvm::map_range(wanted.demands, [](auto &d) { return d.kernel; })))
    return true;
  // Across kernels the operands come from memory again: that pays only if there is just one.
  return !wanted.offer && llvm::count_if(op->getOperands(), [&](Value operand) {
                            return stripViews(operand).getType() == operand.getType() ||
                                   !operand.getDefiningOp<BroadcastOp>();
                          }) == 1;
}

bool canNestReduction(Operation *op, const Demand &demand) {
  if (demand.kernel->isPlain || demand.kernel->hasReduction || demand.kernel->pieceCount > 1 ||
      demand.countEvaluations() > double(estimateElements(op->getResult(0))))
    return false;
  if (!isa<Normalization>(op))
    return true;
  SmallVector<int64_t> axes = getReducedAxes(op);
  uint64_t along = 0, across = 0;
  for (auto [axis, coordinate] : llvm::enumerate(demand.index))
    (llvm::is_contained(axes, int64_t(axis)) ? along : across) |= coordinate.getIndexMask();
  return (along & across) == 0;
}

bool canCut(Operation *op, ArrayRef<Demand> demands) {
  if (op->getNumOperands() > maxFusedOperands)
    return false;
  llvm::SmallDenseMap<Kernel *, size_t> pieces;
  for (const Demand &demand : demands) {
    const Kernel &kernel = *demand.kernel;
    auto cuts = findCuts(op, demand);
    // A tile has indices of its own, for which the side of a seam may not be provable again.
    if (!cuts || kernel.isPlain || (!cuts->empty() && kernel.hasReduction))
      return false;
    size_t &count = pieces.try_emplace(demand.kernel, kernel.pieceCount).first->second;
    count *= countNewPieces(kernel, *cuts);
    if (count > maxPieces)
      return false;
  }
  return true;
}

} // namespace tenon::fusion
