// Variables are cells on the stack, and control flow is scf ops that carry no values.
#include "compiler/codegen/cpu/Procedure.h"

#include "compiler/codegen/ScalarFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace scf = mlir::scf;
namespace vector = mlir::vector;
namespace LLVM = mlir::LLVM;

//===--- Memory ---===//

Variable::Variable(Lanes initial) : like(initial) {
  mlir::ImplicitLocOpBuilder &builder = *initial.builder;
  {
    mlir::OpBuilder::InsertionGuard guard(builder);
    auto function = builder.getBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
    builder.setInsertionPointToStart(&function.front());
    cell = LLVM::AllocaOp::create(builder, LLVM::LLVMPointerType::get(builder.getContext()),
                                  initial.value.getType(),
                                  mlir::arith::ConstantIntOp::create(builder, 1, 32));
  }
  *this = initial;
}

Lanes Variable::operator*() const {
  return like.with(LLVM::LoadOp::create(*like.builder, like.value.getType(), cell));
}

Variable &Variable::operator=(Lanes value) {
  assert(value.value.getType() == like.value.getType());
  LLVM::StoreOp::create(*like.builder, value.value, cell);
  return *this;
}

Array Array::from(Lanes position) const {
  Value start = pointer.value;
  return {pointer.with(LLVM::GEPOp::create(*pointer.builder, start.getType(), element, start,
                                           ValueRange{position.value})),
          element};
}

Lanes Array::load(Lanes position, unsigned lanes) const {
  mlir::Type type = lanes == 1 ? element : mlir::VectorType::get(lanes, element);
  return pointer.with(LLVM::LoadOp::create(*pointer.builder, type, from(position).pointer.value,
                                           element.getIntOrFloatBitWidth() / 8));
}

void Array::store(Lanes position, Lanes value) const {
  assert(value.getElementType() == element);
  LLVM::StoreOp::create(*pointer.builder, value.value, from(position).pointer.value,
                        element.getIntOrFloatBitWidth() / 8);
}

void Procedure::outside(Body body) {
  mlir::OpBuilder::InsertionGuard guard(builder);
  if (builder.getBlock() != entry)
    builder.setInsertionPoint(entry->findAncestorOpInBlock(*builder.getBlock()->getParentOp()));
  body();
}

Lanes Procedure::number(const Expr &expr) {
  Value value;
  outside([&] { value = loops.emit(expr); });
  return wrap(value);
}

std::pair<Lanes, Lanes> Procedure::getShare(const Expr &count) {
  std::pair<Expr, Expr> share;
  outside([&] { share = loops.getShare(count); });
  return {number(share.first), number(share.second)};
}

Array Procedure::getSlot(unsigned slot) {
  Value pointer;
  outside([&] { pointer = loops.getPointer(slot, 0); });
  return {wrap(pointer), getMemoryType(builder.getContext(), loops.getElementType(slot))};
}

Array Procedure::getScratch(unsigned slots) {
  Value pointer;
  outside([&] { pointer = loops.getPointer(slots, 0); });
  return {wrap(pointer), builder.getI8Type()};
}

Array Procedure::allocate(ElementType type, int64_t count) {
  return {wrap(loops.allocate(count * getByteSize(type))),
          getMemoryType(builder.getContext(), type)};
}

Array Procedure::view(const Array &bytes, const Expr &offset, ElementType type) {
  return {bytes.from(number(offset)).pointer, getMemoryType(builder.getContext(), type)};
}

unsigned Procedure::chooseLanes(unsigned bytes, const Expr &length) const {
  uint64_t most = llvm::bit_floor(uint64_t(length.getConstant().value_or(INT64_MAX)));
  return std::clamp<uint64_t>(std::min<uint64_t>(target.vectorBytes / bytes, most), 4, 16);
}

//===--- Control flow ---===//

void Procedure::forEach(Lanes begin, Lanes end, int64_t step,
                        llvm::function_ref<void(Lanes)> body) {
  auto loop = scf::ForOp::create(builder, begin.value, end.value, number(step).value);
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  body(wrap(loop.getInductionVar()));
}

void Procedure::sweep(Lanes count, unsigned lanes, llvm::function_ref<void(Lanes, unsigned)> body) {
  Lanes whole = count & -int64_t(lanes);
  forEach(number(0), whole, lanes, [&](Lanes position) { body(position, lanes); });
  forEach(whole, count, 1, [&](Lanes position) { body(position, 1); });
}

void Procedure::forEachBit(Lanes bits, llvm::function_ref<void(Lanes)> body) {
  Variable rest = bits;
  repeatWhile([&] { return *rest != 0; },
              [&] {
                Lanes all = *rest;
                rest = all & (all - 1);
                body(findLowestBit(all).asSigned());
              });
}

void Procedure::repeatWhile(llvm::function_ref<Lanes()> condition, Body body) {
  auto loop = scf::WhileOp::create(builder, mlir::TypeRange(), ValueRange());
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&loop.getBefore());
  scf::ConditionOp::create(builder, condition().value, ValueRange());
  builder.createBlock(&loop.getAfter());
  body();
  scf::YieldOp::create(builder);
}

void Procedure::when(Lanes condition, Body then, Body otherwise) {
  if (std::optional<llvm::APInt> known = condition.getIntegerConstant()) {
    if (Body taken = known->isZero() ? otherwise : then)
      taken();
    return;
  }
  auto branch = scf::IfOp::create(builder, condition.value, /*withElseRegion=*/bool(otherwise));
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(branch.thenYield());
  then();
  if (otherwise) {
    builder.setInsertionPoint(branch.elseYield());
    otherwise();
  }
}

//===--- Across lanes ---===//

unsigned countLanes(Lanes x) {
  auto type = dyn_cast<mlir::VectorType>(x.value.getType());
  return type ? type.getNumElements() : 1;
}

Lanes repeat(Lanes scalar, unsigned lanes) {
  if (lanes == 1)
    return scalar;
  return scalar.with(vector::BroadcastOp::create(
      *scalar.builder, mlir::VectorType::get(lanes, scalar.value.getType()), scalar.value));
}

Lanes countFrom(Lanes first, unsigned lanes) {
  Lanes start = repeat(first.toInteger(32), lanes);
  if (lanes == 1)
    return start;
  auto steps = first.builder->getI32VectorAttr(llvm::to_vector(llvm::seq(int32_t(lanes))));
  return start + start.with(mlir::arith::ConstantOp::create(*first.builder, steps));
}

Lanes getLane(Lanes vector, unsigned lane) {
  return vector.with(vector::ExtractOp::create(*vector.builder, vector.value, int64_t(lane)));
}

Lanes shuffle(Lanes a, Lanes b, llvm::function_ref<int64_t(int64_t)> source) {
  auto sources = llvm::map_to_vector(llvm::seq<int64_t>(countLanes(a)), source);
  return a.with(vector::ShuffleOp::create(*a.builder, a.value, b.value, sources));
}

Lanes foldLanes(Lanes vector, llvm::function_ref<Lanes(Lanes, Lanes)> combine) {
  for (int64_t half = countLanes(vector) / 2; half > 0; half /= 2)
    vector = combine(vector, shuffle(vector, vector, [&](int64_t lane) { return lane ^ half; }));
  return getLane(vector, 0);
}

Lanes toBits(Lanes condition) {
  mlir::Type type = condition.builder->getIntegerType(countLanes(condition));
  return condition.with(LLVM::BitcastOp::create(*condition.builder, type, condition.value))
      .asUnsigned()
      .toInteger(64, /*isResultUnsigned=*/true);
}

Lanes findLowestBit(Lanes bits) {
  return bits.with(LLVM::CountTrailingZerosOp::create(*bits.builder, bits.value.getType(),
                                                      bits.value, /*is_zero_poison=*/true));
}

} // namespace tenon
