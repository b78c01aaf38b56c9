// Scalar code for index expressions and for the nodes of a program. Nothing is shared between
// scopes here: equal work is merged when the shader is finished.
#include "compiler/codegen/gpu/Scope.h"

#include "compiler/codegen/gpu/Accesses.h"
#include "compiler/dialect/IndexMaps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <map>

namespace tenon::gpu {

namespace arith = mlir::arith;
using enum ElementType;

//===--- Indices ---===//

Value Scope::emit(const Expr &expr) {
  // What changes with a loop's step comes last, so that the device's compiler can hoist the rest.
  std::multimap<uint64_t, Term> terms;
  for (const Term &term : expr.getTerms())
    terms.emplace(Expr::sum({term}, 0).getIndexMask(), term);
  Value sum = builder.getIndex(0);
  for (const Term &term : llvm::make_second_range(terms)) {
    Value value = builder.getIndex(term.coefficient);
    for (const AtomRef &atom : term.atoms)
      value = builder.createOrFold<arith::MulIOp>(emitAtom(atom), value);
    sum = builder.createOrFold<arith::AddIOp>(sum, value);
  }
  return builder.createOrFold<arith::AddIOp>(sum, builder.getIndex(expr.getConstantTerm()));
}

Value Scope::emitAtom(const AtomRef &atom) {
  if (!atom->indexMask)
    return builder.getParameter(Expr(atom));
  if (atom->kind == Atom::Index)
    return indices[atom->id];
  Value lhs = emit(atom->lhs);
  Value rhs = emit(atom->kind == Atom::FloorDiv ? max(atom->rhs, 1) : atom->rhs);
  if (atom->kind == Atom::Min)
    return builder.createOrFold<arith::MinSIOp>(lhs, rhs);
  if (atom->kind == Atom::Max)
    return builder.createOrFold<arith::MaxSIOp>(lhs, rhs);
  if (provablyNonNegative(atom->lhs))
    return builder.createOrFold<arith::DivUIOp>(lhs, rhs);
  // Flipping the bits of a negative dividend, and then those of the quotient, rounds it down.
  Value flip =
      builder.createOrFold<arith::ShRSIOp>(lhs, builder.getIndex(builder.indexType.getWidth() - 1));
  Value magnitude = builder.createOrFold<arith::XOrIOp>(lhs, flip);
  return builder.createOrFold<arith::XOrIOp>(builder.createOrFold<arith::DivUIOp>(magnitude, rhs),
                                             flip);
}

Value Scope::isLess(const Expr &a, const Expr &b) {
  if (provablyLess(a, b))
    return {};
  Value left = emit(a);
  return builder.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, left, emit(b));
}

Expr Scope::bind(const Loop &loop, Value value) {
  indices[loop.id] = value;
  return loop.getIndex();
}

Scope Scope::enter(ArrayRef<Loop> loops, const Expr &position) const {
  Scope inner = *this;
  Expr count = countIterations(loops);
  Value exists = inner.isLess(position, count);
  inner.isValid = builder.both(isValid, exists);
  Value rest = inner.emit(exists ? min(position, count - 1) : position);
  for (const Loop &loop : llvm::reverse(loops.drop_front(!loops.empty()))) {
    Value extent = inner.emit(max(loop.extent, 1));
    inner.bind(loop, builder.createOrFold<arith::RemUIOp>(rest, extent));
    rest = builder.createOrFold<arith::DivUIOp>(rest, extent);
  }
  if (!loops.empty())
    inner.bind(loops.front(), rest);
  return inner;
}

//===--- Values ---===//

Values Scope::emit(ArrayRef<const ScalarOp *> roots) {
  SmallVector<const ScalarOp *> order, loads;
  auto visit = [&](auto &self, const ScalarOp *node) -> void {
    if (!values.try_emplace(node).second)
      return;
    for (const ScalarOp *operand : node->operands)
      self(self, operand);
    (node->kind == ScalarOp::Load ? loads : order).push_back(node);
  };
  for (const ScalarOp *root : roots)
    visit(visit, root);

  for (const VectorAccess &vector : groupReads(builder.kernel, loads)) {
    Values elements =
        read(builder.kernel.slots[vector.slot], vector.address, vector.width, /*canChange=*/false);
    for (auto [position, lane] : vector.members)
      define(loads[position], elements[lane]);
  }
  for (const ScalarOp *node : order) {
    if (node->kind != ScalarOp::Gather)
      define(node, emitNode(*node));
    else if (!values.lookup(node))
      emitGathers(llvm::filter_to_vector(order, [&](const ScalarOp *other) {
        return other->kind == ScalarOp::Gather && other->operands == node->operands &&
               other->loops == node->loops;
      }));
  }
  return llvm::map_to_vector(roots, [&](const ScalarOp *root) { return values.lookup(root); });
}

Value Scope::emitNode(const ScalarOp &node) {
  Values operands = llvm::map_to_vector(node.operands, [&](auto *x) { return values.lookup(x); });
  if (node.kind == ScalarOp::Constant)
    return builder.getConstant(node.type, node.bits);
  if (node.kind == ScalarOp::Index)
    return emitWideIndex(node.expr);
  if (node.kind == ScalarOp::Map)
    return builder.apply(node.function, operands, node.operands.back()->type, node.type);
  assert(node.kind == ScalarOp::Reduce && node.loops.empty() && "tasks define all other nodes");
  Value total = operands.empty() ? builder.getIdentity(node.function, node.type) : operands[0];
  for (Value term : ArrayRef(operands).drop_front(!operands.empty()))
    total = builder.apply(node.function, {total, term}, node.type);
  return total;
}

/// Coordinates fit an index, but what a model computes from its dimensions need not.
Value Scope::emitWideIndex(const Expr &expr) {
  if (expr.isConstant())
    return builder.getConstant(I64, expr.getConstantTerm());
  if (expr.getIndexMask() || builder.indexType.getWidth() == 64)
    return builder.convert(emit(expr), I64, I64);
  constexpr int64_t word = int64_t(1) << 32;
  auto pass = [&](const Expr &part) {
    return builder.convert(builder.getParameter(part), I32, I64);
  };
  Expr high = floorDiv(expr, word);
  Value low = pass(expr - high * word - word / 2), sum = builder.getConstant(I64, word / 2);
  sum = builder.apply(Function::Add, {low, sum}, I64);
  Value factor = pass(high);
  return builder.multiplyAdd(I64, factor, builder.getConstant(I64, word), sum);
}

Value Scope::bindIndices(const ScalarOp &node) {
  Values given = emit(ArrayRef(node.operands).take_front(node.loops.size()));
  Value zero = builder.getConstant(I64, 0), allFit, culprit, culpritExtent;
  for (auto [value, operand, axis] : llvm::zip(given, node.operands, node.loops)) {
    Value index = builder.convert(value, operand->type, I64), coordinate = index;
    Value extent = builder.convert(emit(axis.extent), I64, I64);
    if (isSigned(operand->type)) {
      Value isNegative = builder.apply(Function::Lt, {index, zero}, I64);
      coordinate =
          builder.select(isNegative, builder.apply(Function::Add, {index, extent}, I64), index);
    }
    Value fits = builder.apply(Function::Lt, {coordinate, extent}, U64);
    culprit = culprit ? builder.select(fits, culprit, index) : index;
    culpritExtent = culpritExtent ? builder.select(fits, culpritExtent, extent) : extent;
    coordinate = builder.convert(coordinate, I64, builder.indexType.getWidth() == 64 ? I64 : I32);
    bind(axis, builder.select(fits, coordinate, builder.getIndex(0)));
    allFit = builder.both(allFit, fits);
  }
  if (allFit)
    builder.when(builder.apply(Function::Not, allFit, Bool),
                 [&] { builder.reportFault(culprit, culpritExtent); });
  return allFit;
}

/// `gathers` have the same indices, as the elements of a row of an embedding do.
void Scope::emitGathers(ArrayRef<const ScalarOp *> gathers) {
  const ScalarOp &first = *gathers[0];
  // Every gather and scatter has the same ids for its coordinates.
  Scope inner = *this;
  Value allFit = inner.bindIndices(first);
  // Coordinate 0 can be read in place of a bad one, unless there is none.
  bool isSafe =
      llvm::all_of(first.loops, [](const Loop &axis) { return provablyLess(0, axis.extent); });
  for (const VectorAccess &vector : groupReads(builder.kernel, gathers)) {
    const Slot &slot = builder.kernel.slots[vector.slot];
    Values zeros(vector.width, builder.getConstant(slot.type, 0));
    Values elements = builder.when(isSafe ? Value() : allFit, zeros, [&] {
      return inner.read(slot, vector.address, vector.width, /*canChange=*/false);
    });
    for (auto [position, lane] : vector.members)
      define(gathers[position], elements[lane]);
  }
}

//===--- Memory ---===//

Values Scope::read(const Slot &slot, const Expr &address, int64_t width, bool canChange) {
  int64_t step = std::min<int64_t>(width, vectorBytes / getByteSize(slot.type));
  Expr start = floorDiv(slot.offset + address, step);
  Value index = emit(start - start.getConstantTerm());
  Values elements;
  for (int64_t part : llvm::seq(width / step))
    elements.append(builder.read(slot, index, start.getConstantTerm() + part, step, canChange));
  return elements;
}

void Scope::write(const Slot &slot, const Expr &address, ValueRange elements) {
  int64_t step = std::min<int64_t>(std::ssize(elements), vectorBytes / getByteSize(slot.type));
  Expr start = floorDiv(slot.offset + address, step);
  Value index = emit(start - start.getConstantTerm());
  for (int64_t part : llvm::seq(std::ssize(elements) / step))
    builder.write(slot, index, start.getConstantTerm() + part, elements.slice(part * step, step));
}

void Scope::emitStores(ArrayRef<Store> stores) {
  Values results = emit(getValues(stores));
  builder.when(isValid, [&] {
    for (const VectorAccess &vector : groupStores(builder.kernel, stores)) {
      Values elements(vector.width);
      for (auto [position, lane] : vector.members)
        elements[lane] = results[position];
      write(builder.kernel.slots[vector.slot], vector.address, elements);
    }
  });
}

void emitStores(llvm::MutableArrayRef<Scope> scopes, ArrayRef<Store> stores) {
  for (Scope &scope : scopes)
    scope.emit(getValues(stores));
  for (Scope &scope : scopes)
    scope.emitStores(stores);
}

} // namespace tenon::gpu
