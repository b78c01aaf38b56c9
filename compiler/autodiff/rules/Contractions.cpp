// The gradients of matmul and convolution, as matmuls and convolutions of views. A left operand
// may have any strides at no cost, so the work is arranged to keep the right one as it is stored.
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/dialect/BackwardWindows.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon::autodiff {
namespace {

//===--- Matmul ---===//

Value transposeMatrices(GraphBuilder &graph, Value matrices) {
  return graph.moveAxis(matrices, -1, -2);
}

/// Whether `matrices` is a view in which a column, and not a row, lies side by side.
bool isColumnMajor(Value matrices) {
  auto transpose = matrices.getDefiningOp<TransposeOp>();
  return transpose && transpose.getPermutation().drop_back().back() == rankOf(matrices) - 1;
}

/// The product of `a` and `b`, summed over the batch axes in `summed` by making them part of the
/// depth. Those axes are dropped.
Value multiplyAndSum(GraphBuilder &graph, Value a, Value b, Axes summed) {
  int64_t rows = rankOf(a) - 2, columns = rows + 1, folded = std::ssize(summed) + 1;
  auto kept = llvm::filter_to_vector(llvm::seq(rows),
                                     [&](int64_t axis) { return !is_contained(summed, axis); });
  SmallVector<int64_t> order(kept);
  llvm::append_range(order, summed);
  order.append({rows, columns});
  auto fold = [&](Value depthFirst) {
    Expr depth = product(permute(shapeOf(depthFirst), summed)) * shapeOf(depthFirst)[rows];
    return reshapeAxes(graph, graph.transpose(depthFirst, order), std::ssize(kept), folded, depth);
  };
  Value lhs = transposeMatrices(graph, fold(transposeMatrices(graph, a)));
  return graph.matmul(lhs, fold(b));
}

/// Adds `a` times `b` to the adjoint of `operand`. A matrix that a batch shares gets one product,
/// not one for each member and a sum; and one that is stored transposed gets it in that order.
void addProduct(Sweep &sweep, Value operand, Value a, Value b) {
  GraphBuilder &graph = sweep.graph;
  Value target = peelBroadcast(operand);
  if (shapeOf(target).take_back(2) != shapeOf(operand).take_back(2))
    target = operand;
  auto summed = llvm::filter_to_vector(llvm::seq(rankOf(target) - 2),
                                       [&](int64_t axis) { return shapeOf(target)[axis] == 1; });
  Value matrices = target;
  if (auto reshape = target.getDefiningOp<ReshapeOp>();
      reshape && shapeOf(reshape.getInput()).take_back(2) == shapeOf(target).take_back(2))
    matrices = reshape.getInput();
  sweep.add(target, [&] {
    if (!isColumnMajor(matrices))
      return graph.reshape(multiplyAndSum(graph, a, b, summed), shapeOf(target));
    Value lhs = transposeMatrices(graph, b), rhs = transposeMatrices(graph, a);
    return graph.reshape(transposeMatrices(graph, multiplyAndSum(graph, lhs, rhs, summed)),
                         shapeOf(target));
  });
}

void differentiateMatMul(MatMulOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  Value lhs = op.getLhs(), rhs = op.getRhs();
  if (sweep.wants(rhs))
    addProduct(sweep, rhs, transposeMatrices(graph, lhs), adjoint);
  if (!sweep.wants(lhs))
    return;
  if (lhs.getDefiningOp<BroadcastOp>() || isColumnMajor(lhs))
    addProduct(sweep, lhs, adjoint, transposeMatrices(graph, rhs));
  else
    sweep.add(lhs, graph.matmul(adjoint, transposeMatrices(graph, rhs)));
}

//===--- Convolution ---===//

/// The adjoint slides over the input as a filter whose window is the batch and all positions.
/// Strides and dilations change places. The channels of a group become one more spatial axis, under
/// a window of 1, and so the result has the layout of the filter.
Value differentiateFilter(GraphBuilder &graph, ConvOp op, Value adjoint) {
  ShapeRef filter = shapeOf(op.getFilter());
  auto groups = int64_t(op.getGroups());
  int64_t last = rankOf(op) - 1;
  Value input = op.getInput();
  for (auto [axis, stride, dilation] : llvm::enumerate(op.getStrides(), op.getDilations())) {
    Expr reached = (shapeOf(op)[axis + 1] - 1) * stride + (filter[axis] - 1) * dilation + 1;
    input = graph.sliceAxis(input, int64_t(axis) + 1, 0, max(reached, 0));
  }
  input = reshapeAxes(graph, input, last, 1, {groups, filter[last - 1]});
  input = graph.unsqueeze(graph.moveAxis(input, -1, -2), 0);

  Value result = graph.conv(input, graph.unsqueeze(adjoint, {last, last + 1}),
                            surround(op.getDilations(), 1), surround(op.getStrides(), 1), groups);
  Shape shape{1, 1};
  llvm::append_range(shape, filter);
  return graph.reshape(graph.refine(result, shape), filter);
}

void differentiateConv(ConvOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getFilter(), [&] { return differentiateFilter(sweep.graph, op, adjoint); });
  WindowSource source(op.getInput(), sweep);
  sweep.add(source.value, [&] {
    GraphBuilder &graph = sweep.graph;
    ShapeRef shape = shapeOf(source.value), origin = source.origin;
    Value result = convolveBackwards(
        graph, adjoint, op.getFilter(),
        limitStrides(op.getStrides(), shapeOf(op.getInput()).drop_front()), op.getDilations(),
        int64_t(op.getGroups()), origin.drop_front().drop_back(), shape.drop_front().drop_back());
    for (int64_t axis : {int64_t(0), rankOf(op) - 1})
      result = graph.sliceAxis(result, axis, origin[axis], shape[axis]);
    return result;
  });
}

constexpr Rule rules[] = {rule<MatMulOp, differentiateMatMul>, rule<ConvOp, differentiateConv>};

} // namespace

const ArrayRef<Rule> contractionRules = rules;

} // namespace tenon::autodiff
