// What ONNX Runtime's own operators take from the standard ones.
#pragma once

#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

/// Imports a node as the newest form of a standard operator, whose inputs and attributes it has.
inline Results importAs(GraphBuilder &graph, Node &node, StringRef name) {
  return llvm::cantFail(findOperator("", name, newestOpset))->import(graph, node);
}

/// Normalizes over the axes from `axis` on, and then scales and shifts. `bias` may be null.
struct LayerNorm {
  Value apply(GraphBuilder &graph, Value x) const;
  /// 0 unless it `isCentered`.
  Value getMean(GraphBuilder &graph, Value x) const;
  Value getInverseDeviation(GraphBuilder &graph, Value x) const;

  Value scale, bias;
  int64_t axis;
  double epsilon;
  bool isCentered = true;
};

/// An LSTM whose weights are bytes, transposed, with scales and zero points in inputs 8 to 11.
Results importQuantizedLSTM(GraphBuilder &graph, Node &node);

/// CausalConvWithState, for samples and a state of [batch, channels, time]. `state` may be null.
Results convolveCausally(GraphBuilder &graph, Node &node, Value x, Value state);

} // namespace tenon::onnx
