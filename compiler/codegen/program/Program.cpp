// Uniquing, traversal and rewriting of scalar programs.
#include "compiler/codegen/program/Program.h"

namespace tenon {

static SmallVector<const Node *> getValues(ArrayRef<Store> stores) {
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

size_t Program::Hash::operator()(const Node &node) const {
  return llvm::hash_combine(node.kind, node.type, node.function, node.slot, node.bits, node.expr,
                            llvm::hash_combine_range(node.operands));
}

const Node *Program::get(Node node) {
  node.mask |= node.expr.getIndexMask();
  for (const Node *operand : node.operands)
    node.mask |= operand->mask;
  for (const Loop &loop : node.loops)
    node.mask &= ~maskOf(loop.id);
  return &*nodes.insert(std::move(node)).first;
}

const Node *Program::constant(ElementType type, double value) {
  return get({.kind = Node::Constant,
              .type = type,
              .bits = isFloat(type) ? llvm::bit_cast<uint64_t>(value) : uint64_t(int64_t(value))});
}

const Node *Program::map(Function function, ArrayRef<const Node *> operands) {
  bool isPredicate = getInfo(function).result == FunctionInfo::Bool;
  return get({.kind = Node::Map,
              .type = isPredicate ? ElementType::Bool : operands.back()->type,
              .function = function,
              .operands = SmallVector<const Node *, 2>(operands)});
}

const Node *Program::cast(const Node *operand, ElementType type) {
  return get({.kind = Node::Map, .type = type, .operands = {operand}});
}

SmallVector<const Node *> Program::substitute(ArrayRef<const Node *> roots,
                                              const Substitution &substitution) {
  llvm::DenseMap<const Node *, const Node *> rewritten;
  uint64_t changed = 0;
  for (unsigned id : llvm::make_first_range(substitution))
    changed |= maskOf(id);
  for (const Node *old : collectNodes(roots)) {
    // A reduction's own indices are not those of the same name around it.
    if (!(old->mask & changed)) {
      rewritten[old] = old;
      continue;
    }
    Node node = *old;
    node.mask = 0;
    node.expr = tenon::substitute(node.expr, substitution);
    for (const Node *&operand : node.operands)
      operand = rewritten.at(operand);
    rewritten[old] = get(std::move(node));
  }
  return llvm::map_to_vector(roots, [&](const Node *root) { return rewritten.at(root); });
}

SmallVector<Store> Program::substitute(ArrayRef<Store> stores, const Substitution &substitution) {
  SmallVector<Store> result;
  for (auto [store, value] : llvm::zip(stores, substitute(getValues(stores), substitution)))
    result.push_back({store.slot, tenon::substitute(store.address, substitution), value});
  return result;
}

SmallVector<const Node *> collectNodes(ArrayRef<const Node *> roots) {
  SmallVector<const Node *> order;
  llvm::DenseSet<const Node *> seen;
  auto visit = [&](auto &self, const Node *node) -> void {
    if (!seen.insert(node).second)
      return;
    for (const Node *operand : node->operands)
      self(self, operand);
    order.push_back(node);
  };
  for (const Node *root : roots)
    visit(visit, root);
  return order;
}

SmallVector<const Node *> collectNodes(ArrayRef<Store> stores) {
  return collectNodes(getValues(stores));
}

Shape collectExprs(ArrayRef<const Node *> roots) {
  Shape exprs;
  for (const Node *node : collectNodes(roots))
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
