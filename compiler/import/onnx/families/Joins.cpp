// Operators that join tensors, cut them into parts, or put a border around them.
#include "compiler/import/decompose/Padding.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

Results importConcat(GraphBuilder &graph, Node &node) {
  return graph.concat(node.uniformInputs(), node.getInt("axis"));
}

Results importSplit(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  int64_t axis = node.getAxis(rankOf(x), 0), count = int64_t(node.getOutputCount());
  Shape sizes = node.hasInput(1) ? node.knownShape(1, "split") : toShape(node.getInts("split"));
  if (int64_t parts = node.getInt("num_outputs", sizes.empty() ? count : std::ssize(sizes));
      parts != count || (!sizes.empty() && std::ssize(sizes) != count))
    return graph.fail("it has {0} outputs for {1} parts", count,
                      sizes.empty() ? parts : std::ssize(sizes));
  if (sizes.empty()) {
    // From opset 18 on the last part may be smaller.
    Expr length = graph.extent(x, axis);
    sizes.assign(count, node.getOpset() >= 18 ? ceilDiv(length, count) : floorDiv(length, count));
    if (node.getOpset() >= 18)
      sizes.back() = length - sizes[0] * (count - 1);
  }
  SmallVector<Value> parts = graph.split(x, axis, sizes);
  return Results(parts.begin(), parts.end());
}

Results importPad(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  auto border = node.getEnum<std::optional<Border>>("mode", {{"constant", std::nullopt},
                                                             {"reflect", Border::Reflect},
                                                             {"edge", Border::Edge},
                                                             {"wrap", Border::Wrap}});
  Shape pads = node.hasInput(1) ? node.knownAmounts(1, "pads") : toShape(node.getInts("pads"));
  SmallVector<int64_t> axes = node.getIntsOrInput("axes", 3);
  if (!axes.empty() || !pads.empty() || !node.hasInput(3))
    axes = node.getAxesInOrder(axes, rankOf(x));
  Value fill = node.hasInput(2) && typeOf(node.input(2)).getElementCount() != 0
                   ? node.input(2)
                   : graph.scalar(elementTypeOf(x), node.getFloat("value", 0));
  if (graph.hasFailed() || pads.size() != 2 * axes.size())
    return graph.fail("there are {0} pads for {1} axes; each axis needs two", pads.size(),
                      axes.size());
  Shape low(rankOf(x), 0), high = low;
  for (auto [position, axis] : llvm::enumerate(axes)) {
    low[axis] = pads[position];
    high[axis] = pads[position + axes.size()];
  }
  return border ? padWithBorders(graph, x, low, high, *border)
                : padWithValue(graph, x, fill, low, high);
}

Results importCenterCropPad(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  Shape shape = node.knownShape(1);
  SmallVector<int64_t> axes = node.getAxesInOrder(node.getInts("axes"), rankOf(x));
  if (shape.size() != axes.size())
    return graph.fail("there are {0} extents for {1} axes", shape.size(), axes.size());
  for (auto [axis, extent] : llvm::zip(axes, shape)) {
    Expr growth = extent - graph.extent(x, axis);
    Expr low = floorDiv(max(growth, 0), 2) - floorDiv(max(-growth, 0), 2);
    x = padAxis(graph, x, axis, low, growth - low);
  }
  return x;
}

// clang-format off
const Operator operators[] = {
    {"CenterCropPad", since(18), 2,          importCenterCropPad, "Known: `shape`."},
    {"Concat",        since(4),  atLeast(1), importConcat},
    {"Pad",           {2, 10},   1,          importPad},
    {"Pad",           {11, 17},  {2, 3},     importPad},
    {"Pad",           since(18), {2, 4},     importPad,
     "Known: `pads`. Constant: `axes`. On a dynamic axis, `reflect` and `wrap` may go through "
     "the input only once."},
    {"Split",         {2, 12},   1,          importSplit},
    {"Split",         since(13), {1, 2},     importSplit, "Known: `split`."},
};
// clang-format on

} // namespace

const Family joinFamily{"Joining, splitting and padding", operators};

} // namespace tenon::onnx
