// One pass finds the candidates of all classes. Each box that is kept then costs a few vectorized
// passes over the candidates of its class, so nothing is sorted and no matrix of overlaps is built.
#include "compiler/import/decompose/Suppression.h"

#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/reference/KnownValues.h"

#include <cfloat>

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

enum Plane : uint8_t { Top, Left, Bottom, Right, Area };

// Unlike min and max, which pass NaN on, each of these is one instruction.
Value lesser(GraphBuilder &graph, Value a, Value b) {
  return graph.select(graph.map(Lt, {a, b}), a, b);
}
Value greater(GraphBuilder &graph, Value a, Value b) {
  return graph.select(graph.map(Gt, {a, b}), a, b);
}

/// [count, 4] as [planes, count].
Value toPlanes(GraphBuilder &graph, Value boxes) {
  auto corner = [&](int64_t column) { return pick(graph, boxes, 1, column); };
  Value top = lesser(graph, corner(0), corner(2)), bottom = greater(graph, corner(0), corner(2));
  Value left = lesser(graph, corner(1), corner(3)), right = greater(graph, corner(1), corner(3));
  Value area = graph.mul(graph.sub(bottom, top), graph.sub(right, left));
  return stack(graph, {top, left, bottom, right, area}, 0);
}

/// The intersection over union of each box with `one`. It is NaN, and so above no threshold, where
/// neither has an area.
Value measureOverlaps(GraphBuilder &graph, Value planes, Value one) {
  auto get = [&](Value boxes, Plane plane) { return pick(graph, boxes, 0, int64_t(plane)); };
  auto share = [&](Plane low, Plane high) {
    Value length = graph.sub(lesser(graph, get(planes, high), get(one, high)),
                             greater(graph, get(planes, low), get(one, low)));
    return graph.select(graph.map(Gt, {length, 0}), length, 0);
  };
  Value common = graph.mul(share(Top, Bottom), share(Left, Right));
  return graph.div(common, graph.sub(graph.add(get(planes, Area), get(one, Area)), common));
}

/// The positions of the boxes of one class that are kept, best first: at most `most` of them.
Value selectGreedily(GraphBuilder &graph, Value boxes, Value scores, const Expr &most,
                     const Suppression &options) {
  Expr count = graph.extent(scores, 0);
  Value planes = toPlanes(graph, boxes), positions = graph.convert(graph.iota(count, 0), I32);
  // Minus infinity marks the boxes that are done with, so no score may be that, or NaN.
  scores = greater(graph, scores, graph.scalar(F32, -FLT_MAX));
  auto prepare = [&](Value remaining, const Expr &keptCount) {
    Value best = graph.reshape(graph.reduce(Max, remaining, 0), {});
    Value hasRoom = graph.map(Lt, {graph.dim(keptCount), options.limit});
    Value continues = graph.map(And, {graph.map(Gt, {best, -INFINITY}), hasRoom});
    return SmallVector<Value>{continues, best, remaining};
  };
  auto keepBest = [&](const Expr &step, ValueRange state) {
    Value isBest = graph.map(Eq, {state[2], state[1]});
    Value winner = graph.reduce(Min, graph.select(isBest, positions, INT32_MAX), 0);
    Value overlaps = measureOverlaps(graph, planes, graph.take(planes, winner, 1));
    Value isDone = graph.map(
        Or, {graph.map(Gt, {overlaps, options.iouThreshold}), graph.map(Eq, {positions, winner})});
    SmallVector<Value> next = prepare(graph.select(isDone, -INFINITY, state[2]), step + 1);
    next.push_back(graph.reshape(winner, {}));
    return next;
  };
  return graph.loopWhile(min(count, most), prepare(scores, 0), keepBest).back();
}

/// The boxes that score enough, class after class.
struct Candidates {
  Value numbers;        ///< of the boxes
  Value starts, counts; ///< [batch, classes]: each class's run of `numbers`
};

Candidates findCandidates(GraphBuilder &graph, Value scores, Value threshold) {
  ShapeRef classes = shapeOf(scores).drop_back();
  Value positions = findTrue(graph, graph.map(Gt, {scores, threshold}), "candidates");
  Value boxCount = graph.dim(shapeOf(scores).back()), owners = graph.div(positions, boxCount);
  Value counts = graph.scatter(Add, graph.splat(I64, product(classes), 0),
                               graph.splat(I64, shapeOf(owners), 1), owners, -1);
  return {graph.convert(graph.sub(positions, graph.mul(owners, boxCount)), I32),
          graph.reshape(accumulate(graph, Add, counts, 0, /*exclusive=*/true), classes),
          graph.reshape(counts, classes)};
}

} // namespace

Value suppressBoxes(GraphBuilder &graph, Value boxes, Value scores, const Suppression &options) {
  if (graph.hasFailed())
    return boxes;
  Expr batch = graph.unify(graph.extent(boxes, 0), graph.extent(scores, 0),
                           "there are boxes for a batch of {0} but scores for one of {1}");
  Expr count = graph.unify(graph.extent(boxes, 1), graph.extent(scores, 2),
                           "there are {0} boxes but scores for {1}");
  Expr classes = graph.extent(scores, 1), most = count;
  graph.unify(graph.extent(boxes, 2), 4, "a box has {0} coordinates but must have {1}");
  graph.require(INT32_MAX - count, "there are {0} boxes; the limit is 2^31 - 1", count);
  if (graph.hasFailed())
    return boxes;
  boxes = graph.refine(graph.convert(boxes, F32), {batch, count, 4});
  scores = graph.refine(graph.convert(scores, F32), {batch, classes, count});
  if (std::optional<Shape> limit = KnownValues().getExprs(options.limit))
    most = min(count, max(limit->front(), 0));
  if (batch * classes * most == 0)
    return graph.splat(I64, {0, 3}, 0);

  std::optional<Candidates> candidates;
  if (options.scoreThreshold)
    candidates = findCandidates(graph, scores, options.scoreThreshold);
  auto selectInClass = [&](const Expr &entry, const Expr &label) {
    auto own = [&](Value table) { return pick(graph, pick(graph, table, 0, entry), 0, label); };
    Value entryBoxes = pick(graph, boxes, 0, entry);
    if (!candidates)
      return selectGreedily(graph, entryBoxes, own(scores), most, options);
    Expr start = graph.size(own(candidates->starts), graph.extent(candidates->numbers, 0), "start");
    Expr length = graph.size(own(candidates->counts), count, "rivals");
    Value numbers = graph.sliceAxis(candidates->numbers, 0, start, length);
    Value kept = selectGreedily(graph, graph.take(entryBoxes, numbers, 0),
                                graph.take(own(scores), numbers, 0), most, options);
    return graph.take(numbers, kept, 0);
  };
  // [batch, classes, most]: the number of each box that is kept, and then -1.
  Value table = iterate(graph, batch, {}, [&](const Expr &entry, ValueRange) {
    return iterate(graph, classes, {}, [&](const Expr &label, ValueRange) {
      Value kept = selectInClass(entry, label);
      kept = padAxis(graph, kept, 0, 0, max(most - graph.extent(kept, 0), 0), -1);
      return SmallVector<Value>{graph.refine(kept, most)};
    });
  })[0];

  Value places = findTrue(graph, graph.map(Ge, {table, 0}), "kept");
  Value owners = graph.div(places, graph.dim(most)),
        entries = graph.div(owners, graph.dim(classes));
  Value numbers = graph.take(graph.reshape(table, batch * classes * most), places, 0);
  return stack(graph, {entries, graph.sub(owners, graph.mul(entries, graph.dim(classes))), numbers},
               1);
}

} // namespace tenon
