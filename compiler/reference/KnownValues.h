// What can be known of a value at compile time: its elements, as numbers or as expressions.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"

#include "llvm/ADT/DenseMap.h"

namespace tenon {

/// Evaluates on demand and remembers. The ops behind a value that was asked for must outlive this.
class KnownValues {
public:
  /// The elements of a value that depends on no input and no symbol.
  std::optional<HostTensor> getConstant(Value value);
  /// The elements, in row-major order, of a small integer or bool value that depends on symbols at
  /// most: the result of arithmetic on shapes.
  std::optional<Shape> getExprs(Value value);

private:
  llvm::DenseMap<Value, std::optional<HostTensor>> constants;
  llvm::DenseMap<Value, std::optional<Shape>> exprs;
};

} // namespace tenon
