// Reads kernel_shape, strides, dilations, pads, auto_pad and ceil_mode.
#include "compiler/import/onnx/WindowAttributes.h"

namespace tenon::onnx {

AutoPad readAutoPad(Node &node) {
  using enum AutoPad;
  return node.getEnum<AutoPad>("auto_pad", {{"NOTSET", Explicit},
                                            {"VALID", Valid},
                                            {"SAME_UPPER", SameUpper},
                                            {"SAME_LOWER", SameLower}});
}

std::optional<Window> readExplicitWindow(GraphBuilder &graph, Node &node, int64_t spatialRank,
                                         Axes sizes) {
  auto readList = [&](StringRef name, int64_t perAxis, int64_t fallback) {
    SmallVector<int64_t> list = node.getInts(name);
    if (list.empty())
      list.assign(perAxis * std::max<int64_t>(spatialRank, 0), fallback);
    return list;
  };
  Shape pads = toShape(readList("pads", 2, 0));
  const Expr *middle = pads.begin() + pads.size() / 2;
  Window window{node.getInts("kernel_shape", sizes), readList("strides", 1, 1),
                readList("dilations", 1, 1), Shape(std::cbegin(pads), middle),
                Shape(middle, std::cend(pads))};
  return window.check(graph, spatialRank) ? std::optional(window) : std::nullopt;
}

std::optional<Window> readWindow(GraphBuilder &graph, Node &node, Value input, Axes sizes) {
  std::optional<Window> window = readExplicitWindow(graph, node, rankOf(input) - 2, sizes);
  if (!window)
    return std::nullopt;
  AutoPad mode = readAutoPad(node);
  if (mode == AutoPad::Valid)
    window->low = window->high = Shape(window->getRank(), 0);
  else if (mode != AutoPad::Explicit)
    window->padToSame(spatialShapeOf(input), mode == AutoPad::SameLower);
  if (node.getFlag("ceil_mode") && mode == AutoPad::Explicit)
    window->roundUp(spatialShapeOf(input));
  return window;
}

SmallVector<int64_t> readFilterSizes(GraphBuilder &graph, Node &node, Value filter) {
  ShapeRef extents = shapeOf(filter).drop_front(std::min<int64_t>(rankOf(filter), 2));
  SmallVector<int64_t> sizes =
      node.getInts("kernel_shape", getStaticShape(extents).value_or(SmallVector<int64_t>()));
  if (ShapeRef(toShape(sizes)) != extents)
    graph.fail("the filter is {0}, but its window must be constant and agree with kernel_shape",
               toString(shapeOf(filter)));
  return sizes;
}

Value convolveAsNode(GraphBuilder &graph, Node &node, Value input, Value filter) {
  input = toChannelsLast(graph, input);
  std::optional<Window> window =
      readWindow(graph, node, input, readFilterSizes(graph, node, filter));
  if (!window)
    return input;
  SmallVector<int64_t> order = axisRange(2, rankOf(filter));
  order.append({1, 0});
  return convolve(graph, input, graph.transpose(filter, order), *window, node.getInt("group", 1));
}

} // namespace tenon::onnx
