// What can be known of a value at compile time: its elements, as numbers or as expressions.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/Ops.h"
#include "compiler/reference/SymbolicNumbers.h"

#include "llvm/ADT/DenseMap.h"

namespace tenon {

/// Evaluates on demand and remembers. The ops behind a value that was asked for must outlive this.
/// What would take more than Limits.h allows counts as unknown.
class KnownValues {
public:
  /// Sees to it that a call fails unless a premise holds wherever an op's result is used.
  using Enforcer = std::function<void(Operation *, const reference::Premise &)>;

  /// Without `enforce`, a value is unknown if its expression has premises.
  explicit KnownValues(Enforcer enforce = nullptr) : enforce(std::move(enforce)) {}

  /// The elements of a value that depends on no input and no symbol.
  std::optional<HostTensor> getConstant(Value value);
  /// The elements, in row-major order, of a small integer or bool value that depends on symbols at
  /// most: the result of arithmetic on shapes.
  std::optional<Shape> getExprs(Value value);
  /// Whether `getConstant` would have an answer, barring errors. It evaluates nothing large.
  bool isConstant(Value value);

private:
  using Elements = std::vector<reference::SymbolicNumber>;

  struct Facts {
    bool isConstant = false;
    /// Of a constant, once it has been asked for.
    std::optional<HostTensor> tensor;
    /// Of a small value that is not constant but depends only on symbols.
    std::optional<Elements> elements;
  };

  bool canAfford(Operation *op);
  void analyze(Value root);
  Facts deriveFacts(mlir::OpResult result);
  std::optional<Elements> deriveElements(Operation *op);
  std::optional<Elements> moveElements(Operation *op, ArrayRef<int64_t> shape);
  std::optional<Elements> getElements(Value value);
  void enforcePremises(Operation *op, Elements &elements);

  Enforcer enforce;
  llvm::DenseMap<Value, Facts> facts;
  int64_t storedElements = 0; ///< of the constants that have been read
  double work = 0;
};

} // namespace tenon
