// The bands are written out, one after another, and not as a loop. To the sweep and to the choice
// of saved values each is then like a layer, which may be saved or repeated on its own.
#include "compiler/autodiff/WideRows.h"

#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Bands.h"
#include "compiler/transforms/layout/Contractions.h"

#include <map>
#include <set>

namespace tenon::autodiff {
namespace {

constexpr size_t maxChainOps = 64;
constexpr int64_t maxBands = 16;
/// The backward pass holds two or three tensors of a band's size.
constexpr int64_t bandsInAllowance = 8;

/// The values that follow row by row from a product. Each has an axis along which its rows lie.
class Chain {
public:
  explicit Chain(MatMulOp source) : source(source), length(shapeOf(source).back()) {
    axes[source] = rankOf(source) - 1;
  }

  /// Fails if a long row has any other use.
  bool follow() {
    auto isBefore = [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); };
    std::set<Operation *, decltype(isBefore)> pending({source}, isBefore);
    while (!pending.empty() && axes.size() <= maxChainOps) {
      Operation *op = pending.extract(pending.begin()).value();
      if (op == source || visit(op)) {
        if (axes.contains(op->getResult(0)))
          for (Operation *user : op->getUsers())
            pending.insert(source->getBlock()->findAncestorOpInBlock(*user));
      } else if (llvm::any_of(getDependencies(op), [&](Value input) { return isLong(input); })) {
        return false;
      }
    }
    return pending.empty() && !ends.empty();
  }

  /// Moves what the ends need from outside the chain in front of the first, if that can be done.
  bool gatherOperands() {
    Operation *first = ends[0];
    llvm::SetVector<Operation *> inside(llvm::from_range, ends), late;
    auto isLate = [&](Operation *op) { return op && !op->isBeforeInBlock(first); };
    for (size_t next = 0; next < inside.size(); ++next)
      for (Value operand : inside[next]->getOperands())
        if (axes.contains(operand))
          inside.insert(operand.getDefiningOp());
        else if (isLate(operand.getDefiningOp()))
          late.insert(operand.getDefiningOp());
    for (size_t next = 0; next < late.size(); ++next)
      for (Value input : getDependencies(late[next]))
        if (isLate(input.getDefiningOp()))
          late.insert(input.getDefiningOp());
    if (llvm::any_of(late, [&](Operation *op) { return inside.contains(op); }) ||
        llvm::any_of(first->getBlock()->getOps<SizeOp>(), isLate))
      return false;
    auto ops = late.takeVector();
    llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    for (Operation *op : ops)
      op->moveBefore(first);
    return true;
  }

  void split(int64_t count) {
    mlir::OpBuilder builder(ends[0]);
    GraphBuilder graph(builder, source.getLoc());
    SmallVector<SmallVector<Value>> parts(ends.size());
    for (int64_t number : llvm::seq(count)) {
      computed.clear();
      for (auto [end, bands] : llvm::zip_equal(ends, parts)) {
        Value input = end->getOperand(0);
        bands.push_back(
            compute(graph, end, {getRowShape(input), axes.lookup(input), number, count, {}}));
      }
    }
    for (auto [end, bands] : llvm::zip_equal(ends, parts)) {
      graph.setLocation(end->getLoc());
      Value input = end->getOperand(0), whole = graph.concat(bands, 0);
      Shape shape = getRowShape(input);
      shape.push_back(shapeOf(whole).back());
      whole = graph.moveAxis(graph.reshape(whole, shape), -1, axes.lookup(input));
      if (auto reduce = dyn_cast<ReduceOp>(end))
        whole = graph.reduce(reduce.getFunction(), whole, reduce.getAxes());
      end->getResult(0).replaceAllUsesWith(whole);
    }
  }

private:
  /// Some rows of an end's operand, and the views by which a value gets there.
  struct Band {
    Shape rowShape;
    int64_t axis, number, count;
    std::vector<Operation *> views;
  };

  bool isLong(Value value) const {
    auto axis = axes.find(value);
    return axis != axes.end() && shapeOf(value)[axis->second] == length;
  }

  Shape getRowShape(Value value) const {
    Shape shape(shapeOf(value));
    shape.erase(shape.begin() + axes.lookup(value));
    return shape;
  }

  /// Tells whether `op` works row by row.
  bool visit(Operation *op) {
    SmallVector<int64_t> given;
    for (Value operand : op->getOperands())
      if (axes.contains(operand))
        given.push_back(axes.lookup(operand));
    if (given.empty() || !llvm::all_equal(given) || op->getNumResults() != 1)
      return false;
    Value input = op->getOperand(0), result = op->getResult(0);
    std::optional<int64_t> axis = given[0];
    if (isa<ReduceOp, GatherOp>(op)) {
      if (!isLong(input) || !shortensRows(op, *axis))
        return false;
      ends.push_back(op);
      if (isa<ReduceOp>(op) && getReducedAxes(op).size() > 1)
        return true;
    } else if (!isa<MapOp>(op)) {
      axis = axes.contains(input) ? findResultAxis(op, *axis) : std::nullopt;
    }
    if (axis)
      axes[result] = *axis;
    return axis.has_value();
  }

  bool shortensRows(Operation *op, int64_t axis) const {
    Value input = op->getOperand(0), result = op->getResult(0);
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      // A sum of the rows' sums has the gradient of the whole sum. A largest element may not.
      bool isWideSum = reduce.getFunction() == Function::Add &&
                       getComputeType(elementTypeOf(input)) == elementTypeOf(input);
      return llvm::is_contained(reduce.getAxes(), axis) &&
             (reduce.getAxes().size() == 1 || isWideSum);
    }
    if (rankOf(result) != rankOf(input))
      return false;
    Shape shape(shapeOf(result));
    Expr picks = std::exchange(shape[axis], length);
    return provablyLess(picks, length) && ShapeRef(shape) == shapeOf(input) &&
           cast<GatherOp>(op).getAxes() == Axes(shareAllAxesBut(axis, rankOf(input)));
  }

  /// Where the rows of the operand are in the result, if they stay whole.
  std::optional<int64_t> findResultAxis(Operation *op, int64_t axis) const {
    Value input = op->getOperand(0), result = op->getResult(0);
    if (isa<BroadcastOp>(op)) {
      Shape shape(shapeOf(input));
      bool isSingle = std::exchange(shape[axis], length) == 1;
      return isSingle && ShapeRef(shape) == shapeOf(result) ? std::optional(axis) : std::nullopt;
    }
    if (!isLong(input))
      return std::nullopt;
    if (isa<Normalization>(op) && getReducedAxes(op) == SmallVector<int64_t>{axis})
      return axis;
    if (auto transpose = dyn_cast<TransposeOp>(op))
      return invertPermutation(transpose.getPermutation())[axis];
    if (auto slice = dyn_cast<SliceOp>(op);
        slice && slice.getSteps()[axis] == 1 && shapeOf(slice)[axis] == length)
      return axis;
    if (auto groups =
            isa<ReshapeOp>(op) ? groupReshapedAxes(shapeOf(input), shapeOf(result)) : std::nullopt)
      for (const auto &[from, to] : *groups)
        if (from.size() == 1 && to.size() == 1 && *from.begin() == axis)
          return *to.begin();
    return std::nullopt;
  }

  /// The band of a tensor from outside the chain, as a matrix. Its rows may have any length.
  Value takeRows(GraphBuilder &graph, Value tensor, const Band &band) const {
    for (Operation *view : llvm::reverse(band.views)) {
      Value result = view->getResult(0);
      Shape shape(shapeOf(result));
      shape[axes.lookup(result)] = shapeOf(tensor)[axes.lookup(view->getOperand(0))];
      tensor =
          cloneWith(graph.getOpBuilder(), view, tensor, shape, elementTypeOf(tensor))->getResult(0);
    }
    tensor = graph.moveAxis(tensor, band.axis, -1);
    // Bands of one size share their kernels.
    Expr rows = product(band.rowShape), size = floorDiv(rows, band.count);
    if (Expr even = ceilDiv(rows, band.count); provablyLess(even * (band.count - 1), rows))
      size = even;
    Expr start = size * band.number;
    return graph.sliceAxis(graph.reshape(tensor, {rows, shapeOf(tensor).back()}), 0, start,
                           band.number + 1 < band.count ? size : rows - start);
  }

  Value compute(GraphBuilder &graph, Value value, const Band &band) {
    return axes.contains(value) ? compute(graph, value.getDefiningOp(), band)
                                : takeRows(graph, value, band);
  }

  Value compute(GraphBuilder &graph, Operation *op, Band band) {
    if (isa<ReshapeOp, TransposeOp, SliceOp>(op)) {
      band.views.push_back(op);
      return compute(graph, op->getOperand(0), band);
    }
    Value &result = computed[{op, band.views}];
    if (result)
      return result;
    SmallVector<Value> operands;
    if (op == source)
      operands.push_back(takeRows(graph, source.getLhs(), band));
    else
      for (Value operand : op->getOperands())
        operands.push_back(compute(graph, operand, band));
    graph.setLocation(op->getLoc());
    return result = apply(graph, op, operands);
  }

  /// What `op` does, to matrices.
  Value apply(GraphBuilder &graph, Operation *op, ValueRange operands) {
    Value x = operands[0];
    if (op == source) {
      Value matrix = getSharedMatrix(op, source.getRhs());
      return graph.matmul(x, graph.reshape(matrix, shapeOf(matrix).take_back(2)));
    }
    if (isa<BroadcastOp>(op))
      return graph.broadcast(x, {shapeOf(x)[0], length});
    if (isa<GatherOp>(op))
      return takeAlong(graph, x, operands[1], 1);
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return graph.reduce(reduce.getFunction(), x, 1);
    if (auto softmax = dyn_cast<SoftmaxOp>(op))
      return graph.softmax(x, 1, softmax.getLog());
    if (auto norm = dyn_cast<NormalizeOp>(op))
      return graph.normalize(x, 1, norm.getEpsilon().convertToDouble(), norm.getCentered());
    return cloneWith(graph.getOpBuilder(), op, operands, shapeOf(x))->getResult(0);
  }

  MatMulOp source;
  Expr length;
  llvm::DenseMap<Value, int64_t> axes;
  /// The reductions and gathers of long rows, in order.
  SmallVector<Operation *> ends;
  std::map<std::pair<Operation *, std::vector<Operation *>>, Value> computed;
};

} // namespace

bool splitWideRows(FuncOp function, ValueRange targets, int64_t allowance) {
  llvm::SetVector<Value> varied = findVaried(targets);
  Estimator estimate(function);
  bool hasSplit = false;
  for (MatMulOp op : llvm::to_vector(function.getOps<MatMulOp>())) {
    Value matrix = getSharedMatrix(op, op.getRhs());
    int64_t rows = estimate(product(shapeOf(op).drop_back())),
            depth = estimate(shapeOf(op.getLhs()).back()), columns = estimate(shapeOf(op).back());
    int64_t count = std::min(
        {llvm::divideCeilSigned(estimate(byteCountOf(op)), allowance / bandsInAllowance + 1),
         rows / minBandRows, maxBands});
    // The bands of a matrix that is trained each have a gradient of its whole size.
    if (count < 2 || columns <= 2 * depth || product(shapeOf(matrix).drop_back(2)) != 1 ||
        (varied.contains(op.getRhs()) && rows <= 2 * depth))
      continue;
    if (Chain chain(op); chain.follow() && chain.gatherOperands()) {
      chain.split(count);
      hasSplit = true;
    }
  }
  eraseDeadOps(function.front());
  return hasSplit;
}

} // namespace tenon::autodiff
