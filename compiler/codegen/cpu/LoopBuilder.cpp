// Scopes, control flow and integer arithmetic for the CPU emitters.
#include "compiler/codegen/cpu/LoopBuilder.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/dialect/ScheduleOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
namespace LLVM = mlir::LLVM;

LoopBuilder::LoopBuilder(mlir::ImplicitLocOpBuilder &builder, FuncOp kernel,
                         ArrayRef<std::string> dims, const Target &target)
    : builder(builder), kernel(kernel), dims(dims),
      hasWideProducts(target.triple.isArch64Bit() && !target.triple.isWasm()),
      isOnFirmware(isFirmware(target.triple)) {
  mlir::Block *entry = builder.getBlock();
  frame = entry->getArgument(0);
  part = arith::ExtUIOp::create(builder, builder.getI64Type(), entry->getArgument(1));
  parts = arith::ExtUIOp::create(builder, builder.getI64Type(), entry->getArgument(2));
  scopes.push_back(std::make_unique<Scope>());
}

//===--- Hoisting ---===//

size_t LoopBuilder::getLevel(uint64_t mask) const {
  size_t level = scopes.size() - 1;
  while (level > 0 && !(scopes[level]->bound & mask))
    --level;
  return level;
}

size_t LoopBuilder::getLevel(const Expr &expr) const {
  size_t level = getLevel(expr.getIndexMask());
  expr.walk([&](const Atom &atom) {
    for (size_t inner = level + 1; atom.kind == Atom::Symbol && inner < scopes.size(); ++inner)
      if (scopes[inner]->captures.contains(atom.name))
        level = inner;
  });
  return level;
}

Value LoopBuilder::hoist(size_t level, llvm::function_ref<Value()> body) {
  auto firstInner = scopes.begin() + ptrdiff_t(level) + 1;
  SmallVector<std::unique_ptr<Scope>> inner(std::move_iterator(firstInner),
                                            std::move_iterator(scopes.end()));
  scopes.resize(level + 1);
  mlir::OpBuilder::InsertionGuard guard(builder);
  if (auto *opened = llvm::find_if(inner, [](auto &s) { return s->opener; }); opened != inner.end())
    builder.setInsertionPoint((*opened)->opener);
  Value result = body();
  llvm::move(inner, std::back_inserter(scopes));
  return result;
}

size_t LoopBuilder::getLevel(const ScalarOp &node) const {
  size_t level = scopes.size() - 1;
  while (level > 0 && !(scopes[level]->bound & node.mask) && !scopes[level]->isBarrier)
    --level;
  return level;
}

bool LoopBuilder::isPendingHere(const ScalarOp *node) const {
  return getLevel(*node) + 1 == scopes.size() && !scopes.back()->nodes.contains(node);
}

Value LoopBuilder::getOrEmit(const ScalarOp *node, llvm::function_ref<Value()> emitNode) {
  size_t level = getLevel(*node);
  if (Value known = scopes[level]->nodes.lookup(node))
    return known;
  Value value = hoist(level, emitNode);
  return scopes[level]->nodes[node] = value;
}

LaneSpan LoopBuilder::getLanes(uint64_t mask) const {
  for (const auto &scope : llvm::reverse(scopes))
    if (scope->bound & mask && scope->lanes.count > 1)
      return scope->lanes;
  return {};
}

//===--- Scalars ---===//

Value LoopBuilder::constant(int64_t value) { return emit(value); }

std::pair<Expr, Expr> LoopBuilder::peel(const Expr &expr) const {
  size_t level = getLevel(expr);
  std::vector<Term> terms;
  for (const Term &term : expr.getTerms())
    if (getLevel(Expr::sum({term}, 0)) == level)
      terms.push_back(term);
  Expr inner = Expr::sum(std::move(terms), 0);
  return {inner, expr - inner};
}

static bool fitsWord(const Expr &expr) {
  return provablyLessEqual(INT32_MIN, expr) && provablyLessEqual(expr, INT32_MAX);
}

Value LoopBuilder::emit(const Expr &expr) { return emit(expr, /*isWord=*/false); }

Value LoopBuilder::emit(const Expr &expr, bool isWord) {
  size_t level = getLevel(expr);
  auto &cache = isWord ? scopes[level]->words : scopes[level]->exprs;
  if (auto known = cache.find(expr); known != cache.end())
    return known->second;
  Value value = hoist(level, [&] { return emitUncached(expr, isWord); });
  return cache[expr] = value;
}

Value LoopBuilder::emitUncached(const Expr &expr, bool isWord) {
  if (std::optional<int64_t> number = expr.getConstant())
    return arith::ConstantIntOp::create(builder, isWord ? int32_t(*number) : *number,
                                        isWord ? 32 : 64);
  if (const Atom *atom = expr.getAtom()) {
    // Sums and products wrap alike at any width, but a quotient or a bound needs its whole
    // operands.
    bool takesWords = isOnFirmware && atom->kind != Atom::Symbol && atom->kind != Atom::Index &&
                      fitsWord(atom->lhs) && fitsWord(atom->rhs);
    if (isWord == takesWords)
      return emitAtom(*atom, isWord);
    Value other = emit(expr, takesWords);
    return isWord ? builder.createOrFold<arith::TruncIOp>(builder.getI32Type(), other)
                  : builder.createOrFold<arith::ExtSIOp>(builder.getI64Type(), other);
  }
  auto [inner, outer] = peel(expr);
  if (outer == 0 && inner.getTerms().size() > 1)
    inner = Expr::sum({inner.getTerms().back()}, 0);
  // Each operand is named first: C++ leaves the order of arguments open, and objects must not vary.
  if (inner != expr) {
    Value rest = emit(expr - inner, isWord);
    return arith::AddIOp::create(builder, rest, emit(inner, isWord));
  }
  Term term = expr.getTerms()[0];
  auto *innermost = llvm::max_element(term.atoms, [&](const AtomRef &a, const AtomRef &b) {
    return getLevel(Expr(a)) < getLevel(Expr(b));
  });
  Value factor = emit(Expr(*innermost), isWord);
  term.atoms.erase(innermost);
  return arith::MulIOp::create(builder, factor, emit(Expr::sum({term}, 0), isWord));
}

Value LoopBuilder::emitAtom(const Atom &atom, bool isWord) {
  if (atom.kind == Atom::Index)
    return scopes.back()->index;
  if (atom.kind == Atom::Symbol) {
    if (Value captured = scopes.back()->captures.lookup(atom.name))
      return captured;
    mlir::Type pointer = frame.getType(), i64 = builder.getI64Type();
    Value values = LLVM::LoadOp::create(builder, pointer, getFrameCell(DimsCell));
    LLVM::GEPArg position = int32_t(llvm::find(dims, atom.name) - dims.begin());
    return LLVM::LoadOp::create(builder, i64,
                                LLVM::GEPOp::create(builder, pointer, i64, values, position));
  }
  Value lhs = emit(atom.lhs, isWord);
  Value rhs = emit(atom.kind == Atom::FloorDiv ? max(atom.rhs, 1) : atom.rhs, isWord);
  if (atom.kind == Atom::Min)
    return arith::MinSIOp::create(builder, lhs, rhs);
  if (atom.kind == Atom::Max)
    return arith::MaxSIOp::create(builder, lhs, rhs);
  bool isRepeated = !atom.rhs.isConstant() && atom.lhs.getIndexMask() && !atom.rhs.getIndexMask();
  auto divide = [&](Value dividend) -> Value {
    if (isRepeated && hasWideProducts)
      return divideByReciprocal(dividend, max(atom.rhs, 1));
    return arith::DivUIOp::create(builder, dividend, rhs);
  };
  if (provablyNonNegative(atom.lhs))
    return divide(lhs);
  // A negative x rounds down as ~(~x / d).
  Value sign = arith::ShRSIOp::create(builder, lhs, emit(isWord ? 31 : 63, isWord));
  return arith::XOrIOp::create(builder, divide(arith::XOrIOp::create(builder, lhs, sign)), sign);
}

/// The high half of the product with (2^64 - 1) / divisor is the quotient, or one less.
Value LoopBuilder::divideByReciprocal(Value dividend, const Expr &divisor) {
  Value value = emit(divisor);
  size_t level = getLevel(divisor);
  Value &reciprocal = scopes[level]->reciprocals[divisor];
  if (!reciprocal)
    reciprocal = hoist(level, [&] { return arith::DivUIOp::create(builder, constant(-1), value); });
  Value guess = arith::MulUIExtendedOp::create(builder, dividend, reciprocal).getHigh();
  Value rest =
      arith::SubIOp::create(builder, dividend, arith::MulIOp::create(builder, guess, value));
  Value isShort = arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, rest, value);
  return arith::AddIOp::create(builder, guess,
                               arith::ExtUIOp::create(builder, guess.getType(), isShort));
}

ElementType LoopBuilder::getElementType(unsigned slot) const {
  auto added = addedSlots.find(slot);
  return added != addedSlots.end() ? added->second : getSlotType(kernel, slot).getElementType();
}

Value LoopBuilder::getFrameCell(unsigned cell) {
  return LLVM::GEPOp::create(builder, frame.getType(), builder.getI64Type(), frame,
                             LLVM::GEPArg(int32_t(cell)));
}

Value LoopBuilder::getPointer(unsigned slot, const Expr &address) {
  size_t level = getLevel(address);
  auto &known = scopes[level]->pointers[slot];
  if (auto found = known.find(address); found != known.end())
    return found->second;
  Value pointer = hoist(level, [&]() -> Value {
    if (address == 0)
      return LLVM::LoadOp::create(builder, frame.getType(), getFrameCell(FirstSlotCell + slot));
    // The constant goes last, where it becomes an instruction's displacement.
    Expr step = address.getConstantTerm() != 0 ? address.getConstantTerm() : peel(address).first;
    Value base = getPointer(slot, address - step);
    return LLVM::GEPOp::create(builder, frame.getType(),
                               getMemoryType(builder.getContext(), getElementType(slot)), base,
                               ValueRange{emitPosition(step)});
  });
  return scopes[level]->pointers[slot][address] = pointer;
}

Value LoopBuilder::allocate(int64_t bytes) {
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(frame.getParentBlock());
  Value size = arith::ConstantIntOp::create(builder, bytes, 64);
  return LLVM::AllocaOp::create(builder, frame.getType(), builder.getI8Type(), size,
                                /*alignment=*/isOnFirmware ? 8 : 64);
}

unsigned LoopBuilder::addSlot(ElementType type, int64_t count) {
  unsigned slot = kernel.getNumArguments() + kernel.getNumResults() + addedSlots.size();
  addedSlots[slot] = type;
  scopes.front()->pointers[slot][0] = allocate(count * getByteSize(type));
  return slot;
}

unsigned LoopBuilder::addScratchSlot(ElementType type, int64_t offset) {
  unsigned scratch = kernel.getNumArguments() + kernel.getNumResults();
  unsigned slot = scratch + addedSlots.size();
  addedSlots[slot] = type;
  scopes.front()->pointers[slot][0] = hoist(0, [&] {
    Value base =
        LLVM::LoadOp::create(builder, frame.getType(), getFrameCell(FirstSlotCell + scratch));
    return getCell(base, builder.getI8Type(), offset);
  });
  return slot;
}

Value LoopBuilder::getCell(Value array, mlir::Type type, const Expr &position) {
  return LLVM::GEPOp::create(builder, array.getType(), type, array,
                             ValueRange{emitPosition(position)});
}

Expr LoopBuilder::capture(Value value) {
  std::string name;
  do
    name = "#" + std::to_string(captureCount++);
  while (llvm::is_contained(dims, name));
  scopes.back()->captures[name] = value;
  return Expr::symbol(name);
}

std::pair<Expr, Expr> LoopBuilder::getShare(const Expr &count) {
  if (isOnFirmware)
    return {0, count};
  Expr number = capture(part), total = capture(parts);
  auto getStart = [&](const Expr &share) {
    Value scaled = emit(count * share);
    return capture(arith::DivUIOp::create(builder, scaled, emit(total)));
  };
  Expr begin = getStart(number);
  return {begin, getStart(number + 1)};
}

//===--- Control flow ---===//

void LoopBuilder::enter(Scope scope, Body body) {
  scopes.push_back(std::make_unique<Scope>(std::move(scope)));
  body();
  scopes.pop_back();
}

LoopBuilder::Values LoopBuilder::loop(unsigned id, const Expr &begin, const Expr &end, int64_t step,
                                      ValueRange values,
                                      llvm::function_ref<Values(ValueRange)> body, unsigned lanes) {
  Values results(values);
  if (provablyLessEqual(end, begin))
    return results;
  if (provablyLess(begin, end) && provablyLessEqual(end, begin + step)) {
    bind(id, emit(begin), [&] { results = body(values); }, {.count = lanes});
    return results;
  }
  // A broadcast can have more elements than memory has bytes.
  bool isWord = isOnFirmware && !provablyLess(INT32_MAX - step, end);
  Value first = emit(begin, isWord), limit = emit(end, isWord);
  auto op = scf::ForOp::create(builder, first, limit, emit(step, isWord), values,
                               [](mlir::OpBuilder &, Location, Value, ValueRange) {});
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.getBody());
  Value index = op.getInductionVar();
  if (isWord)
    index = arith::ExtSIOp::create(builder, builder.getI64Type(), index);
  enter({.opener = op, .bound = maskOf(id), .index = index, .lanes = {id, lanes}},
        [&] { scf::YieldOp::create(builder, body(op.getRegionIterArgs())); });
  return op.getResults();
}

void LoopBuilder::loop(unsigned id, const Expr &begin, const Expr &end, Body body) {
  loop(id, begin, end, 1, {}, [&](ValueRange) {
    body();
    return Values();
  });
}

LoopBuilder::Values LoopBuilder::nest(ArrayRef<Loop> loops, int64_t step, ValueRange values,
                                      llvm::function_ref<Values(ValueRange)> body) {
  if (loops.empty())
    return body(values);
  return loop(loops[0].id, 0, loops[0].extent, loops.size() == 1 ? step : 1, values,
              [&](ValueRange carried) { return nest(loops.drop_front(), step, carried, body); });
}

namespace {

/// A loop of the nest, or one over blocks of such a loop's iterations.
struct SumLevel {
  Loop loop;
  int64_t step;
  /// The step of the level around it, if that has the same loop.
  int64_t span = 0;
  /// Whether each iteration sums from zero, and only then joins the others.
  bool restarts = false;
};

/// Outermost first.
SmallVector<SumLevel> planSums(ArrayRef<Loop> loops, int64_t step, int64_t blockSteps) {
  SmallVector<SumLevel> levels;
  int64_t chain = 1;
  for (const Loop &loop : llvm::reverse(loops)) {
    SumLevel level{loop, std::exchange(step, 1)};
    for (bool hasBlocks = false;; hasBlocks = true) {
      std::optional<int64_t> count = ceilDiv(loop.extent, level.step).getConstant();
      auto fits = [&] { return count && *count <= 2 * blockSteps / chain; };
      if (!fits() && chain > blockSteps / 4)
        std::tie(level.restarts, chain) = std::pair(true, 1);
      // One level of blocks has to do for a length that is not known.
      if (fits() || (!count && hasBlocks)) {
        chain = fits() ? chain * std::max<int64_t>(*count, 1) : 2 * blockSteps;
        break;
      }
      int64_t length = blockSteps / chain;
      if (count)
        length = llvm::divideCeilSigned(*count, llvm::divideCeilSigned(*count, length));
      level.span = level.step * length;
      levels.push_back(level);
      level = {loop, level.span, 0, /*restarts=*/true};
      chain = 1;
    }
    levels.push_back(level);
  }
  std::ranges::reverse(levels);
  return levels;
}

} // namespace

LoopBuilder::Values LoopBuilder::sumInBlocks(ArrayRef<Loop> loops, int64_t step, int64_t blockSteps,
                                             ValueRange zeros,
                                             llvm::function_ref<Values(ValueRange)> body,
                                             unsigned lanes) {
  auto emitLevels = [&](auto &self, ArrayRef<SumLevel> levels, ValueRange sums) -> Values {
    if (levels.empty())
      return body(sums);
    const SumLevel &level = levels.consume_front();
    Expr begin = 0, end = level.loop.extent;
    if (level.span) {
      begin = capture(emit(Expr::keptIndex(level.loop.id, end)));
      end = exactDiv(end, level.span) ? begin + level.span : min(begin + level.span, end);
    }
    auto emitStep = [&](ValueRange carried) {
      Values inner = self(self, levels, level.restarts ? zeros : carried);
      for (auto [sum, before] : llvm::zip(inner, level.restarts ? carried : ValueRange()))
        sum = arith::AddFOp::create(builder, before, sum);
      return inner;
    };
    return loop(level.loop.id, begin, end, level.step, sums, emitStep, levels.empty() ? lanes : 1);
  };
  return emitLevels(emitLevels, planSums(loops, step, blockSteps), zeros);
}

void LoopBuilder::bind(unsigned id, Value value, Body body, LaneSpan lanes) {
  lanes.id = id;
  enter({.bound = maskOf(id), .index = value, .lanes = std::move(lanes)}, body);
}

void LoopBuilder::bindPartial(unsigned id, const Expr &begin, const Expr &limit, unsigned count,
                              Body body) {
  if (std::optional<int64_t> known = (limit - begin).getConstant())
    return bind(id, emit(begin), body, {.count = unsigned(*known)});
  auto type = mlir::VectorType::get(count, builder.getI32Type());
  Value active = emit(limit - begin);
  Value narrow = arith::TruncIOp::create(builder, builder.getI32Type(), active);
  Value numbers = arith::ConstantOp::create(
      builder, builder.getI32VectorAttr(llvm::to_vector(llvm::seq(int32_t(count)))));
  Value mask = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, numbers,
                                     mlir::vector::BroadcastOp::create(builder, type, narrow));
  bind(id, emit(begin), body, {.count = count, .mask = mask, .active = active, .limit = limit});
}

Value LoopBuilder::emitNonNegative(ShapeRef conditions) {
  if (isOnFirmware && llvm::all_of(conditions, fitsWord)) {
    Value signs = emitPosition(conditions[0]);
    for (const Expr &condition : conditions.drop_front())
      signs = arith::OrIOp::create(builder, signs, emitPosition(condition));
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, signs, emitPosition(0));
  }
  Expr smallest = conditions[0];
  for (const Expr &condition : conditions.drop_front())
    smallest = min(smallest, condition);
  Value value = emit(smallest);
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, value, constant(0));
}

void LoopBuilder::when(ShapeRef conditions, Body body, bool isBarrier) {
  if (llvm::any_of(conditions, [](const Expr &condition) { return provablyLess(condition, 0); }))
    return;
  if (llvm::all_of(conditions, provablyNonNegative))
    return enter({.isBarrier = isBarrier}, body);
  auto op = scf::IfOp::create(builder, emitNonNegative(conditions), /*withElseRegion=*/false);
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op.thenYield());
  enter({.opener = op, .isBarrier = isBarrier}, body);
}

LoopBuilder::Values LoopBuilder::branch(Value condition, llvm::function_ref<Values()> then,
                                        llvm::function_ref<Values()> otherwise) {
  // The result types are known only once a branch is built, so the bodies move to a second op.
  auto draft = scf::IfOp::create(builder, mlir::TypeRange(), condition, true, true);
  Values results;
  for (auto [region, body] : llvm::zip(draft->getRegions(), std::array{then, otherwise})) {
    builder.setInsertionPointToStart(&region.front());
    enter({.opener = draft}, [&] { scf::YieldOp::create(builder, results = body()); });
  }
  builder.setInsertionPointAfter(draft);
  auto op = scf::IfOp::create(builder, ValueRange(results).getTypes(), condition, false, false);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op.getResults();
}

} // namespace tenon
