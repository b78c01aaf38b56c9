// The gradients of gather and scatter, which are each other's.
#include "compiler/autodiff/rules/Rules.h"

namespace tenon::autodiff {
namespace {

using enum Function;

/// The axis on which a gather picks one element of each row, if it does just that.
std::optional<int64_t> findPickedAxis(GatherOp op) {
  if (op.getIndices().size() != 1 || rankOf(op) != rankOf(op.getInput()))
    return std::nullopt;
  for (auto [axis, source, have, want] :
       llvm::enumerate(op.getAxes(), shapeOf(op.getInput()), shapeOf(op)))
    if (source < 0 ? want != 1 : source != int64_t(axis) || have != want)
      return std::nullopt;
  return llvm::find(op.getAxes(), -1) - op.getAxes().begin();
}

void differentiateGather(GatherOp op, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  Value input = op.getInput();
  sweep.add(input, [&] {
    std::optional<int64_t> axis = findPickedAxis(op);
    if (!axis)
      return graph.scatter(Add, sweep.zerosLike(input), adjoint, op.getIndices(), op.getAxes());
    // No index can repeat, so a comparison will do, and that fuses with what follows.
    Value index = graph.convert(op.getIndices()[0], ElementType::I64);
    Value wrapped = graph.add(index, graph.dim(shapeOf(input)[*axis]));
    index = graph.select(graph.map(Lt, {index, 0}), wrapped, index);
    return graph.select(graph.map(Eq, {graph.iota(shapeOf(input), *axis), index}), adjoint, 0);
  });
}

/// A scatter is a reduction: each element of the result combines one of the input with any number
/// of updates.
class Scatter {
public:
  Scatter(ScatterOp op, Value adjoint, Sweep &sweep)
      : op(op), input(op.getInput()), updates(op.getUpdates()), adjoint(adjoint), sweep(sweep),
        graph(sweep.graph) {}

  void differentiateSum() {
    sweep.add(input, adjoint);
    sweep.add(updates, [&] { return read(adjoint); });
  }

  /// Of updates to one element only the last counts.
  void differentiateReplacement() {
    sweep.add(input, [&] { return write(std::nullopt, adjoint, sweep.zerosLike(updates)); });
    sweep.add(updates, [&] {
      Value order =
          graph.reshape(graph.iota(typeOf(updates).getElementCount(), 0), shapeOf(updates));
      Value last = write(std::nullopt, graph.splat(ElementType::I64, shapeOf(input), 0), order);
      Value isLast = graph.map(Eq, {read(last), order});
      return graph.select(isLast, read(adjoint), 0);
    });
  }

  void differentiateProduct() {
    Factors old = Factors::of(graph, input), fresh = Factors::of(graph, updates);
    Factors all{write(Mul, old.nonzeroProduct, fresh.nonzeroProduct),
                write(Add, old.zeroCount, fresh.zeroCount), write(Add, old.zeroSum, fresh.zeroSum)};
    sweep.add(input, [&] { return graph.mul(adjoint, all.without(graph, input)); });
    sweep.add(updates, [&] {
      Value others =
          Factors{read(all.nonzeroProduct), read(all.zeroCount), read(all.zeroSum)}.without(
              graph, updates);
      return graph.mul(read(adjoint), others);
    });
  }

  /// Ties share evenly, as in torch.scatter_reduce.
  void differentiateExtreme() {
    ElementType type = elementTypeOf(op), wide = getComputeType(type);
    Value isKept = attains(graph, input, op), isTaken = attains(graph, updates, read(op));
    Value kept = graph.convert(isKept, wide);
    Value share = graph.convert(graph.div(adjoint, write(Add, kept, isTaken)), type);
    sweep.add(input, [&] { return graph.select(isKept, share, 0); });
    sweep.add(updates, [&] { return graph.select(isTaken, read(share), 0); });
  }

private:
  Value read(Value from) {
    return graph.gather(from, op.getIndices(), op.getAxes(), shapeOf(updates));
  }
  Value write(std::optional<Function> function, Value to, Value values) {
    return graph.scatter(function, to, values, op.getIndices(), op.getAxes());
  }

  ScatterOp op;
  Value input, updates, adjoint;
  Sweep &sweep;
  GraphBuilder &graph;
};

void differentiateScatter(ScatterOp op, Value adjoint, Sweep &sweep) {
  Scatter scatter(op, adjoint, sweep);
  std::optional<Function> function = op.getFunction();
  if (!function)
    scatter.differentiateReplacement();
  else if (function == Add)
    scatter.differentiateSum();
  else if (function == Mul)
    scatter.differentiateProduct();
  else
    scatter.differentiateExtreme();
}

constexpr Rule rules[] = {rule<GatherOp, differentiateGather>,
                          rule<ScatterOp, differentiateScatter>};

} // namespace

const ArrayRef<Rule> indexingRules = rules;

} // namespace tenon::autodiff
