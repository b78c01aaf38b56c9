// Cancels slices against concats and pads, and merges joins of joins.
#include "compiler/transforms/simplify/Rules.h"

namespace tenon::simplify {
namespace {

/// Whether every coordinate that `slice` reads on `axis` is in [begin, end).
bool readsOnly(SliceOp slice, size_t axis, const Expr &begin, const Expr &end) {
  int64_t step = slice.getSteps()[axis];
  Expr lowest = slice.getStarts()[axis], highest = lowest + (shapeOf(slice)[axis] - 1) * step;
  if (step < 0)
    std::swap(lowest, highest);
  return provablyLessEqual(begin, withCounterRanges(lowest, slice)) &&
         provablyLess(withCounterRanges(highest, slice), end);
}

/// `slice` of another tensor, and with another start and count on one axis.
Value reslice(GraphBuilder &graph, SliceOp slice, Value input, size_t axis, const Expr &start,
              const Expr &count) {
  Shape starts(slice.getStarts()), shape(shapeOf(slice));
  starts[axis] = start;
  shape[axis] = count;
  return graph.slice(input, starts, slice.getSteps(), shape);
}

/// Whether it would take too long for every user of a concat to search through its pieces.
bool isCrowded(ConcatOp concat) {
  constexpr size_t maxFreeSearch = 64, maxSearches = 8;
  return concat.getInputs().size() > maxFreeSearch &&
         llvm::hasNItemsOrMore(concat->getUses(), maxSearches + 1);
}

ConcatOp matchSearchableConcat(Value value) {
  auto concat = value.getDefiningOp<ConcatOp>();
  return concat && !isCrowded(concat) ? concat : nullptr;
}

/// Gives each slice a concat of only the pieces that it reads, where the rules would go on to
/// cancel the two. The pieces are found by bisection at assumed dimensions, and then proved.
void narrowForSlices(ConcatOp concat) {
  constexpr int64_t maxPieces = 16;
  size_t axis = concat.getAxis();
  Shape seams{0};
  for (Value piece : concat.getInputs())
    seams.push_back(seams.back() + shapeOf(piece)[axis]);
  auto estimates =
      llvm::map_to_vector(seams, [](const Expr &seam) { return seam.evaluateAt(genericExtent); });
  auto findPiece = [&](const Expr &coordinate) {
    ArrayRef inner = ArrayRef(estimates).drop_front().drop_back();
    return std::ranges::upper_bound(inner, coordinate.evaluateAt(genericExtent)) - inner.begin();
  };
  bool mayGo = llvm::all_of(concat->getUsers(), llvm::IsaPred<SliceOp>);
  for (Operation *user : llvm::to_vector(concat->getUsers())) {
    auto slice = dyn_cast<SliceOp>(user);
    if (!slice)
      continue;
    Expr start = slice.getStarts()[axis], count = shapeOf(slice)[axis];
    int64_t step = slice.getSteps()[axis];
    int64_t first = findPiece(start), end = findPiece(start + (count - 1) * step) + 1;
    if (end <= first || end - first > (mayGo && step == 1 ? maxPieces : 1) ||
        !readsOnly(slice, axis, seams[first], seams[end]))
      continue;
    mlir::OpBuilder ops(slice);
    GraphBuilder graph(ops, slice.getLoc());
    Value pieces = graph.concat(concat.getInputs().slice(first, end - first), int64_t(axis));
    Value narrow = reslice(graph, slice, pieces, axis, start - seams[first], count);
    if (!graph.hasFailed()) {
      slice.replaceAllUsesWith(narrow);
      slice.erase();
    }
  }
}

Value sliceOnePiece(SliceOp slice, GraphBuilder &graph) {
  ConcatOp concat = matchSearchableConcat(slice.getInput());
  if (!concat)
    return {};
  size_t axis = concat.getAxis();
  Expr begin;
  for (Value piece : concat.getInputs()) {
    Expr end = begin + shapeOf(piece)[axis];
    if (readsOnly(slice, axis, begin, end))
      return reslice(graph, slice, piece, axis, slice.getStarts()[axis] - begin,
                     shapeOf(slice)[axis]);
    begin = end;
  }
  return {};
}

/// Only where the whole concat then goes: a slice of one that is stored anyway costs nothing.
Value sliceSeveralPieces(SliceOp slice, GraphBuilder &graph) {
  ConcatOp concat = matchSearchableConcat(slice.getInput());
  if (!concat || !llvm::all_of(concat->getUsers(), llvm::IsaPred<SliceOp>))
    return {};
  // Cutting every piece on other axes would only keep their producers from writing in place.
  size_t axis = concat.getAxis();
  if (slice.getSteps()[axis] != 1 || shapeOf(slice)[axis] == shapeOf(concat)[axis])
    return {};
  Expr start = slice.getStarts()[axis], stop = start + shapeOf(slice)[axis], begin;
  SmallVector<std::tuple<Value, Expr, Expr>> overlaps;
  for (Value piece : concat.getInputs()) {
    Expr end = begin + shapeOf(piece)[axis];
    if (!provablyLessEqual(end, start) && !provablyLessEqual(stop, begin)) {
      Expr first = max(start, begin), last = min(stop, end);
      if (!provablyLessEqual(first, last) || dependsOnIteration(last - first, slice))
        return {};
      overlaps.emplace_back(piece, first - begin, last - first);
    }
    begin = end;
  }
  Expr total;
  for (const auto &[piece, first, count] : overlaps)
    total += count;
  if (overlaps.empty() || total != shapeOf(slice)[axis])
    return {};
  SmallVector<Value> pieces;
  for (const auto &[piece, first, count] : overlaps)
    pieces.push_back(reslice(graph, slice, piece, axis, first, count));
  return graph.concat(pieces, int64_t(axis));
}

Value sliceInsidePad(SliceOp slice, GraphBuilder &graph) {
  auto pad = slice.getInput().getDefiningOp<PadOp>();
  if (!pad)
    return {};
  Shape starts;
  for (auto [axis, low, extent] : llvm::enumerate(pad.getLow(), shapeOf(pad.getInput()))) {
    if (!readsOnly(slice, axis, low, low + extent))
      return {};
    starts.push_back(slice.getStarts()[axis] - low);
  }
  return graph.slice(pad.getInput(), starts, slice.getSteps(), shapeOf(slice));
}

/// The concat that computes `value`, if its only use is as a piece of another on the same axis.
ConcatOp matchNestedConcat(Value value) {
  auto inner = value.getDefiningOp<ConcatOp>();
  auto outer = inner && value.hasOneUse() ? dyn_cast<ConcatOp>(*value.user_begin()) : nullptr;
  return outer && outer.getAxis() == inner.getAxis() ? inner : nullptr;
}

/// A whole nest is flattened at its root; a level at a time would take quadratic time.
Value flattenConcats(ConcatOp concat, GraphBuilder &graph) {
  if (matchNestedConcat(concat) || llvm::none_of(concat.getInputs(), matchNestedConcat))
    return {};
  SmallVector<Value> pieces, stack(llvm::reverse(concat.getInputs()));
  while (!stack.empty()) {
    Value piece = stack.pop_back_val();
    if (ConcatOp inner = matchNestedConcat(piece))
      llvm::append_range(stack, llvm::reverse(inner.getInputs()));
    else
      pieces.push_back(piece);
  }
  return graph.concat(pieces, int64_t(concat.getAxis()));
}

/// Whether `second` goes on along `axis` from where `first` stops.
bool areAdjacent(Value first, Value second, size_t axis) {
  auto a = first.getDefiningOp<SliceOp>(), b = second.getDefiningOp<SliceOp>();
  if (!a || !b || a.getInput() != b.getInput() || a.getSteps() != b.getSteps())
    return false;
  Shape starts(a.getStarts());
  starts[axis] += shapeOf(a)[axis] * a.getSteps()[axis];
  return ShapeRef(starts) == b.getStarts();
}

Value mergeAdjacentSlices(ConcatOp concat, GraphBuilder &graph) {
  size_t axis = concat.getAxis();
  SmallVector<std::pair<Value, Expr>> runs;
  Value previous;
  for (Value piece : concat.getInputs()) {
    if (!previous || !areAdjacent(previous, piece, axis))
      runs.emplace_back(piece, 0);
    runs.back().second += shapeOf(piece)[axis];
    previous = piece;
  }
  if (runs.size() == concat.getInputs().size())
    return {};
  SmallVector<Value> pieces;
  for (auto &[first, count] : runs) {
    auto slice = first.getDefiningOp<SliceOp>();
    pieces.push_back(
        slice ? reslice(graph, slice, slice.getInput(), axis, slice.getStarts()[axis], count)
              : first);
  }
  return graph.concat(pieces, int64_t(axis));
}

bool areEqualScalars(Value a, Value b) {
  std::optional<HostTensor> x = getSplat(a), y = getSplat(b);
  return a == b || (x && y && x->getBytes() == y->getBytes());
}

Value mergePads(PadOp outer, GraphBuilder &graph) {
  auto inner = outer.getInput().getDefiningOp<PadOp>();
  if (!inner || !areEqualScalars(inner.getFill(), outer.getFill()))
    return {};
  Shape low(inner.getLow()), high(inner.getHigh());
  for (int64_t axis : llvm::seq(rankOf(outer))) {
    low[axis] += outer.getLow()[axis];
    high[axis] += outer.getHigh()[axis];
  }
  return PadOp::create(graph.getOpBuilder(), graph.getLocation(), outer.getType(), inner.getInput(),
                       outer.getFill(), low, high);
}

} // namespace

void narrowCrowdedConcats(FuncOp function) {
  SmallVector<ConcatOp> concats;
  function.walk([&](ConcatOp concat) { concats.push_back(concat); });
  for (ConcatOp concat : concats)
    if (isCrowded(concat))
      narrowForSlices(concat);
}

void addJoinRules(Rules &rules) {
  rules.add(sliceOnePiece, sliceSeveralPieces, sliceInsidePad, flattenConcats, mergeAdjacentSlices,
            mergePads);
}

} // namespace tenon::simplify
