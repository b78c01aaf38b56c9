// The forms of a tile's step, from plain multiply-adds to dot products of bytes.
#include "compiler/codegen/cpu/Products.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/math/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {

namespace arith = mlir::arith;
using Values = LoopBuilder::Values;

ProductEmitter::ProductEmitter(LoopBuilder &loops, NodeEmitter &nodes, Operation *contraction,
                               const Target &target)
    : laneDepth(getLaneDepth(contraction)),
      lanes(target.vectorBytes /
            getByteSize(getComputeType(elementTypeOf(contraction->getResult(0))))),
      instructions(loops.builder, target), loops(loops), builder(loops.builder), nodes(nodes),
      target(target), lhsType(elementTypeOf(contraction->getOperand(0))),
      rhsType(elementTypeOf(contraction->getOperand(1))),
      sumType(elementTypeOf(contraction->getResult(0))), form(chooseForm(contraction)) {}

ProductEmitter::Form ProductEmitter::chooseForm(Operation *contraction) const {
  if (laneDepth == 1)
    return Single;
  switch (lhsType) {
  case ElementType::BF16:
    return target.hasBf16Dots ? Bf16Dots : SplitBf16;
  case ElementType::I16:
    return Pairs;
  case ElementType::I8:
    return SignedDots;
  default:
    if (target.hasUnsignedDots)
      return UnsignedDots;
    return target.hasBytePairs && ShortSums::find(contraction) ? BytePairs : SplitBytes;
  }
}

void ProductEmitter::describe(MatrixSizes &sizes) const {
  sizes.lhsBytes = getByteSize(lhsType) * laneDepth;
  sizes.rhsBytes = getByteSize(rhsType) * laneDepth;
  bool isFused = form == UnsignedDots || form == SignedDots || form == Bf16Dots ||
                 (target.hasFma && isFloat(sumType));
  bool isSplit = form == SplitBytes || form == SplitBf16;
  // One for the left-hand side, one for a product that is not added at once, and more for a mask
  // and the halves that wait their turn.
  sizes.spareRegisters = 1 + !isFused + (isSplit ? 2 : 0);
  // Each lane is then a general register, and so is each row's address.
  if (target.integerRegisters && !isFloat(sumType)) {
    constexpr unsigned forFactorsAndLoop = 8;
    sizes.maxRows = std::max((target.integerRegisters - forFactorsAndLoop) / (lanes + 1), 1U);
    sizes.maxVectors = 1;
  }
  // The offsets of short sums take room on the stack for each vector.
  if (form == BytePairs)
    sizes.maxVectors = 2;
}

Value ProductEmitter::loadSingle(const Access &access, const Substitution &shift) {
  Value value = nodes.memory.load(access.slot, substitute(access.address, shift));
  if (ElementType type = loops.getElementType(access.slot);
      getComputeType(type) != getComputeType(sumType))
    value = emitFunction(builder, target, Function::Cast, value, type, sumType);
  return nodes.memory.widen(value, lanes);
}

Value ProductEmitter::loadRow(const Factors &factors, size_t row, const Substitution &shift) {
  ArrayRef<Access> lane = ArrayRef(factors.lhs).slice(row * laneDepth, laneDepth);
  if (form == Single)
    return loadSingle(lane[0], shift);
  auto getAddress = [&](unsigned step) { return substitute(lane[step].address, shift); };
  bool isContiguous = llvm::all_of(llvm::seq(laneDepth), [&](int64_t step) {
    return lane[step].address == lane[0].address + step;
  });
  Value bits;
  if (isContiguous) {
    bits = mlir::LLVM::LoadOp::create(builder, builder.getI32Type(),
                                      loops.getPointer(lane[0].slot, getAddress(0)),
                                      getByteSize(lhsType));
  } else {
    bits = nodes.memory.assemble(laneDepth, [&](unsigned step) {
      return nodes.memory.loadScalar(lane[step].slot, getAddress(step));
    });
    bits = instructions.reinterpret(bits, builder.getI32Type());
  }
  return nodes.memory.splat(bits, lanes);
}

Value ProductEmitter::loadVector(const Access &access, const Substitution &shift) {
  if (form == Single)
    return loadSingle(access, shift);
  // Panels are whole, so there is a full vector to read at the edge too.
  auto type =
      mlir::VectorType::get(lanes * laneDepth, getMemoryType(builder.getContext(), rhsType));
  Value vector = mlir::LLVM::LoadOp::create(
      builder, type, loops.getPointer(access.slot, substitute(access.address, shift)),
      getByteSize(rhsType));
  if (form == Pairs)
    vector = arith::ExtSIOp::create(builder, type.clone(builder.getI16Type()), vector);
  return instructions.reinterpret(vector, builder.getI32Type());
}

Value ProductEmitter::getHalf(Value factor, unsigned half, bool isLeft) {
  if (form == SplitBf16)
    return instructions.getBf16(factor, half);
  if (form != SplitBytes)
    return factor;
  scalar::Lanes words{&builder, &target, instructions.reinterpret(factor, builder.getI16Type()),
                      /*isUnsigned=*/isLeft};
  return ((half == 0 ? words << 8 : words) >> 8).value;
}

Value ProductEmitter::multiplyAdd(Value left, Value right, Value sum) {
  switch (form) {
  case Single:
  case SplitBf16:
    return nodes.multiplyAdd(sumType, left, right, sum);
  case UnsignedDots:
    return instructions.addUnsignedByteProducts(sum, left, right);
  case SignedDots:
    return instructions.addSignedByteProducts(sum, left, right);
  case Bf16Dots:
    return instructions.addBf16Products(sum, left, right);
  case Pairs:
    return arith::AddIOp::create(builder, sum, instructions.multiplyPairs(left, right));
  // These take more registers, and would spill if LLVM regrouped them.
  case SplitBytes:
    return instructions.pin(
        arith::AddIOp::create(builder, sum, instructions.multiplyPairs(left, right)));
  case BytePairs:
    return instructions.pin(arith::AddIOp::create(
        builder, sum, instructions.addHalves(instructions.multiplyBytePairs(left, right))));
  }
  llvm_unreachable("every form has a case");
}

Values ProductEmitter::emitStep(const Factors &factors, const Substitution &shift,
                                ValueRange sums) {
  Values updated(sums);
  for (unsigned half : llvm::seq(form == SplitBytes || form == SplitBf16 ? 2 : 1)) {
    Values vectors = llvm::map_to_vector(factors.rhs, [&](const Access &access) {
      return getHalf(loadVector(access, shift), half, /*isLeft=*/false);
    });
    Value *sum = updated.begin();
    for (size_t row : llvm::seq(getRowCount(factors))) {
      Value factor = getHalf(loadRow(factors, row, shift), half, /*isLeft=*/true);
      for (Value vector : vectors) {
        *sum = multiplyAdd(factor, vector, *sum);
        ++sum;
      }
    }
  }
  return updated;
}

} // namespace tenon
