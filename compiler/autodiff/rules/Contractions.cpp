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

//===--- The gradient of a filter, for second derivatives ---===//

/// If `op` has the form that `differentiateFilter` builds, the window of that filter. With dynamic
/// shapes the type of `op` may not show it, and the slices that its adjoint comes from do.
std::optional<Shape> matchFilterGradient(ConvOp op, const Contributions &adjoint) {
  ShapeRef input = shapeOf(op.getInput()), filter = shapeOf(op.getFilter());
  if (rankOf(op) < 5 || input[0] != 1 || input[1] != filter[0] || op.getDilations().front() != 1 ||
      product(filter.drop_back().take_back(2)) != 1 || op.getStrides().back() != 1)
    return std::nullopt;
  Shape window(shapeOf(op).drop_front(2).drop_back(2));
  for (auto [position, extent] : llvm::enumerate(window)) {
    if (extent.isConstant() || adjoint.sum)
      continue;
    size_t axis = position + 2;
    extent = 0;
    for (const Piece &piece : adjoint.pieces) {
      Expr last = piece.starts[axis] + (shapeOf(piece.value)[axis] - 1) * piece.steps[axis];
      extent = max(extent, max(piece.starts[axis], last) + 1);
    }
  }
  return getStaticShape(window) && product(window) != 0 ? std::optional(window) : std::nullopt;
}

/// The window of such a convolution is the whole batch, which is too large to slide backwards. But
/// its adjoint is a filter of the first convolution, and goes through that one both ways.
void differentiateFilterGradient(ConvOp op, ShapeRef window, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  auto groups = int64_t(op.getGroups());
  int64_t last = rankOf(op) - 3;
  Axes strides = op.getDilations().drop_front().drop_back(),
       dilations = op.getStrides().drop_front().drop_back();
  Shape used(shapeOf(op));
  llvm::copy(window, used.begin() + 2);
  Value filter = graph.reshape(graph.refine(adjoint, used), ShapeRef(used).drop_front(2));
  Value grouped = graph.moveAxis(graph.squeeze(op.getInput(), 0), -1, -2);
  Value input = mergeAxes(graph, grouped, last, 2);
  Value positions = graph.squeeze(op.getFilter(), {last, last + 1});

  sweep.add(op.getFilter(), [&] {
    Value result = graph.conv(input, filter, strides, dilations, groups);
    return graph.unsqueeze(graph.refine(result, shapeOf(positions)), {last, last + 1});
  });
  sweep.add(op.getInput(), [&] {
    ShapeRef extents = shapeOf(input).drop_front().drop_back();
    Value result = convolveBackwards(graph, positions, filter, limitStrides(strides, extents),
                                     dilations, groups, Shape(extents.size(), 0), extents);
    result = graph.reshape(graph.refine(result, shapeOf(input)), shapeOf(grouped));
    return graph.unsqueeze(graph.moveAxis(result, -1, -2), 0);
  });
}

void differentiateAnyConv(Operation *op, Sweep &sweep) {
  auto conv = cast<ConvOp>(op);
  std::optional<Shape> window = matchFilterGradient(conv, sweep.getContributions(conv));
  if (Value adjoint = sweep.take(conv))
    window ? differentiateFilterGradient(conv, *window, adjoint, sweep)
           : differentiateConv(conv, adjoint, sweep);
}

constexpr Rule rules[] = {rule<MatMulOp, differentiateMatMul>,
                          {ConvOp::getOperationName(), differentiateAnyConv}};

} // namespace

const ArrayRef<Rule> contractionRules = rules;

} // namespace tenon::autodiff
