// The tail of an SSD detector: it decodes boxes against their anchors, and keeps the best.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Suppression.h"
#include "compiler/import/tflite/CustomOptions.h"
#include "compiler/import/tflite/Operators.h"

#include <cfloat>

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// Both have a row for each box that starts with y, x, height and width. Gives two corners.
Value decodeBoxes(GraphBuilder &graph, NamedOptions &options, Value codes, Value anchors) {
  std::array<Value, 4> corners;
  for (auto [axis, shift, growth] :
       {std::tuple(0, "y_scale", "h_scale"), {1, "x_scale", "w_scale"}}) {
    auto getCode = [&](int64_t column, const char *scale) {
      return graph.div(pick(graph, codes, 1, column), options.getFloat(scale));
    };
    Value size = pick(graph, anchors, 1, axis + 2);
    Value center = graph.add(graph.mul(getCode(axis, shift), size), pick(graph, anchors, 1, axis));
    Value half = graph.mul(graph.mul(graph.map(Exp, {getCode(axis + 2, growth)}), 0.5), size);
    corners[axis] = graph.sub(center, half);
    corners[axis + 2] = graph.add(center, half);
  }
  return stack(graph, corners, 1);
}

/// `scores` is [classes, boxes]. Gives the class and the number of each box that is kept.
std::pair<Value, Value> suppress(GraphBuilder &graph, NamedOptions &options, Value boxes,
                                 Value scores, int64_t limit) {
  float overlap = options.getFloat("nms_iou_threshold");
  if (overlap <= 0 || overlap > 1)
    graph.fail("nms_iou_threshold is {0}, but must be above 0 and at most 1", overlap);
  // Here a score that equals the threshold is enough.
  float least = options.getFloat("nms_score_threshold");
  least = std::min(std::nextafter(least, -INFINITY), least - FLT_MIN);
  Value kept =
      suppressBoxes(graph, graph.unsqueeze(boxes, 0), graph.unsqueeze(scores, 0),
                    {graph.dim(limit), graph.scalar(F32, overlap), graph.scalar(F32, least)});
  return {pick(graph, kept, 1, 1), pick(graph, kept, 1, 2)};
}

/// Best first. The last two have a column for each class that is reported of a box.
struct Detections {
  Value numbers, classes, scores;
};

/// Each box competes once, with its best score.
Detections detectFast(GraphBuilder &graph, NamedOptions &options, Value boxes, Value scores,
                      int64_t most, const Expr &classesEach) {
  Value best = graph.transpose(graph.reduce(Max, scores, 1), {1, 0});
  Value numbers = suppress(graph, options, boxes, best, most).second;
  scores = graph.take(scores, numbers, 0);
  Value classes = findTop(graph, scores, 1, classesEach, /*largest=*/true);
  return {numbers, classes, takeAlong(graph, scores, classes, 1)};
}

/// Boxes compete within each class, and then the winners of all classes by their scores. Of
/// equal ones, the lower class comes first.
Detections detectByClass(GraphBuilder &graph, NamedOptions &options, Value boxes, Value scores,
                         int64_t most) {
  Value table = graph.transpose(scores, {1, 0});
  auto [rows, numbers] = suppress(graph, options, boxes, table,
                                  std::min(options.getCount("detections_per_class", 1, 100), most));
  Expr count = graph.extent(numbers, 0);
  Value winners = graph.gather(table, {rows, numbers}, {-1, -1}, count);
  Value order =
      findTop(graph, padAxis(graph, winners, 0, 0, most, -INFINITY), 0, most, /*largest=*/true);
  order = graph.sliceAxis(order, 0, 0, min(count, most));
  return {graph.take(numbers, order, 0), graph.unsqueeze(graph.take(rows, order, 0), 1),
          graph.unsqueeze(graph.take(winners, order, 0), 1)};
}

Results importDetection(GraphBuilder &graph, Invocation &node) {
  NamedOptions options(graph, node);
  int64_t most = options.getCount("max_detections", 0),
          classes = options.getCount("num_classes", 1);
  int64_t classesEach = options.getCount("max_classes_per_detection", 1);
  bool isByClass = options.getFlag("use_regular_nms");
  auto getTable = [&](size_t index) {
    Value batch = graph.convert(node.real(index, 3), F32);
    graph.unify(graph.extent(batch, 0), 1, "it is given a batch of {0}, but takes only {1}");
    return pick(graph, batch, 0, 0);
  };
  Value codes = getTable(0), scores = getTable(1), anchors = graph.convert(node.real(2, 2), F32);
  Expr count = graph.unify(graph.extent(codes, 0), graph.extent(scores, 0),
                           "there are {0} boxes but scores for {1}");
  Expr background = graph.extent(scores, 1) - classes;
  graph.require(graph.extent(codes, 1) - 4, "a box has {0} numbers but needs 4",
                graph.extent(codes, 1));
  graph.unify(graph.extent(anchors, 1), 4, "an anchor has {0} numbers but needs {1}");
  graph.require(graph.extent(anchors, 0) - count, "there are {0} boxes but only {1} anchors",
                {count, graph.extent(anchors, 0)});
  graph.require({background, 1 - background},
                "a box has {0} scores, but needs one for each of {1} classes, and at most one more",
                {graph.extent(scores, 1), classes});
  if (graph.hasFailed())
    return codes;
  Value boxes = decodeBoxes(graph, options, graph.sliceAxis(codes, 0, 0, count),
                            graph.sliceAxis(anchors, 0, 0, count));
  scores = graph.slice(scores, {0, background}, {1, 1}, {count, classes});
  Detections found =
      isByClass ? detectByClass(graph, options, boxes, scores, most)
                : detectFast(graph, options, boxes, scores, most, std::min(classesEach, classes));
  if (graph.hasFailed())
    return codes;

  // The outputs have room for every class of every box, and zeros where there is none.
  Expr kept = graph.extent(found.numbers, 0), reported = graph.extent(found.classes, 1);
  auto fillUp = [&](Value list) {
    if (!isByClass)
      list = padAxis(graph, list, 1, 0, classesEach - reported);
    list = mergeAxes(graph, list, 0, 2);
    list = padAxis(graph, list, 0, 0, max(most * classesEach - graph.extent(list, 0), 0));
    return graph.unsqueeze(graph.sliceAxis(list, 0, 0, most * classesEach), 0);
  };
  boxes =
      graph.broadcast(graph.unsqueeze(graph.take(boxes, found.numbers, 0), 1), {kept, reported, 4});
  return {fillUp(boxes), fillUp(graph.convert(found.classes, F32)), fillUp(found.scores),
          graph.convert(graph.dims(kept, 1), F32)};
}

const Operator operators[] = {{"TFLite_Detection_PostProcess", 3, Unquantized, importDetection,
                               "Inputs may be quantized. Entries that hold no detection are 0."}};

} // namespace

const Family detectionFamily{"Custom: detection", operators};

} // namespace tenon::tflite
