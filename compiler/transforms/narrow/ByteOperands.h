// Finds the 8-bit tensors beneath the operands of a contraction.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::narrow {

/// An operand that equals `tensor - zeroPoint`.
struct ByteOperand {
  /// In the operand's shape.
  Value tensor;
  /// An i32 tensor that broadcasts to the contraction's result; null if it is 0.
  Value zeroPoint;
};

class ByteOperands {
public:
  explicit ByteOperands(GraphBuilder &graph) : graph(graph) {}

  /// Operand `position` of `op` as i8, u8 or i16. Without a `type` it keeps its own.
  std::optional<ByteOperand> find(Operation *op, unsigned position,
                                  std::optional<ElementType> type = {});

  /// A constant right-hand side.
  struct Weights {
    /// i8, and without the batch axes along which they repeat.
    HostTensor bytes;
    /// As above. It is null wherever the differences themselves fit i8.
    Value zeroPoint;
  };
  std::optional<Weights> findWeights(Operation *op);

private:
  /// The bytes of the other signedness that keep their order.
  Value flip(Value bytes);

  GraphBuilder &graph;
  llvm::DenseMap<Value, Value> flipped;
};

/// The sum over depth of each column of i8 `weights`, in a shape that broadcasts to the result of
/// `op`.
HostTensor sumColumns(Operation *op, const HostTensor &weights);

} // namespace tenon::narrow
