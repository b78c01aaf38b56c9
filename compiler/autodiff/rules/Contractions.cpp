// The gradients of matmul and convolution, as matmuls and convolutions of views. A left operand
// may have any strides at no cost, so the work is arranged to keep the right one as it is stored.
#include "compiler/autodiff/rules/Phases.h"
#include "compiler/autodiff/rules/Rules.h"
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

/// One convolution for each combination of runs of phases, with the phases as further channels.
class InputGradient {
public:
  InputGradient(GraphBuilder &graph, ConvOp op, const WindowSource &source)
      : graph(graph), op(op), source(source), rank(rankOf(op) - 2), groups(int64_t(op.getGroups())),
        filter(op.getFilter()),
        strides(limitStrides(op.getStrides(), shapeOf(op.getInput()).drop_front())),
        dilations(op.getDilations()) {}

  Value build(Value adjoint) {
    for (int64_t axis : llvm::seq(rank))
      adjoint = prepareAxis(axis, adjoint);
    if (graph.hasFailed())
      return adjoint;
    // [N, (blocks, phases)..., groups, channels of a group]
    Value result = convolveRuns(adjoint, filter, 0);
    for (auto [axis, along] : llvm::enumerate(phases))
      if (along)
        result = along->interleave(graph, result, int64_t(axis) + 1);
      else
        result = graph.squeeze(result, int64_t(axis) + 2);
    result = reshapeAxes(graph, result, rank + 1, 2, shapeOf(op.getInput()).back());
    for (int64_t axis : {int64_t(0), rank + 1})
      result = graph.sliceAxis(result, axis, source.origin[axis], shapeOf(source.value)[axis]);
    return result;
  }

private:
  /// Pads the adjoint so that the reversed window fits at every wanted coordinate.
  Value prepareAxis(int64_t axis, Value adjoint) {
    Expr origin = source.origin[axis + 1], extent = shapeOf(source.value)[axis + 1];
    Expr span = (graph.extent(filter, axis) - 1) * dilations[axis] + 1;
    int64_t stride = strides[axis];
    if (stride > 1 && span.isConstant()) {
      if (dilations[axis] > 1)
        filter = spread(graph, filter, axis, std::exchange(dilations[axis], 1));
      phases.push_back(Phases(span.getConstantTerm(), stride, origin, extent));
      return phases.back()->align(graph, adjoint, axis + 1);
    }
    // A window of dynamic size has no phases that could be listed.
    if (stride > 1)
      adjoint = spread(graph, adjoint, axis + 1, stride);
    phases.emplace_back();
    return padAxis(graph, adjoint, axis + 1, span - 1 - origin,
                   origin + extent - graph.extent(adjoint, axis + 1));
  }

  /// The window's axes before `axis` have been turned into [taps, phases] already.
  Value convolveRuns(Value adjoint, Value taps, int64_t axis) {
    if (axis == rank)
      return convolve(adjoint, taps);
    int64_t at = 2 * axis, stride = strides[axis];
    if (!phases[axis])
      return convolveRuns(adjoint, graph.unsqueeze(reverse(graph, taps, at), at + 1), axis + 1);
    SmallVector<Value> parts;
    for (const PhaseRun &run : phases[axis]->getRuns()) {
      Value part = phases[axis]->select(graph, adjoint, axis + 1, run);
      parts.push_back(convolveRuns(part, selectTaps(taps, at, stride, run), axis + 1));
    }
    return graph.concat(parts, at + 2);
  }

  /// Turns axis `at` into the run's [taps, phases], last tap first.
  Value selectTaps(Value taps, int64_t at, int64_t stride, const PhaseRun &run) {
    int64_t lastTap = run.first + (run.taps - 1) * stride;
    if (run.count == 1)
      return graph.unsqueeze(graph.sliceAxis(taps, at, lastTap, run.taps, -stride), at + 1);
    if (run.taps == 1)
      return graph.unsqueeze(graph.sliceAxis(taps, at, run.first, run.count), at);
    taps = padAxis(graph, taps, at, 0, run.taps * stride - graph.extent(taps, at));
    taps = reshapeAxes(graph, taps, at, 1, {run.taps, stride});
    return reverse(graph, graph.sliceAxis(taps, at + 1, run.first, run.count), at);
  }

  /// `taps` is [(taps, phases)..., channels of a group, features].
  Value convolve(Value adjoint, Value taps) {
    Expr channels = graph.extent(taps, -2), features = floorDiv(graph.extent(taps, -1), groups);
    taps = reshapeAxes(graph, taps, 2 * rank + 1, 1, {groups, features});
    SmallVector<int64_t> order, interleaving{0};
    Shape columns{groups};
    for (int64_t axis : llvm::seq(rank))
      order.push_back(2 * axis);
    order.append({2 * rank + 2, 2 * rank + 1});
    for (int64_t axis : llvm::seq(rank)) {
      order.push_back(2 * axis + 1);
      columns.push_back(graph.extent(taps, 2 * axis + 1));
      interleaving.append({axis + 1, rank + 2 + axis});
    }
    order.push_back(2 * rank);
    columns.push_back(channels);
    interleaving.append({rank + 1, 2 * rank + 2});
    taps = reshapeAxes(graph, graph.transpose(taps, order), rank + 1, rank + 2, product(columns));
    Value result = graph.conv(adjoint, taps, SmallVector<int64_t>(rank, 1), dilations, groups);
    return graph.transpose(reshapeAxes(graph, result, rank + 1, 1, columns), interleaving);
  }

  GraphBuilder &graph;
  ConvOp op;
  const WindowSource &source;
  int64_t rank, groups;
  Value filter;
  SmallVector<int64_t> strides, dilations;
  /// Of the axes that have a stride.
  SmallVector<std::optional<Phases>, 2> phases;
};

void differentiateConv(ConvOp op, Value adjoint, Sweep &sweep) {
  sweep.add(op.getFilter(), [&] { return differentiateFilter(sweep.graph, op, adjoint); });
  WindowSource source(op.getInput(), sweep);
  sweep.add(source.value, [&] { return InputGradient(sweep.graph, op, source).build(adjoint); });
}

constexpr Rule rules[] = {rule<MatMulOp, differentiateMatMul>, rule<ConvOp, differentiateConv>};

} // namespace

const ArrayRef<Rule> contractionRules = rules;

} // namespace tenon::autodiff
