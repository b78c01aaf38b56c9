// Repeating a row's word in all lanes takes a vector unit, even as part of a load. So a tile loads
// four words of each row at once, and multiplies by their lanes in turn.
//
// SMMLA and BFMMLA multiply two columns by two rows, each of two words. Weights that other variants
// share have one word of a column in each lane, and are interleaved: as they are loaded, or on the
// stack for all the rows of a block.
//
// Tiles fill the registers, so everything is pinned in the order in which it stands here. LLVM
// would move loads up, and spill.
#include "compiler/codegen/cpu/NeonProducts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using enum Instruction;
using mlir::VectorType;
using Values = LoopBuilder::Values;

constexpr int64_t wordBytes = 4, vectorWords = 4;

/// The loop that fills a stage holds no gather, so its id is free.
constexpr unsigned stageId = firstGatherId;

NeonEmitter::NeonEmitter(LoopBuilder &loops, VectorMemory &memory, ProductEmitter &products,
                         ContractOp contraction, MicroKernelAttr kernel)
    : loops(loops), builder(loops.builder), memory(memory), products(products),
      instructions(products.instructions), contraction(contraction),
      encoding(contraction.getEncoding()), form(kernel.getInstruction()),
      stepWords(encoding.getLaneDepth() * getByteSize(kernel.getLhs().getElementType()) /
                wordBytes),
      hasHalves(form == MatrixBytes || (form == WideningBytes && encoding.getBits() == 8)),
      stages(kernel.getPacking().getLaneDepth() > encoding.getLaneDepth()) {}

//===--- Instructions ---===//

Value NeonEmitter::shuffle(Value a, Value b, ArrayRef<int64_t> lanes) {
  return mlir::vector::ShuffleOp::create(builder, a, b, lanes);
}

std::array<Value, 2> NeonEmitter::interleave(Value a, Value b) {
  return {shuffle(a, b, {0, 4, 1, 5}), shuffle(a, b, {2, 6, 3, 7})};
}

Value NeonEmitter::call(StringRef name, mlir::Type result, ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(builder, result,
                                       builder.getStringAttr("llvm.aarch64.neon." + name), operands)
      .getResult(0);
}

Value NeonEmitter::loadWords(ArrayRef<Access> elements) {
  unsigned slot = elements[0].slot;
  int64_t size = getByteSize(loops.getElementType(slot));
  int64_t count = std::ssize(elements) * size / wordBytes;
  bool isContiguous = llvm::all_of(llvm::seq(std::ssize(elements)), [&](int64_t position) {
    return elements[position].address == elements[0].address + position;
  });
  // As floats, so that a single word does not go through a general register.
  mlir::Type word = builder.getF32Type();
  Value words;
  if (isContiguous)
    words = LLVM::LoadOp::create(builder, VectorType::get(count, word),
                                 loops.getPointer(slot, elements[0].address), size);
  else
    words = memory.assemble(elements.size(), [&](unsigned position) {
      return memory.loadScalar(slot, elements[position].address);
    });
  words = instructions.reinterpret(words, word);
  auto lanes = llvm::to_vector(llvm::seq(count));
  lanes.resize(vectorWords, mlir::vector::ShuffleOp::kPoisonIndex);
  return instructions.reinterpret(pin(shuffle(words, words, lanes)), builder.getI32Type());
}

Value NeonEmitter::addProduct(Value sum, Value weights, Value words, int64_t word) {
  if (form != SignedDots)
    words = instructions.reinterpret(words, builder.getF32Type());
  Value lane = shuffle(words, words, {word, word, word, word});
  if (form == SignedDots)
    return pin(instructions.addSignedByteProducts(sum, weights, lane));
  if (form == Bf16Dots)
    return pin(instructions.addBf16Products(sum, weights, lane));
  return pin(mlir::vector::FMAOp::create(builder, weights, lane, sum));
}

Value NeonEmitter::multiplyLong(Value a, Value b, int64_t half) {
  auto lanes = llvm::to_vector(llvm::seq(8 * half, 8 * half + 8));
  a = asBytes(a);
  b = asBytes(b);
  return call("smull", VectorType::get(8, builder.getI16Type()),
              {shuffle(a, a, lanes), shuffle(b, b, lanes)});
}

/// Two products of -128 would not fit 16 bits, so each is widened at once: SMULL and SADALP.
void NeonEmitter::addWidened(Value *sums, Value weights, Value word) {
  std::array halves{pin(multiplyLong(weights, word, 0)), pin(multiplyLong(weights, word, 1))};
  for (int64_t half : {0, 1})
    sums[half] = pin(arith::AddIOp::create(builder, sums[half],
                                           call("saddlp", sums[half].getType(), halves[half])));
}

void NeonEmitter::addMatrices(Value *sums, int64_t stride, Value columns, ValueRange pairs) {
  mlir::Type type = sums->getType();
  bool areFloats = llvm::cast<VectorType>(type).getElementType().isF32();
  mlir::Type element = areFloats ? mlir::Type(builder.getBF16Type()) : builder.getI8Type();
  StringRef name = areFloats ? "bfmmla" : encoding.getBlock() ? "usmmla" : "smmla";
  columns = instructions.reinterpret(columns, element);
  for (auto [position, pair] : llvm::enumerate(pairs)) {
    Value &sum = sums[int64_t(position) * stride];
    sum = pin(call(name, type, {sum, columns, instructions.reinterpret(pair, element)}));
  }
}

Value NeonEmitter::pairUp(Value upper, Value lower, int64_t first, int64_t second) {
  return pin(shuffle(upper, lower, {first, second, vectorWords + first, vectorWords + second}));
}

//===--- How the sums lie ---===//

// Two registers hold two columns each. A column has a lane for each of two rows in a product of
// matrices, and for each half of its word in a widening one.

Values NeonEmitter::arrange(ValueRange sums, int64_t vectors) {
  if (!hasHalves)
    return sums;
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(sums[0].getType()));
  int64_t count = std::ssize(sums), rows = form == MatrixBytes ? 2 : 1;
  Values arranged;
  for (int64_t first = 0; first < count; first += rows * vectors)
    for (int64_t position : llvm::seq(first, first + vectors)) {
      Value other = rows == 2 && position + vectors < count ? sums[position + vectors] : zero;
      llvm::append_range(arranged, interleave(sums[position], other));
    }
  return arranged;
}

Values NeonEmitter::collect(ValueRange sums, int64_t rows, int64_t vectors) {
  if (!hasHalves)
    return sums;
  Values collected;
  for (int64_t row : llvm::seq(rows))
    for (int64_t vector : llvm::seq(vectors)) {
      int64_t odd = row % 2, cell = (form == MatrixBytes ? row / 2 : row) * vectors + vector;
      ValueRange two = sums.slice(2 * cell, 2);
      collected.push_back(form == MatrixBytes
                              ? shuffle(two[0], two[1], {odd, odd + 2, odd + 4, odd + 6})
                              : call("addp", two[0].getType(), two));
    }
  return collected;
}

//===--- Steps ---===//

static Substitution getShift(const Factors &factors, int64_t steps) {
  if (factors.depth.empty())
    return Substitution();
  return {{factors.depth.back().id, factors.depth.back().getIndex() + steps}};
}

int64_t NeonEmitter::chooseUnroll(const Factors &factors) const {
  if (factors.depth.empty())
    return 1;
  const Loop &inner = factors.depth.back();
  bool takesLanes = form != MatrixBytes && form != WideningBytes;
  if (takesLanes && factors.lhs[0].address.getStride(inner.id) != Expr(products.laneDepth))
    return 1;
  int64_t unroll = form == WideningBytes ? 2 : vectorWords / stepWords;
  while (!exactDiv(inner.extent, unroll))
    unroll /= 2;
  return unroll;
}

Value NeonEmitter::loadRow(const Factors &factors, size_t row, int64_t first, int64_t count) {
  SmallVector<Access> elements;
  for (int64_t step : llvm::seq(first, first + count))
    for (const Access &access :
         ArrayRef(factors.lhs).slice(row * products.laneDepth, products.laneDepth))
      elements.push_back({access.slot, substitute(access.address, getShift(factors, step))});
  return loadWords(elements);
}

void NeonEmitter::addByLane(const Factors &factors, int64_t count, Values &sums) {
  for (unsigned half : llvm::seq(form == SplitBf16 ? 2 : 1)) {
    auto split = [&](Value x) {
      return form == SplitBf16 ? pin(instructions.getBf16(x, half)) : x;
    };
    Values rows = llvm::map_to_vector(llvm::seq(products.getRowCount(factors)), [&](size_t row) {
      return split(loadRow(factors, row, 0, count));
    });
    for (int64_t step : llvm::seq(count)) {
      Values vectors = llvm::map_to_vector(factors.rhs, [&](const Access &access) {
        return products.loadVector(access, getShift(factors, step));
      });
      for (auto [vector, loaded] : llvm::enumerate(vectors)) {
        Value weights = split(loaded);
        for (auto [row, words] : llvm::enumerate(rows)) {
          Value &sum = sums[row * vectors.size() + vector];
          sum = addProduct(sum, weights, words, step);
        }
      }
    }
  }
}

void NeonEmitter::addByWidening(const Factors &factors, int64_t step, Values &sums) {
  Substitution shift = getShift(factors, step);
  Values vectors = llvm::map_to_vector(
      factors.rhs, [&](const Access &access) { return products.loadVector(access, shift); });
  for (size_t row : llvm::seq(products.getRowCount(factors))) {
    Value word = pin(asBytes(products.loadRow(factors, row, shift)));
    for (auto [vector, weights] : llvm::enumerate(vectors))
      addWidened(&sums[2 * (row * vectors.size() + vector)], weights, word);
  }
}

Access NeonEmitter::locateInStage(const Expr &position) const {
  return {stage.value_or(0), position * vectorWords * products.laneDepth};
}

void NeonEmitter::beginColumns(ArrayRef<Access> vectors, int64_t maxVectors) {
  if (!stages)
    return;
  int64_t steps = product(contraction.getLaneSteps()).getConstantTerm();
  int64_t stride = encoding.getPanel() * products.laneDepth;
  if (!stage)
    stage = loops.addSlot(elementTypeOf(contraction.getRhs()),
                          steps * maxVectors * vectorWords * products.laneDepth);
  Expr pair = Expr::index(stageId, steps / 2);
  loops.loop(stageId, 0, steps / 2, [&] {
    for (auto [vector, start] : llvm::enumerate(vectors)) {
      Expr address = start.address + 2 * pair * stride;
      Value first = products.loadVector({start.slot, address}, Substitution());
      Value second = products.loadVector({start.slot, address + stride}, Substitution());
      for (auto [half, columns] : llvm::enumerate(interleave(first, second))) {
        Access place =
            locateInStage(2 * (pair * std::ssize(vectors) + int64_t(vector)) + int64_t(half));
        LLVM::StoreOp::create(builder, columns, loops.getPointer(place.slot, place.address));
      }
    }
  });
}

std::array<Value, 2> NeonEmitter::loadColumns(const Factors &factors, size_t vector, int64_t step) {
  if (stages) {
    Expr position;
    for (const Loop &loop : factors.depth)
      position = position * loop.extent + loop.getIndex();
    position = (position + step) * std::ssize(factors.rhs) + 2 * int64_t(vector);
    return {products.loadVector(locateInStage(position), Substitution()),
            products.loadVector(locateInStage(position + 1), Substitution())};
  }
  Value first = products.loadVector(factors.rhs[vector], getShift(factors, step));
  if (stepWords == 2)
    return {shuffle(first, first, {0, 1, 2, 3}), shuffle(first, first, {4, 5, 6, 7})};
  return interleave(first, products.loadVector(factors.rhs[vector], getShift(factors, step + 1)));
}

void NeonEmitter::addByMatrices(const Factors &factors, int64_t step, Values &sums) {
  Values pairs;
  for (size_t row = 0, count = products.getRowCount(factors); row < count; row += 2) {
    Value upper = loadRow(factors, row, step, 2 / stepWords);
    Value lower = row + 1 < count ? loadRow(factors, row + 1, step, 2 / stepWords) : upper;
    pairs.push_back(pairUp(upper, lower, 0, 1));
  }
  for (size_t vector : llvm::seq(factors.rhs.size()))
    for (auto [half, columns] : llvm::enumerate(loadColumns(factors, vector, step)))
      addMatrices(&sums[2 * vector + half], 2 * std::ssize(factors.rhs), columns, pairs);
}

Values NeonEmitter::emitSteps(const Factors &factors, int64_t count, ValueRange sums) {
  Values updated(sums);
  if (form == MatrixBytes)
    for (int64_t step = 0; step < count; step += 2 / stepWords)
      addByMatrices(factors, step, updated);
  else if (form == WideningBytes)
    for (int64_t step : llvm::seq(count))
      addByWidening(factors, step, updated);
  else
    addByLane(factors, count, updated);
  return updated;
}

} // namespace tenon
