// Convolution, and the operators that run it backwards.
#include "compiler/import/onnx/WindowAttributes.h"
#include "compiler/import/onnx/families/Shared.h"

namespace tenon::onnx {
namespace {

/// Adds input 2, if there is one, to a channels-last result, and restores ONNX's layout.
Value finishConvolution(GraphBuilder &graph, Node &node, Value result) {
  if (node.hasInput(2))
    result = graph.add(result, graph.broadcast(node.input(2, 1), shapeOf(result)));
  return toChannelsFirst(graph, result);
}

Results importConv(GraphBuilder &graph, Node &node) {
  SmallVector<Value> inputs = node.uniformInputs();
  return finishConvolution(graph, node, convolveAsNode(graph, node, inputs[0], inputs[1]));
}

Results importConvTranspose(GraphBuilder &graph, Node &node) {
  Value x = toChannelsLast(graph, node.input(0)), filter = node.uniformInputs()[1];
  std::optional<Window> window =
      readExplicitWindow(graph, node, rankOf(x) - 2, readFilterSizes(graph, node, filter));
  if (!window)
    return x;
  size_t rank = window->getRank();
  AutoPad mode = readAutoPad(node);
  SmallVector<int64_t> extra = node.getInts("output_padding", SmallVector<int64_t>(rank, 0));
  SmallVector<int64_t> shape = node.getInts("output_shape");
  if (extra.size() != rank || (!shape.empty() && shape.size() != rank && shape.size() != rank + 2))
    return graph.fail("output_padding and output_shape need {0} values each", rank);

  for (auto [axis, extent] : llvm::enumerate(spatialShapeOf(x))) {
    Expr &low = window->low[axis], &high = window->high[axis];
    int64_t stride = window->strides[axis];
    if (!shape.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      Expr wanted = shape.empty() ? extent * stride : shape[shape.size() - rank + axis];
      Expr total = (extent - 1) * stride + window->getSpan(int64_t(axis)) + extra[axis] - wanted;
      // A result that is larger than the windows reach grows at its end.
      low = max(mode == AutoPad::SameUpper ? floorDiv(total, 2) : ceilDiv(total, 2), 0);
      high = total - low;
    } else if (mode == AutoPad::Valid) {
      low = high = 0;
    }
    high = high - extra[axis];
  }
  return finishConvolution(graph, node,
                           convolveTransposed(graph, x, filter, *window, node.getInt("group", 1)));
}

Results importCausalConv(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 3);
  return convolveCausally(graph, node, x, node.hasInput(3) ? node.input(3, 3) : Value());
}

Results importCol2Im(GraphBuilder &graph, Node &node) {
  Value columns = node.input(0, 3);
  Shape image = node.knownExprs(1, "image_shape");
  std::optional<Window> window =
      readExplicitWindow(graph, node, std::ssize(image), node.knownInts(2, "block_shape"));
  if (!window)
    return columns;
  return foldColumns(graph, columns, image, *window);
}

// clang-format off
const Operator operators[] = {
    {"CausalConvWithState", since(27), {2, 4}, importCausalConv},
    {"Col2Im",              since(18), 3,      importCol2Im,
     "Known: `image_shape`. Constant: `block_shape`."},
    {"Conv",                since(1),  {2, 3}, importConv},
    {"ConvTranspose",       since(1),  {2, 3}, importConvTranspose},
};
// clang-format on

} // namespace

Results convolveCausally(GraphBuilder &graph, Node &node, Value x, Value state) {
  Value weights = node.input(1, 3);
  int64_t dilation = node.getInt("dilation", 1);
  bool hasSwish = node.getChoice("activation", {"none", "silu", "swish"}) != "none";
  std::optional<int64_t> channels = graph.extent(weights, 0).getConstant();
  if (!channels || dilation < 1 || dilation > INT32_MAX)
    return graph.fail("it needs a constant number of channels, and a positive dilation");
  Expr length = graph.extent(x, 2), history = (graph.extent(weights, 2) - 1) * dilation;
  if (state)
    graph.unify(graph.extent(state, 2), history, "the state has {0} samples but needs {1}");
  Value samples = state ? graph.concat({state, x}, 2) : padAxis(graph, x, 2, history, 0);
  Value y = graph.conv(toChannelsLast(graph, widen(graph, samples)),
                       graph.transpose(weights, {2, 1, 0}), 1, dilation, *channels);
  y = finishConvolution(graph, node, y);
  if (hasSwish)
    y = graph.mul(y, graph.map(Function::Sigmoid, {y}));
  return {graph.convert(y, elementTypeOf(x)), graph.sliceAxis(samples, 2, length, history)};
}

const Family convolutionFamily{"Convolution", operators};

} // namespace tenon::onnx
