// Operators whose results have as many elements as the data decides.
#include "compiler/import/decompose/Selection.h"

#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Suppression.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

Results importNonZero(GraphBuilder &graph, Node &node) {
  return graph.transpose(node.getDataExtents().findNonZeroOnce(node.input(0)), {1, 0});
}

Results importCompress(GraphBuilder &graph, Node &node) {
  Value x = node.hasAttribute("axis") ? node.input(0) : flatten(graph, node.input(0));
  int64_t axis = node.getAxis(rankOf(x), 0);
  return graph.take(x, flatten(graph, node.getDataExtents().findNonZeroOnce(node.input(1, 1))),
                    axis);
}

Results importUnique(GraphBuilder &graph, Node &node) {
  Value x = node.hasAttribute("axis") ? node.input(0) : flatten(graph, node.input(0));
  Distinct found = findDistinct(graph, x, node.getAxis(rankOf(x), 0), node.getFlag("sorted", true));
  return {found.values, found.firstPositions, found.inverse, found.counts};
}

Results importNonMaxSuppression(GraphBuilder &graph, Node &node) {
  Value boxes = node.input(0, 3), scores = node.input(1, 3);
  if (node.getFlag("center_point_box")) {
    SmallVector<Value> parts = graph.split(boxes, 2, {2, 2});
    Value half = graph.mul(parts[1], 0.5);
    boxes = graph.concat({graph.sub(parts[0], half), graph.add(parts[0], half)}, 2);
  }
  return suppressBoxes(
      graph, boxes, scores,
      {.limit = node.hasInput(2) ? node.scalarInput(2) : graph.dim(0),
       .iouThreshold = node.hasInput(3) ? node.scalarInput(3) : graph.scalar(ElementType::F32, 0),
       .scoreThreshold = node.hasInput(4) ? node.scalarInput(4) : Value()});
}

// clang-format off
const Operator operators[] = {
    {"Compress",          since(9),  2,      importCompress},
    {"NonMaxSuppression", since(10), {2, 5}, importNonMaxSuppression,
     "The output has room for every box of every class, unless `max_output_boxes_per_class` is "
     "known."},
    {"NonZero",           since(9),  1,      importNonZero},
    {"Unique",            since(11), 1,      importUnique, "All NaNs are one value."},
};
// clang-format on

} // namespace

const Family selectionFamily{"Sizes that depend on data", operators};

} // namespace tenon::onnx
