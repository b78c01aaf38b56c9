// Activation functions, the softmax family and dropout.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/RandomKeys.h"
#include "compiler/import/decompose/Distributions.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

using enum Function;

template <Value (*activation)(GraphBuilder &, Value)>
Results importPlain(GraphBuilder &graph, Node &node) {
  return activation(graph, node.input(0));
}

Results importLeakyRelu(GraphBuilder &graph, Node &node) {
  return leakyRelu(graph, node.input(0), node.getFloat("alpha", 0.01F));
}

Results importPRelu(GraphBuilder &graph, Node &node) {
  Value x = node.input(0), slope = node.uniformInputs()[1];
  if (node.getOpset() < 7 && rankOf(slope) == 1 && rankOf(x) > 1)
    slope = alongAxis(graph, slope, 1, rankOf(x));
  return leakyRelu(graph, x, graph.broadcast(slope, shapeOf(x)));
}

Results importThresholdedRelu(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.select(graph.map(Gt, {x, node.getFloat("alpha", 1)}), x, 0);
}

Results importElu(GraphBuilder &graph, Node &node) {
  return elu(graph, node.input(0), node.getFloat("alpha", 1));
}

Results importSelu(GraphBuilder &graph, Node &node) {
  double alpha = node.getFloat("alpha", 1.6732632F);
  return selu(graph, node.input(0), alpha, node.getFloat("gamma", 1.050701F));
}

Results importCelu(GraphBuilder &graph, Node &node) {
  return celu(graph, node.input(0), node.getFloat("alpha", 1));
}

Results importGelu(GraphBuilder &graph, Node &node) {
  return gelu(graph, node.input(0), node.getChoice("approximate", {"none", "tanh"}) == "tanh");
}

Results importHardSigmoid(GraphBuilder &graph, Node &node) {
  return hardSigmoid(graph, node.input(0), node.getFloat("alpha", 0.2F),
                     node.getFloat("beta", 0.5));
}

Results importSwish(GraphBuilder &graph, Node &node) {
  return swish(graph, node.input(0), node.getFloat("alpha", 1));
}

/// An activation of input 0 as the gate of input 1.
template <Results (*activation)(GraphBuilder &, Node &)>
Results importGated(GraphBuilder &graph, Node &node) {
  Value gate = activation(graph, node)[0].tensor;
  return graph.mul(gate, graph.conform(node.input(1), typeOf(node.input(0)), "input 1"));
}

Results importShrink(GraphBuilder &graph, Node &node) {
  ElementType type = elementTypeOf(node.input(0));
  Value x = graph.convert(node.input(0), isFloat(type) ? type : ElementType::F64);
  double bias = node.getFloat("bias", 0), threshold = node.getFloat("lambd", 0.5);
  Value above = graph.select(graph.map(Gt, {x, threshold}), graph.sub(x, bias), 0);
  return graph.convert(graph.select(graph.map(Lt, {x, -threshold}), graph.add(x, bias), above),
                       type);
}

Value softmax(GraphBuilder &graph, Value x, int64_t axis) { return graph.softmax(x, axis); }
Value logSoftmax(GraphBuilder &graph, Value x, int64_t axis) {
  return graph.softmax(x, axis, /*log=*/true);
}
Value hardmax(GraphBuilder &graph, Value x, int64_t axis) {
  Value winner = findExtreme(graph, Max, x, axis, /*last=*/false);
  return graph.convert(graph.map(Eq, {graph.iota(shapeOf(x), axis), winner}), elementTypeOf(x));
}

/// Before opset 13 these treat all the axes from `axis` on as one.
template <Value (*function)(GraphBuilder &, Value, int64_t)>
Results importAlongAxis(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  if (node.getOpset() >= 13)
    return function(graph, x, node.getAxis(rankOf(x), -1));
  int64_t axis = node.getAxis(rankOf(x), 1);
  return graph.reshape(function(graph, mergeAxes(graph, x, axis, rankOf(x) - axis), axis),
                       shapeOf(x));
}

/// The share that a Dropout zeroes, or null if that is known to be none.
Value findDropoutRatio(GraphBuilder &graph, Node &node) {
  if (!node.hasInput(2))
    return {};
  Value trains = node.scalarInput(2), ratio;
  std::optional<Shape> known = node.findExprs(trains);
  if (graph.hasFailed() || known == Shape{0})
    return {};
  if (node.hasInput(1) && !node.isConstant(node.input(1))) {
    ratio = node.scalarInput(1);
  } else {
    // As a number, it is no weight for --grad to train.
    double number = node.hasInput(1) ? node.knownFloat(1, "ratio") : 0.5;
    if (!(number >= 0 && number < 1))
      graph.fail("ratio is {0} but must be at least 0 and less than 1", number);
    if (number == 0)
      return {};
    ratio = graph.scalar(getComputeType(elementTypeOf(node.input(0))), number);
  }
  return known == Shape{1} ? ratio : graph.select(trains, ratio, 0);
}

Results importDropout(GraphBuilder &graph, Node &node) {
  node.ignore({"is_test", "ratio", "seed"});
  Value x = node.input(0);
  if (Value ratio = findDropoutRatio(graph, node)) {
    SmallVector<int64_t> seed;
    if (node.hasAttribute("seed"))
      seed.push_back(node.getInt("seed"));
    auto [y, mask] = dropOut(graph, node.getRandomKeys().make(graph, seed), x, ratio);
    return {y, mask};
  }
  return {x,
          graph.splat(node.getOpset() < 10 ? elementTypeOf(x) : ElementType::Bool, shapeOf(x), 1)};
}

// clang-format off
const Operator operators[] = {
    {"Celu",            since(12), 1,      importCelu},
    {"Dropout",         {1, 11},   1,      importDropout},
    {"Dropout",         since(12), {1, 3}, importDropout},
    {"Elu",             since(1),  1,      importElu},
    {"GeGLU",           since(29), 2,      importGated<importGelu>},
    {"Gelu",            since(20), 1,      importGelu},
    {"HardSigmoid",     since(1),  1,      importHardSigmoid},
    {"HardSwish",       since(14), 1,      importPlain<hardSwish>},
    {"Hardmax",         since(1),  1,      importAlongAxis<hardmax>},
    {"LeakyRelu",       since(1),  1,      importLeakyRelu},
    {"LogSoftmax",      since(1),  1,      importAlongAxis<logSoftmax>},
    {"Mish",            since(18), 1,      importPlain<mish>},
    {"PRelu",           since(1),  2,      importPRelu},
    {"Relu",            since(1),  1,      importPlain<relu>},
    {"Selu",            since(6),  1,      importSelu},
    {"Shrink",          since(9),  1,      importShrink},
    {"Softmax",         since(1),  1,      importAlongAxis<softmax>},
    {"Softplus",        since(1),  1,      importPlain<softplus>},
    {"Softsign",        since(1),  1,      importPlain<softsign>},
    {"SwiGLU",          since(28), 2,      importGated<importSwish>},
    {"Swish",           since(24), 1,      importSwish},
    {"ThresholdedRelu", since(1),  1,      importThresholdedRelu},
};
// clang-format on

} // namespace

const Family activationFamily{"Activations", operators};

} // namespace tenon::onnx
