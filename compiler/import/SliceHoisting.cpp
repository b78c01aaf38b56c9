// A backward sweep finds the part of each value that is wanted, and a forward one shrinks the ops
// to those parts. It runs at import, while a quantized product is still spelled in plain ops.
#include "compiler/import/SliceHoisting.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/Sizes.h"

#include "mlir/IR/Builders.h"

namespace tenon {
namespace {

/// `count` of `extent` positions.
struct Range {
  Expr extent, start, count;
  int64_t step;

  static Range all(const Expr &extent) { return {extent, 0, extent, 1}; }
  bool isAll() const { return *this == all(extent); }
  bool operator==(const Range &) const = default;
};

/// The part of an axis that is wanted; empty for all of it. It has several ranges where the axis is
/// several that a reshape has merged, as batch and tokens are for the rows of a Gemm.
using Cut = SmallVector<Range, 1>;
/// A cut for each axis.
using Part = SmallVector<Cut, 4>;

bool isWhole(const Part &part) {
  return llvm::all_of(part, [](const Cut &cut) { return cut.empty(); });
}

Shape getShape(const Part &part, ShapeRef whole) {
  Shape shape(whole);
  for (auto [extent, cut] : llvm::zip_equal(shape, part))
    if (!cut.empty())
      extent = product(llvm::map_to_vector(cut, [](const Range &range) { return range.count; }));
  return shape;
}

/// The same elements as `part` of shape `from`, as a part of shape `to`.
std::optional<Part> regroup(const Part &part, ShapeRef from, ShapeRef to) {
  if (llvm::is_contained(from, 0) || llvm::is_contained(to, 0))
    return std::nullopt;
  Cut ranges;
  for (auto [cut, extent] : llvm::zip_equal(part, from))
    for (const Range &range : cut.empty() ? Cut{Range::all(extent)} : cut)
      if (range.isAll() && !ranges.empty() && ranges.back().isAll())
        ranges.back() = Range::all(ranges.back().extent * range.extent);
      else if (range != Range::all(1))
        ranges.push_back(range);

  Part result;
  Range *next = ranges.begin();
  for (Expr rest : to) {
    Cut &cut = result.emplace_back();
    while (rest != 1) {
      if (next == ranges.end())
        return std::nullopt;
      if (std::optional<Expr> quotient = exactDiv(rest, next->extent)) {
        cut.push_back(*next++);
        rest = *quotient;
      } else if (std::optional<Expr> left = exactDiv(next->extent, rest); left && next->isAll()) {
        cut.push_back(Range::all(std::exchange(rest, 1)));
        *next = Range::all(*left);
      } else {
        return std::nullopt;
      }
    }
    if (llvm::all_of(cut, std::mem_fn(&Range::isAll)))
      cut.clear();
  }
  return next == ranges.end() ? std::optional(result) : std::nullopt;
}

/// Whether `value` is what a softmax gives, spelled out or not. A slice inside attention would keep
/// that from being recovered, which saves far more.
bool isAttentionWeights(Value value, int depth = 8) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || !isa<View, MapOp>(op))
    return llvm::isa_and_present<SoftmaxOp>(op);
  if (auto map = dyn_cast<MapOp>(op)) {
    using enum Function;
    if (!llvm::is_contained({Cast, Select, Div}, map.getFunction()))
      return map.getFunction() == Exp;
    if (map.getFunction() == Select)
      return isAttentionWeights(map.getInputs().back(), depth - 1);
  }
  return isAttentionWeights(op->getOperand(0), depth - 1);
}

class Hoister {
public:
  explicit Hoister(FuncOp function) : function(function), builder(function) {}

  void addSource(SliceOp slice) { sources.insert(slice); }

  void run() {
    findParts(function.front());
    shrink(function.front());
    for (SliceOp slice : slices)
      if (isIdentity(slice)) {
        slice.replaceAllUsesWith(slice.getInput());
        slice.erase();
      }
  }

private:
  static bool isIdentity(SliceOp slice) {
    return slice.getType() == slice.getInput().getType() &&
           llvm::all_of(slice.getStarts(), [](const Expr &x) { return x == 0; }) &&
           llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
  }

  //===--- What is wanted ---===//

  void noteSymbols(ShapeRef exprs) {
    for (const Expr &expr : exprs)
      expr.walk([&](const Atom &atom) { symbols.insert(atom.name); });
  }

  /// The cuts that all users agree on. Those of a user in a region may be valid only there, and
  /// those of one after `barrier` only once that size has its value and has been checked.
  Part findDemand(Value value, Operation *barrier) const {
    std::optional<Part> common;
    for (mlir::OpOperand &use : value.getUses()) {
      auto wish = wishes.find(&use);
      if (wish == wishes.end() || use.getOwner()->getBlock() != value.getParentBlock() ||
          (barrier && barrier->isBeforeInBlock(use.getOwner())))
        return Part(rankOf(value));
      if (!common)
        common = wish->second;
      for (auto [cut, other] : llvm::zip_equal(*common, wish->second))
        if (cut != other)
          cut.clear();
    }
    return common.value_or(Part(rankOf(value)));
  }

  void findParts(mlir::Block &block) {
    auto requirements = groupRequirements(block);
    Operation *barrier = nullptr;
    for (Operation &op : llvm::reverse(block)) {
      if (auto size = dyn_cast<SizeOp>(op);
          size && (symbols.contains(size.getSymbol()) || !requirements.lookup(size).empty()))
        barrier = size;
      for (mlir::OpResult result : op.getResults())
        if (Part part = findDemand(result, barrier);
            (!isWhole(part) || sources.contains(&op)) && passOn(result, part)) {
          parts[result] = part;
          noteSymbols(shapeOf(result));
        }
      if (isa<IfOp>(op))
        for (mlir::Region &region : op.getRegions())
          findParts(region.front());
    }
  }

  /// Drops the cuts of `part` that the op cannot make, and asks its operands for what the others
  /// take. False if it can make none.
  bool passOn(mlir::OpResult result, Part &part) {
    Operation *op = result.getOwner();
    auto ask = [&](unsigned operand, const Part &wish) {
      wishes[&op->getOpOperand(operand)] = wish;
    };
    if (auto slice = dyn_cast<SliceOp>(op)) {
      noteSymbols(slice.getStarts());
      noteSymbols(shapeOf(slice.getInput()));
      ask(0, passThrough(slice, part));
    } else if (auto reshape = dyn_cast<ReshapeOp>(op)) {
      ask(0, passThrough(reshape, part));
    } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
      ask(0, permute(part, invertPermutation(transpose.getPermutation())));
    } else if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
      ask(0, passThrough(broadcast, part));
    } else if (isa<MatMulOp>(op) && !isAttentionWeights(op->getOperand(0))) {
      Part rows = part, columns = part;
      rows.back().clear();
      columns[part.size() - 2].clear();
      ask(0, rows);
      ask(1, columns);
    } else if (isa<MapOp, ConcatOp, ReduceOp, SoftmaxOp, NormalizeOp>(op)) {
      if (auto concat = dyn_cast<ConcatOp>(op))
        part[concat.getAxis()].clear();
      else if (!isa<MapOp>(op))
        for (int64_t axis : getReducedAxes(op))
          part[axis].clear();
      for (unsigned operand : llvm::seq(op->getNumOperands()))
        ask(operand, part);
    } else if (isa<IfOp>(op)) {
      for (mlir::Region &region : op->getRegions())
        wishes[&region.front().getTerminator()->getOpOperand(result.getResultNumber())] = part;
    } else {
      return false;
    }
    return true;
  }

  Part passThrough(SliceOp slice, Part &part) const {
    Part wish(part.size());
    for (auto [axis, cut] : llvm::enumerate(part)) {
      Range own{shapeOf(slice.getInput())[axis], slice.getStarts()[axis], shapeOf(slice)[axis],
                slice.getSteps()[axis]};
      if (own.isAll()) {
        wish[axis] = cut;
      } else if (int64_t step = 0;
                 cut.size() == 1 && !llvm::MulOverflow(own.step, cut[0].step, step)) {
        wish[axis] = {{own.extent, own.start + cut[0].start * own.step, cut[0].count, step}};
      } else {
        cut.clear();
        if (sources.contains(slice))
          wish[axis] = {own};
      }
    }
    return wish;
  }

  static Part passThrough(ReshapeOp reshape, Part &part) {
    Part kept(part.size()), wish(rankOf(reshape.getInput()));
    for (auto [cut, wanted] : llvm::zip_equal(kept, part)) {
      cut = wanted;
      if (std::optional<Part> input = regroup(kept, shapeOf(reshape), shapeOf(reshape.getInput())))
        wish = *input;
      else
        cut.clear();
    }
    part = kept;
    return wish;
  }

  static Part passThrough(BroadcastOp broadcast, Part &part) {
    Part wish(part.size());
    for (auto [axis, from, to] : llvm::enumerate(shapeOf(broadcast.getInput()), shapeOf(broadcast)))
      if (from == to)
        wish[axis] = part[axis];
      else if (from != 1)
        part[axis].clear();
    return wish;
  }

  //===--- Shrinking ---===//

  /// Makes the cuts of `wish` that the producer of `value` has not.
  Value take(Value value, const Part &wish) {
    Part made = parts.lookup_or(value, Part(wish.size())), rest(wish.size());
    Shape split, starts, counts;
    SmallVector<int64_t> steps;
    for (auto [axis, extent] : llvm::enumerate(shapeOf(value))) {
      if (made[axis].empty())
        rest[axis] = wish[axis];
      for (const Range &range : rest[axis].empty() ? Cut{Range::all(extent)} : rest[axis]) {
        split.push_back(range.extent);
        starts.push_back(range.start);
        counts.push_back(range.count);
        steps.push_back(range.step);
      }
    }
    if (isWhole(rest))
      return value;
    auto getType = [&](ShapeRef shape) { return typeOf(value).withShape(shape); };
    auto reshape = [&](Value input, ShapeRef shape) -> Value {
      return shapeOf(input) == shape
                 ? input
                 : ReshapeOp::create(builder, value.getLoc(), getType(shape), input);
    };
    Value slice = SliceOp::create(builder, value.getLoc(), getType(counts), reshape(value, split),
                                  starts, steps);
    return reshape(slice, getShape(rest, shapeOf(value)));
  }

  /// A slice leaves to its operand the cuts that it has asked for.
  void giveUpCuts(SliceOp slice, const Part &wish) {
    Shape starts(slice.getStarts());
    SmallVector<int64_t> steps(slice.getSteps());
    for (auto [cut, start, step] : llvm::zip_equal(wish, starts, steps))
      if (!cut.empty())
        std::tie(start, step) = std::pair(0, 1);
    slice.setStartsAttr(ExprsAttr::get(slice.getContext(), starts));
    slice.setSteps(steps);
    slices.push_back(slice);
  }

  void shrink(mlir::Block &block) {
    for (Operation &op : block) {
      builder.setInsertionPoint(&op);
      for (mlir::OpOperand &use : op.getOpOperands())
        if (auto wish = wishes.find(&use); wish != wishes.end()) {
          use.set(take(use.get(), wish->second));
          if (auto slice = dyn_cast<SliceOp>(op))
            giveUpCuts(slice, wish->second);
        }
      for (mlir::Region &region : op.getRegions())
        shrink(region.front());
      for (Value result : op.getResults())
        if (auto part = parts.find(result); part != parts.end())
          result.setType(typeOf(result).withShape(getShape(part->second, shapeOf(result))));
    }
  }

  FuncOp function;
  mlir::OpBuilder builder;
  llvm::DenseSet<Operation *> sources;
  /// What each use wants, and what each value is to shrink to. Both are all of it by default.
  llvm::DenseMap<mlir::OpOperand *, Part> wishes;
  llvm::DenseMap<Value, Part> parts;
  /// Those that the cuts so far rest on.
  llvm::StringSet<> symbols;
  SmallVector<SliceOp> slices;
};

} // namespace

void hoistSlices(FuncOp function, const llvm::StringSet<> &results) {
  if (results.empty())
    return;
  Hoister hoister(function);
  for (auto [position, result] : llvm::enumerate(function.front().getTerminator()->getOperands())) {
    auto reshape = result.getDefiningOp<ReshapeOp>();
    if (auto slice = (reshape ? Value(reshape.getInput()) : result).getDefiningOp<SliceOp>();
        slice && results.contains(getResultName(function, position)))
      hoister.addSource(slice);
  }
  hoister.run();
}

} // namespace tenon
