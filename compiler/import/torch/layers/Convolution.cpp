// Convolution, its transpose and its gradients, and the windows of an image as columns.
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

struct Convolution {
  /// Nothing after an error.
  static std::optional<Convolution> read(GraphBuilder &graph, Node &node) {
    node.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
    Value weight = node.tensor("weight");
    std::optional<SmallVector<int64_t>> shape = getStaticShape(shapeOf(weight));
    if (!shape || shape->size() < 3) {
      graph.fail("the weight is {0}, but needs a fixed shape of rank 3 or more",
                 typeOf(weight).str());
      return std::nullopt;
    }
    std::optional<Window> window = readWindow(graph, node, ArrayRef(*shape).drop_front(2), false);
    if (!window)
      return std::nullopt;
    bool isTransposed = node.getFlag("transposed", node.getName().contains("transpose"));
    for (auto [high, extra] :
         llvm::zip(window->high, node.getInts("output_padding", window->getRank(), 0)))
      high = high - (isTransposed ? extra : 0);
    return Convolution{weight, *window, node.getInt("groups", 1), isTransposed};
  }

  Value apply(GraphBuilder &graph, Value x) const {
    if (isTransposed)
      return convolveTransposed(graph, x, weight, window, groups);
    SmallVector<int64_t> order = axisRange(2, rankOf(weight));
    order.append({1, 0});
    return convolve(graph, x, graph.transpose(weight, order), window, groups);
  }

  Value weight;
  Window window;
  int64_t groups;
  bool isTransposed;
};

Results importConvolution(GraphBuilder &graph, Node &node) {
  std::optional<Convolution> convolution = Convolution::read(graph, node);
  if (!convolution)
    return {};
  // Under autocast the operands are wider than the result.
  ElementType type = node.getResultType();
  convolution->weight = graph.convert(convolution->weight, type);
  ImageLayout layout(graph, node.self(), convolution->window.getRank());
  Value x = layout.enter(graph.convert(node.self(), type));
  if (graph.hasFailed())
    return {};
  Value y = convolution->apply(graph, x);
  return layout.leave(node.has("bias") ? graph.add(y, node.tensorAs("bias", type)) : y);
}

/// The batch is summed as channels are, and the positions slide over `x` as a window.
Value differentiateWeight(GraphBuilder &graph, const Convolution &convolution, Value x, Value dy) {
  const Window &window = convolution.window;
  int64_t last = rankOf(x) - 1;
  x = reshapeAxes(graph, padForWindow(graph, x, window, 0), last, 1,
                  {convolution.groups, graph.extent(convolution.weight, 1)});
  x = mergeAxes(graph, graph.moveAxis(graph.moveAxis(x, -1, 0), 1, -1), last, 2);
  Value sums = graph.conv(x, graph.moveAxis(dy, 0, -2), window.dilations, window.strides,
                          convolution.groups);
  for (auto [axis, size] : llvm::enumerate(window.sizes))
    sums = graph.sliceAxis(sums, int64_t(axis) + 1, 0, size);
  return graph.moveAxis(sums, -1, 0);
}

Results importConvolutionBackward(GraphBuilder &graph, Node &node) {
  node.ignore({"bias_sizes", "output_mask"});
  std::optional<Convolution> forward = Convolution::read(graph, node);
  if (!forward)
    return {};
  int64_t rank = rankOf(forward->weight);
  Value x = graph.moveAxis(node.tensor("input", rank), 1, -1),
        dy = graph.moveAxis(node.tensor("grad_output", rank), 1, -1);
  Convolution backward = *forward;
  backward.isTransposed = !forward->isTransposed;
  // What the windows did not reach of the input comes back as zeros.
  if (Window &window = backward.window; backward.isTransposed)
    for (auto [axis, extent, count] : llvm::enumerate(spatialShapeOf(x), spatialShapeOf(dy)))
      window.high[axis] = (count - 1) * window.strides[axis] + window.getSpan(int64_t(axis)) -
                          window.low[axis] - extent;
  Results results(3);
  if (node.isResultUsed(0))
    results[0] = graph.moveAxis(backward.apply(graph, dy), -1, 1);
  if (node.isResultUsed(1) && !graph.hasFailed())
    results[1] = forward->isTransposed ? differentiateWeight(graph, *forward, dy, x)
                                       : differentiateWeight(graph, *forward, x, dy);
  if (node.isResultUsed(2))
    results[2] = flatten(graph, graph.reduce(Function::Add, dy, axisRange(0, rank - 1)));
  return results;
}

Results importImageToColumns(GraphBuilder &graph, Node &node) {
  ImageLayout layout(graph, node.self(), 2);
  std::optional<Window> window = readWindow(graph, node, node.getInts("kernel_size", 2), false);
  if (!window)
    return {};
  Value x = layout.enter(node.self());
  Shape positions = window->countPositions(spatialShapeOf(x));
  graph.require(positions, "the input is smaller than the window");
  x = padForWindow(graph, x, *window, 0);
  for (int64_t axis : {1, 0}) {
    Value starts =
        graph.mul(positionsAlong(graph, positions[axis], 0, 2), double(window->strides[axis]));
    Value taps =
        graph.mul(graph.iota(Expr(window->sizes[axis]), 0), double(window->dilations[axis]));
    x = graph.take(x, graph.add(starts, taps), axis + 1);
  }
  x = graph.transpose(x, {0, 1, 3, 5, 2, 4});
  return layout.leave(mergeAxes(graph, mergeAxes(graph, x, 3, 3), 1, 2));
}

Results importColumnsToImage(GraphBuilder &graph, Node &node) {
  bool hasBatch = rankOf(node.self()) != 2;
  Value columns = hasBatch ? node.tensor("self", 3) : graph.unsqueeze(node.self(), 0);
  Shape image = node.getShape("output_size");
  image.resize(2, image.empty() ? 0 : Expr(image[0]));
  std::optional<Window> window = readWindow(graph, node, node.getInts("kernel_size", 2), false);
  if (!window)
    return {};
  Value sum = foldColumns(graph, columns, image, *window);
  return hasBatch ? sum : graph.squeeze(sum, 0);
}

// clang-format off
const Operator operators[] = {
    {"convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
     importConvolution},
    {"convolution_backward", importConvolutionBackward},
    {"im2col",               importImageToColumns},
    {"col2im",               importColumnsToImage},
};
// clang-format on

} // namespace

std::optional<Window> readWindow(GraphBuilder &graph, Node &node, Axes sizes, bool isPool) {
  auto rank = std::ssize(sizes);
  bool isNamed = node.isString("padding");
  Shape padding =
      toShape(isNamed ? SmallVector<int64_t>(rank, 0) : node.getInts("padding", rank, 0));
  Window window{llvm::to_vector(sizes),
                isPool && node.getInts("stride").empty() ? llvm::to_vector(sizes)
                                                         : node.getInts("stride", rank, 1),
                node.getInts("dilation", rank, 1), padding, padding};
  if (!window.check(graph, rank))
    return std::nullopt;
  if (isNamed && node.getChoice("padding", {"valid", "same"}) == "same")
    window.padToSame(Shape(rank, 1), /*favourLow=*/false);
  return window;
}

const Family convolutionFamily{"Convolution", operators};

} // namespace tenon::torch
