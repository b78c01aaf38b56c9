// Counts what an import has made so far, against the limits of Limits.h.
#pragma once

#include "compiler/dialect/Limits.h"
#include "compiler/dialect/ShapeRules.h"

namespace tenon {

/// It listens to the builder, so no decomposition has to say what it costs.
class Budget : public mlir::OpBuilder::Listener {
public:
  /// Constants may grow in proportion to the bytes that they are read from.
  void addFile(size_t bytes) { fileBytes += int64_t(bytes); }
  void countNodes(size_t count) { nodeCount += int64_t(count); }
  /// For memory that is neither an op nor a constant.
  void countBytes(size_t bytes) { graphBytes += int64_t(bytes); }

  /// An error that names a limit which has been passed, if any has.
  llvm::Error check() const {
    if (nodeCount > maxNodeCount)
      return makeError("with its calls inlined the model has more than {0} nodes, which is the "
                       "limit",
                       maxNodeCount);
    if (graphBytes > maxGraphBytes)
      return makeError("the model's operators decompose into a graph of more than {0} MiB, which "
                       "is the limit",
                       maxGraphBytes >> 20);
    if (int64_t limit = getMaxUnpackedBytes(fileBytes); constantBytes > limit)
      return makeError("the model's constants come to more than {0} MiB, which is the limit for "
                       "its {1} bytes",
                       limit >> 20, fileBytes);
    return llvm::Error::success();
  }

private:
  void notifyOperationInserted(Operation *op, mlir::OpBuilder::InsertPoint) override {
    constexpr size_t opBytes = 256; // with its share of types and attributes
    countBytes(opBytes + op->getNumOperands() * sizeof(mlir::OpOperand));
    if (auto constant = dyn_cast<ConstantOp>(op))
      constantBytes += byteCountOf(constant).getConstantTerm();
  }

  int64_t fileBytes = 0, nodeCount = 0, graphBytes = 0, constantBytes = 0;
};

} // namespace tenon
