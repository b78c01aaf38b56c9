// The inner loops of a microcontroller: plain multiply-adds, Helium's sums across a vector, and the
// DSP extension's dual multiply-adds.
#include "compiler/codegen/cpu/StreamProducts.h"

#include "compiler/codegen/ScalarFunctions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using enum Instruction;
using mlir::VectorType;
using Values = LoopBuilder::Values;

/// The steps in one pass through a loop over depth.
constexpr int64_t unrolledSteps = 4;
/// LLVM gives each piece of assembly a number of its own.
constexpr llvm::StringLiteral loopLabel = "${:private}depth${:uid}";

StreamProducts::StreamProducts(LoopBuilder &loops, NodeEmitter &nodes, ContractOp op,
                               TilesAttr tiles, const Target &target)
    : loops(loops), builder(loops.builder), nodes(nodes), target(target),
      form(tiles.getKernel().getInstruction()), lhsType(elementTypeOf(op.getLhs())),
      sumType(getComputeType(elementTypeOf(op))), lanes(tiles.getKernel().getLanes()),
      columns(tiles.getVectors() * lanes), panel(op.getEncoding().getPanel()),
      laneDepth(op.getEncoding().getLaneDepth()), depth(product(op.getDepth()).getConstantTerm()),
      steps(llvm::divideCeilSigned(depth, laneDepth)) {}

//===--- Loads ---===//

Access StreamProducts::findWeights(const Access &first, int64_t column, const Expr &step) const {
  return {first.slot,
          first.address + ((column / panel * steps + step) * panel + column % panel) * laneDepth};
}

Value StreamProducts::load(const Access &access, mlir::Type type) {
  return LLVM::LoadOp::create(builder, type, loops.getPointer(access.slot, access.address),
                              getByteSize(loops.getElementType(access.slot)));
}

Value StreamProducts::loadFactors(const Access &access, int64_t count) {
  ElementType stored = loops.getElementType(access.slot);
  Value value = nodes.memory.decode(
      access.slot,
      load(access, VectorType::get(count, getMemoryType(builder.getContext(), stored))));
  return getComputeType(stored) == sumType
             ? value
             : emitFunction(builder, target, Function::Cast, value, stored, sumType);
}

Value StreamProducts::call(StringRef intrinsic, mlir::Type type, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(builder, type, builder.getStringAttr("llvm." + intrinsic),
                                       operands)
      .getResult(0);
}

Value StreamProducts::getInteger(int32_t number) {
  return arith::ConstantIntOp::create(builder, number, 32);
}

Value StreamProducts::extendBytes(Value word, bool areOdd, ElementType type) {
  if (areOdd)
    word = LLVM::FshrOp::create(builder, word, word, getInteger(8));
  return call(isSigned(type) ? "arm.sxtb16" : "arm.uxtb16", word.getType(), word);
}

Value StreamProducts::multiplyAdd(Value left, Value right, Value sum) {
  sum = nodes.multiplyAdd(sumType, left, right, sum);
  if (!target.isScalar || isFloat(sumType))
    return sum;
  // LLVM would put off the additions until all the products are made, and spill those.
  Value word = LLVM::BitcastOp::create(builder, builder.getI32Type(), sum);
  word = LLVM::InlineAsmOp::create(
             builder, word.getType(), word, "", "=r,0", /*has_side_effects=*/true,
             /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr)
             .getResult(0);
  return LLVM::BitcastOp::create(builder, sum.getType(), word);
}

//===--- Dense products ---===//

void StreamProducts::beginRows(ArrayRef<Access> starts, int64_t pairsOffset) {
  rows.assign(starts);
  if (form != DualProducts)
    return;
  if (!pairsSlot)
    pairsSlot = loops.addScratchSlot(ElementType::I32, pairsOffset);
  // Step by step, the even and then the odd bytes of each row.
  Expr step = Expr::index(stepId, steps);
  loops.loop(stepId, 0, steps, [&] {
    for (auto [row, start] : llvm::enumerate(rows)) {
      Value word = load({start.slot, start.address + step * laneDepth}, builder.getI32Type());
      Value even = extendBytes(word, false, lhsType), odd = extendBytes(word, true, lhsType);
      Expr cell = (step * std::ssize(rows) + int64_t(row)) * 2;
      LLVM::StoreOp::create(builder, even, loops.getPointer(*pairsSlot, cell));
      LLVM::StoreOp::create(builder, odd, loops.getPointer(*pairsSlot, cell + 1));
    }
  });
}

Values StreamProducts::multiply(const Access &weights) {
  if (form != MultiplyAdd)
    return form == DualProducts ? multiplyPairs(weights) : multiplyVectors(weights);
  bool hasBytes = loops.getElementType(weights.slot) == ElementType::I8 &&
                  sumType == ElementType::I32 &&
                  llvm::is_contained({ElementType::I8, ElementType::U8}, lhsType);
  return hasBytes && columns == 2 && rows.size() <= 2 && isThumb1(target.triple)
             ? multiplyInThumb1(weights)
             : multiplyPlainly(weights);
}

Values StreamProducts::multiplyPlainly(const Access &weights) {
  auto addStep = [&](const Expr &step, Values sums) {
    Values vectors;
    for (int64_t column = 0; column < columns; column += lanes)
      vectors.push_back(loadFactors(findWeights(weights, column, step), lanes));
    Value *sum = sums.begin();
    for (const Access &row : rows) {
      Value factor = nodes.memory.splat(loadFactors({row.slot, row.address + step}, 1), lanes);
      for (Value vector : vectors) {
        *sum = multiplyAdd(factor, vector, *sum);
        ++sum;
      }
    }
    return sums;
  };
  Values sums(rows.size() * columns / lanes, nodes.getIdentity(Function::Add, sumType, lanes));
  // A large tile has work enough in half as many steps.
  int64_t unroll = sums.size() > 8 ? unrolledSteps / 2 : unrolledSteps;
  Loop loop{stepId, depth / unroll};
  auto addSteps = [&](ValueRange carried) {
    Values updated(carried);
    for (int64_t step : llvm::seq(unroll))
      updated = addStep(loop.getIndex() * unroll + step, updated);
    return updated;
  };
  if (depth >= unroll)
    sums = isFloat(sumType) ? loops.sumInBlocks(loop, 1, sumBlockDepth / unroll, sums, addSteps)
                            : loops.nest(loop, 1, sums, addSteps);
  for (int64_t step : llvm::seq(depth / unroll * unroll, depth))
    sums = addStep(step, sums);
  return sums;
}

Values StreamProducts::multiplyVectors(const Access &weights) {
  auto bytes = VectorType::get(laneDepth, builder.getI8Type());
  Value zero = getInteger(0);
  // The weights are whole vectors, but a row may end with its buffer.
  auto loadRow = [&](const Access &row, const Expr &step, int64_t count) -> Value {
    Access access{row.slot, row.address + step * laneDepth};
    if (count == laneDepth)
      return load(access, bytes);
    Value mask =
        call("arm.mve.vctp8", bytes.clone(builder.getI1Type()), getInteger(int32_t(count)));
    Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(bytes));
    return LLVM::MaskedLoadOp::create(builder, bytes, loops.getPointer(access.slot, access.address),
                                      mask, zeros, 1);
  };
  auto addStep = [&](const Expr &step, int64_t count, Values sums) {
    Values vectors(columns);
    Value *sum = sums.begin();
    for (const Access &row : rows) {
      Value factor = loadRow(row, step, count);
      for (auto [column, vector] : llvm::enumerate(vectors)) {
        vector = vector ? vector : load(findWeights(weights, int64_t(column), step), bytes);
        // Signed, adding, and with no exchange of lanes.
        *sum = call("arm.mve.vmldava", zero.getType(), {zero, zero, zero, *sum, factor, vector});
        ++sum;
      }
    }
    return sums;
  };
  Values sums(rows.size() * columns, zero);
  constexpr int64_t unroll = unrolledSteps / 2;
  int64_t whole = depth / laneDepth, passes = whole > unrolledSteps ? whole / unroll : 0;
  sums = loops.loop(stepId, 0, passes, 1, sums, [&](ValueRange carried) {
    Values updated(carried);
    for (int64_t step : llvm::seq(unroll))
      updated = addStep(Expr::index(stepId, passes) * unroll + step, laneDepth, updated);
    return updated;
  });
  for (int64_t step : llvm::seq(passes * unroll, steps))
    sums = addStep(step, std::min(depth - step * laneDepth, laneDepth), sums);
  return sums;
}

Values StreamProducts::assemble(StringRef text, const Twine &clobbers, ValueRange inputs,
                                size_t outputs, size_t firstSum) {
  SmallVector<mlir::Type> types(inputs.getTypes());
  types.resize(outputs, builder.getI32Type());
  std::string all;
  for (size_t position : llvm::seq(outputs))
    all += (position < inputs.size() ? "=" : "=&") +
           std::string(isThumb1(target.triple) ? "l," : "r,");
  for (size_t position : llvm::seq(inputs.size()))
    all += std::to_string(position) + ",";
  Value results =
      LLVM::InlineAsmOp::create(
          builder, LLVM::LLVMStructType::getLiteral(builder.getContext(), types), inputs, text,
          (all + clobbers + "~{cc},~{memory}").str(), /*has_side_effects=*/true,
          /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr)
          .getResult(0);
  return llvm::map_to_vector(llvm::seq(rows.size() * columns), [&](size_t position) -> Value {
    return LLVM::ExtractValueOp::create(builder, results, int64_t(firstSum + position));
  });
}

// Thumb-1 can only add to its high registers, and LLVM leaves them idle, but that is all that sums
// need. Its signed loads take an index, so one counts up to 0 for all: the operands are the ends of
// the rows, a pointer that moves through the panel half as fast as the weights do, and that index.

Values StreamProducts::multiplyInThumb1(const Access &weights) {
  Values inputs;
  for (const Access &row : llvm::concat<const Access>(rows, ArrayRef(weights)))
    inputs.push_back(loops.getPointer(row.slot, row.address + depth));
  inputs.push_back(getInteger(int32_t(-depth)));
  size_t pointer = rows.size(), index = pointer + 1, element = index + 1, first = element + 1,
         second = first + 1;
  size_t sums = 2 * rows.size();
  auto loadRow = [&](size_t row) {
    return llvm::formatv("{0} ${1}, [${2}, ${3}]\n", isSigned(lhsType) ? "ldrsb" : "ldrb", element,
                         row, index)
        .str();
  };
  auto addProduct = [](size_t sum, size_t spent, size_t kept) {
    return llvm::formatv("muls ${0}, ${1}, ${0}\nadd r{2}, ${0}\n", spent, kept, 8 + sum).str();
  };
  std::string step =
      loadRow(0) +
      llvm::formatv("ldrsb ${0}, [${1}, ${2}]\nadds ${1}, #1\n", first, pointer, index).str();
  if (rows.size() == 2)
    step +=
        llvm::formatv("movs ${0}, ${1}\n", second, element).str() + addProduct(0, second, first);
  step += llvm::formatv("ldrsb ${0}, [${1}, ${2}]\n", second, pointer, index);
  if (rows.size() == 2)
    step += addProduct(1, element, second) + loadRow(1);
  step += addProduct(sums - 2, first, element) + addProduct(sums - 1, second, element);
  step += llvm::formatv("adds ${0}, #1\n", index);

  std::string text = llvm::formatv("movs ${0}, #0\n", element), clobbers;
  for (size_t sum : llvm::seq(sums)) {
    text += llvm::formatv("mov r{0}, ${1}\n", 8 + sum, element);
    clobbers += "~{r" + std::to_string(8 + sum) + "},";
  }
  for (int64_t number :
       llvm::seq(depth < unrolledSteps ? depth : depth % unrolledSteps + unrolledSteps))
    text += (number == depth % unrolledSteps ? loopLabel.str() + ":\n" : "") + step;
  text += depth > unrolledSteps ? "bne " + loopLabel.str() + "\n" : "";
  for (size_t sum : llvm::seq(sums))
    text += llvm::formatv("mov ${0}, r{1}\n", second + 1 - sums + sum, 8 + sum);
  return assemble(text, clobbers, inputs, second + 1, second + 1 - sums);
}

// A tile of three rows needs all 14 registers: six sums, four of weights, two of a row and two
// pointers. LLVM would move loads ahead and then spill, so the loop is assembly. Its operands are
//
//   the pointer to the pairs, one to each panel, a row's two pairs, four pairs of weights, the sums
//
// and it keeps its end on the stack.

std::string StreamProducts::writePairSteps(int64_t count, bool areFirst) const {
  auto panels = size_t(columns / panel);
  size_t rowEven = 1 + panels, rowOdd = rowEven + 1, even = rowOdd + 1, odd = even + 2,
         firstSum = odd + 2;
  std::string text;
  llvm::raw_string_ostream stream(text);
  for (int64_t step : llvm::seq(count))
    for (size_t number : llvm::seq(panels)) {
      stream << llvm::formatv("ldrd ${0}, ${1}, [${2}], #8\n", odd, odd + 1, 1 + number);
      for (size_t column : {0, 1})
        stream << llvm::formatv("sxtb16 ${0}, ${1}\nsxtb16 ${1}, ${1}, ror #8\n", even + column,
                                odd + column);
      for (size_t row : llvm::seq(rows.size())) {
        if (number == 0)
          stream << llvm::formatv("ldrd ${0}, ${1}, [$0], #8\n", rowEven, rowOdd);
        for (auto [left, right] : {std::pair(rowEven, even), std::pair(rowOdd, odd)})
          for (size_t column : {0, 1})
            if (size_t sum = firstSum + row * columns + 2 * number + column;
                areFirst && step == 0 && left == rowEven)
              stream << llvm::formatv("smuad ${0}, ${1}, ${2}\n", sum, left, right + column);
            else
              stream << llvm::formatv("smlad ${0}, ${1}, ${2}, ${0}\n", sum, left, right + column);
      }
    }
  return text;
}

Values StreamProducts::multiplyPairs(const Access &weights) {
  Values pointers{loops.getPointer(*pairsSlot, 0)};
  for (int64_t column = 0; column < columns; column += panel)
    pointers.push_back(loops.getPointer(weights.slot, findWeights(weights, column, 0).address));
  size_t end = pointers.size(), firstSum = end + 6, count = rows.size() * columns;
  int64_t passes = steps > unrolledSteps + 2 ? (steps - 1) / unrolledSteps : 0;
  std::string text = writePairSteps(steps - passes * unrolledSteps, /*areFirst=*/true);
  if (passes > 0) {
    pointers.push_back(loops.getPointer(*pairsSlot, steps * std::ssize(rows) * 2));
    text = llvm::formatv(
        "str ${0}, [sp, #-8]!\n{1}{2}:\n{3}ldr ${0}, [sp]\ncmp ${0}, $0\nbne {2}\nadd sp, #8", end,
        text, loopLabel, writePairSteps(unrolledSteps, /*areFirst=*/false));
  }
  return assemble(text, "", pointers, firstSum + count, firstSum);
}

//===--- Depthwise products ---===//

Values StreamProducts::addTap(const Access &input, const Access &weights, int64_t count,
                              Values sums) {
  mlir::Type i32 = builder.getI32Type();
  if (form == DualProducts && count == panel) {
    Value word = load(input, i32), taps = load(weights, i32);
    for (bool areOdd : {false, true}) {
      Value left = extendBytes(word, areOdd, lhsType),
            right = extendBytes(taps, areOdd, ElementType::I8);
      sums[areOdd] = call("arm.smlabb", i32, {left, right, sums[areOdd]});
      sums[areOdd + 2] = call("arm.smlatt", i32, {left, right, sums[areOdd + 2]});
    }
  } else if (form == VectorSums && count == panel) {
    auto loadHalves = [&](const Access &access) -> Value {
      auto type = VectorType::get(panel, builder.getI8Type());
      return arith::ExtSIOp::create(builder, type.clone(builder.getI16Type()), load(access, type));
    };
    Value left = loadHalves(input), right = loadHalves(weights), isUnsigned = getInteger(0);
    for (auto [areOdd, sum] : llvm::enumerate(sums))
      sum = arith::AddIOp::create(builder, sum,
                                  call("arm.mve.vmull", sum.getType(),
                                       {left, right, isUnsigned, getInteger(int32_t(areOdd))}));
  } else {
    int64_t first = 0;
    for (Value &sum : sums) {
      int64_t width = getLaneCount(sum);
      Value left = loadFactors({input.slot, input.address + first}, width);
      sum = multiplyAdd(left, loadFactors({weights.slot, weights.address + first}, width), sum);
      first += width;
    }
  }
  return sums;
}

Values StreamProducts::multiplyDepthwise(llvm::function_ref<Access(const Expr &)> getTap,
                                         const Access &weights, int64_t count) {
  Values sums;
  int64_t width = form == VectorSums ? 4 : lanes;
  for (int64_t first = 0; first < count; first += width)
    sums.push_back(form == DualProducts && count == panel
                       ? getInteger(0)
                       : nodes.getIdentity(Function::Add, sumType, std::min(width, count - first)));
  auto add = [&](const Expr &tap, ValueRange before) {
    return addTap(getTap(tap), {weights.slot, weights.address + tap * panel}, count, before);
  };
  if (Loop loop{stepId, depth}; depth > maxUnrolledTaps) {
    auto addOne = [&](ValueRange carried) { return add(loop.getIndex(), carried); };
    sums = isFloat(sumType) ? loops.sumInBlocks(loop, 1, sumBlockDepth, sums, addOne)
                            : loops.nest(loop, 1, sums, addOne);
  } else {
    for (int64_t tap : llvm::seq(depth))
      sums = add(tap, sums);
  }
  // Those are the even channels and the odd ones.
  if (form == VectorSums && count == panel)
    return {nodes.memory.interleave(sums)};
  return sums;
}

} // namespace tenon
