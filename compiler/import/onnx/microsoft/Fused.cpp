// Products and activations that ONNX Runtime has fused, taken apart again.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/onnx/WindowAttributes.h"
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx::microsoft {
namespace {

using enum Function;

struct Activation {
  StringRef name;
  /// The attributes of FusedGemm that have its parameters. FusedConv has them in one list.
  std::vector<StringRef> parameters;
  Value (*apply)(GraphBuilder &graph, Value x, ArrayRef<double> given);
};

#define FORMULA(value) [](GraphBuilder &graph, Value x, ArrayRef<double> given) { return value; }
const Activation activations[] = {
    {"", {}, FORMULA(x)},
    {"Clip", {"min", "max"}, FORMULA(clamp(graph, x, given[0], given[1]))},
    {"Elu", {"alpha"}, FORMULA(elu(graph, x, given[0]))},
    {"HardSigmoid", {"alpha", "beta"}, FORMULA(hardSigmoid(graph, x, given[0], given[1]))},
    {"HardSwish", {}, FORMULA(hardSwish(graph, x))},
    {"LeakyRelu", {"alpha"}, FORMULA(leakyRelu(graph, x, given[0]))},
    {"ParametricSoftplus",
     {"alpha", "beta"},
     FORMULA(scaledSoftplus(graph, x, given[0], given[1]))},
    {"Relu", {}, FORMULA(relu(graph, x))},
    {"ScaledTanh", {"alpha", "beta"}, FORMULA(scaledTanh(graph, x, given[0], given[1]))},
    {"Selu", {"alpha", "gamma"}, FORMULA(selu(graph, x, given[0], given[1]))},
    {"Sigmoid", {}, FORMULA(graph.map(Sigmoid, {x}))},
    {"Softplus", {}, FORMULA(softplus(graph, x))},
    {"Softsign", {}, FORMULA(softsign(graph, x))},
    {"Tanh", {}, FORMULA(graph.map(Tanh, {x}))},
    {"ThresholdedRelu", {"alpha"}, FORMULA(graph.select(graph.map(Gt, {x, given[0]}), x, 0))},
};
#undef FORMULA

const Activation &readActivation(GraphBuilder &graph, Node &node) {
  StringRef name = node.getString("activation", "");
  const Activation *row = std::ranges::find(activations, name, &Activation::name);
  if (row != std::end(activations))
    return *row;
  graph.fail("there is no activation \"{0}\"", name);
  return activations[0];
}

Results importFusedConv(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  Value y = addInput(graph, node, convolveAsNode(graph, node, x, node.input(1)), 2);
  y = addInput(graph, node, toChannelsFirst(graph, y), 3);
  const Activation &activation = readActivation(graph, node);
  SmallVector<double> given = node.getFloats("activation_params");
  if (given.size() < activation.parameters.size())
    return graph.fail("{0} needs {1} activation_params, not {2}", activation.name,
                      activation.parameters.size(), given.size());
  return activation.apply(graph, y, given);
}

Results importFusedGemm(GraphBuilder &graph, Node &node) {
  node.ignore({"activation_alpha", "activation_beta", "activation_gamma"});
  Value y = importAs(graph, node, "Gemm")[0].tensor;
  const Activation &activation = readActivation(graph, node);
  return activation.apply(graph, y, llvm::map_to_vector(activation.parameters, [&](StringRef name) {
                            return node.getFloat("activation_" + name.str());
                          }));
}

Results importFusedMatMul(GraphBuilder &graph, Node &node) {
  SmallVector<Value> inputs = node.uniformInputs();
  for (auto [x, letter] : llvm::zip(inputs, std::array{"A", "B"})) {
    // With this flag, the first axis has the rows and the batch lies behind it.
    if (node.getFlag(std::string("transBatch") + letter))
      x = graph.moveAxis(x, 0, -2);
    if (node.getFlag(std::string("trans") + letter) && rankOf(x) > 1)
      x = graph.moveAxis(x, -1, -2);
  }
  return graph.mul(graph.matmul(inputs[0], inputs[1]), node.getFloat("alpha", 1));
}

template <bool approximateWithTanh>
Results importGelu(GraphBuilder &graph, Node &node) {
  Value x = addInput(graph, node, widen(graph, node.input(0)), 1);
  return graph.convert(gelu(graph, x, approximateWithTanh), elementTypeOf(node.input(0)));
}

Results importQuickGelu(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.convert(swish(graph, widen(graph, x), node.getFloat("alpha", 1.702F)),
                       elementTypeOf(x));
}

Results importScaledSiLU(GraphBuilder &graph, Node &node) {
  Value x = widen(graph, node.input(0));
  double alpha = node.getFloat("alpha", 1);
  x = node.hasInput(1) ? graph.mul(x, node.scalarInput(1)) : graph.mul(x, alpha);
  return graph.convert(swish(graph, x), elementTypeOf(node.input(0)));
}

Results importGatedAdd(GraphBuilder &graph, Node &node) {
  refuseGpuInputs(graph, node, 3);
  Value x = node.input(0), y = node.input(1);
  return graph.add(x, graph.broadcast(graph.mul(y, node.input(2)), shapeOf(x)));
}

// clang-format off
const Operator operators[] = {
    {"BiasGelu",        1, 2,      importGelu<false>},
    {"FastGelu",        1, {1, 2}, importGelu<true>},
    {"FusedConv",       1, {2, 4}, importFusedConv},
    {"FusedGemm",       1, {2, 3}, importFusedGemm},
    {"FusedMatMul",     1, 2,      importFusedMatMul},
    {"GatedAdd",        1, {3, 4}, importGatedAdd},
    {"Gelu",            1, 1,      importGelu<false>},
    {"QuickGelu",       1, 1,      importQuickGelu},
    {"ScaledSiLU",      1, {1, 2}, importScaledSiLU},
    {"TransposeMatMul", 1, 2,      importFusedMatMul},
};
// clang-format on

} // namespace

const Family fusedFamily{"Fused products and activations", operators};

} // namespace tenon::onnx::microsoft
