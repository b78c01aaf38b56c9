// The instructions of each micro-kernel, from plain multiply-adds to dot products of bytes.
#include "compiler/codegen/cpu/MicroKernels.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/math/Lanes.h"
#include "compiler/dialect/IndexMaps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using enum Instruction;
using mlir::VectorType;
using Values = LoopBuilder::Values;

//===--- Instructions ---===//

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
  scalar::Lanes total{&builder, &target, sums};
  for (int shift : {24, 16, 8, 0}) {
    scalar::Lanes left = (total.with(a).asUnsigned(isUnsigned) << shift) >> 24;
    scalar::Lanes right = (total.with(b) << shift) >> 24;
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
  scalar::Lanes bits{&builder, &target, x};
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
             builder, x.getType(), x, "", target.triple.isAArch64() ? "=w,0" : "=v,0",
             /*has_side_effects=*/true,
             /*is_align_stack=*/false, mlir::LLVM::TailCallKind::None, nullptr, nullptr)
      .getResult(0);
}

Value DotInstructions::addHalves(Value x) {
  scalar::Lanes halves{&builder, &target, reinterpret(x, builder.getI16Type())};
  return multiplyPairs(halves.value, halves.splatInteger(1).value);
}

//===--- Steps ---===//

ProductEmitter::ProductEmitter(LoopBuilder &loops, NodeEmitter &nodes, ContractOp contraction,
                               MicroKernelAttr kernel, const Target &target)
    : laneDepth(contraction.getEncoding().getLaneDepth()), lanes(kernel.getLanes()),
      instructions(loops.builder, target), loops(loops), builder(loops.builder), nodes(nodes),
      target(target), lhsType(elementTypeOf(contraction.getLhs())),
      rhsType(elementTypeOf(contraction.getRhs())), sumType(elementTypeOf(contraction)),
      form(kernel.getInstruction()) {}

Value ProductEmitter::loadSingle(const Access &access, const Substitution &shift) {
  Value value = nodes.memory.load(access.slot, substitute(access.address, shift));
  if (ElementType type = loops.getElementType(access.slot);
      getComputeType(type) != getComputeType(sumType))
    value = emitFunction(builder, target, Function::Cast, value, type, sumType);
  return nodes.memory.widen(value, lanes);
}

Value ProductEmitter::loadRow(const Factors &factors, size_t row, const Substitution &shift) {
  ArrayRef<Access> lane = ArrayRef(factors.lhs).slice(row * laneDepth, laneDepth);
  if (form == MultiplyAdd)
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
  if (form == MultiplyAdd)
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
  case MultiplyAdd:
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
  // NeonProducts.cpp has the first two, and StreamProducts.cpp the others.
  case WideningBytes:
  case MatrixBytes:
  case DualProducts:
  case VectorSums:
    break;
  }
  llvm_unreachable("every form of a tile has a case");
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

//===--- Runs ---===//

// Without VNNI, x86 multiplies bytes into 16-bit sums, and widening those costs a second
// multiplication. So a tile adds up a run of steps in 16 bits first, and widens once.
//
// With a in [0, 255], sum(a * w) may not fit 16 bits, but sum((a - 128) * w) does if sum(|w|) is at
// most 255. So each run starts from -128 * sum(w) and is free to wrap on the way, and the tile's
// totals start from what that takes away.

/// The index over runs or spilled steps, past those of any contraction's depth.
constexpr unsigned stepId = firstGatherId - 1;

ShortSumEmitter::ShortSumEmitter(LoopBuilder &loops, ProductEmitter &products,
                                 const Matrices &matrices, TilesAttr tiles, const Target &target)
    : loops(loops), builder(loops.builder), products(products), target(target),
      contraction(matrices.contraction), run(contraction.getEncoding().getRun()),
      steps(matrices.depth.getConstantTerm()),
      stepBytes(contraction.getEncoding().getPanel() * products.laneDepth),
      wideType(VectorType::get(products.lanes, builder.getI32Type())),
      shortType(VectorType::get(2 * products.lanes, builder.getI16Type())) {
  if (!tiles.getRuns())
    return;
  int64_t rowBytes = tiles.getVectors() * target.vectorBytes;
  offsets = loops.allocate(steps / run * rowBytes);
  totals = loops.allocate(tiles.getRows() * rowBytes);
}

void ShortSumEmitter::beginColumns(ArrayRef<Access> vectors) {
  starts = llvm::map_to_vector<4>(vectors, [](const Access &access) { return access.address; });
  if (!hasRuns())
    return;
  DotInstructions &instructions = products.instructions;
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(wideType));
  Value middle = scalar::Lanes{&builder, &target, zero}.splatInteger(int32_t(0x80808080)).value;
  Expr number = Expr::index(stepId, steps / run);
  auto emitOffsets = [&](ValueRange carried) {
    Values updated;
    for (auto [vector, start] : llvm::enumerate(vectors)) {
      scalar::Lanes sum{&builder, &target, instructions.reinterpret(zero, builder.getI16Type())};
      for (int64_t step : llvm::seq(run)) {
        Expr address = start.address + (number * run + step) * stepBytes;
        Value weights = products.loadVector({start.slot, address}, Substitution());
        sum = sum + sum.with(instructions.multiplyBytePairs(middle, weights));
      }
      Value offset = (-sum).value;
      LLVM::StoreOp::create(builder, offset,
                            getCell(offsets, number * std::ssize(vectors) + int64_t(vector)));
      updated.push_back(
          arith::AddIOp::create(builder, carried[vector], instructions.addHalves(sum.value)));
    }
    return updated;
  };
  initialTotals = loops.loop(stepId, 0, steps / run, 1, Values(vectors.size(), zero), emitOffsets);
}

// The totals are volatile, so that they stay on the stack and leave the registers to the runs.

void ShortSumEmitter::emitRun(const Factors &factors) {
  DotInstructions &instructions = products.instructions;
  const Loop &inner = factors.depth.back();
  int64_t width = std::ssize(factors.rhs);
  Expr first;
  for (const Loop &loop : factors.depth)
    first = first * loop.extent + loop.getIndex();

  Values sums;
  for (int64_t vector : llvm::seq(width))
    sums.push_back(LLVM::LoadOp::create(builder, shortType,
                                        getCell(offsets, floorDiv(first, run) * width + vector)));
  while (sums.size() < products.getRowCount(factors) * width)
    sums.push_back(Value(sums[sums.size() - width]));

  for (int64_t step : llvm::seq(run)) {
    Substitution shift{{inner.id, inner.getIndex() + step}};
    Values vectors = llvm::map_to_vector(
        factors.rhs, [&](const Access &access) { return products.loadVector(access, shift); });
    Value row;
    for (auto [position, sum] : llvm::enumerate(sums)) {
      if (position % width == 0)
        row = products.loadRow(factors, position / width, shift);
      sum = arith::AddIOp::create(builder, sum,
                                  instructions.multiplyBytePairs(row, vectors[position % width]));
      // LLVM would regroup the additions of a whole run, and then spill.
      sum = instructions.pin(sum);
    }
  }
  for (auto [position, sum] : llvm::enumerate(sums)) {
    Value cell = getCell(totals, int64_t(position)), wide = instructions.addHalves(sum);
    Value total = LLVM::LoadOp::create(builder, wideType, cell, 0, /*isVolatile=*/true);
    LLVM::StoreOp::create(builder, arith::AddIOp::create(builder, total, wide), cell, 0,
                          /*isVolatile=*/true);
  }
}

Values ShortSumEmitter::emitRuns(const Factors &factors, LoopBuilder::Body beforeRun) {
  auto count = int64_t(products.getRowCount(factors) * factors.rhs.size());
  for (int64_t position : llvm::seq(count))
    LLVM::StoreOp::create(builder, initialTotals[position % factors.rhs.size()],
                          getCell(totals, position), 0, /*isVolatile=*/true);
  loops.nest(factors.depth, run, {}, [&](ValueRange) {
    beforeRun();
    emitRun(factors);
    return Values();
  });
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t position) -> Value {
    return LLVM::LoadOp::create(builder, wideType, getCell(totals, position), 0,
                                /*isVolatile=*/true);
  });
}

Expr ShortSumEmitter::readTable(Value list, const Expr &position) {
  Access access = getAccess(contraction->getParentOfType<FuncOp>(), {list, {position}});
  Value entry = LLVM::LoadOp::create(builder, builder.getI32Type(),
                                     loops.getPointer(access.slot, access.address));
  return loops.capture(arith::ExtUIOp::create(builder, builder.getI64Type(), entry));
}

Values ShortSumEmitter::addSpilledSteps(const Factors &factors, ValueRange sums) {
  Values updated(sums);
  ValueRange spilled = contraction.getSpilled();
  if (spilled.empty())
    return updated;
  Expr number = Expr::index(stepId, shapeOf(spilled[0])[0]);
  Access weights = getAccess(contraction->getParentOfType<FuncOp>(), {spilled[0], {number, 0, 0}});
  Shape extents =
      llvm::map_to_vector<4>(factors.depth, [](const Loop &loop) { return loop.extent; });
  auto getPanel = [&](size_t vector) { return floorDiv(starts[vector], steps * stepBytes); };

  // The vectors of one panel go through its steps together.
  for (size_t first = 0, end = 0; first < starts.size(); first = end) {
    Factors part{factors.lhs};
    for (; end < starts.size() && getPanel(end) == getPanel(first); ++end)
      part.rhs.push_back({weights.slot, weights.address + floorMod(starts[end], stepBytes)});
    SmallVector<Value *> places;
    for (auto [position, sum] : llvm::enumerate(updated))
      if (size_t vector = position % starts.size(); vector >= first && vector < end)
        places.push_back(&sum);

    Expr begin = readTable(spilled[2], getPanel(first));
    Expr limit = readTable(spilled[2], getPanel(first) + 1);
    auto emitStep = [&](ValueRange carried) {
      Shape index = reshapeIndex(readTable(spilled[1], number), Expr(steps), extents);
      Substitution shift;
      for (auto [loop, coordinate] : llvm::zip(factors.depth, index))
        shift[loop.id] = coordinate;
      return products.emitStep(part, shift, carried);
    };
    Values results = loops.loop(stepId, begin, limit, 1,
                                llvm::to_vector(llvm::make_pointee_range(places)), emitStep);
    for (auto [place, result] : llvm::zip_equal(places, results))
      *place = result;
  }
  return updated;
}

} // namespace tenon
