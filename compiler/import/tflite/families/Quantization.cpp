// Operators that change how numbers are stored.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/ModelImporter.h"

namespace tenon::tflite {
namespace {

using enum ElementType;

Results importQuantize(GraphBuilder &graph, Invocation &node) {
  if (!node.getOutputFormat().quantization)
    return graph.fail("its output has no scale");
  if (!node.getQuantization(0))
    return node.input(0); // floats are rounded to the output's format
  double ratio = double(node.getAffine(0).scale) / node.getOutputAffine().scale;
  return requantize(graph, centered(graph, node, 0), ratio, getOutputRange(graph, node));
}

/// Widened f16 weights are weights themselves, so that they can be trained.
Results importDequantize(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  if (node.getQuantization(0))
    return graph.convert(toReal(graph, x, node.getQuantization(0)), node.getOutputType());
  if (!isFloat(elementTypeOf(x)))
    return graph.fail("input 0 is {0} and has no scale", typeOf(x).str());
  Value wide = graph.convert(x, node.getOutputType());
  ModelImporter &importer = node.getImporter();
  if (x.getDefiningOp<ConstantOp>())
    if (std::optional<HostTensor> folded = KnownValues().getConstant(wide))
      return importer.getModel().addWeight(getNodeName(graph.getLocation()), *folded);
  return wide;
}

/// Sparse constants are made dense as they are read.
Results importDensify(GraphBuilder &graph, Invocation &node) { return node.input(0); }

/// The range is shifted until zero is one of its steps.
Results importFakeQuant(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::FakeQuantOptions>();
  if (options.num_bits() < 2 || options.num_bits() > 16 || !(options.min() < options.max()))
    return graph.fail("it needs 2 to 16 bits and a minimum below the maximum");
  auto steps = float((1 << options.num_bits()) - 1 - options.narrow_range());
  float scale = (options.max() - options.min()) / steps;
  float zero = std::clamp(std::round(-options.min() / scale), 0.0F, steps), low = -zero * scale;
  Value x = graph.sub(clamp(graph, node.input(0), low, (steps - zero) * scale), low);
  x = graph.map(Function::Floor, {graph.add(graph.mul(x, 1 / scale), 0.5)});
  return graph.add(graph.mul(x, scale), low);
}

// clang-format off
const Operator operators[] = {
    {"DENSIFY",    1, Exact,       importDensify},
    {"DEQUANTIZE", 1, Exact,       importDequantize},
    {"FAKE_QUANT", 1, Unquantized, importFakeQuant},
    {"QUANTIZE",   1, Exact,       importQuantize},
};
// clang-format on

} // namespace

const Family quantizationFamily{"Quantization", operators};

} // namespace tenon::tflite
