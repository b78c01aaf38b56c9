// MediaPipe's operators for segmentation, as LiteRT runs them with its XNNPACK delegate.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Padding.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/CustomOptions.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// The fields of the options. A convolution has only the first three.
enum Field : uint8_t { PaddingKind, StrideX, StrideY, Width, Height, FusedActivation };

stored::Padding readPadding(GraphBuilder &graph, ArrayRef<int64_t> fields) {
  if (fields[PaddingKind] != 1 && fields[PaddingKind] != 2)
    graph.fail("its padding is {0}, but must be 1 for SAME or 2 for VALID", fields[PaddingKind]);
  return fields[PaddingKind] == 1 ? stored::Padding::SAME : stored::Padding::VALID;
}

/// The filter is [F, height, width, C].
Results importTransposedConvolution(GraphBuilder &graph, Invocation &node) {
  SmallVector<int64_t> fields = readFields(graph, node, StrideY + 1);
  stored::Padding padding = readPadding(graph, fields);
  Value x = node.real(0, 4), filter = node.real(1, 4);
  auto sizes = graph.hasFailed() ? std::nullopt : getStaticShape(spatialShapeOf(filter));
  if (!sizes)
    return graph.fail("the filter {0} must have a static shape", typeOf(filter).str());
  std::array strides{fields[StrideY], fields[StrideX]};

  // Several sizes of the result shrink to that of the input, and its stored shape says which.
  SmallVector<int64_t> from = node.getInputFormat(0).declaredShape,
                       to = node.getOutputFormat().declaredShape;
  Shape target;
  for (auto [axis, extent, size, stride] : llvm::enumerate(spatialShapeOf(x), *sizes, strides)) {
    int64_t least = padding == stored::Padding::SAME ? 1 : size;
    int64_t last = padding == stored::Padding::SAME ? stride : size;
    if (from.size() == 4 && to.size() == 4)
      if (int64_t stored = to[axis + 1] - (from[axis + 1] - 1) * stride;
          stored >= least && stored - least < stride)
        last = stored;
    target.push_back((extent - 1) * stride + last);
  }
  Window window = makeWindow(graph, target, padding, *sizes, strides, {1, 1});
  Value sums =
      convolveTransposedTo(graph, x, graph.transpose(filter, {3, 0, 1, 2}), window, target);
  return graph.add(sums, graph.reshape(node.real(2), graph.extent(sums, -1)));
}

/// The windows of both pools lie side by side.
Window readTiles(GraphBuilder &graph, Invocation &node, Value x) {
  SmallVector<int64_t> fields = readFields(graph, node, FusedActivation + 1);
  if (fields[StrideX] != fields[Width] || fields[StrideY] != fields[Height])
    graph.fail("its strides must be the size of its window");
  if (fields[FusedActivation] != 0)
    graph.fail("it cannot have a fused activation");
  stored::Padding padding = readPadding(graph, fields);
  if (graph.hasFailed())
    return {};
  std::array sizes{fields[Height], fields[Width]};
  return makeWindow(graph, spatialShapeOf(x), padding, sizes, sizes, {1, 1});
}

/// A position counts down each column of a window in turn. A tensor of floats holds its bits.
Results importArgMaxPool(GraphBuilder &graph, Invocation &node) {
  Value x = node.real(0, 4);
  Window window = readTiles(graph, node, x);
  if (graph.hasFailed())
    return x;
  Shape counts = window.countPositions(spatialShapeOf(x));
  for (int64_t axis : {1, 0}) {
    x = padWithBorder(graph, x, axis + 1, window.low[axis], window.high[axis], Border::Edge);
    x = graph.sliceAxis(x, axis + 1, 0, counts[axis] * window.sizes[axis]);
    x = reshapeAxes(graph, x, axis + 1, 1, {counts[axis], window.sizes[axis]});
  }
  Value tiles = mergeAxes(graph, graph.transpose(x, {0, 1, 3, 4, 2, 5}), 3, 2);
  Value positions =
      graph.convert(graph.squeeze(findExtreme(graph, Max, tiles, 3, /*last=*/false), 3), I32);
  return {graph.squeeze(graph.reduce(Max, tiles, 3), 3),
          isInteger(node.getOutputType(1)) ? graph.convert(positions, node.getOutputType(1))
                                           : graph.bitCast(positions, F32)};
}

Results importUnpool(GraphBuilder &graph, Invocation &node) {
  Value x = node.real(0, 4), positions = node.input(1, 4);
  Window window = readTiles(graph, node, x);
  positions = isInteger(elementTypeOf(positions)) ? graph.convert(positions, I32)
                                                  : graph.bitCast(positions, I32);
  positions = graph.conform(positions, typeOf(x).withElementType(I32), "input 1");
  if (graph.hasFailed())
    return x;
  Value places =
      graph.add(positionsAlong(graph, window.sizes[0], 2, 6),
                graph.mul(positionsAlong(graph, window.sizes[1], 4, 6), double(window.sizes[0])));
  Value isMaximum = graph.map(Eq, {graph.unsqueeze(positions, {2, 4}), graph.convert(places, I32)});
  Value tiles = graph.select(isMaximum, graph.unsqueeze(x, {2, 4}), 0);
  return mergeAxes(graph, mergeAxes(graph, tiles, 3, 2), 1, 2);
}

// clang-format off
const Operator operators[] = {
    {"Convolution2DTransposeBias", 3, Unquantized, importTransposedConvolution},
    {"MaxPoolingWithArgmax2D",     1, Unquantized, importArgMaxPool,
     "The strides are the window's size. Positions in a float tensor are the bits of integers, as in LiteRT."},
    {"MaxUnpooling2D",             2, Unquantized, importUnpool, "As for MaxPoolingWithArgmax2D."},
};
// clang-format on

} // namespace

const Family mediaPipeFamily{"Custom: MediaPipe", operators};

} // namespace tenon::tflite
