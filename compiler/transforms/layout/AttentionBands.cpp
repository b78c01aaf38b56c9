// Chooses the size of a band from the target's caches, and finds its keys from the window or the
// masks.
#include "compiler/transforms/layout/AttentionBands.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon {
namespace {

using enum Function;

/// A range of keys starts at a multiple of this, which is a whole number of any CPU's panels.
constexpr int64_t keyGranule = 16;
/// With this many bands, those on the diagonal waste little of a causal mask.
constexpr int64_t causalBands = 32;
/// Fewer queries have too little to skip to pay for looking at a mask.
constexpr int64_t minMeasuredQueries = 256;
/// A GPU needs bands of this many rows to be busy.
constexpr int64_t gpuBandRows = 256;
/// A key whose mask is so far below its row's best has a weight of exactly 0.
constexpr double hiddenMargin = -1e30;

Box getWhole(const Attention &attention) {
  Shape shape = attention.getScoreShape();
  if (int64_t size = attention.getGroupSize(); size > 1) {
    Expr &heads = shape[shape.size() - 3];
    heads = floorDiv(heads, size);
    shape.insert(shape.end() - 2, size);
  }
  return {Shape(shape.size(), 0), shape};
}

/// A step near `wanted` that leaves no rest if it can, and otherwise no sliver.
int64_t chooseEvenStep(int64_t extent, int64_t wanted) {
  for (int64_t unit : {keyGranule, int64_t(1)})
    for (int64_t step = wanted * 3 / 2 / unit * unit; step > 0 && step * 4 >= wanted * 3;
         step -= unit)
      if (extent % step == 0)
        return step;
  return llvm::divideCeilSigned(extent, llvm::divideCeilSigned(extent, wanted));
}

bool spansRowsAndKeys(Value value) {
  return rankOf(value) >= 2 && !llvm::is_contained(shapeOf(value).take_back(2), 1);
}

/// The same matrix under other leading axes, all of extent 1; else null.
Value getUnsqueezed(Value value) {
  auto reshape = value.getDefiningOp<ReshapeOp>();
  return reshape && rankOf(reshape.getInput()) >= 2 && product(shapeOf(value).drop_back(2)) == 1 &&
                 shapeOf(reshape.getInput()).take_back(2) == shapeOf(value).take_back(2)
             ? reshape.getInput()
             : Value();
}

/// Whether a few maps make `value` from positions, rows and columns, so that it never has to be
/// stored.
bool isLight(Value value, int &budget) {
  value = peelBroadcast(value);
  if (!spansRowsAndKeys(value) || value.getDefiningOp<IotaOp>())
    return true;
  if (Value source = getUnsqueezed(value))
    return isLight(source, budget);
  auto map = value.getDefiningOp<MapOp>();
  --budget;
  return map && budget >= 0 &&
         llvm::all_of(map.getInputs(), [&](Value input) { return isLight(input, budget); });
}

} // namespace

AttentionBands::AttentionBands(GraphBuilder &graph, const Attention &attention, int64_t liveScores,
                               int64_t chunk)
    : whole(getWhole(attention)), rowAxis(whole.shape.size() - 2), graph(graph),
      attention(attention), anchor(graph.getOpBuilder().getInsertionBlock()->getParentOp()),
      steps(ShapeRef(whole.shape).drop_back()) {
  if (!getTarget(anchor))
    return;
  if (!isOnGpu(anchor) &&
      whole.shape[rowAxis].getConstant().value_or(minMeasuredQueries) >= minMeasuredQueries)
    measureMasks();
  skips = attention.first || attention.last || endNeeded;
  int64_t keys = estimate(whole.shape.back(), anchor);
  if (attention.first && attention.last)
    keys = std::min(keys, estimate(*attention.last - *attention.first, anchor) + assumedBandRows);
  hasChunks = chunk > 0 && keys > 2 * chunk &&
              whole.shape[rowAxis].getConstant().value_or(minBandRows) >= minBandRows;
  chooseSteps(hasChunks ? chunk : std::max<int64_t>(keys, 1),
              liveScores * getByteSize(getComputeType(elementTypeOf(attention.query))));
}

void AttentionBands::chooseSteps(int64_t keys, int64_t bytesPerScore) {
  int64_t budget = getTarget(anchor).getCaches().getBand(), rowBytes = keys * bytesPerScore;
  const Expr &queries = whole.shape[rowAxis];
  bool isStatic = queries.isConstant() && whole.shape.back().isConstant();
  // The size of a call decides, since a small one must not be cut up.
  if (isOnGpu(anchor) && !getStaticShape(whole.shape) && queries != 1) {
    Expr row = product(ShapeRef(whole.shape).take_front(rowAxis)) * whole.shape.back();
    steps[rowAxis] =
        max(floorDiv(budget / bytesPerScore / keyGranule, max(row, 1)), 1) * keyGranule;
    return;
  }

  int64_t rows = isStatic ? std::max(budget / rowBytes, minBandRows) : assumedBandRows;
  if (skips && isStatic)
    rows = std::min(rows, std::max(queries.getConstantTerm() / causalBands,
                                   isOnGpu(anchor) ? gpuBandRows : minBandRows));
  if (std::optional<int64_t> count = queries.getConstant())
    rows = *count <= rows * 3 / 2 ? *count : chooseEvenStep(*count, rows);
  steps[rowAxis] = rows;

  // Where the length is unknown, all heads share each band of rows unless that is far too large. A
  // call with short rows then has just one band.
  double bytes = double(rows) * double(rowBytes), limit = (isStatic ? 1.5 : 4) * double(budget);
  for (size_t axis : llvm::reverse(llvm::seq(rowAxis))) {
    const Expr &extent = whole.shape[axis];
    auto fitting = std::max<int64_t>(int64_t(double(budget) / std::max(bytes, 1.0)), 1);
    bytes *= double(std::max<int64_t>(estimate(extent, anchor), 1));
    if (bytes <= limit && (extent.isConstant() || !isStatic))
      continue;
    // Single steps leave no rest, for which a dynamic extent would need every kernel again.
    steps[axis] = extent.isConstant() ? chooseEvenStep(extent.getConstantTerm(), fitting)
                  : fitting <= 8      ? 1
                                      : fitting;
    std::fill_n(steps.begin(), axis, 1);
    break;
  }
}

bool AttentionBands::isWhole() const {
  return !hasChunks && ShapeRef(steps) == ShapeRef(whole.shape).drop_back();
}

/// The changes after the last that is no addition or selection make up a mask, if they span the
/// scores.
void AttentionBands::measureMasks() {
  auto isMasking = [](const Attention::Change &change) {
    return change.function == Add || (change.function == Select && matchNumber(change.others[1]));
  };
  ArrayRef<Attention::Change> changes = attention.changes;
  changes =
      changes.take_back(llvm::find_if_not(llvm::reverse(changes), isMasking) - changes.rbegin());
  // One that differs from head to head is a bias, and would take as long to measure as the scores.
  auto getSource = [](const Attention::Change &change) { return peelBroadcast(change.others[0]); };
  if (attention.first || attention.last ||
      llvm::none_of(changes, [&](auto &change) { return spansRowsAndKeys(getSource(change)); }) ||
      llvm::any_of(changes,
                   [&](auto &change) { return shapeOf(getSource(change)).take_back(3)[0] != 1; }))
    return;

  Value mask = graph.scalar(getComputeType(elementTypeOf(attention.query)), 0);
  for (const Attention::Change &change : changes) {
    double fill = change.function == Select ? *matchNumber(change.others[1]) : 0;
    mask = change.function == Add ? graph.add(mask, getSource(change))
           : change.position == 1 ? graph.select(getSource(change), mask, fill)
                                  : graph.select(getSource(change), fill, mask);
  }
  Value isHidden = graph.map(Le, {graph.sub(mask, graph.reduce(Max, mask, -1)), hiddenMargin});
  Value granules =
      graph.convert(graph.div(graph.iota(whole.shape.back(), 0), keyGranule), ElementType::I32);
  firstNeeded = graph.reduce(Min, graph.select(isHidden, INT32_MAX, granules), -1);
  endNeeded = graph.add(graph.reduce(Max, graph.select(isHidden, 0, granules), -1), 1);
}

SmallVector<Value> AttentionBands::forEach(ArrayRef<Result> results, Body body) {
  return split(whole, 0, results, body);
}

SmallVector<Value> AttentionBands::split(const Box &box, size_t axis, ArrayRef<Result> results,
                                         Body body) {
  if (axis > rowAxis)
    return body(findKeys(box));
  const Expr &extent = box.shape[axis], &step = steps[axis];
  if (provablyLessEqual(extent, step))
    return split(box, axis + 1, results, body);

  auto isSummed = [&](const Result &result, size_t at) {
    return result.shape[at] != whole.shape[at] || (result.isKeyed && at == rowAxis);
  };
  SmallVector<Value> sums;
  for (const Result &result : results)
    if (isSummed(result, axis)) {
      Shape shape = result.shape;
      for (size_t outer : llvm::seq(axis))
        shape[outer] = isSummed(result, outer) ? shape[outer] : box.shape[outer];
      sums.push_back(graph.splat(getComputeType(elementTypeOf(attention.query)), shape, 0));
    }
  // Gives the new sums, and then the parts of the other results.
  auto visit = [&](const Expr &start, const Expr &count, ValueRange before) {
    SmallVector<Value> added, parts;
    for (auto [result, part] :
         llvm::zip(results, split(box.with(axis, start, count), axis + 1, results, body)))
      isSummed(result, axis) ? added.push_back(graph.add(before[added.size()], part))
                             : parts.push_back(part);
    added.append(parts);
    return added;
  };

  Expr count = floorDiv(extent, step), done = count * step;
  SmallVector<Value> looped =
      graph.loop(count, sums, [&](const Expr &iteration, ValueRange carried) {
        return visit(iteration * step, step, carried);
      });
  if (graph.hasFailed())
    return SmallVector<Value>(results.size(), attention.query);
  SmallVector<Value> rest =
      done == extent ? looped
                     : visit(done, extent - done, ValueRange(looped).take_front(sums.size()));
  SmallVector<Value> values;
  for (size_t nextSum = 0, nextPart = sums.size(); const Result &result : results) {
    if (isSummed(result, axis)) {
      values.push_back(rest[nextSum++]);
      continue;
    }
    Value bands =
        mergeAxes(graph, graph.moveAxis(looped[nextPart], 0, int64_t(axis)), int64_t(axis), 2);
    values.push_back(done == extent ? bands : graph.concat({bands, rest[nextPart]}, int64_t(axis)));
    ++nextPart;
  }
  return values;
}

/// A row that sees no key still gets one, which the window hides.
Box AttentionBands::findKeys(const Box &box) {
  const Expr &keys = whole.shape.back(), &row = box.starts[rowAxis];
  Expr granules = ceilDiv(keys, keyGranule), first = 0, end = granules, most = granules;
  bool isInLoop = isa<LoopOp>(graph.getOpBuilder().getInsertionBlock()->getParentOp());
  if (attention.first)
    first = min(floorDiv(max(row + *attention.first, 0), keyGranule), max(granules - 1, 0));
  if (attention.last)
    end = min(max(ceilDiv(row + box.shape[rowAxis] + *attention.last, keyGranule), first + 1),
              granules);
  if (attention.first && attention.last)
    most = min(
        granules,
        max(ceilDiv(box.shape[rowAxis] + *attention.last - *attention.first, keyGranule), 0) + 1);
  if (first == 0 && end == granules && !(endNeeded && isInLoop))
    return box;

  Value start = graph.dim(first), count = graph.dim(end - first);
  if (endNeeded) {
    Value least = reduceAll(graph, Min, getScores(firstNeeded, box.with(rowAxis + 1, 0, 1)));
    Value greatest =
        graph.map(Min, {reduceAll(graph, Max, getScores(endNeeded, box.with(rowAxis + 1, 0, 1))),
                        graph.dim(granules)});
    greatest = graph.map(Max, {greatest, 0});
    start = graph.map(Min, {least, greatest});
    count = graph.sub(greatest, start);
  }
  auto name = [&](Value value, const Expr &formula, const Expr &limit, StringRef hint) {
    if (!endNeeded && !dependsOnIteration(graph, formula))
      return formula;
    Expr symbol = graph.localSize(value, limit, hint);
    setTypical(anchor, symbol.getSymbol(),
               std::max<int64_t>(estimate(limit, anchor) / (limit == granules ? 2 : 1), 1));
    return symbol;
  };
  Expr offset = name(start, first, granules, "skipped") * keyGranule;
  Expr length = name(count, end - first, most, "keys") * keyGranule;
  return box.with(rowAxis + 1, offset,
                  exactDiv(keys, keyGranule) ? length : min(length, max(keys - offset, 0)));
}

/// Slicing under a broadcast lets all bands share what they repeat.
Value AttentionBands::takeBox(Value value, Box box) {
  for (auto [axis, extent] : llvm::enumerate(shapeOf(value)))
    if (extent == 1 && box.shape[axis] != 0)
      box = box.with(axis, 0, 1);
  return graph.slice(value, box.starts, SmallVector<int64_t>(box.shape.size(), 1), box.shape);
}

Value AttentionBands::getRows(Value x, const Box &band) {
  return takeBox(x, band.with(rowAxis + 1, 0, shapeOf(x).back()));
}

Value AttentionBands::getKeys(Value x, const Box &band) {
  Box box = band.with(rowAxis, band.starts.back(), band.shape.back())
                .with(rowAxis + 1, 0, shapeOf(x).back());
  for (size_t axis : llvm::seq(rowAxis))
    if (shapeOf(x)[axis] == 1)
      box = box.with(axis, 0, 1);
  return graph.slice(x, box.starts, SmallVector<int64_t>(box.shape.size(), 1), box.shape);
}

Value AttentionBands::recompute(Value value, const Box &box) {
  value = peelBroadcast(value);
  Box own{Shape(ShapeRef(box.starts).take_back(rankOf(value))),
          Shape(ShapeRef(box.shape).take_back(rankOf(value)))};
  if (!spansRowsAndKeys(value))
    return takeBox(value, own);
  if (Value source = getUnsqueezed(value)) {
    Shape leading(std::max<int64_t>(rankOf(source), 2) - 2, 1);
    Box inner{Shape(leading.size(), 0), leading};
    inner.starts.append(box.starts.end() - 2, box.starts.end());
    inner.shape.append(box.shape.end() - 2, box.shape.end());
    Value part = recompute(source, inner);
    return graph.reshape(part, shapeOf(part).take_back(2));
  }
  if (auto iota = value.getDefiningOp<IotaOp>()) {
    auto axis = int64_t(iota.getAxis());
    return shapeOf(value)[axis] == 1
               ? graph.dim(0)
               : graph.add(positionsAlong(graph, own.shape[axis], axis, rankOf(value)),
                           graph.dim(own.starts[axis]));
  }
  auto map = value.getDefiningOp<MapOp>();
  Shape shape;
  SmallVector<Value> inputs;
  for (Value input : map.getInputs())
    shape = graph.broadcastShapes(shape, shapeOf(inputs.emplace_back(recompute(input, own))));
  for (Value &input : inputs)
    input = graph.broadcast(input, shape);
  return cloneWith(graph.getOpBuilder(), map, inputs, shape)->getResult(0);
}

Value AttentionBands::getScores(Value other, const Box &band) {
  // A band has whole groups, or lies within one.
  Box box = band;
  int64_t size = attention.getGroupSize();
  if (size > 1) {
    size_t axis = rowAxis - 2;
    box = box.with(axis, band.starts[axis] * size + band.starts[axis + 1],
                   band.shape[axis] * band.shape[axis + 1]);
    box.starts.erase(box.starts.begin() + axis + 1);
    box.shape.erase(box.shape.begin() + axis + 1);
  }
  int budget = 24;
  Value part = !isWhole() && isLight(other, budget) ? recompute(other, box)
                                                    : takeBox(peelBroadcast(other), box);
  if (size == 1 || rankOf(part) < 3)
    return part;
  int64_t axis = rankOf(part) - 3;
  return reshapeAxes(graph, part, axis, 1,
                     shapeOf(part)[axis] == 1 ? Shape{1, 1}
                                              : Shape(ShapeRef(band.shape).slice(rowAxis - 2, 2)));
}

} // namespace tenon
