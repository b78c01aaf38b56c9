// Recurrent layers, as one product for all the inputs and then a loop over time.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/decompose/Recurrence.h"
#include "compiler/import/onnx/families/Shared.h"

namespace tenon::onnx {
namespace {

using enum Function;

struct Activation {
  StringRef name;
  Value (*apply)(GraphBuilder &graph, Value x, double alpha, double beta);
  /// The defaults of the parameters that it takes.
  std::optional<double> alpha, beta;
};

#define FORMULA(value) [](GraphBuilder &graph, Value x, double alpha, double beta) { return value; }
const Activation activations[] = {
    {"relu", FORMULA(relu(graph, x))},
    {"tanh", FORMULA(graph.map(Tanh, {x}))},
    {"sigmoid", FORMULA(graph.map(Sigmoid, {x}))},
    {"affine", FORMULA(graph.add(graph.mul(x, alpha), beta)), 1, 0},
    {"leakyrelu", FORMULA(leakyRelu(graph, x, alpha)), 0.01},
    {"thresholdedrelu", FORMULA(graph.select(graph.map(Ge, {x, alpha}), x, 0)), 1},
    {"scaledtanh", FORMULA(scaledTanh(graph, x, alpha, beta)), 1, 1},
    {"hardsigmoid", FORMULA(hardSigmoid(graph, x, alpha, beta)), 0.2, 0.5},
    {"elu", FORMULA(elu(graph, x, alpha)), 1},
    {"softsign", FORMULA(softsign(graph, x))},
    {"softplus", FORMULA(softplus(graph, x))},
};
#undef FORMULA

/// Those of all the directions. Each takes the parameters that it needs off the front of the lists.
SmallVector<Activation> readActivations(GraphBuilder &graph, Node &node,
                                        ArrayRef<StringRef> defaults, int64_t directions) {
  SmallVector<StringRef> names = node.getStrings("activations");
  size_t count = defaults.size() * directions;
  if (names.empty())
    for (size_t position : llvm::seq(count))
      names.push_back(defaults[position % defaults.size()]);
  if (names.size() < count)
    graph.fail("there are {0} activations but must be {1}", names.size(), count);
  SmallVector<double> alphas = node.getFloats("activation_alpha"),
                      betas = node.getFloats("activation_beta");
  ArrayRef<double> nextAlpha = alphas, nextBeta = betas;
  SmallVector<Activation> result;
  for (StringRef name : names) {
    const auto *row = llvm::find_if(
        activations, [&](auto &known) { return name.equals_insensitive(known.name); });
    if (row == std::end(activations)) {
      graph.fail("there is no activation \"{0}\"", name);
      break;
    }
    Activation &activation = result.emplace_back(*row);
    if (activation.alpha && !nextAlpha.empty())
      activation.alpha = nextAlpha.consume_front();
    if (activation.beta && !nextBeta.empty())
      activation.beta = nextBeta.consume_front();
  }
  return result;
}

/// A matrix of floats, or of bytes if it has a scale.
struct Weights {
  Value multiply(GraphBuilder &graph, Value x) const {
    if (!scale)
      return graph.matmul(x, matrix);
    return multiplyQuantized(graph, quantizeDynamically(graph, x), {matrix, scale, zeroPoint});
  }

  Value matrix, scale, zeroPoint;
};

/// One direction of a layer. Gates lie side by side on the last axis, `size` elements each.
struct Cell {
  Value gates(Value all, int64_t first, int64_t count = 1) const {
    return graph.sliceAxis(all, -1, size * first, size * count);
  }
  Value apply(size_t index, Value x) const {
    const Activation &activation = activations[index];
    return activation.apply(graph, x, activation.alpha.value_or(0), activation.beta.value_or(0));
  }
  Value activate(size_t index, Value x) const {
    return apply(index, clip ? clamp(graph, x, -*clip, *clip) : x);
  }

  GraphBuilder &graph;
  Expr size;
  ArrayRef<Activation> activations;
  std::optional<double> clip;
  bool isVariant;
  Weights weights; ///< for the hidden state: [size, gates * size]
  Value bias;      ///< for the hidden state, where it cannot join the input's; or null
  Value peepholes; ///< or null
};

SmallVector<Value> stepSimple(const Cell &cell, Value input, ValueRange states) {
  return {cell.activate(0, cell.graph.add(cell.weights.multiply(cell.graph, states[0]), input))};
}

/// The gates are update, reset and candidate. The variant resets after the product.
SmallVector<Value> stepGRU(const Cell &cell, Value input, ValueRange states) {
  GraphBuilder &graph = cell.graph;
  Value hidden = states[0], weights = cell.weights.matrix;
  Value product = graph.matmul(hidden, cell.gates(weights, 0, cell.isVariant ? 3 : 2));
  if (cell.bias)
    product = graph.add(product, cell.bias);
  Value both = cell.activate(0, graph.add(cell.gates(product, 0, 2), cell.gates(input, 0, 2)));
  Value update = cell.gates(both, 0), reset = cell.gates(both, 1);
  Value recalled = cell.isVariant ? graph.mul(reset, cell.gates(product, 2))
                                  : graph.matmul(graph.mul(reset, hidden), cell.gates(weights, 2));
  Value candidate = cell.activate(1, graph.add(recalled, cell.gates(input, 2)));
  return {graph.add(graph.mul(graph.sub(hidden, candidate), update), candidate)};
}

/// The variant forgets what it does not take in.
SmallVector<Value> stepLSTM(const Cell &cell, Value input, ValueRange states) {
  static constexpr LstmCell::Gate order[] = {LstmCell::Input, LstmCell::Output, LstmCell::Forget,
                                             LstmCell::Candidate};
  GraphBuilder &graph = cell.graph;
  Value sums = graph.add(cell.weights.multiply(graph, states[0]), input);
  auto open = [&](LstmCell::Gate gate, Value memory) {
    int64_t position = llvm::find(order, gate) - order;
    Value sum = cell.gates(sums, position);
    if (gate == LstmCell::Candidate)
      return cell.activate(1, sum);
    if (cell.peepholes)
      sum = graph.add(sum, graph.mul(cell.gates(cell.peepholes, position), memory));
    return cell.activate(0, sum);
  };
  auto activate = [&](Value memory) { return cell.apply(2, memory); };
  auto coupled = cell.isVariant ? std::optional(LstmCell::Forget) : std::nullopt;
  return LstmCell{open, activate, coupled}.step(graph, states[1]);
}

struct Layer {
  int64_t gateCount, stateCount;
  SmallVector<Value> (*step)(const Cell &cell, Value input, ValueRange states);
  std::vector<StringRef> defaultActivations;
  StringRef variantFlag;
};

const Layer simpleLayer{1, 1, stepSimple, {"Tanh"}};
const Layer gruLayer{3, 1, stepGRU, {"Sigmoid", "Tanh"}, "linear_before_reset"};
const Layer lstmLayer{4, 2, stepLSTM, {"Sigmoid", "Tanh", "Tanh"}, "input_forget"};

/// The last states, and then every hidden state. `inputs` is [time, batch, gates * size]. Past its
/// entry of `lengths`, which may be null, a sequence keeps its states and outputs zeros.
SmallVector<Value> runCell(const Layer &layer, const Cell &cell, Value inputs, ValueRange initial,
                           Value lengths, bool isReversed) {
  GraphBuilder &graph = cell.graph;
  auto step = [&](const Expr &time, Value input, ValueRange states) {
    SmallVector<Value> next = layer.step(cell, input, states);
    Value output = next[0];
    if (lengths) {
      Value isRunning = graph.map(Lt, {graph.dim(time), lengths});
      output = graph.select(isRunning, output, 0);
      for (auto [after, before] : llvm::zip(next, states))
        after = graph.select(isRunning, after, before);
    }
    next.push_back(output);
    return next;
  };
  return scanSequence(graph, inputs, initial, isReversed, step);
}

template <const Layer &layer, bool isQuantized = false>
Results importLayer(GraphBuilder &graph, Node &node) {
  node.ignore({"output_sequence"});
  bool isBatchFirst = node.getFlag("layout");
  auto toLayout = [&](Value value) { return isBatchFirst ? graph.moveAxis(value, 1, 0) : value; };
  StringRef direction = node.getChoice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = direction == "bidirectional" ? 2 : 1;
  Value x = widen(graph, toLayout(node.input(0, 3)));
  Expr size = node.hasAttribute("hidden_size")
                  ? node.getInt("hidden_size")
                  : graph.extent(node.input(2, 3), isQuantized ? 1 : 2);
  Expr batch = graph.extent(x, 1), width = size * layer.gateCount;
  auto getInput = [&](size_t index, ShapeRef shape, bool hasLayout = false) -> Value {
    if (index > 2 && !node.hasInput(index))
      return nullptr;
    Value value = widen(graph, node.input(index));
    return graph.conform(hasLayout ? toLayout(value) : value, typeOf(x).withShape(shape),
                         "input " + Twine(index));
  };
  auto getWeights = [&](size_t index, const Expr &depth) -> Weights {
    if (!isQuantized)
      return {getInput(index, {directions, width, depth})};
    auto get = [&](size_t position, ShapeRef shape) {
      Value value = node.input(position);
      return graph.conform(value, typeOf(value).withShape(shape.take_front(rankOf(value))),
                           "input " + Twine(position));
    };
    node.input(index, 3);
    return {get(index, {directions, depth, width}), get(6 + 2 * index, {directions, width}),
            get(7 + 2 * index, {directions, width})};
  };
  Weights inputWeights = getWeights(1, graph.extent(x, 2)), hiddenWeights = getWeights(2, size);
  Value biases = getInput(3, {directions, 2 * width}),
        peepholes = getInput(7, {directions, 3 * size});
  Value lengths = node.hasInput(4) ? graph.reshape(node.input(4), {batch, 1}) : Value();
  SmallVector<Activation> functions =
      readActivations(graph, node, layer.defaultActivations, directions);
  Cell cell{graph,
            size,
            {},
            node.hasAttribute("clip") ? std::optional(node.getFloat("clip")) : std::nullopt,
            !layer.variantFlag.empty() && node.getFlag(layer.variantFlag)};
  if (graph.hasFailed())
    return x;

  SmallVector<SmallVector<Value>> outputs(layer.stateCount + 1);
  for (int64_t side : llvm::seq(directions)) {
    auto own = [&](Value both) { return both ? pick(graph, both, 0, side) : both; };
    cell.activations = ArrayRef(functions).drop_front(side * layer.defaultActivations.size());
    auto ownWeights = [&](const Weights &both) {
      Value matrix = own(both.matrix);
      return Weights{isQuantized ? matrix : graph.transpose(matrix, {1, 0}), own(both.scale),
                     own(both.zeroPoint)};
    };
    cell.weights = ownWeights(hiddenWeights);
    cell.peepholes = own(peepholes);
    Value inputs = ownWeights(inputWeights).multiply(graph, x);
    if (biases) {
      SmallVector<Value> halves = graph.split(own(biases), 0, {width, width});
      cell.bias = &layer == &gruLayer && cell.isVariant ? halves[1] : Value();
      inputs = graph.add(inputs, cell.bias ? halves[0] : graph.add(halves[0], halves[1]));
    }
    SmallVector<Value> initial;
    for (int64_t state : llvm::seq(layer.stateCount)) {
      Value given = getInput(5 + state, {directions, batch, size}, /*hasLayout=*/true);
      initial.push_back(given ? own(given) : graph.splat(elementTypeOf(x), {batch, size}, 0));
    }
    SmallVector<Value> results =
        runCell(layer, cell, inputs, initial, lengths, side == 1 || direction == "reverse");
    for (auto [output, result] : llvm::zip(outputs, results))
      output.push_back(graph.convert(result, elementTypeOf(node.input(0))));
  }
  Value sequence = stack(graph, outputs.pop_back_val(), 1);
  Results results = isBatchFirst ? graph.moveAxis(sequence, 2, 0) : sequence;
  for (ArrayRef<Value> states : outputs)
    results.push_back(toLayout(stack(graph, states, 0)));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"GRU",  since(3), {3, 6}, importLayer<gruLayer>},
    {"LSTM", since(1), {3, 8}, importLayer<lstmLayer>},
    {"RNN",  since(1), {3, 6}, importLayer<simpleLayer>},
};
// clang-format on

} // namespace

Results importQuantizedLSTM(GraphBuilder &graph, Node &node) {
  return importLayer<lstmLayer, /*isQuantized=*/true>(graph, node);
}

const Family recurrentFamily{"Recurrent layers", operators};

} // namespace tenon::onnx
