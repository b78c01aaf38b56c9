// The algorithms' rules, and their decompositions: few steps that each do much at once, which is
// what a GPU runs.
#include "compiler/dialect/Algorithms.h"

#include "compiler/dialect/Annotations.h"

#include <cfloat>
#include <cmath>

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

//===--- Rules ---===//

TypeOrError inferSort(TensorType keys, const Expr &count) {
  if (keys.getRank() == 0 || isComplex(keys.getElementType()))
    return makeError("cannot order {0}; it needs an axis, and elements that are not complex",
                     keys.str());
  Shape shape(keys.getShape());
  if (provablyLess(shape.back(), count) || provablyLess(INT32_MAX, shape.back()))
    return makeError("cannot pick {0} of {1} elements", count, shape.back());
  shape.back() = count;
  return keys.withElementType(I32).withShape(shape);
}

TypeOrError inferScan(Function function, TensorType input, int64_t axis) {
  if (TypeOrError reduced = inferReduce(function, input, axis); !reduced)
    return reduced;
  if (isComplex(input.getElementType()) && function != Add)
    return makeError("a scan of complex numbers can only add");
  return input;
}

TypeOrError inferSuppress(ValueRange operands, const Expr &most) {
  TensorType boxes = typeOf(operands[0]), scores = typeOf(operands[1]);
  if (scores.getRank() != 3 || scores.getElementType() != F32 ||
      boxes != scores.withShape({scores.getShape()[0], scores.getShape()[2], 4}))
    return makeError("needs boxes of f32[batch, count, 4] and scores of f32[batch, classes, "
                     "count], not {0} and {1}",
                     boxes.str(), scores.str());
  for (auto [scalar, type] : llvm::zip(operands.drop_front(2), std::array{F32, I64, F32}))
    if (rankOf(scalar) != 0 || elementTypeOf(scalar) != type)
      return makeError("needs a scalar {0}, not {1}", getName(type), typeOf(scalar).str());
  return scores.withElementType(I32).withShape({scores.getShape()[0], scores.getShape()[1], most});
}

Expr getLastExtent(Value value) { return rankOf(value) > 0 ? shapeOf(value).back() : 0; }

LogicalResult verifyAlgorithm(Operation *op, TypeOrError expected) {
  TensorType actual = typeOf(op->getResult(0));
  if (llvm::Error error = expected ? checkType(actual) : expected.takeError())
    return op->emitOpError(llvm::toString(std::move(error)));
  if (*expected != actual)
    return op->emitOpError() << "gives " << expected->str() << ", not " << actual.str();
  auto kernel = dyn_cast<FuncOp>(op->getParentOp());
  if (!kernel || !kernel.isPrivate())
    return success();
  Operation *end = kernel.front().getTerminator();
  if (op->getPrevNode() || op->getNextNode() != end ||
      !llvm::equal(op->getOperands(), kernel.getArguments()) ||
      !llvm::equal(op->getResults(), end->getOperands()) || kernel.getArgAttrsAttr() ||
      kernel.getResAttrsAttr())
    return op->emitOpError("must be all of its kernel, with a dense slot for each tensor");
  return success();
}

template <typename Op, typename... Arguments>
Value create(GraphBuilder &graph, TypeOrError type, Arguments... arguments) {
  if (llvm::Error error = type ? checkType(*type) : type.takeError())
    return graph.fail(std::move(error));
  return Op::create(graph.getOpBuilder(), graph.getLocation(), *type, arguments...);
}

//===--- Scans ---===//

/// Along axis 0, a step for each position: the total, and the running values.
SmallVector<Value> scanRows(GraphBuilder &graph, llvm::function_ref<Value(Value, Value)> combine,
                            double neutral, Value rows, bool exclusive) {
  Value start = graph.splat(elementTypeOf(rows), shapeOf(rows).drop_front(), neutral);
  return iterate(graph, graph.extent(rows, 0), start, [&](const Expr &step, ValueRange before) {
    Value after = combine(before[0], pick(graph, rows, 0, step));
    return SmallVector<Value>{after, exclusive ? before[0] : after};
  });
}

Value decomposeScan(GraphBuilder &graph, Function function, Value input, int64_t axis,
                    bool exclusive, bool isReversed) {
  auto combine = [&](Value a, Value b) { return graph.map(function, {a, b}); };
  return scanInSteps(graph, combine, getNeutral(function, elementTypeOf(input)), input, axis,
                     exclusive, isReversed);
}

//===--- Sorting ---===//

Value numberPositions(GraphBuilder &graph, Value like) {
  return graph.convert(graph.iota(shapeOf(like), -1), I32);
}

/// Along the last axis, a pass over the keys for each one that is picked.
Value selectTop(GraphBuilder &graph, Value keys, const Expr &count, bool largest) {
  Value positions = numberPositions(graph, keys), all = graph.splat(Bool, shapeOf(keys), 1);
  Value winners = iterate(graph, count, all, [&](const Expr &, ValueRange isLeft) {
    Value candidates = graph.select(isLeft[0], keys, largest ? -INFINITY : INFINITY);
    Value isBest = graph.map(Eq, {keys, graph.reduce(largest ? Max : Min, candidates, -1)});
    isBest = graph.map(And, {isBest, isLeft[0]});
    Value winner = graph.reduce(Min, graph.select(isBest, positions, INT32_MAX), -1);
    return SmallVector<Value>{graph.map(And, {isLeft[0], graph.map(Ne, {positions, winner})}),
                              graph.squeeze(winner, -1)};
  })[1];
  return graph.moveAxis(winners, 0, -1);
}

/// A bitonic network along the last axis, in the form where every comparison puts the better key
/// first. That form sorts any length, as if worst keys stood beyond its end.
Value sortPositions(GraphBuilder &graph, Value keys, bool largest) {
  Expr length = graph.extent(keys, -1), stepCount;
  SmallVector<int32_t> masks; // in a step, position i meets i ^ mask
  for (int stage = 0; stage < 31 && !provablyLessEqual(length, int64_t(1) << stage); ++stage) {
    masks.push_back(int32_t((int64_t(2) << stage) - 1));
    for (int bit = stage - 1; bit >= 0; --bit)
      masks.push_back(1 << bit);
    stepCount += (stage + 1) * min(floorDiv(length, (int64_t(1) << stage) + 1), 1);
  }
  Value table = graph.constant(HostTensor::from<int32_t>(I32, std::ssize(masks), masks));
  Value own = graph.convert(graph.iota(length, 0), I32),
        end = graph.convert(graph.dim(length), I32);
  return iterate(graph, stepCount, {keys, numberPositions(graph, keys)},
                 [&](const Expr &step, ValueRange state) {
                   Value other = graph.map(Xor, {own, pick(graph, table, 0, step)});
                   other = graph.select(graph.map(Lt, {other, end}), other, own);
                   Value otherKeys = graph.take(state[0], other, -1),
                         otherPositions = graph.take(state[1], other, -1);
                   Value isTied = graph.map(Eq, {otherKeys, state[0]}),
                         isEarlier = graph.map(Lt, {otherPositions, state[1]});
                   Value isBetter = graph.select(
                       isTied, isEarlier, graph.map(largest ? Gt : Lt, {otherKeys, state[0]}));
                   Value swaps = graph.map(Eq, {isBetter, graph.map(Lt, {own, other})});
                   return SmallVector<Value>{graph.select(swaps, otherKeys, state[0]),
                                             graph.select(swaps, otherPositions, state[1])};
                 })[1];
}

//===--- Suppression ---===//

enum Plane : uint8_t { Top, Left, Bottom, Right, Area };

// Unlike min and max, which pass NaN on, each of these is one instruction.
Value lesser(GraphBuilder &graph, Value a, Value b) {
  return graph.select(graph.map(Lt, {a, b}), a, b);
}
Value greater(GraphBuilder &graph, Value a, Value b) {
  return graph.select(graph.map(Gt, {a, b}), a, b);
}

/// [batch, count, 4] as planes of [batch, count].
SmallVector<Value> toPlanes(GraphBuilder &graph, Value boxes) {
  auto corner = [&](int64_t column) { return pick(graph, boxes, 2, column); };
  Value top = lesser(graph, corner(0), corner(2)), bottom = greater(graph, corner(0), corner(2));
  Value left = lesser(graph, corner(1), corner(3)), right = greater(graph, corner(1), corner(3));
  return {top, left, bottom, right, graph.mul(graph.sub(bottom, top), graph.sub(right, left))};
}

/// The intersection over union of each box with each class's `winner`. It is NaN, and so above no
/// threshold, where neither has an area.
Value measureOverlaps(GraphBuilder &graph, ArrayRef<Value> planes, Value winner) {
  auto each = [&](Plane plane) { return graph.unsqueeze(planes[plane], 1); };
  auto own = [&](Plane plane) {
    return graph.gather(planes[plane], winner, {0, -1}, shapeOf(winner));
  };
  auto share = [&](Plane low, Plane high) {
    Value end = lesser(graph, each(high), own(high));
    Value length = graph.sub(end, greater(graph, each(low), own(low)));
    return graph.select(graph.map(Gt, {length, 0}), length, 0);
  };
  Value height = share(Top, Bottom), common = graph.mul(height, share(Left, Right));
  Value areas = each(Area);
  return graph.div(common, graph.sub(graph.add(areas, own(Area)), common));
}

} // namespace

//===--- tenon.sort ---===//

Value sortKeys(GraphBuilder &graph, Value keys, const Expr &count, bool largest) {
  Expr length = graph.extent(keys, -1);
  graph.require({count, length - count}, "cannot pick {0} of {1} elements", {count, length});
  graph.require(INT32_MAX - length, "cannot order {0} elements; the limit is 2^31 - 1", length);
  return create<SortOp>(graph, inferSort(typeOf(keys), count), keys, largest);
}

LogicalResult SortOp::verify() {
  return verifyAlgorithm(*this, inferSort(typeOf(getKeys()), getLastExtent(*this)));
}

Value SortOp::decompose(GraphBuilder &graph, ValueRange operands) {
  constexpr int64_t maxSelected = 32; // beyond this, sorting takes fewer passes
  Value keys = widen(graph, operands[0]);
  if (isFloat(elementTypeOf(keys)))
    keys = graph.select(graph.map(IsNan, {keys}), INFINITY, keys);
  else if (elementTypeOf(keys) == Bool)
    keys = graph.convert(keys, U8);
  Expr count = getLastExtent(*this);
  return provablyLessEqual(count, maxSelected)
             ? selectTop(graph, keys, count, getLargest())
             : graph.sliceAxis(sortPositions(graph, keys, getLargest()), -1, 0, count);
}

Expr SortOp::getScratchBytes() { return ScratchLayout(*this).getBytes(); }

//===--- tenon.scan ---===//

double getNeutral(Function function, ElementType type) {
  if (function == Min || function == Max)
    return function == Min ? INFINITY : type == Bool ? 0 : -INFINITY;
  return function == Mul;
}

Value scanInSteps(GraphBuilder &graph, llvm::function_ref<Value(Value, Value)> combine,
                  double neutral, Value input, int64_t axis, bool exclusive, bool isReversed) {
  if (isReversed)
    return reverse(graph,
                   scanInSteps(graph, combine, neutral, reverse(graph, input, axis), axis,
                               exclusive, /*isReversed=*/false),
                   axis);
  constexpr int64_t blockSize = 32, wideRow = 1024;
  Value rows = graph.moveAxis(widen(graph, input), axis, 0);
  if (graph.hasFailed())
    return input;
  Expr length = graph.extent(rows, 0);
  if (provablyLessEqual(length, 2 * blockSize) ||
      provablyLessEqual(wideRow, product(shapeOf(rows).drop_front()))) {
    rows = scanRows(graph, combine, neutral, rows, exclusive)[1];
  } else {
    // A step for each of many narrow rows would be all overhead. Go through all the blocks of the
    // axis side by side instead, and then through their totals.
    Expr blocks = ceilDiv(length, blockSize);
    rows = padAxis(graph, rows, 0, 0, blocks * blockSize - length, neutral);
    rows = graph.moveAxis(reshapeAxes(graph, rows, 0, 1, {blocks, blockSize}), 1, 0);
    if (graph.hasFailed())
      return input;
    SmallVector<Value> within = scanRows(graph, combine, neutral, rows, exclusive);
    rows = combine(within[1], scanRows(graph, combine, neutral, within[0], /*exclusive=*/true)[1]);
    rows = graph.sliceAxis(mergeAxes(graph, graph.moveAxis(rows, 0, 1), 0, 2), 0, 0, length);
  }
  return graph.convert(graph.moveAxis(rows, 0, axis), elementTypeOf(input));
}

Value scanAxis(GraphBuilder &graph, Function function, Value input, int64_t axis, bool exclusive,
               bool isReversed) {
  axis = graph.normalizeAxis(axis, rankOf(input));
  if (isComplex(elementTypeOf(input)) && function == Mul)
    return decomposeScan(graph, function, input, axis, exclusive, isReversed);
  TypeOrError type = inferScan(function, typeOf(input), axis);
  // As the positions of one new token are; this way they fuse.
  if (type && shapeOf(input)[axis] == 1)
    return exclusive ? graph.splat(elementTypeOf(input), shapeOf(input),
                                   getNeutral(function, elementTypeOf(input)))
                     : input;
  return create<ScanOp>(graph, std::move(type), function, input, uint64_t(axis), exclusive,
                        isReversed);
}

LogicalResult ScanOp::verify() {
  return verifyAlgorithm(*this, inferScan(getFunction(), typeOf(getInput()), int64_t(getAxis())));
}

Value ScanOp::decompose(GraphBuilder &graph, ValueRange operands) {
  return decomposeScan(graph, getFunction(), operands[0], int64_t(getAxis()), getExclusive(),
                       getReversed());
}

Expr ScanOp::getScratchBytes() { return 0; }

//===--- tenon.suppress ---===//

Value suppressInClasses(GraphBuilder &graph, ValueRange operands, const Expr &most) {
  Value boxes = operands[0], scores = operands[1];
  if (rankOf(boxes) != 3 || rankOf(scores) != 3)
    return graph.fail("boxes and scores need three axes each, but are {0} and {1}",
                      typeOf(boxes).str(), typeOf(scores).str());
  Expr batch = graph.unify(graph.extent(boxes, 0), graph.extent(scores, 0),
                           "there are boxes for a batch of {0} but scores for one of {1}");
  Expr count = graph.unify(graph.extent(boxes, 1), graph.extent(scores, 2),
                           "there are {0} boxes but scores for {1}");
  graph.unify(graph.extent(boxes, 2), 4, "a box has {0} coordinates but must have {1}");
  graph.require(INT32_MAX - count, "there are {0} boxes; the limit is 2^31 - 1", count);
  graph.require(most, "it cannot keep {0} boxes", most);
  if (graph.hasFailed())
    return boxes;
  SmallVector<Value> converted{
      graph.refine(graph.convert(boxes, F32), {batch, count, 4}),
      graph.refine(graph.convert(scores, F32), {batch, graph.extent(scores, 1), count})};
  for (auto [scalar, type] : llvm::zip(operands.drop_front(2), std::array{F32, I64, F32}))
    converted.push_back(graph.reshape(graph.convert(scalar, type), {}));
  return create<SuppressOp>(graph, inferSuppress(converted, most), converted[0], converted[1],
                            converted[2], converted[3],
                            converted.size() > 4 ? converted[4] : Value());
}

LogicalResult SuppressOp::verify() {
  return verifyAlgorithm(*this, inferSuppress(getOperands(), getLastExtent(*this)));
}

// All classes go side by side. In each step every one keeps its best box, and strikes out those
// that it overlaps.
Value SuppressOp::decompose(GraphBuilder &graph, ValueRange operands) {
  Value scores = operands[1], overlap = operands[2], limit = operands[3];
  ShapeRef shape = shapeOf(*this);
  Expr steps = min(shape.back(), getLastExtent(scores));
  Value table = graph.splat(I32, shape, -1);
  if (steps == 0)
    return table;
  SmallVector<Value> planes = toPlanes(graph, operands[0]);
  Value positions = numberPositions(graph, scores);
  // Minus infinity marks the boxes that are done with, so no score may be that, or NaN.
  scores = getThreshold() ? graph.select(graph.map(Gt, {scores, operands[4]}), scores, -INFINITY)
                          : greater(graph, scores, graph.scalar(F32, -FLT_MAX));
  auto prepare = [&](Value remaining, Value kept, const Expr &keptCount) {
    Value best = graph.reduce(Max, remaining, 2);
    Value hasRoom = graph.map(Lt, {graph.dim(keptCount), limit});
    Value isAnyLeft = graph.map(Gt, {reduceAll(graph, Max, best), -INFINITY});
    return SmallVector<Value>{graph.map(And, {isAnyLeft, hasRoom}), best, remaining, kept};
  };
  auto keepBest = [&](const Expr &step, ValueRange state) {
    Value best = state[1], remaining = state[2];
    Value isBest = graph.map(Eq, {remaining, best});
    Value winner = graph.reduce(Min, graph.select(isBest, positions, INT32_MAX), 2);
    Value isOverlapped = graph.map(Gt, {measureOverlaps(graph, planes, winner), overlap});
    Value isDone = graph.map(Or, {isOverlapped, graph.map(Eq, {positions, winner})});
    Value isNext = graph.map(Eq, {graph.iota(shape, 2), graph.dim(step)});
    Value isKept = graph.map(And, {isNext, graph.map(Gt, {best, -INFINITY})});
    remaining = graph.select(isDone, -INFINITY, remaining);
    return prepare(remaining, graph.select(isKept, winner, state[3]), step + 1);
  };
  return graph.loopWhile(steps, prepare(scores, table, 0), keepBest).back();
}

Expr SuppressOp::getScratchBytes() { return ScratchLayout(*this).getBytes(); }

//===--- Scratch ---===//

ScratchLayout::ScratchLayout(Operation *op, const Expr &sorted, int64_t keyBytes)
    : rows(product(shapeOf(op->getResult(0)).drop_back())),
      sortLength((ceilDiv(sorted, maxLanes) + 2) * maxLanes) {
  constexpr int64_t maxTeams = 16, counterBytes = 1024;
  // Firmware has one core, and no memory to spare.
  TargetAttr target = getTarget(op);
  teams = min(rows, target && (target.getGpu() || target.isMicrocontroller()) ? 1 : maxTeams);
  add(counterBytes);
  keys = add(2 * keyBytes * sortLength);
  positions = add(2 * 4 * sortLength);
}

ScratchLayout::ScratchLayout(SortOp op)
    : ScratchLayout(op, min(getLastExtent(op.getKeys()), 2 * countGroups(getLastExtent(op))),
                    std::max(getByteSize(elementTypeOf(op.getKeys())), 4U)) {}

ScratchLayout::ScratchLayout(SuppressOp op) : ScratchLayout(op, getLastExtent(op.getScores()), 4) {
  // Up to this many, trying each box against all that are kept is about as fast as a tree.
  constexpr int64_t maxWithoutTree = 1024, planeBytes = int64_t(5) * 4;
  keptLength = ceilDiv(getLastExtent(op), maxLanes) * maxLanes;
  kept = add(planeBytes * keptLength);
  if (provablyLessEqual(getLastExtent(op), maxWithoutTree))
    return;
  // A node has at least four children.
  treeLength = sortLength + (ceilDiv(sortLength, 3 * maxLanes) + 1) * maxLanes;
  tree = add(planeBytes * treeLength);
  queue = add(4 * sortLength);
  slots = add(4 * sortLength);
}

} // namespace tenon
