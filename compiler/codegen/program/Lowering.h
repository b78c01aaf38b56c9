// Turns the ops of a kernel into a scalar program, by asking for one element of its result.
#pragma once

#include "compiler/codegen/program/Program.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Seams.h"

namespace tenon {

/// A box of a kernel's iterations in which each concat and pad reads one operand.
struct Piece {
  Shape begin, end;
  /// The cuts that made it, each with whether the piece lies at or after the position.
  SmallVector<std::pair<Cut, bool>> cuts;
  /// In terms of the kernel's own indices. Without a value where the piece is a hole.
  Store store{};
};

class Lowering {
public:
  /// `piece` may be null for a kernel with no seams to cut.
  Lowering(Program &program, FuncOp kernel, const Piece *piece = nullptr)
      : program(program), kernel(kernel), piece(piece) {}

  /// The store of element `index` of one of the kernel's results.
  Store lowerResult(ShapeRef index, unsigned result = 0);
  /// The effect of update `index`, for a kernel whose root is a scatter.
  const ScalarOp *lowerUpdate(ScatterOp scatter, ShapeRef index);
  /// Makes `node` the value of an element.
  void define(const Element &element, const ScalarOp *node);
  /// A cut that the piece needs first. If there is one, the lowered nodes mean nothing.
  std::optional<Cut> getMissingCut() const { return missingCut; }

private:
  const ScalarOp *lower(Element element);
  const ScalarOp *lowerOp(Operation *op, ShapeRef index);
  const ScalarOp *lowerJoin(Operation *op, ShapeRef index);
  const ScalarOp *lowerGather(GatherOp gather, ShapeRef index);
  /// Adds the indices of a gather or scatter to `node`, and gives the coordinates that they pick.
  Shape lowerIndices(ScalarOp &node, ShapeRef shape, ValueRange indices, ArrayRef<int64_t> axes,
                     ShapeRef index);
  const ScalarOp *lowerSoftmax(SoftmaxOp softmax, ShapeRef index);
  const ScalarOp *lowerNormalize(NormalizeOp normalize, ShapeRef index);
  /// Combines `getTerm` of the elements that each step of the reducing op reads.
  const ScalarOp *reduce(Function function, Operation *op, ShapeRef index,
                         llvm::function_ref<const ScalarOp *(ArrayRef<Element>)> getTerm);
  /// values[position]
  const ScalarOp *pick(ShapeRef values, const Expr &position);
  bool isPast(const Expr &coordinate, const Expr &seam);
  Access getResultAccess(ShapeRef index, unsigned result = 0);

  Program &program;
  FuncOp kernel;
  const Piece *piece;
  std::optional<Cut> missingCut;
  llvm::DenseMap<Value, SmallVector<std::pair<Shape, const ScalarOp *>, 1>> lowered;
};

inline ValueRange getResults(FuncOp kernel) {
  return kernel.front().getTerminator()->getOperands();
}

/// Cuts the iterations for a result at its seams, and lowers each piece that has something to
/// store.
std::vector<Piece> lowerPieces(Program &program, FuncOp kernel, unsigned result);

} // namespace tenon
