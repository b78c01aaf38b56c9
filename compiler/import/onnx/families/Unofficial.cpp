// Operators of the default domain that ONNX has dropped or never had, but that ONNX Runtime runs.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/onnx/families/Shared.h"

namespace tenon::onnx {
namespace {

Results importAffine(GraphBuilder &graph, Node &node) {
  Value scaled = graph.mul(node.input(0), node.getFloat("alpha", 1));
  return graph.add(scaled, node.getFloat("beta", 0));
}

Results importScale(GraphBuilder &graph, Node &node) {
  return graph.mul(node.input(0), node.getFloat("scale", 1));
}

Results importScaledTanh(GraphBuilder &graph, Node &node) {
  double alpha = node.getFloat("alpha");
  return scaledTanh(graph, node.input(0), alpha, node.getFloat("beta"));
}

Results importParametricSoftplus(GraphBuilder &graph, Node &node) {
  double alpha = node.getFloat("alpha");
  return scaledSoftplus(graph, node.input(0), alpha, node.getFloat("beta"));
}

Results importImageScaler(GraphBuilder &graph, Node &node) {
  Value x = graph.mul(node.input(0, 4), node.getFloat("scale", 1));
  SmallVector<double> biases = node.getFloats("bias");
  if (biases.empty())
    return x;
  graph.unify(graph.extent(x, 1), std::ssize(biases), "there are {0} channels but {1} biases");
  Value bias =
      graph.constant(HostTensor::from<double>(ElementType::F64, std::ssize(biases), biases));
  return graph.add(x, alongAxis(graph, graph.convert(bias, elementTypeOf(x)), 1, 4));
}

/// The border is left, top, right and bottom. A `scale` is the height and width of the result.
Results importCrop(GraphBuilder &graph, Node &node) {
  Value x = node.input(0, 4);
  SmallVector<int64_t> border = node.getInts("border"), sizes = node.getInts("scale");
  auto isAmount = [](int64_t amount) { return amount >= 0 && amount <= INT32_MAX; };
  if (border.size() != 4 || (!sizes.empty() && sizes.size() != 2) ||
      !llvm::all_of(llvm::concat<int64_t>(border, sizes), isAmount))
    return graph.fail("the border needs 4 values and the scale 2, none of them negative");
  for (int64_t side : {0, 1}) {
    Expr start = border[1 - side], rest = graph.extent(x, 2 + side) - start;
    Expr count = sizes.empty() ? rest - border[3 - side] : sizes[side];
    graph.require({count, rest - count}, "the crop does not fit into the image");
    x = graph.sliceAxis(x, 2 + side, start, count);
  }
  return x;
}

Results importDynamicSlice(GraphBuilder &graph, Node &node) {
  return importAs(graph, node, "Slice");
}

Results importSimplifiedLayerNormalization(GraphBuilder &graph, Node &node) {
  Value x = node.input(0), scale = node.input(1), wide = widen(graph, x);
  ElementType stashType = node.getElementType("stash_type", ElementType::F32);
  LayerNorm norm{scale, nullptr, node.getAxis(rankOf(x), -1), node.getFloat("epsilon", 1e-5F),
                 /*isCentered=*/false};
  Results results = graph.convert(norm.apply(graph, wide), elementTypeOf(scale));
  if (node.isOutputUsed(1))
    results.push_back(graph.convert(norm.getInverseDeviation(graph, wide), stashType));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"Affine",                       since(1), 1,      importAffine},
    {"Crop",                         since(1), 1,      importCrop},
    {"DynamicSlice",                 since(1), {3, 4}, importDynamicSlice, "As for Slice."},
    {"ImageScaler",                  since(1), 1,      importImageScaler},
    {"ParametricSoftplus",           since(1), 1,      importParametricSoftplus},
    {"Scale",                        since(1), 1,      importScale},
    {"ScaledTanh",                   since(1), 1,      importScaledTanh},
    {"SimplifiedLayerNormalization", since(1), 2,      importSimplifiedLayerNormalization},
};
// clang-format on

} // namespace

const Family unofficialFamily{"Outside the standard", operators};

} // namespace tenon::onnx
