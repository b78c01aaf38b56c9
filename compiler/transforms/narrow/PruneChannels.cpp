// Training with weight decay leaves filters that quantize to all zeros. The channel of such a
// filter is a constant, so the products that read it can add its share to their biases, and then
// nothing needs it. Integer sums are exact in any order, so no result changes.
//
// A *web* is the values that have the same channels: those from one dense product to the next,
// through maps, pools and depthwise convolutions. A channel goes from all of a web or from none.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/Views.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace tenon {

#define GEN_PASS_DEF_PRUNECHANNELS
#include "compiler/transforms/Passes.h.inc"

namespace {

using Channels = llvm::BitVector;

/// Of the last axis; 0 unless that is static and of a size that networks have.
int64_t countChannels(Value value) {
  constexpr int64_t maxChannels = 1 << 16;
  int64_t count = rankOf(value) ? shapeOf(value).back().getConstant().value_or(0) : 0;
  return count <= maxChannels ? count : 0;
}

/// The positions `kept` of an axis.
HostTensor take(const HostTensor &tensor, size_t axis, const Channels &kept) {
  SmallVector<int64_t> shape(tensor.getShape());
  int64_t extent = std::exchange(shape[axis], kept.count());
  int64_t run =
      countElements(ArrayRef(shape).drop_front(axis + 1)) * getByteSize(tensor.getElementType());
  HostTensor part(tensor.getElementType(), shape);
  char *next = part.getMutableData();
  for (int64_t block : llvm::seq(countElements(ArrayRef(shape).take_front(axis))))
    for (int64_t position : kept.set_bits())
      next = std::copy_n(tensor.getData() + (block * extent + position) * run, run, next);
  return part;
}

/// The constant right-hand side of a product of integers, as [taps, channels, columns]. A depthwise
/// filter has one channel.
struct Filter {
  static std::optional<Filter> of(Operation *op) {
    if (!isa<ConvOp, MatMulOp>(op) || elementTypeOf(op->getResult(0)) != ElementType::I32)
      return std::nullopt;
    Value matrix = getSharedMatrix(op, op->getOperand(1));
    int64_t inputs = countChannels(op->getOperand(0)), columns = countChannels(op->getResult(0));
    bool isDepthwise = getGroupCount(op) > 1;
    if (!inputs || !columns ||
        (isDepthwise && (getGroupCount(op) != inputs || inputs != columns)) ||
        elementCountOf(matrix) != product(getReductionExtents(op)) * columns)
      return std::nullopt;
    auto constant = matrix.getDefiningOp<ConstantOp>();
    std::optional<HostTensor> weights = constant ? getTensor(constant) : readWeight(matrix);
    if (!weights || weights->getElementCount() == 0)
      return std::nullopt;
    return Filter{*weights, isDepthwise ? 1 : inputs, columns, isDepthwise};
  }

  /// Calls `visit` with the input channel, the column and the value of each weight that is not 0.
  template <typename Visit>
  void forEachWeight(Visit visit) const {
    for (int64_t row : llvm::seq(weights.getElementCount() / columns))
      for (int64_t channel = row % channels, column = 0; column < columns; ++column)
        if (int64_t weight = get(row * columns + column))
          visit(isDepthwise ? column : channel, column, uint32_t(weight));
  }

  /// Most columns show at their first weights that they are not all zeros.
  bool hasZeroColumn() const {
    return llvm::any_of(llvm::seq(columns), [&](int64_t column) {
      return llvm::none_of(llvm::seq(weights.getElementCount() / columns),
                           [&](int64_t row) { return get(row * columns + column) != 0; });
    });
  }

  int64_t get(int64_t position) const {
    return weights.getElementType() == ElementType::I8 ? weights.getData<int8_t>()[position]
                                                       : weights.getInteger(position);
  }

  HostTensor weights;
  int64_t channels, columns;
  bool isDepthwise;
};

/// The channels of a value that are the same number everywhere, and a vector with those numbers.
struct Constants {
  Channels isKnown;
  HostTensor values;
};

/// An operand that any web can have a part of: a constant, or the same for all channels.
bool isLeaf(Value value) {
  Value source = peelBroadcast(value);
  return rankOf(value) > 0 && (shapeOf(source).back() == 1 || isWeight(source));
}

class Pruner {
public:
  /// Webs keep a multiple of `granule` channels, which suits the kernels.
  Pruner(FuncOp function, int64_t granule)
      : block(function.front()), granule(granule), builder(function),
        graph(builder, function.getLoc()) {}

  /// Tells whether anything changed.
  bool run() {
    for (Operation &op : block)
      if (std::optional<Filter> filter = Filter::of(&op))
        filters.try_emplace(&op, *filter);
    if (llvm::none_of(llvm::make_second_range(filters), std::mem_fn(&Filter::hasZeroColumn)))
      return false;
    for (Operation &op : block)
      findConstants(&op);
    findWebs();
    // A product needs fewer channels if the web after it keeps fewer of its columns.
    for (Operation &op : llvm::reverse(block))
      if (isDense(&op))
        chooseChannels(op.getResult(0));
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      rebuild(op);
    for (auto [old, sums] : replacements)
      old.replaceAllUsesWith(sums);
    eraseDeadOps(block);
    return !keptByWeb.empty();
  }

private:
  bool isDense(Operation *op) const {
    auto found = filters.find(op);
    return found != filters.end() && !found->second.isDepthwise;
  }

  /// The operands of which each channel gives the same channel of the result.
  ValueRange getChannelwiseOperands(Operation *op) const {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 || !countChannels(op->getResult(0)) ||
        countChannels(op->getOperand(0)) != countChannels(op->getResult(0)) ||
        isLeaf(op->getResult(0)))
      return {};
    if (isa<MapOp>(op))
      return op->getOperands();
    auto transpose = dyn_cast<TransposeOp>(op);
    auto pool = dyn_cast<PoolOp>(op);
    bool isChannelwise =
        isa<PadOp, ReshapeOp, BroadcastOp, ReduceOp>(op) ||
        (pool && pool.getWindow().back() == 1) ||
        (transpose && transpose.getPermutation().back() == rankOf(transpose) - 1) ||
        (filters.contains(op) && !isDense(op));
    return op->getOperands().take_front(isChannelwise);
  }

  //===--- Constant channels ---===//

  std::optional<Constants> getConstants(Value value) const {
    if (auto found = constants.find(value); found != constants.end())
      return found->second;
    int64_t count = countChannels(value);
    Value source = peelBroadcast(value);
    if (!count || !isWeight(source) || elementCountOf(source) != shapeOf(source).back())
      return std::nullopt;
    HostTensor given = *readWeight(source), values(given.getElementType(), count);
    ArrayRef<char> bytes = given.getBytes();
    for (size_t start = 0; start < values.getBytes().size(); start += bytes.size())
      llvm::copy(bytes, values.getMutableData() + start);
    return Constants{Channels(count, true), values};
  }

  void findConstants(Operation *op) {
    std::optional<Constants> found;
    if (auto filter = filters.find(op); filter != filters.end())
      found = multiply(op->getOperand(0), filter->second);
    else if (llvm::any_of(getChannelwiseOperands(op),
                          [&](Value x) { return constants.contains(x); }))
      found = isa<MapOp>(op) ? applyMap(op) : move(op);
    if (found && found->isKnown.any())
      constants.try_emplace(op->getResult(0), *found);
  }

  /// The values are the sums over the constant channels alone, also for the other columns.
  Constants multiply(Value lhs, const Filter &filter) const {
    std::optional<Constants> input = getConstants(lhs);
    Constants sums{Channels(filter.columns, true), HostTensor(ElementType::I32, filter.columns)};
    filter.forEachWeight([&](int64_t channel, int64_t column, uint32_t weight) {
      if (input && input->isKnown[channel])
        sums.values.getMutableData<uint32_t>()[column] +=
            weight * uint32_t(input->values.getInteger(channel));
      else
        sums.isKnown.reset(column);
    });
    return sums;
  }

  std::optional<Constants> applyMap(Operation *op) {
    int64_t count = countChannels(op->getResult(0));
    Channels isKnown(count, true);
    SmallVector<HostTensor> tensors;
    mlir::Block scratch;
    for (Value operand : op->getOperands()) {
      std::optional<Constants> known = getConstants(operand);
      if (!known)
        return std::nullopt;
      isKnown &= known->isKnown;
      tensors.push_back(known->values);
      scratch.addArgument(typeOf(operand).withShape(Expr(count)), op->getLoc());
    }
    mlir::OpBuilder inside(op->getContext());
    inside.setInsertionPointToEnd(&scratch);
    auto results = llvm::expectedToOptional(
        evaluateOp(cloneWith(inside, op, scratch.getArguments(), Expr(count)), tensors, {}));
    return results ? std::optional(Constants{isKnown, results->front()}) : std::nullopt;
  }

  std::optional<Constants> move(Operation *op) const {
    Constants known = constants.at(op->getOperand(0));
    if (!isInteger(known.values.getElementType()))
      return isa<View>(op) ? std::optional(known) : std::nullopt;
    if (auto pad = dyn_cast<PadOp>(op))
      for (int64_t channel : llvm::seq<int64_t>(known.isKnown.size()))
        if (matchNumber(pad.getFill()) != known.values.getDouble(channel))
          known.isKnown.reset(channel);
    auto reducing = dyn_cast<Reducing>(op);
    if (!reducing)
      return known;
    std::optional<int64_t> terms = product(reducing.getStepExtents()).getConstant();
    if (terms > 0 && llvm::is_contained({Function::Min, Function::Max}, reducing.getCombiner()))
      return known;
    if (!terms || reducing.getCombiner() != Function::Add ||
        known.values.getElementType() != ElementType::I32)
      return std::nullopt;
    HostTensor sums(ElementType::I32, known.values.getShape());
    for (int64_t channel : llvm::seq(sums.getElementCount()))
      sums.getMutableData<uint32_t>()[channel] =
          known.values.getData<uint32_t>()[channel] * uint32_t(*terms);
    return Constants{known.isKnown, sums};
  }

  //===--- Webs ---===//

  void findWebs() {
    for (Operation &op : block) {
      if (isDense(&op))
        webs.insert(op.getResult(0).getAsOpaquePointer());
      for (Value operand : getChannelwiseOperands(&op))
        if (!isLeaf(operand))
          webs.unionSets(op.getResult(0).getAsOpaquePointer(), operand.getAsOpaquePointer());
    }
  }

  /// Decides for the web of `result`, unless that has been done.
  void chooseChannels(Value result) {
    void *web = webs.getLeaderValue(result.getAsOpaquePointer());
    if (!decided.insert(web).second)
      return;
    Channels kept(countChannels(result));
    for (void *member : webs.members(web)) {
      Value value = Value::getFromOpaquePointer(member);
      Operation *producer = value.getDefiningOp();
      if (!producer || isLeaf(value) ||
          (!isDense(producer) && getChannelwiseOperands(producer).empty()))
        return;
      for (mlir::OpOperand &use : value.getUses())
        if (Operation *user = use.getOwner(); user->getBlock() != &block)
          return;
        else if (isDense(user) && use.getOperandNumber() == 0)
          markNeeded(user, kept);
        else if (use.getOperandNumber() >= getChannelwiseOperands(user).size())
          return;
    }
    size_t count = llvm::alignTo(std::max<size_t>(kept.count(), 1), granule);
    if (count >= kept.size())
      return;
    while (kept.count() < count)
      kept.set(kept.find_first_unset());
    keptByWeb[web] = kept;
  }

  void markNeeded(Operation *product, Channels &needed) const {
    const Channels *columns = findKept(product->getResult(0));
    std::optional<Constants> input = getConstants(product->getOperand(0));
    filters.at(product).forEachWeight([&](int64_t channel, int64_t column, uint32_t) {
      if ((!columns || (*columns)[column]) && !(input && input->isKnown[channel]))
        needed.set(channel);
    });
  }

  /// Null if `value` keeps all its channels.
  const Channels *findKept(Value value) const {
    auto leader = webs.findLeader(value.getAsOpaquePointer());
    auto found = leader == webs.member_end() ? keptByWeb.end() : keptByWeb.find(*leader);
    return found == keptByWeb.end() ? nullptr : &found->second;
  }

  //===--- Rebuilding ---===//

  static Shape withChannels(Value value, const Channels *kept) {
    Shape shape(shapeOf(value));
    if (kept)
      shape.back() = int64_t(kept->count());
    return shape;
  }

  Value getPruned(Value value, const Channels &kept) {
    if (Value known = pruned.lookup(value))
      return known;
    Value source = peelBroadcast(value);
    if (shapeOf(source).back() != 1)
      source = graph.constant(take(*readWeight(source), rankOf(source) - 1, kept));
    return graph.broadcast(source, withChannels(value, &kept));
  }

  void rebuild(Operation *op) {
    if (op->getNumResults() != 1)
      return;
    builder.setInsertionPoint(op);
    graph.setLocation(op->getLoc());
    Value result = op->getResult(0);
    const Channels *kept = findKept(result);
    if (isDense(op))
      return rebuildDense(op, findKept(op->getOperand(0)), kept);
    if (!kept)
      return;
    SmallVector<Value> operands(op->getOperands());
    for (size_t position : llvm::seq(getChannelwiseOperands(op).size()))
      operands[position] = getPruned(operands[position], *kept);
    if (isa<ConvOp>(op))
      operands[1] = graph.constant(take(filters.at(op).weights, rankOf(operands[1]) - 1, *kept));
    Operation *copy = cloneWith(builder, op, operands, withChannels(result, kept));
    if (auto conv = dyn_cast<ConvOp>(copy))
      conv.setGroups(kept->count());
    pruned[result] = copy->getResult(0);
  }

  void rebuildDense(Operation *op, const Channels *channels, const Channels *columns) {
    if (!channels && !columns)
      return;
    const Filter &filter = filters.at(op);
    Value lhs = op->getOperand(0), result = op->getResult(0);
    size_t last = filter.weights.getShape().size() - 1;
    HostTensor weights = filter.weights, bias(ElementType::I32, filter.columns);
    if (channels) {
      if (std::optional<Constants> input = getConstants(lhs))
        filter.forEachWeight([&](int64_t channel, int64_t column, uint32_t weight) {
          if (!(*channels)[channel] && input->isKnown[channel])
            bias.getMutableData<uint32_t>()[column] +=
                weight * uint32_t(input->values.getInteger(channel));
        });
      weights = take(weights, last - 1, *channels);
      lhs = pruned.at(lhs);
    }
    if (columns)
      std::tie(weights, bias) = std::pair(take(weights, last, *columns), take(bias, 0, *columns));
    Shape shape(shapeOf(op->getOperand(1)).drop_back(2));
    llvm::append_range(shape, weights.getShape().take_back(2));
    Value rhs = graph.broadcast(graph.constant(weights), shape);
    Value sums = cloneWith(builder, op, {lhs, rhs}, withChannels(result, columns))->getResult(0);
    sums = channels ? graph.add(sums, graph.constant(bias)) : sums;
    if (columns)
      pruned[result] = sums;
    else
      replacements.emplace_back(result, sums);
  }

  mlir::Block &block;
  int64_t granule;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  llvm::DenseMap<Operation *, Filter> filters;
  llvm::DenseMap<Value, Constants> constants;
  llvm::EquivalenceClasses<void *> webs;
  llvm::DenseSet<void *> decided;
  llvm::DenseMap<void *, Channels> keptByWeb;
  llvm::DenseMap<Value, Value> pruned;
  /// The products that keep all their columns. The old graph stays whole until all is rebuilt.
  SmallVector<std::pair<Value, Value>> replacements;
};

struct PruneChannelsPass : impl::PruneChannelsBase<PruneChannelsPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    FuncOp function = findFunction(getOperation());
    // A word of bytes, or a panel of sums.
    if (target.getGpu() || !function ||
        !Pruner(function, target.isMicrocontroller() ? 4 : 16).run())
      return;
    // This folds the shares of the constant channels into the biases.
    mlir::OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(createSimplify());
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon
