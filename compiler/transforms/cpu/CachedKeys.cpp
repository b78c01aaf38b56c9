// Puts a matmul whose right-hand side is a transposed state into an if on its number of rows.
#include "compiler/transforms/cpu/CachedKeys.h"

#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/Views.h"

namespace tenon {

/// Copies are made beside what they copy, so each branch needs its own views.
static Value cloneViews(mlir::OpBuilder &builder, Value value) {
  auto view = value.getDefiningOp<View>();
  if (!view)
    return value;
  Value source = cloneViews(builder, view->getOperand(0));
  return cloneWith(builder, view, source, shapeOf(value))->getResult(0);
}

void branchOnSingleQueries(FuncOp function) {
  for (Operation *op : listOps(function)) {
    auto matmul = dyn_cast<MatMulOp>(op);
    if (!matmul || !stripViews(matmul.getRhs()).getDefiningOp<AppendOp>() ||
        getStrides(matmul.getRhs()).back() == Expr(1))
      continue;
    ShapeRef shape = shapeOf(matmul);
    size_t axis = shape.size() - 2;
    if (shape[axis] == 1 || provablyDifferent(shape[axis], 1))
      continue;
    mlir::OpBuilder builder(matmul);
    GraphBuilder graph(builder, matmul.getLoc());
    auto multiply = [&](const Expr &rows) {
      Shape part(shape);
      part[axis] = rows;
      Value queries = graph.sliceAxis(matmul.getLhs(), int64_t(axis), 0, rows);
      Value keys = cloneViews(builder, matmul.getRhs());
      Value scores = cloneWith(builder, matmul, {queries, keys}, part)->getResult(0);
      return SmallVector<Value>{graph.broadcast(scores, shape)};
    };
    matmul.replaceAllUsesWith(graph.ifElse(
        graph.map(Function::Eq, {graph.dim(shape[axis]), 1}), [&] { return multiply(1); },
        [&] { return multiply(shape[axis]); })[0]);
  }
}

} // namespace tenon
