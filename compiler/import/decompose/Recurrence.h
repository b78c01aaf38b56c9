// What recurrent layers have in common: the loop over time, and the cell of an LSTM.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// Gives the next states, and then this step's output.
using RecurrentStep =
    llvm::function_ref<SmallVector<Value>(const Expr &time, Value input, ValueRange states)>;

/// Runs `step` along axis 0 of `inputs`. Gives the last states, and then the outputs in the order
/// of the inputs, whichever way it ran.
SmallVector<Value> scanSequence(GraphBuilder &graph, Value inputs, ValueRange initial,
                                bool isReversed, RecurrentStep step);

struct LstmCell {
  enum Gate : uint8_t { Input, Forget, Candidate, Output };

  /// A gate after its activation. A peephole looks at `memory`.
  llvm::function_ref<Value(Gate gate, Value memory)> open;
  /// The activation between the memory and the output gate.
  llvm::function_ref<Value(Value memory)> activate;
  /// Input or Forget, if that gate has no weights and is 1 minus the other.
  std::optional<Gate> coupled;
  /// If positive, it bounds the magnitude of the memory.
  double clip = 0;

  /// The next hidden state and memory.
  SmallVector<Value> step(GraphBuilder &graph, Value memory) const;
};

} // namespace tenon
