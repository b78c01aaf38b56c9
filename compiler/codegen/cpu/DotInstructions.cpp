// One small function for each instruction. Those that few CPUs have come with an emulation, so
// that tests can run all the code around them anywhere.
#include "compiler/codegen/cpu/DotInstructions.h"

#include "compiler/codegen/math/Lanes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

using mlir::Value;
using mlir::VectorType;
using scalar::Lanes;

static int64_t getBitCount(Value vector) {
  auto type = llvm::cast<VectorType>(vector.getType());
  return type.getNumElements() * type.getElementTypeBitWidth();
}

Value DotInstructions::reinterpret(Value vector, mlir::Type element) {
  auto type = VectorType::get(getBitCount(vector) / element.getIntOrFloatBitWidth(), element);
  return builder.createOrFold<mlir::vector::BitCastOp>(type, vector);
}

Value DotInstructions::call(llvm::function_ref<std::string(unsigned)> getName,
                            mlir::Type resultElement, mlir::ValueRange operands) {
  int64_t bits = getBitCount(operands[0]), count = bits / resultElement.getIntOrFloatBitWidth();
  if (bits <= 8 * int64_t(target.integerVectorBytes))
    return mlir::LLVM::CallIntrinsicOp::create(builder, VectorType::get(count, resultElement),
                                               builder.getStringAttr(getName(bits)), operands)
        .getResult(0);
  auto callOnHalf = [&](int64_t half) {
    auto halves = llvm::map_to_vector(operands, [&](Value operand) -> Value {
      int64_t length = llvm::cast<VectorType>(operand.getType()).getNumElements() / 2;
      return mlir::vector::ShuffleOp::create(
          builder, operand, operand,
          llvm::to_vector(llvm::seq(half * length, (half + 1) * length)));
    });
    return call(getName, resultElement, halves);
  };
  Value low = callOnHalf(0), high = callOnHalf(1);
  return mlir::vector::ShuffleOp::create(builder, low, high, llvm::to_vector(llvm::seq(count)));
}

Value DotInstructions::emulateByteProducts(Value sums, Value a, Value b, bool isUnsigned) {
  Lanes total{&builder, &target, sums};
  for (int shift : {24, 16, 8, 0}) {
    Lanes left = (total.with(a).asUnsigned(isUnsigned) << shift) >> 24;
    Lanes right = (total.with(b) << shift) >> 24;
    total = total + left.asSigned() * right;
  }
  return total.value;
}

Value DotInstructions::addUnsignedByteProducts(Value sums, Value a, Value b) {
  if (target.emulatesDots)
    return emulateByteProducts(sums, a, b, /*isUnsigned=*/true);
  // The same intrinsic selects the VEX form on a CPU that has only AVX-VNNI.
  Value left = reinterpret(a, builder.getI8Type()), right = reinterpret(b, builder.getI8Type());
  return call([](unsigned bits) { return "llvm.x86.avx512.vpdpbusd." + std::to_string(bits); },
              builder.getI32Type(), {sums, left, right});
}

Value DotInstructions::addSignedByteProducts(Value sums, Value a, Value b) {
  if (target.emulatesDots)
    return emulateByteProducts(sums, a, b, /*isUnsigned=*/false);
  Value left = reinterpret(a, builder.getI8Type()), right = reinterpret(b, builder.getI8Type());
  return call([](unsigned) { return "llvm.aarch64.neon.sdot"; }, builder.getI32Type(),
              {sums, left, right});
}

Value DotInstructions::getBf16(Value x, unsigned position) {
  Lanes bits{&builder, &target, x};
  return (position == 0 ? bits << 16 : bits & -0x10000).asFloat().value;
}

Value DotInstructions::addBf16Products(Value sums, Value a, Value b) {
  if (target.emulatesDots) {
    // As Intel defines it, but for subnormal numbers, which the instruction takes as 0.
    for (unsigned position : {1, 0}) {
      Value left = getBf16(a, position), right = getBf16(b, position);
      sums = mlir::vector::FMAOp::create(builder, left, right, sums);
    }
    return sums;
  }
  Value left = reinterpret(a, builder.getBF16Type()), right = reinterpret(b, builder.getBF16Type());
  auto getName = [&](unsigned bits) {
    return target.triple.isX86() ? "llvm.x86.avx512bf16.dpbf16ps." + std::to_string(bits)
                                 : "llvm.aarch64.neon.bfdot";
  };
  return call(getName, builder.getF32Type(), {sums, left, right});
}

Value DotInstructions::multiplyPairs(Value a, Value b) {
  Value left = reinterpret(a, builder.getI16Type()), right = reinterpret(b, builder.getI16Type());
  auto getName = [](unsigned bits) {
    return bits == 512   ? "llvm.x86.avx512.pmaddw.d.512"
           : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                         : "llvm.x86.sse2.pmadd.wd";
  };
  return call(getName, builder.getI32Type(), {left, right});
}

Value DotInstructions::multiplyBytePairs(Value a, Value b) {
  Value left = reinterpret(a, builder.getI8Type()), right = reinterpret(b, builder.getI8Type());
  auto getName = [](unsigned bits) {
    return bits == 512   ? "llvm.x86.avx512.pmaddubs.w.512"
           : bits == 256 ? "llvm.x86.avx2.pmadd.ub.sw"
                         : "llvm.x86.ssse3.pmadd.ub.sw.128";
  };
  return call(getName, builder.getI16Type(), {left, right});
}

Value DotInstructions::pin(Value x) {
  if (getBitCount(x) > 8 * int64_t(target.integerVectorBytes))
    return x;
  return mlir::LLVM::InlineAsmOp::create(
             builder, x.getType(), x, "", "=v,0", /*has_side_effects=*/true,
             /*is_align_stack=*/false, mlir::LLVM::TailCallKind::None, nullptr, nullptr)
      .getResult(0);
}

Value DotInstructions::addHalves(Value x) {
  Lanes halves{&builder, &target, reinterpret(x, builder.getI16Type())};
  return multiplyPairs(halves.value, halves.splatInteger(1).value);
}

} // namespace tenon
