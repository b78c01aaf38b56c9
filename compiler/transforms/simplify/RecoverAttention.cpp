// Recognizes attention as exporters spell it: a product, any chain of maps, a softmax and another
// product, with reshapes and casts between them, keys that are scaled, and heads that are repeated.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/simplify/Rules.h"
#include "compiler/transforms/simplify/Windows.h"

namespace tenon {

#define GEN_PASS_DEF_RECOVERATTENTION
#include "compiler/transforms/Passes.h.inc"

namespace {

using enum Function;

constexpr int maxChain = 16;

/// The operand of an op that only regroups the batch, or that converts between a float and the type
/// that it is computed in; null for any other.
Value getRelayed(Operation *op) {
  if (!op || op->getNumOperands() != 1 || op->getNumResults() != 1)
    return {};
  Value input = op->getOperand(0), result = op->getResult(0);
  bool relays =
      isa<ReshapeOp>(op)
          ? rankOf(input) >= 2 && shapeOf(input).take_back(2) == shapeOf(result).take_back(2)
          : matchMap(result, Cast) &&
                getComputeType(elementTypeOf(input)) == getComputeType(elementTypeOf(result));
  return relays ? input : Value();
}

/// The operand of a broadcast that may repeat nothing, as when a mask has a dynamic extent of its
/// own.
Value getStretched(Operation *op) {
  auto broadcast = llvm::dyn_cast_if_present<BroadcastOp>(op);
  return broadcast && llvm::none_of(llvm::zip(shapeOf(broadcast.getInput()), shapeOf(broadcast)),
                                    [](auto pair) { return std::apply(provablyDifferent, pair); })
             ? broadcast.getInput()
             : Value();
}

/// The operand of a slice that only restates extents, which the function requires to be equal.
Value getRestated(Operation *op) {
  auto slice = llvm::dyn_cast_if_present<SliceOp>(op);
  if (!slice || !llvm::all_of(slice.getStarts(), [](const Expr &start) { return start == 0; }) ||
      !llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }))
    return {};
  for (auto [from, to] : llvm::zip(shapeOf(slice.getInput()), shapeOf(slice)))
    if (from != to && llvm::none_of(op->getBlock()->getOps<RequireOp>(), [&](RequireOp require) {
          return llvm::is_contained(require.getConditions(), to - from);
        }))
      return {};
  return slice.getInput();
}

bool leadsToProduct(Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  if (llvm::isa_and_present<MatMulOp>(op))
    return true;
  --budget;
  return op && budget > 0 &&
         (isa<MapOp>(op) || getRelayed(op) || getStretched(op) || getRestated(op)) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return isFloat(elementTypeOf(operand)) && leadsToProduct(operand, budget);
         });
}

/// Which operand of `op` the scores are. A bias may come from a product too, but seldom so
/// directly.
std::optional<size_t> findScores(Operation *op) {
  std::optional<size_t> best;
  int mostLeft = 0;
  for (auto [position, operand] : llvm::enumerate(op->getOperands()))
    if (int budget = 4 * maxChain;
        isFloat(elementTypeOf(operand)) && leadsToProduct(operand, budget) && budget > mostLeft)
      std::tie(best, mostLeft) = std::pair(position, budget);
  return best;
}

class Recoverer {
public:
  explicit Recoverer(SoftmaxOp softmax)
      : softmax(softmax), builder(softmax), graph(builder, softmax.getLoc()) {}

  bool run() {
    int budget = 4 * maxChain;
    if (softmax.getLog() || !leadsToProduct(softmax.getInput(), budget) || !findSecondProduct())
      return false;
    if (softmax.getAxis() + 1 != uint64_t(rankOf(softmax)))
      return refuse("it is not along the last axis");
    if (!findFirstProduct())
      return false;
    if (getViewedConstant(first.getRhs()) || getViewedConstant(second.getRhs()) ||
        llvm::is_contained(shapeOf(first), 0) || llvm::is_contained(shapeOf(second), 0) ||
        shapeOf(first.getLhs()).back() == 0)
      return false;
    return build();
  }

private:
  bool refuse(const Twine &reason) {
    remark(softmax, "attention is not recovered, so all of its scores may be stored: " + reason);
    return false;
  }

  bool findSecondProduct() {
    auto multiplies = [](Operation *user) { return isa<MatMulOp>(user); };
    Value weights = softmax;
    for (int step = 0; step < maxChain && !weights.use_empty(); ++step) {
      if (Value zeroed = matchZeroing(weights); zeroed && attention.blind == Blind::NaN) {
        attention.blind = Blind::NaNZero;
        weights = zeroed;
        continue;
      }
      if (!weights.hasOneUse())
        return llvm::any_of(weights.getUsers(), multiplies) &&
               refuse("its weights have another use, such as an output");
      mlir::OpOperand &use = *weights.use_begin();
      if (use.getOwner()->getBlock() != softmax->getBlock())
        return false;
      second = dyn_cast<MatMulOp>(use.getOwner());
      if (second)
        return use.getOperandNumber() == 0 ||
               refuse("its weights are the right-hand side of the second product");
      if (!getRelayed(use.getOwner()) && !getRestated(use.getOwner()))
        return llvm::any_of(use.getOwner()->getUsers(), multiplies) &&
               refuse("its weights are changed before the second product");
      isRegrouped |= isa<ReshapeOp>(use.getOwner());
      isStretched |= isa<SliceOp>(use.getOwner());
      weights = use.getOwner()->getResult(0);
    }
    return false;
  }

  /// select(isnan(weights), 0, weights), if that is their only use.
  static Value matchZeroing(Value weights) {
    for (Operation *user : weights.getUsers()) {
      MapOp select = user->getNumResults() == 1 ? matchMap(user->getResult(0), Select) : nullptr;
      MapOp test = select ? matchMap(select.getInputs()[0], IsNan) : nullptr;
      if (test && test->hasOneUse() && test.getInputs()[0] == weights &&
          matchNumber(select.getInputs()[1]) == 0 && select.getInputs()[2] == weights &&
          weights.hasNUses(2))
        return select;
    }
    return {};
  }

  bool findFirstProduct() {
    for (Value scores = softmax.getInput();;) {
      Operation *op = scores.getDefiningOp();
      if (!scores.hasOneUse() || op->getBlock() != softmax->getBlock())
        return refuse("its scores have another use");
      first = dyn_cast<MatMulOp>(op);
      if (first)
        return true;
      if (Value relayed = getRelayed(op)) {
        isRegrouped |= isa<ReshapeOp>(op);
        scores = relayed;
        continue;
      }
      if (!isa<MapOp>(op)) {
        isStretched = true;
        scores = op->getOperand(0);
        continue;
      }
      auto map = cast<MapOp>(op);
      std::optional<size_t> position = findScores(map);
      if (!position || map.getBound() || getInfo(map.getFunction()).result != FunctionInfo::Same ||
          attention.changes.size() == maxChain)
        return refuse("its scores go through a " + getInfo(map.getFunction()).name +
                      " that the op has no form for");
      auto others = llvm::to_vector_of<Value, 2>(map.getInputs());
      scores = others[*position];
      others.erase(others.begin() + *position);
      attention.changes.insert(attention.changes.begin(),
                               {map.getFunction(), int64_t(*position), others});
    }
  }

  /// Gives the operands the extents that the scores end up with. The keys must be as many as
  /// before.
  bool stretch() {
    ShapeRef grid = shapeOf(second.getLhs());
    if (grid.back() != shapeOf(first).back() ||
        (isRegrouped && grid.take_back(2) != shapeOf(first).take_back(2)))
      return false;
    if (isRegrouped && elementCountOf(first) != product(grid))
      return false;
    if (!isRegrouped) {
      Shape query(grid), keys(grid);
      query.back() = keys[keys.size() - 2] = shapeOf(attention.query).back();
      attention.query = graph.broadcast(attention.query, query);
      attention.keys = graph.broadcast(attention.keys, keys);
    }
    for (Attention::Change &change : attention.changes)
      for (Value &other : change.others) {
        Shape shape(isRegrouped ? shapeOf(other) : grid);
        llvm::copy(grid.take_back(2), shape.end() - 2);
        auto broadcast = other.getDefiningOp<BroadcastOp>();
        other = graph.broadcast(broadcast ? broadcast.getInput() : other, shape);
      }
    return true;
  }

  /// `x` with the batch axes of the query, of which there is at least one.
  Value regroup(Value x) {
    Shape shape(shapeOf(attention.query).drop_back(2));
    if (shape.empty())
      shape.push_back(1);
    llvm::append_range(shape, shapeOf(x).take_back(2));
    Value source = peelBroadcast(x);
    return elementCountOf(source) == 1 ? graph.broadcast(graph.reshape(source, {}), shape)
                                       : graph.reshape(x, shape);
  }

  /// The keys of a cache would all be scaled anew in every call, and repeated ones would be stored.
  void moveScaleToQuery() {
    Value keys = first.getRhs();
    MapOp scaled = matchMap(keys, Mul);
    auto transpose = keys.getDefiningOp<TransposeOp>();
    if (transpose)
      scaled = matchMap(transpose.getInput(), Mul);
    std::optional<double> scale = scaled ? matchNumber(scaled.getInputs()[1]) : std::nullopt;
    if (!scale || std::abs(*scale) > 1 || std::abs(*scale) < 0x1p-10)
      return;
    Value unscaled = scaled.getInputs()[0];
    if (!unscaled.getDefiningOp<View>() && !isCache(unscaled))
      return;
    attention.query = graph.mul(attention.query, *scale);
    attention.keys = transpose ? graph.transpose(unscaled, transpose.getPermutation()) : unscaled;
  }

  void shareHeads() {
    int64_t axis = rankOf(attention.keys) - 3;
    int64_t size =
        std::gcd(countRepeats(attention.keys, axis), countRepeats(attention.values, axis));
    for (Value *x : {&attention.keys, &attention.values})
      *x = graph.sliceAxis(*x, axis, 0, floorDiv(shapeOf(*x)[axis], size), size);
  }

  bool build() {
    builder.setInsertionPoint(second);
    attention.query = first.getLhs();
    attention.keys = first.getRhs();
    moveScaleToQuery();
    ElementType type = elementTypeOf(first);
    if (elementTypeOf(attention.query) != type || elementTypeOf(second.getRhs()) != type ||
        elementTypeOf(second) != type)
      return refuse("its two products have different types");
    if (isStretched && !stretch())
      return refuse("its mask may have other extents than its scores");
    attention.query = regroup(attention.query);
    attention.keys = graph.moveAxis(regroup(attention.keys), -1, -2);
    attention.values = regroup(second.getRhs());
    shareHeads();
    for (Attention::Change &change : attention.changes)
      for (Value &other : change.others)
        other = regroup(other);
    simplify::recoverWindow(attention);
    graph.setLocation(builder.getFusedLoc({first.getLoc(), softmax.getLoc(), second.getLoc()}));
    Value result = graph.reshape(attention.build(graph), shapeOf(second));
    if (std::optional<std::string> error = graph.takeError())
      return refuse(*error);
    second.replaceAllUsesWith(result);
    return true;
  }

  SoftmaxOp softmax;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  MatMulOp first, second;
  Attention attention;
  /// Whether the scores go through a reshape, and through a change of their dynamic extents.
  bool isRegrouped = false, isStretched = false;
};

struct RecoverAttentionPass : impl::RecoverAttentionBase<RecoverAttentionPass> {
  void runOnOperation() override {
    // The passes of a gradient have had theirs recovered before they were derived.
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      if (getRole(function) == Role::Forward || getRole(function) == Role::Backward)
        continue;
      for (Operation *op : listOps(function))
        if (auto softmax = dyn_cast<SoftmaxOp>(op))
          Recoverer(softmax).run();
      eraseDeadOps(function.front());
    }
  }
};

} // namespace
} // namespace tenon
