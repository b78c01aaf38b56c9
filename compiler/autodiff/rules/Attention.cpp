// The gradient of attention saves only its operands. Each band computes its weights again, and
// takes them back to the scores by the rules of the plain ops, which covers every change of the
// scores.
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/Algorithms.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/AttentionBands.h"

namespace tenon::autodiff {
namespace {

/// The scores, their weights, and the adjoints of both.
constexpr int64_t liveScores = 4;
/// Scores that fill up to so many bands are quicker to save than to compute again.
constexpr int64_t maxSavedBands = 8;

class Deriver {
public:
  Deriver(AttentionOp op, Value adjoint, Sweep &sweep)
      : sweep(sweep), graph(sweep.graph), attention(Attention::of(op)),
        bands(graph, attention, liveScores), query(read(attention.query)),
        keys(read(attention.keys)), values(read(attention.values)), adjoint(read(adjoint)) {
    for (Value operand : {attention.query, attention.keys, attention.values})
      if (sweep.wants(operand))
        want(operand, shapeOf(read(operand)),
             targets.size() >= size_t(sweep.wants(attention.query)));
    // An operand that is repeated gets the sum over its repeats.
    for (Value extra : op.getExtras())
      if (Value source = peelBroadcast(extra);
          sweep.wants(source) && !llvm::is_contained(biases, source))
        want(biases.emplace_back(source), shapeOf(attention.group(graph, source)), false);
  }

  void run() {
    SmallVector<Value> gradients =
        bands.forEach(results, [&](const Box &band) { return derive(band); });
    for (auto [target, gradient] : llvm::zip(targets, gradients))
      sweep.add(target,
                graph.convert(graph.reshape(gradient, shapeOf(target)), elementTypeOf(target)));
  }

private:
  Value read(Value x) { return widen(graph, attention.group(graph, x)); }

  void want(Value target, ShapeRef shape, bool isKeyed) {
    targets.push_back(target);
    results.push_back({Shape(shape), isKeyed});
  }

  Value transpose(Value x) { return graph.moveAxis(x, -1, -2); }

  /// A band's part of a result that has the keys on `axis`, filled up to all keys.
  Value spread(Value part, const AttentionBands::Result &result, const Box &band, int64_t axis) {
    for (int64_t other : llvm::seq(rankOf(part)))
      if (result.shape[other] == 1 && shapeOf(part)[other] != 1)
        part = graph.reduce(Function::Add, part, other);
    if (result.shape[axis] == 1 && bands.whole.shape.back() != 1)
      return part;
    // The range lies within the keys, though that cannot be proved.
    Shape low(rankOf(part), 0), high = low, shape(shapeOf(part));
    low[axis] = min(band.starts.back(), bands.whole.shape.back());
    high[axis] = max(bands.whole.shape.back() - low[axis] - shape[axis], 0);
    shape[axis] = bands.whole.shape.back();
    mlir::OpBuilder &builder = graph.getOpBuilder();
    return graph.refine(
        builder.createOrFold<PadOp>(
            graph.getLocation(),
            llvm::cantFail(inferPad(typeOf(part), typeOf(part).withShape({}), low, high)), part,
            graph.scalar(elementTypeOf(part), 0), low, high),
        shape);
  }

  SmallVector<Value> derive(const Box &band) {
    Value q = bands.getRows(query, band), k = bands.getKeys(keys, band),
          v = bands.getKeys(values, band);
    Value dResult = bands.getRows(adjoint, band), scores = graph.matmul(q, transpose(k));

    // The parts come first, so that the sweep stops at them.
    llvm::MapVector<Value, Value> parts;
    for (const Attention::Change &change : attention.changes)
      for (Value other : change.others)
        if (Value source = peelBroadcast(other); !parts.contains(source))
          parts[source] = llvm::is_contained(biases, source) ? copyOf(bands.getScores(other, band))
                                                             : bands.getScores(other, band);
    mlir::OpBuilder &builder = graph.getOpBuilder();
    Operation *before = &*std::prev(builder.getInsertionPoint());
    Value weights = attention.weigh(
        graph, attention.change(graph, scores, band.starts[bands.rowAxis], band.starts.back(),
                                [&](Value other) { return parts.lookup(peelBroadcast(other)); }));
    if (graph.hasFailed())
      return SmallVector<Value>(results.size(), scores);
    auto ops = llvm::to_vector(llvm::make_pointer_range(
        llvm::make_range(std::next(before->getIterator()), builder.getInsertionPoint())));

    Sweep inner = sweep.nest();
    inner.vary(scores);
    for (Value bias : biases)
      inner.vary(parts[bias]);
    inner.add(weights, graph.matmul(dResult, transpose(v)));
    inner.run(ops);
    Value dScores = inner.takeOrZeros(scores);

    SmallVector<Value> gradients;
    auto add = [&](Value part, int64_t keyAxis) {
      gradients.push_back(spread(part, results[gradients.size()], band, keyAxis));
    };
    if (sweep.wants(attention.query))
      gradients.push_back(graph.matmul(dScores, k));
    if (sweep.wants(attention.keys))
      add(graph.matmul(transpose(dScores), q), int64_t(bands.rowAxis));
    if (sweep.wants(attention.values))
      add(graph.matmul(transpose(weights), dResult), int64_t(bands.rowAxis));
    for (Value bias : biases) {
      Shape shape = results[gradients.size()].shape;
      for (auto [extent, own] : llvm::zip(shape, band.shape))
        extent = extent == 1 ? 1 : own;
      add(graph.reshape(inner.takeOrZeros(parts[bias]), shape), int64_t(bands.rowAxis) + 1);
    }
    return gradients;
  }

  /// A value of its own, even where a band has all of `x`.
  Value copyOf(Value x) {
    return ReshapeOp::create(graph.getOpBuilder(), graph.getLocation(), x.getType(), x);
  }

  Sweep &sweep;
  GraphBuilder &graph;
  Attention attention;
  AttentionBands bands;
  Value query, keys, values, adjoint;
  SmallVector<Value> targets, biases;
  SmallVector<AttentionBands::Result> results;
};

void differentiateAttention(AttentionOp op, Value adjoint, Sweep &sweep) {
  Deriver(op, adjoint, sweep).run();
}

constexpr Rule rules[] = {rule<AttentionOp, differentiateAttention>};

bool hasFewScores(AttentionOp op) {
  TargetAttr target = getTarget(op);
  std::optional<int64_t> count = product(Attention::of(op).getScoreShape()).getConstant();
  int64_t bands = isOnGpu(op) ? 1 : maxSavedBands;
  return target && count && *count <= bands * target.getCaches().getBand() / int64_t(sizeof(float));
}

} // namespace

const ArrayRef<Rule> attentionRules = rules;

void decomposeComposites(FuncOp function, bool maySaveScores) {
  auto goesByParts = [&](Operation *op) {
    if (auto attention = dyn_cast<AttentionOp>(op))
      return maySaveScores && hasFewScores(attention);
    if (isa<ScanOp>(op))
      return !isRunningSum(op) && isDifferentiable(elementTypeOf(op->getResult(0)));
    return isa<Composite>(op) && !findRule(op->getName());
  };
  for (Operation *op : listOps(function))
    if (goesByParts(op))
      decompose(cast<Composite>(op));
}

} // namespace tenon::autodiff
