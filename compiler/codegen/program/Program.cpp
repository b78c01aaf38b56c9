// Uniquing, traversal and rewriting of scalar programs.
#include "compiler/codegen/program/Program.h"

namespace tenon {

static SmallVector<const ScalarOp *> getValues(ArrayRef<Store> stores) {
  return llvm::map_to_vector(stores, [](const Store &store) { return store.value; });
}

Expr substitute(const Expr &expr, const Substitution &substitution) {
  if (!expr.getIndexMask())
    return expr;
  return expr.substitute([&](const Atom &atom) {
    auto found = atom.kind == Atom::Index ? substitution.find(atom.id) : substitution.end();
    return found == substitution.end() ? std::nullopt : std::optional(found->second);
  });
}

size_t Program::Hash::operator()(const ScalarOp &node) const {
  return llvm::hash_combine(node.kind, node.type, node.function, node.slot, node.bits, node.expr,
                            llvm::hash_combine_range(node.operands));
}

const ScalarOp *Program::get(ScalarOp node) {
  node.mask |= node.expr.getIndexMask();
  for (const ScalarOp *operand : node.operands)
    node.mask |= operand->mask;
  for (const Loop &loop : node.loops)
    node.mask &= ~maskOf(loop.id);
  return &*nodes.insert(std::move(node)).first;
}

const ScalarOp *Program::constant(ElementType type, double value) {
  return get({.kind = ScalarOp::Constant,
              .type = type,
              .bits = isFloat(type) ? llvm::bit_cast<uint64_t>(value) : uint64_t(int64_t(value))});
}

const ScalarOp *Program::map(Function function, ArrayRef<const ScalarOp *> operands) {
  bool isPredicate = getInfo(function).result == FunctionInfo::Bool;
  return get({.kind = ScalarOp::Map,
              .type = isPredicate ? ElementType::Bool : operands.back()->type,
              .function = function,
              .operands = SmallVector<const ScalarOp *, 2>(operands)});
}

const ScalarOp *Program::cast(const ScalarOp *operand, ElementType type) {
  return get({.kind = ScalarOp::Map, .type = type, .operands = {operand}});
}

SmallVector<const ScalarOp *> Program::substitute(ArrayRef<const ScalarOp *> roots,
                                                  const Substitution &substitution) {
  llvm::DenseMap<const ScalarOp *, const ScalarOp *> rewritten;
  uint64_t changed = 0;
  for (unsigned id : llvm::make_first_range(substitution))
    changed |= maskOf(id);
  for (const ScalarOp *old : collectNodes(roots)) {
    // A reduction's own indices are not those of the same name around it.
    if (!(old->mask & changed)) {
      rewritten[old] = old;
      continue;
    }
    ScalarOp node = *old;
    node.mask = 0;
    node.expr = tenon::substitute(node.expr, substitution);
    for (const ScalarOp *&operand : node.operands)
      operand = rewritten.at(operand);
    rewritten[old] = get(std::move(node));
  }
  return llvm::map_to_vector(roots, [&](const ScalarOp *root) { return rewritten.at(root); });
}

SmallVector<Store> Program::substitute(ArrayRef<Store> stores, const Substitution &substitution) {
  SmallVector<Store> result;
  for (auto [store, value] : llvm::zip(stores, substitute(getValues(stores), substitution)))
    result.push_back({store.slot, tenon::substitute(store.address, substitution), value});
  return result;
}

SmallVector<const ScalarOp *> collectNodes(ArrayRef<const ScalarOp *> roots) {
  SmallVector<const ScalarOp *> order;
  llvm::DenseSet<const ScalarOp *> seen;
  auto visit = [&](auto &self, const ScalarOp *node) -> void {
    if (!seen.insert(node).second)
      return;
    for (const ScalarOp *operand : node->operands)
      self(self, operand);
    order.push_back(node);
  };
  for (const ScalarOp *root : roots)
    visit(visit, root);
  return order;
}

SmallVector<const ScalarOp *> collectNodes(ArrayRef<Store> stores) {
  return collectNodes(getValues(stores));
}

Shape collectExprs(ArrayRef<const ScalarOp *> roots) {
  Shape exprs;
  for (const ScalarOp *node : collectNodes(roots))
    if (node->expr.getIndexMask())
      exprs.push_back(node->expr);
  return exprs;
}

Shape collectExprs(ArrayRef<Store> stores) {
  Shape exprs = collectExprs(getValues(stores));
  for (const Store &store : stores)
    exprs.push_back(store.address);
  return exprs;
}

Substitution collapseLoops(llvm::SmallVectorImpl<Loop> &loops, ShapeRef exprs) {
  Substitution substitution;
  for (size_t position = loops.size(); position > 1; --position) {
    const Loop &outer = loops[position - 2];
    Loop &inner = loops[position - 1];
    if (!llvm::all_of(exprs, [&](const Expr &expr) {
          std::optional<Expr> coarse = expr.getStride(outer.id), fine = expr.getStride(inner.id);
          return coarse && fine && !fine->getIndexMask() && *coarse == *fine * inner.extent;
        }))
      continue;
    inner.extent *= outer.extent;
    substitution[outer.id] = 0;
    substitution[inner.id] = inner.getIndex();
    loops.erase(loops.begin() + position - 2);
  }
  return substitution;
}

} // namespace tenon
