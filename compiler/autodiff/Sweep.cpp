// Finds the values that have adjoints, and accumulates those.
#include "compiler/autodiff/Sweep.h"

#include "compiler/autodiff/rules/Rules.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon::autodiff {

llvm::SetVector<Value> findVaried(ValueRange targets) {
  llvm::SetVector<Value> varied(targets.begin(), targets.end());
  for (size_t next = 0; next < varied.size(); ++next)
    for (mlir::OpOperand &use : varied[next].getUses())
      for (Value successor : getSuccessors(use))
        if (isDifferentiable(elementTypeOf(successor)) &&
            !(use.getOperandNumber() == 0 &&
              use.getOwner() == matchMap(successor, Function::Surrogate)))
          varied.insert(successor);
  return varied;
}

Value conjugateAndScale(GraphBuilder &graph, Value z, double scale) {
  if (!isComplex(elementTypeOf(z)))
    return z;
  Value real = graph.mul(graph.map(Function::Real, {z}), scale);
  return graph.map(Function::Complex, {real, graph.mul(graph.map(Function::Imag, {z}), -scale)});
}

void Sweep::run(mlir::Block &block) {
  SmallVector<Operation *> ops;
  for (Operation &op : block)
    // A constant that varies is a target.
    if (!isa<ConstantOp>(op) &&
        llvm::any_of(op.getResults(), [&](Value result) { return wants(result); }))
      ops.push_back(&op);
  run(ops);
}

void Sweep::run(ArrayRef<Operation *> ops) {
  auto isReached = [&](Value result) { return adjoints.contains(result); };
  for (Operation *op : llvm::reverse(ops)) {
    if (graph.hasFailed())
      return;
    if (llvm::none_of(op->getResults(), isReached))
      continue;
    graph.setLocation(op->getLoc());
    if (const Rule *rule = findRule(op->getName()); rule && rule->apply)
      rule->apply(op, *this);
    else
      graph.fail("{0} has no gradient", op->getName().getStringRef());
  }
}

bool Sweep::wants(Value value) const {
  return context.varied.contains(value) && !llvm::is_contained(shapeOf(value), 0);
}

void Sweep::add(Value value, llvm::function_ref<Value()> build) {
  Value contribution = wants(value) && !graph.hasFailed() ? build() : Value();
  if (!contribution)
    return;
  contribution = graph.refine(contribution, shapeOf(value));
  Value &sum = adjoints[value].sum;
  sum = sum ? graph.add(sum, contribution) : contribution;
}

void Sweep::add(Value value, Piece piece) {
  if (wants(value) && !graph.hasFailed())
    adjoints[value].pieces.push_back(std::move(piece));
}

Value Sweep::take(Value value) {
  auto *entry = adjoints.find(value);
  if (entry == adjoints.end())
    return {};
  for (Value term : joinPieces(graph, std::exchange(entry->second.pieces, {}), shapeOf(value)))
    add(value, term);
  Value sum = std::exchange(entry->second.sum, {});
  return graph.hasFailed() ? Value() : sum;
}

Value Sweep::takeOrZeros(Value value) {
  Value adjoint = take(value);
  return adjoint ? adjoint : zerosLike(value);
}

void Sweep::retire(Operation *op) {
  op->dropAllReferences();
  op->remove();
  context.retired.emplace_back(op);
}

SmallVector<Value> Sweep::getPending() const {
  SmallVector<Value> pending;
  for (const auto &[value, contributions] : adjoints)
    if (contributions.sum || !contributions.pieces.empty())
      pending.push_back(value);
  return pending;
}

} // namespace tenon::autodiff
