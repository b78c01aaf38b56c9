// The formats differ in where they keep weights and in how they activate gates, but not in this.
#include "compiler/import/decompose/Recurrence.h"

#include "compiler/import/decompose/Activations.h"

namespace tenon {

SmallVector<Value> scanSequence(GraphBuilder &graph, Value inputs, ValueRange initial,
                                bool isReversed, RecurrentStep step) {
  Expr duration = graph.extent(inputs, 0);
  SmallVector<Value> results =
      iterate(graph, duration, initial, [&](const Expr &iteration, ValueRange states) {
        Expr time = isReversed ? duration - 1 - iteration : iteration;
        return step(time, pick(graph, inputs, 0, time), states);
      });
  if (graph.hasFailed())
    return SmallVector<Value>(initial.size() + 1, inputs);
  if (isReversed)
    results.back() = reverse(graph, results.back(), 0);
  return results;
}

SmallVector<Value> LstmCell::step(GraphBuilder &graph, Value memory) const {
  Value intake = coupled == Input ? Value() : open(Input, memory);
  Value retention = coupled == Forget ? graph.sub(1, intake) : open(Forget, memory);
  if (!intake)
    intake = graph.sub(1, retention);
  Value kept = graph.mul(retention, memory);
  memory = graph.add(kept, graph.mul(intake, open(Candidate, memory)));
  if (clip > 0)
    memory = clamp(graph, memory, -clip, clip);
  Value output = open(Output, memory);
  return {graph.mul(output, activate(memory)), memory};
}

} // namespace tenon
