// Operators that draw random numbers. Dropout is among the activations.
#include "compiler/import/RandomKeys.h"
#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum ElementType;

Value makeKey(GraphBuilder &graph, Node &node) {
  if (!node.hasAttribute("seed"))
    return node.getRandomKeys().make(graph);
  return node.getRandomKeys().make(graph, llvm::bit_cast<uint32_t>(float(node.getFloat("seed"))));
}

using Draw = Value(GraphBuilder &, Node &, ElementType, ShapeRef);

Value uniform(GraphBuilder &graph, Node &node, ElementType type, ShapeRef shape) {
  double low = node.getFloat("low", 0), high = node.getFloat("high", 1);
  return drawUniform(graph, makeKey(graph, node), type, shape, low, high);
}

Value normal(GraphBuilder &graph, Node &node, ElementType type, ShapeRef shape) {
  double mean = node.getFloat("mean", 0), scale = node.getFloat("scale", 1);
  return drawNormal(graph, makeKey(graph, node), type, shape, mean, scale);
}

template <Draw draw>
Results importShaped(GraphBuilder &graph, Node &node) {
  SmallVector<int64_t> shape = node.getInts("shape");
  if (!node.hasAttribute("shape"))
    return graph.fail("the attribute \"shape\" is missing");
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return graph.fail("shape is {0}, which has a negative extent", toString(toShape(shape)));
  ElementType type = node.getElementType("dtype", F32);
  if (llvm::Error error =
          checkType(TensorType::get(graph.getLocation().getContext(), type, toShape(shape))))
    return graph.fail(std::move(error));
  return draw(graph, node, type, toShape(shape));
}

template <Draw draw>
Results importLike(GraphBuilder &graph, Node &node) {
  Value like = node.input(0);
  return draw(graph, node, node.getElementType("dtype", elementTypeOf(like)), shapeOf(like));
}

Results importBernoulli(GraphBuilder &graph, Node &node) {
  Value probabilities = node.input(0);
  Value drawn = drawBernoulli(graph, makeKey(graph, node), probabilities);
  return graph.convert(drawn, node.getElementType("dtype", elementTypeOf(probabilities)));
}

Results importMultinomial(GraphBuilder &graph, Node &node) {
  ElementType type = node.getElementType("dtype", I32);
  if (type != I32 && type != I64)
    return graph.fail("dtype is {0} but must be i32 or i64", getName(type));
  Value logits = node.input(0, 2), key = makeKey(graph, node);
  return graph.convert(drawClasses(graph, key, logits, node.getInt("sample_size", 1)), type);
}

// clang-format off
const Operator operators[] = {
    {"Bernoulli",         since(15), 1, importBernoulli},
    {"Multinomial",       since(7),  1, importMultinomial},
    {"RandomNormal",      since(1),  0, importShaped<normal>},
    {"RandomNormalLike",  since(1),  1, importLike<normal>},
    {"RandomUniform",     since(1),  0, importShaped<uniform>},
    {"RandomUniformLike", since(1),  1, importLike<uniform>},
};
// clang-format on

} // namespace

const Family randomFamily{"Random numbers", operators};

} // namespace tenon::onnx
