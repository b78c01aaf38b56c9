// Replaces each tenon.attention by loops over bands of plain ops, which every device has kernels
// for. Only one band of the scores exists at a time. Very long rows go in chunks of keys, with an
// online softmax.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/EqualOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/AttentionBands.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

#define GEN_PASS_DEF_EXPANDATTENTION
#include "compiler/transforms/Passes.h.inc"

namespace {

using enum Function;

/// The scores and their weights.
constexpr int64_t liveScores = 2;
/// As many as a float sum takes in a row anyway.
constexpr int64_t spanKeys = 256;

/// The keys for which the least band fills its budget.
int64_t chooseChunk(TargetAttr target) {
  int64_t keys = target.getCaches().getBand() / (liveScores * int64_t(sizeof(float)) * minBandRows);
  return std::max<int64_t>(int64_t(llvm::bit_floor(uint64_t(keys))), 16);
}

/// Copies are made beside what they copy, so each branch of an if needs views of its own. Those
/// of a cache have the type that it is stored in, so that nothing converts all of it beforehand.
Value cloneViews(mlir::OpBuilder &builder, Value value) {
  if (MapOp widened = matchMap(value, Cast); widened && isCache(value))
    return cloneViews(builder, widened.getInputs()[0]);
  auto view = value.getDefiningOp<View>();
  if (!view)
    return value;
  Value source = cloneViews(builder, view->getOperand(0));
  return cloneWith(builder, view, source, shapeOf(value), elementTypeOf(source))->getResult(0);
}

class Expander {
public:
  Expander(GraphBuilder &graph, const Attention &attention, int64_t chunk)
      : graph(graph), attention(attention), chunk(chunk),
        bands(graph, attention, liveScores, chunk),
        query(widen(graph, attention.group(graph, attention.query))),
        keys(attention.group(graph, attention.keys)),
        values(attention.group(graph, attention.values)) {
    // One query reads each key once, so its bands convert the keys as they go.
    if (graph.extent(query, -2) != 1)
      keys = widen(graph, keys);
    if (bands.takesChunks())
      values = widen(graph, values);
  }

  Value run() {
    Shape shape(shapeOf(query)), ungrouped(shapeOf(attention.query));
    shape.back() = ungrouped.back() = shapeOf(values).back();
    auto compute = [&](const Box &band) -> SmallVector<Value> {
      Value result = bands.takesChunks() ? computeOnline(band) : computeAtOnce(band);
      return {graph.convert(result, elementTypeOf(attention.query))};
    };
    return graph.reshape(bands.forEach({{shape}}, compute)[0], ungrouped);
  }

private:
  Value score(const Box &band) {
    Value rows = bands.getRows(query, band), part = widen(graph, bands.getKeys(keys, band));
    Value scores = graph.matmul(rows, graph.moveAxis(part, -1, -2));
    return attention.change(graph, scores, band.starts[bands.rowAxis], band.starts.back(),
                            [&](Value other) { return bands.getScores(other, band); });
  }

  Value computeAtOnce(const Box &band) {
    Value weights = attention.weigh(graph, score(band)), part = bands.getKeys(values, band);
    const Expr &length = band.shape.back();
    if (graph.extent(query, -2) != 1 || !isCache(values) || provablyLess(length, 2 * spanKeys) ||
        isOnGpu(graph.getOpBuilder().getInsertionBlock()->getParentOp()))
      return mix(weights, part);
    // One query has too few results to share among threads, so each span of keys gives its own.
    Expr count = floorDiv(length, spanKeys), done = count * spanKeys;
    auto axis = int64_t(bands.rowAxis);
    Value spans = mix(
        reshapeAxes(graph, graph.sliceAxis(weights, -1, 0, done), axis, 2, {count, 1, spanKeys}),
        reshapeAxes(graph, graph.sliceAxis(part, -2, 0, done), axis, 1, {count, spanKeys}));
    return graph.add(mix(graph.sliceAxis(weights, -1, done, length - done),
                         graph.sliceAxis(part, -2, done, length - done)),
                     graph.squeeze(graph.reduce(Add, spans, axis), axis));
  }

  /// The product converts values of f16 as it reads them, so that a cache stays where it lies.
  Value mix(Value weights, Value part) {
    Value result = graph.matmul(weights, part);
    auto product = result.getDefiningOp<MatMulOp>();
    if (product && elementTypeOf(part) != elementTypeOf(weights)) {
      mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
      graph.getOpBuilder().setInsertionPoint(product);
      product.getRhsMutable().set(graph.broadcast(part, shapeOf(product.getRhs())));
    }
    return result;
  }

  /// Carries each row's largest score so far, and relative to that the sum of its weights and of
  /// its values.
  Value computeOnline(const Box &band) {
    ElementType type = elementTypeOf(query);
    Shape column(band.shape), rows(band.shape);
    column.back() = 1;
    rows.back() = shapeOf(values).back();
    const Expr &length = band.shape.back();
    auto step = [&](const Expr &iteration, ValueRange carried) -> SmallVector<Value> {
      Box part = band.with(bands.rowAxis + 1, band.starts.back() + iteration * chunk,
                           countKeys(length, iteration));
      Value scores = score(part);
      Value largest = graph.map(Max, {carried[0], graph.reduce(Max, scores, -1)});
      Value shift = graph.select(graph.map(Eq, {largest, -INFINITY}), 0, largest);
      Value weights = graph.map(Exp, {graph.sub(scores, shift)}),
            decay = graph.map(Exp, {graph.sub(carried[0], shift)});
      return {largest, graph.add(graph.mul(carried[1], decay), graph.reduce(Add, weights, -1)),
              graph.add(graph.matmul(weights, bands.getKeys(values, part)),
                        graph.mul(carried[2], decay))};
    };
    SmallVector<Value> sums = graph.loop(ceilDiv(length, chunk),
                                         {graph.splat(type, column, -INFINITY),
                                          graph.splat(type, column, 0), graph.splat(type, rows, 0)},
                                         step);
    if (graph.hasFailed())
      return query;
    Value result = graph.div(sums[2], sums[1]), isBlind = graph.map(Eq, {sums[1], 0});
    if (attention.blind == Blind::NaN)
      return graph.select(graph.map(Eq, {graph.dim(length), 0}), 0, result);
    return graph.select(attention.blind == Blind::Zero
                            ? isBlind
                            : graph.map(Or, {isBlind, graph.map(IsNan, {sums[1]})}),
                        0, result);
  }

  Expr countKeys(const Expr &length, const Expr &iteration) {
    if (exactDiv(length, chunk))
      return chunk;
    // Whole panels need no code for an edge.
    int64_t unit = exactDiv(length, 16) ? 16 : 1;
    Expr count = graph.localSize(
        graph.dim(min(floorDiv(length, unit) - iteration * (chunk / unit), chunk / unit)),
        chunk / unit, "chunk");
    setTypical(graph.getOpBuilder().getInsertionBlock()->getParentOp(), count.getSymbol(),
               chunk / unit);
    return count * unit;
  }

  GraphBuilder &graph;
  const Attention &attention;
  int64_t chunk;
  AttentionBands bands;
  Value query, keys, values;
};

/// The same for its first `rows` queries, with views that are made at the builder's position.
Attention takeQueries(GraphBuilder &graph, Attention attention, const Expr &rows) {
  for (Value *x : {&attention.keys, &attention.values})
    *x = cloneViews(graph.getOpBuilder(), *x);
  attention.query = graph.sliceAxis(attention.query, -2, 0, rows);
  for (Attention::Change &change : attention.changes)
    for (Value &other : change.others) {
      Value source = peelBroadcast(other);
      other = graph.broadcast(graph.extent(source, -2) == 1 ? source
                                                            : graph.sliceAxis(source, -2, 0, rows),
                              attention.getScoreShape());
    }
  return attention;
}

/// One row takes dot products with a transposed cache where that lies. More are worth a copy of it.
Value branchOnOneRow(GraphBuilder &graph, Operation *op, Value transposed,
                     llvm::function_ref<Value(const Expr &rows)> compute) {
  Expr rows = shapeOf(op->getResult(0)).take_back(2)[0];
  if (isOnGpu(op) || !isCache(transposed) || rows == 1 || provablyDifferent(rows, 1))
    return {};
  auto branch = [&](const Expr &count) -> SmallVector<Value> {
    return {graph.broadcast(compute(count), shapeOf(op->getResult(0)))};
  };
  return graph.ifElse(
      graph.map(Eq, {graph.dim(rows), 1}), [&] { return branch(1); },
      [&] { return branch(rows); })[0];
}

LogicalResult expand(AttentionOp op, int64_t chunk) {
  mlir::OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  Attention attention = Attention::of(op);
  auto compute = [&](const Expr &rows) {
    return Expander(graph, takeQueries(graph, attention, rows), chunk).run();
  };
  Value result = branchOnOneRow(graph, op, attention.keys, compute);
  if (!result)
    result = compute(graph.extent(attention.query, -2));
  if (std::optional<std::string> error = graph.takeError())
    return mlir::emitError(op.getLoc(), *error);
  op.replaceAllUsesWith(result);
  op.erase();
  return success();
}

/// Attention that the op has no form for still reads its cache in place.
void branchOnOneRow(MatMulOp product) {
  if (getStrides(product.getRhs()).back() == Expr(1))
    return;
  mlir::OpBuilder builder(product);
  GraphBuilder graph(builder, product.getLoc());
  auto multiply = [&](const Expr &rows) {
    return graph.matmul(graph.sliceAxis(product.getLhs(), -2, 0, rows),
                        cloneViews(builder, product.getRhs()));
  };
  if (Value result = branchOnOneRow(graph, product, product.getRhs(), multiply)) {
    product.replaceAllUsesWith(result);
    product.erase();
  }
}

struct ExpandAttentionPass : impl::ExpandAttentionBase<ExpandAttentionPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      for (Operation *op : listOps(function))
        if (auto product = dyn_cast<MatMulOp>(op))
          branchOnOneRow(product);
      SmallVector<Composite> composites;
      function.walk([&](Composite op) {
        if (!isa<Algorithm>(*op) || target.getGpu())
          composites.push_back(op);
      });
      for (Composite op : composites)
        if (auto attention = dyn_cast<AttentionOp>(*op); !attention)
          decompose(op);
        else if (failed(expand(attention, chooseChunk(target))))
          return signalPassFailure();
      if (composites.empty())
        continue;
      // Layers then share what they work out from one mask.
      mergeEqualOps(function);
      eraseDeadOps(function.front());
    }
  }
};

} // namespace
} // namespace tenon
