// Lets a gather and a backward pass read a weight from the panels that a product has it in, so that
// it is stored once.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

#include <map>

namespace tenon {

/// Whether the products of `function` have so many weights that a backward pass should not keep
/// their transposes, but make each when it needs it.
bool hasLargeWeights(FuncOp function);

/// Gives the product of `op`'s left-hand side and the matrix [depth, columns] whose parts
/// `takePart` builds. It takes them one after another, so that few are in memory at a time.
Value multiplyInParts(
    GraphBuilder &graph, MatMulOp op,
    llvm::function_ref<Value(ArrayRef<int64_t> starts, ArrayRef<int64_t> shape)> takePart);

/// Weights are known by their elements, since files often have a tied one twice.
class SharedPanels {
public:
  /// `panels` is [1..., panels, steps, width, lane depth], and stays in its function.
  void add(ConstantOp panels, int64_t columns);
  /// The same for a filter in row-major order, as Winograd's method keeps one.
  void addFilter(ConstantOp filter);

  /// Makes tables views of panels.
  void shareWithGathers(FuncOp function);
  /// Does that to the right-hand sides of a backward pass, where panels have them in another
  /// order: always for bytes, and for floats if there are many.
  void shareWithProducts(FuncOp function);
  /// Such a view must not become a constant of its own.
  bool isView(Value value) const;

private:
  struct Packed {
    mlir::ElementsAttr value;
    TensorType type;
    int64_t columns;
    /// How many panels there are, their steps, their width and the depth of a lane.
    std::array<int64_t, 4> extents;
  };
  /// The weight is the packed matrix or its transpose. Bytes may also have been moved by a zero
  /// point.
  struct Match {
    Packed packed;
    bool isTransposed;
    uint8_t shift;
  };

  std::optional<Match> find(Value weight, ArrayRef<bool> transpositions) const;
  Value view(GraphBuilder &graph, const Match &match, ArrayRef<int64_t> starts,
             ArrayRef<int64_t> shape);
  /// A view of bytes from panels, as the weight of `type` has them.
  static Value undoShift(GraphBuilder &graph, Value bytes, const Match &match, ElementType type);
  /// Finds a weight of any rank, with all axes but the last as the depth.
  std::optional<Match> findAsMatrix(GraphBuilder &graph, Value weight) const;
  bool shareTranspose(GraphBuilder &graph, MatMulOp op);
  void shareSource(GraphBuilder &graph, mlir::OpOperand &operand, bool sharesFloats);

  /// By depth and columns.
  std::map<std::pair<int64_t, int64_t>, SmallVector<Packed>> matrices;
  llvm::DenseSet<mlir::Attribute> viewed;
};

} // namespace tenon
