// RNN, GRU and LSTM, as layers and as cells.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/Recurrence.h"
#include "compiler/import/torch/layers/Layers.h"

namespace tenon::torch {
namespace {

using enum Function;

struct Cell {
  /// The part of the gates that does not depend on the state, for any number of steps at once.
  Value projectInput(GraphBuilder &graph, Value x) const {
    bool addsBoth = inputBias && hiddenBias && !kind.starts_with("gru");
    return applyLinear(graph, x, inputWeight,
                       addsBoth ? graph.add(inputBias, hiddenBias) : inputBias);
  }

  /// The next states, of which the first is the output.
  SmallVector<Value> step(GraphBuilder &graph, Value projected, ValueRange states) const {
    bool isGru = kind.starts_with("gru");
    Value recurrent =
        applyLinear(graph, states[0], hiddenWeight, isGru || !inputBias ? hiddenBias : Value());
    auto cut = [&](Value gates, int64_t count) {
      return graph.split(gates, -1, Shape(count, floorDiv(graph.extent(gates, -1), count)));
    };
    if (isGru) {
      SmallVector<Value> x = cut(projected, 3), h = cut(recurrent, 3);
      Value reset = graph.map(Sigmoid, {graph.add(x[0], h[0])}),
            update = graph.map(Sigmoid, {graph.add(x[1], h[1])});
      Value candidate = graph.map(Tanh, {graph.add(x[2], graph.mul(reset, h[2]))});
      return {graph.add(candidate, graph.mul(update, graph.sub(states[0], candidate)))};
    }
    Value sum = graph.add(projected, recurrent);
    if (!isLstm())
      return {kind.contains("relu") ? relu(graph, sum) : graph.map(Tanh, {sum})};
    SmallVector<Value> gates = cut(sum, 4);
    auto open = [&](LstmCell::Gate gate, Value) {
      return graph.map(gate == LstmCell::Candidate ? Tanh : Sigmoid, {gates[gate]});
    };
    auto activate = [&](Value memory) { return graph.map(Tanh, {memory}); };
    SmallVector<Value> next = LstmCell{open, activate}.step(graph, states[1]);
    if (projection)
      next[0] = applyLinear(graph, next[0], projection, {});
    return next;
  }

  bool isLstm() const { return kind.starts_with("lstm"); }

  StringRef kind;
  Value inputWeight, hiddenWeight, inputBias, hiddenBias, projection;
};

SmallVector<Value> readStates(GraphBuilder &graph, Node &node) {
  SmallVector<Value> states = node.tensors("hx");
  size_t count = Cell{node.getName()}.isLstm() ? 2 : 1;
  if (states.size() != count)
    states.assign(count, graph.fail("it needs {0} states", count));
  return states;
}

Results importCell(GraphBuilder &graph, Node &node) {
  Cell cell{node.getName(), node.tensor("w_ih"), node.tensor("w_hh"), node.optionalTensor("b_ih"),
            node.optionalTensor("b_hh")};
  return cell.step(graph, cell.projectInput(graph, node.self()), readStates(graph, node));
}

Results importLayers(GraphBuilder &graph, Node &node) {
  if (node.has("batch_sizes"))
    return graph.fail("a PackedSequence is not supported; pad the batch, and mask the results");
  bool isBatchFirst = node.getFlag("batch_first"), hasBiases = node.getFlag("has_biases");
  int64_t layers = node.getInt("num_layers"), directions = node.getFlag("bidirectional") ? 2 : 1;
  double dropout = node.getFloat("dropout") * node.getFlag("train");
  SmallVector<Value> parameters = node.tensors("params"), initial = readStates(graph, node);
  int64_t plain = hasBiases ? 4 : 2, count = std::ssize(parameters);
  int64_t each = layers < 1 || layers > count ? 0 : count / (layers * directions);
  if (each < plain || each > plain + 1)
    return graph.fail("{0} parameters do not suit {1} layers", count, layers);
  for (Value state : initial)
    graph.unify(graph.extent(state, 0), layers * directions, "it has {0} states but needs {1}");

  Value x = graph.moveAxis(node.tensor("input", 3), isBatchFirst, 0);
  SmallVector<SmallVector<Value>> last(initial.size());
  for (int64_t layer = 0; layer < layers && !graph.hasFailed(); ++layer) {
    if (layer > 0 && dropout > 0)
      x = applyDropout(graph, node, x, dropout);
    SmallVector<Value> outputs;
    for (int64_t index : llvm::seq(layer * directions, (layer + 1) * directions)) {
      ArrayRef<Value> own = ArrayRef(parameters).slice(index * each, each);
      Cell cell{node.getName(),
                own[0],
                own[1],
                hasBiases ? own[2] : Value(),
                hasBiases ? own[3] : Value(),
                each > plain ? own.back() : Value()};
      SmallVector<Value> results = scanSequence(
          graph, cell.projectInput(graph, x),
          llvm::map_to_vector(initial, [&](Value all) { return pick(graph, all, 0, index); }),
          index % directions == 1, [&](const Expr &, Value projected, ValueRange states) {
            SmallVector<Value> next = cell.step(graph, projected, states);
            next.push_back(next[0]);
            return next;
          });
      outputs.push_back(results.back());
      for (auto [list, state] : llvm::zip(last, results))
        list.push_back(state);
    }
    x = graph.concat(outputs, -1);
  }
  Results results = graph.moveAxis(x, 0, isBatchFirst);
  for (ArrayRef<Value> list : last)
    results.push_back(stack(graph, list, 0));
  return results;
}

// clang-format off
const Operator operators[] = {
    {"lstm gru rnn_tanh rnn_relu", importLayers, Aliasing::None, "No `PackedSequence`."},
    {"lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", importCell},
};
// clang-format on

} // namespace

const Family recurrentFamily{"Recurrent layers", operators};

} // namespace tenon::torch
