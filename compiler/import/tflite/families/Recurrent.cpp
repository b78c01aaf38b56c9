// Recurrent layers, as one product for all the inputs and then a loop over time. Their states are
// variables, which last from call to call.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Recurrence.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;

constexpr size_t absent = SIZE_MAX;

/// One direction of a layer, and the positions of its inputs.
struct Direction {
  size_t weights; ///< the first; the other parameters follow in a fixed order
  size_t states;  ///< the first
  size_t auxiliaryWeights = absent;
  bool isReversed = false;
};

/// What the layers have in common.
class Layer {
public:
  template <typename Options>
  Layer(GraphBuilder &graph, Invocation &node, const Options &options)
      : graph(graph), node(node), activation(options.fused_activation_function()),
        isAsymmetric(options.asymmetric_quantize_inputs()) {
    if constexpr (requires { options.time_major(); })
      isTimeMajor = options.time_major();
    if constexpr (requires { options.cell_clip(); })
      std::tie(cellClip, projectionClip) = std::pair(options.cell_clip(), options.proj_clip());
  }

  using Runner = Value (Layer::*)(const Direction &, Value, Value);

  /// These take and give [time, batch, features]. `auxiliary` is a second input, or null.
  Value runSimple(const Direction &direction, Value x, Value auxiliary);
  Value runLSTM(const Direction &direction, Value x, Value auxiliary);

  /// A matrix is one step of a sequence.
  Value runOneWay(Runner run, const Direction &direction, int64_t rank) {
    Value x = node.real(0, rank);
    if (rank == 2)
      return graph.squeeze((this->*run)(direction, graph.unsqueeze(x, 0), nullptr), 0);
    return orient((this->*run)(direction, orient(x), nullptr));
  }

  /// A second input that has no weights of its own is the input of the backward direction.
  Results runBothWays(Runner run, const Direction &forward, const Direction &backward,
                      size_t auxiliaryIndex, bool hasAuxiliaryWeights, bool merges) {
    Value x = orient(node.real(0, 3));
    Value other = node.hasInput(auxiliaryIndex) ? orient(node.real(auxiliaryIndex, 3)) : Value();
    Value auxiliary = hasAuxiliaryWeights ? other : Value();
    Value first = orient((this->*run)(forward, x, auxiliary));
    Value second = orient((this->*run)(backward, other && !auxiliary ? other : x, auxiliary));
    return merges ? Results(graph.concat({first, second}, 2)) : Results{first, second};
  }

  /// `x` times the weights in the inputs `first + gate`, side by side.
  Value multiply(Value x, size_t first, ArrayRef<size_t> gates = 0) {
    if (node.isQuantized(first + gates[0]) && !node.isQuantized(0))
      x = DynamicQuantization(graph, x, -1, isAsymmetric).toReal(graph);
    auto weights =
        llvm::map_to_vector(gates, [&](size_t gate) { return node.real(first + gate, 2); });
    return graph.matmul(x, graph.transpose(graph.concat(weights, 0), {1, 0}));
  }

private:
  Value orient(Value sequence) { return isTimeMajor ? sequence : graph.moveAxis(sequence, 1, 0); }

  Value multiplyInputs(const Direction &direction, Value x, Value auxiliary,
                       ArrayRef<size_t> gates = 0) {
    Value sums = multiply(x, direction.weights, gates);
    return auxiliary ? graph.add(sums, multiply(auxiliary, direction.auxiliaryWeights, gates))
                     : sums;
  }

  /// Runs `step` over time from the `sizes.size()` states, and gives the first after each step.
  Value scan(const Direction &direction, Value inputs, ShapeRef sizes,
             llvm::function_ref<SmallVector<Value>(Value input, ValueRange states)> step);

  GraphBuilder &graph;
  Invocation &node;
  Activation activation;
  bool isAsymmetric, isTimeMajor = true;
  float cellClip = 0, projectionClip = 0;
};

Value Layer::scan(const Direction &direction, Value inputs, ShapeRef sizes,
                  llvm::function_ref<SmallVector<Value>(Value input, ValueRange states)> step) {
  Expr batch = graph.extent(inputs, 1);
  SmallVector<Value> initial;
  SmallVector<TensorFormat> formats;
  for (auto [offset, size] : llvm::enumerate(sizes)) {
    Value state = node.input(direction.states + offset);
    initial.push_back(graph.reshape(state, {batch, size}));
    formats.push_back({elementTypeOf(state), node.getQuantization(direction.states + offset)});
  }
  if (graph.hasFailed())
    return inputs;
  auto stepOnReals = [&](const Expr &, Value input, ValueRange carried) {
    SmallVector<Value> states(carried);
    for (auto [state, format] : llvm::zip(states, formats))
      state = format.quantization ? toReal(graph, state, format.quantization) : state;
    states = step(input, states);
    for (auto [state, format] : llvm::zip(states, formats))
      state = format.quantization ? fromReal(graph, state, format) : state;
    states.push_back(states[0]);
    return states;
  };
  SmallVector<Value> results =
      scanSequence(graph, inputs, initial, direction.isReversed, stepOnReals);
  if (graph.hasFailed())
    return inputs;
  for (size_t offset : llvm::seq(sizes.size())) {
    size_t index = direction.states + offset;
    node.assign(index, graph.reshape(results[offset], shapeOf(node.input(index))));
  }
  return results.back();
}

/// The parameters are the weights for the input and for the state, and the bias.
Value Layer::runSimple(const Direction &direction, Value x, Value auxiliary) {
  Value inputs = multiplyInputs(direction, x, auxiliary);
  inputs = graph.add(inputs, realBias(graph, node, direction.weights + 2));
  return scan(direction, inputs, graph.extent(inputs, -1), [&](Value input, ValueRange states) {
    Value sum = graph.add(multiply(states[0], direction.weights + 1), input);
    return SmallVector<Value>{activate(graph, sum, activation)};
  });
}

Value Layer::runLSTM(const Direction &direction, Value x, Value auxiliary) {
  // The parameters of the gates are in the order of this enumeration. The candidate has no
  // peephole.
  using enum LstmCell::Gate;
  constexpr size_t firstNormalization = 20, countWithNormalization = 24;
  size_t recurrent = direction.weights + 4, peepholes = recurrent + 4, biases = peepholes + 3;
  size_t projection = biases + 4;
  bool normalizes =
      node.getInputCount() == countWithNormalization && node.hasInput(firstNormalization + Forget);
  // Without an input gate, the cell takes in as much as it forgets.
  SmallVector<size_t> gates{Forget, Candidate, Output};
  if (node.hasInput(direction.weights + Input))
    gates.push_back(Input);

  Value outputWeights = node.input(recurrent + Output, 2);
  Expr size = graph.extent(outputWeights, 0);
  Value inputs = multiplyInputs(direction, x, auxiliary, gates);
  auto getBias = [&](size_t gate) { return realBias(graph, node, biases + gate); };
  if (!normalizes)
    inputs = graph.add(inputs, graph.concat(llvm::map_to_vector(gates, getBias), 0));
  graph.unify(graph.extent(inputs, -1), size * std::ssize(gates),
              "its gates have {0} units in all but must have {1}");

  auto open = [&](Value sums, LstmCell::Gate gate, Value memory) {
    Value sum = graph.sliceAxis(sums, -1, size * (llvm::find(gates, gate) - gates.begin()), size);
    if (size_t index = peepholes + std::min<size_t>(gate, 2);
        gate != Candidate && node.hasInput(index))
      sum = graph.add(sum, graph.mul(node.real(index, 1), memory));
    if (normalizes) {
      sum = graph.normalize(sum, -1, 1e-8, /*centered=*/true);
      sum = graph.mul(sum, node.real(firstNormalization + gate, 1));
      sum = graph.add(sum, getBias(gate));
    }
    return gate == Candidate ? activate(graph, sum, activation) : graph.map(Sigmoid, {sum});
  };
  auto project = [&](Value hidden) {
    hidden = multiply(hidden, projection);
    if (node.hasInput(projection + 1))
      hidden = graph.add(hidden, realBias(graph, node, projection + 1));
    return projectionClip > 0 ? clamp(graph, hidden, -projectionClip, projectionClip) : hidden;
  };
  auto step = [&](Value input, ValueRange states) {
    Value sums = graph.add(multiply(states[0], recurrent, gates), input);
    SmallVector<Value> next =
        LstmCell{std::bind_front(open, sums),
                 [&](Value memory) { return activate(graph, memory, activation); },
                 gates.back() == Input ? std::nullopt : std::optional(Input), cellClip}
            .step(graph, states[1]);
    if (node.hasInput(projection))
      next[0] = project(next[0]);
    return next;
  };
  return scan(direction, inputs, {graph.extent(outputWeights, 1), size}, step);
}

template <typename Options, int64_t rank>
Results importRNN(GraphBuilder &graph, Invocation &node) {
  return Layer(graph, node, node.options<Options>()).runOneWay(&Layer::runSimple, {1, 4}, rank);
}

Results importBidirectionalRNN(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::BidirectionalSequenceRNNOptions>();
  return Layer(graph, node, options)
      .runBothWays(&Layer::runSimple, {1, 4, 10}, {5, 8, 11, true}, 9, node.hasInput(10),
                   options.merge_outputs());
}

Results importLSTM(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::LSTMOptions>();
  if (options.kernel_type() != 0)
    return graph.fail("the basic kernel is not supported; convert the model again");
  return Layer(graph, node, options).runOneWay(&Layer::runLSTM, {1, 18}, 2);
}

Results importSequenceLSTM(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::UnidirectionalSequenceLSTMOptions>();
  if (options.diagonal_recurrent_tensors())
    return graph.fail("diagonal recurrent weights are not supported");
  return Layer(graph, node, options).runOneWay(&Layer::runLSTM, {1, 18}, 3);
}

Results importBidirectionalLSTM(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::BidirectionalSequenceLSTMOptions>();
  return Layer(graph, node, options)
      .runBothWays(&Layer::runLSTM, {1, 35, 40}, {18, 37, 44, true}, 39, node.hasInput(41),
                   options.merge_outputs());
}

/// The state holds the last outputs of a bank of filters, oldest first. Each is filtered over time,
/// and `rank` neighbours add up to one unit.
Results importSVDF(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::SVDFOptions>();
  if (options.rank() < 1)
    return graph.fail("the rank {0} is not positive", options.rank());
  Value x = node.real(0, 2), overTime = node.real(2, 2), state = node.input(4);
  Expr batch = graph.extent(x, 0), filters = graph.extent(overTime, 0),
       memory = graph.extent(overTime, 1);
  Value newest = Layer(graph, node, options).multiply(x, 1);
  const Quantization &quantization = node.getQuantization(4);
  if (quantization)
    newest = fromReal(graph, newest, {elementTypeOf(state), quantization});
  Value history = graph.sliceAxis(graph.reshape(state, {batch, filters, memory}), 2, 1, memory - 1);
  history = graph.concat({history, graph.unsqueeze(newest, 2)}, 2);
  node.assign(4, graph.reshape(history, shapeOf(state)));

  Value terms = graph.mul(quantization ? toReal(graph, history, quantization) : history, overTime);
  terms = graph.reshape(terms, {batch, floorDiv(filters, options.rank()), memory * options.rank()});
  Value sums = graph.squeeze(graph.reduce(Add, terms, 2), 2);
  if (node.hasInput(3))
    sums = graph.add(sums, realBias(graph, node, 3));
  // LiteRT's integer kernel leaves the activation to the range of the output.
  return node.isQuantized(0) ? sums : activate(graph, sums, options.fused_activation_function());
}

// clang-format off
const Operator operators[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM",  48, Unquantized, importBidirectionalLSTM},
    {"BIDIRECTIONAL_SEQUENCE_RNN",   12, Unquantized, importBidirectionalRNN},
    {"LSTM",                         24, OneStep,     importLSTM, "Only the full kernel."},
    {"RNN",                          5,  Unquantized, importRNN<stored::RNNOptions, 2>},
    {"SVDF",                         5,  OneStep,     importSVDF},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 24, OneStep,     importSequenceLSTM,
     "No diagonal recurrent weights. Steps of 8 bits may add up over time."},
    {"UNIDIRECTIONAL_SEQUENCE_RNN",  5,  Unquantized, importRNN<stored::SequenceRNNOptions, 3>},
};
// clang-format on

} // namespace

const Family recurrentFamily{"Recurrent layers", operators};

} // namespace tenon::tflite
