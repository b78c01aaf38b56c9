// One block of a tile of codes on AArch64, in the forms and the pinned order of NeonProducts.cpp.
#include "compiler/codegen/cpu/Blocks.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numeric>

namespace tenon {

namespace arith = mlir::arith;
using enum Instruction;
using scalar::Lanes;
using scalar::LanesList;
using Values = LoopBuilder::Values;

//===--- Factors ---===//

/// Shifts of bytes need no mask for the last part.
Value BlockEmitter::unpack(Value packed, int64_t part) {
  Lanes bytes = wrap(neon->asBytes(packed)).asUnsigned();
  int64_t bits = encoding.getBits();
  if (bits == 8)
    return bias ? (bytes ^ int8_t(bias)).value : bytes.value;
  return neon->pin((bytes >> part * bits & ((1 << bits) - 1)).value);
}

Value BlockEmitter::loadSteps(size_t row, const Expr &first, int64_t count) {
  return neon->loadWords(llvm::map_to_vector(llvm::seq(count), [&](int64_t step) {
    return locateInRow(contraction.getLhs(), row, first + step);
  }));
}

Values BlockEmitter::loadSteps(const Expr &first, int64_t count) {
  return llvm::map_to_vector(llvm::seq(rows.size()),
                             [&](size_t row) { return loadSteps(row, first, count); });
}

//===--- Rows of floats ---===//

/// Every other element of `x` from `first` on, each with the one of `above` after it: TRN1 or TRN2.
Value BlockEmitter::spread(Value x, Value above, int64_t first) {
  int64_t count = getLaneCount(x);
  SmallVector<int64_t> places;
  for (int64_t place = first; place < count; place += 2)
    places.append({place, count + place});
  return neon->pin(neon->shuffle(x, above, places));
}

Lanes BlockEmitter::decodeStep(Value halves, int64_t half, const Lanes *zeroPoint) {
  DotInstructions &instructions = products.instructions;
  Value table = contraction.getTable();
  Lanes codes = wrap(instructions.reinterpret(halves, builder.getI16Type()));
  // In the last bits of 2^23 a code is converted by the subtraction that centers it.
  Value above = codes.splatInteger(table ? 0 : 0x4b00).value;
  Lanes words =
      wrap(instructions.reinterpret(spread(codes.value, above, half), builder.getI32Type()));
  if (zeroPoint)
    return words.asFloat() - 0x1p23 - *zeroPoint;
  if (!table)
    return words.asFloat() - (0x1p23 + double(encoding.getZero()));
  Values operands = llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t quarter) {
    return neon->asBytes(load(getAccess(kernel, {table, {4 * quarter}}), 4));
  });
  // The places of the four bytes of each code's entry.
  operands.push_back(neon->asBytes((words * 0x04040404 + 0x03020100).value));
  return wrap(instructions.reinterpret(neon->call("tbl4", halves.getType(), operands),
                                       builder.getF32Type()));
}

Values BlockEmitter::addFloatsByLane(const Expr &lane, ArrayRef<Lanes> zeroPoints, Values sums) {
  LanesList packed = loadCodes(lane);
  for (int64_t part : llvm::seq(8 / encoding.getBits())) {
    Values words = loadSteps(lane * encoding.getStoredDepth() + 4 * part, 4);
    for (auto [vector, each] : llvm::enumerate(packed)) {
      Value codes = unpack(each.value, part), halves;
      for (int64_t step : {0, 2, 1, 3}) {
        if (step < 2)
          halves = spread(codes, wrap(codes).splatInteger(0).value, step);
        Lanes weights =
            decodeStep(halves, step / 2, zeroPoints.empty() ? nullptr : &zeroPoints[vector]);
        for (size_t row : llvm::seq(rows.size())) {
          Value &sum = sums[row * packed.size() + vector];
          sum = neon->addProduct(sum, weights.value, words[row], step);
        }
      }
    }
  }
  return sums;
}

//===--- Rows of bytes ---===//

Values BlockEmitter::addCodesByLane(const Expr &first, int64_t count, Values sums) {
  int64_t parts = 8 / encoding.getBits(), together = std::gcd(count * parts, 4);
  Values words;
  for (int64_t lane : llvm::seq(count)) {
    if (lane * parts % together == 0)
      words = loadSteps((first + lane) * encoding.getStoredDepth(), 4 * together);
    for (int64_t vector : llvm::seq(std::ssize(columns))) {
      Value packed = loadCodes(first + lane, vector).value;
      for (int64_t part : llvm::seq(parts)) {
        Value weights = unpack(packed, part);
        for (size_t row : llvm::seq(rows.size())) {
          Value &sum = sums[row * columns.size() + vector];
          sum = neon->addProduct(sum, weights, words[row], (lane * parts + part) % together);
        }
      }
    }
  }
  return sums;
}

/// Codes of under 8 bits are summed in 16 bits, by SMLAL, and widened after the last.
Values BlockEmitter::addCodesByWidening(const Expr &first, int64_t count, Values sums) {
  int64_t parts = 8 / encoding.getBits();
  Values halves(2 * sums.size());
  auto addProducts = [&](size_t cell, Value weights, Value word) {
    if (parts == 1)
      return neon->addWidened(&sums[cell], weights, word);
    for (int64_t half : {0, 1}) {
      Value product = neon->multiplyLong(weights, word, half), &sum = halves[cell + half];
      sum = neon->pin(sum ? arith::AddIOp::create(builder, sum, product) : product);
    }
  };
  for (int64_t lane : llvm::seq(count)) {
    LanesList packed = loadCodes(first + lane);
    for (int64_t part : llvm::seq(parts)) {
      Values vectors =
          llvm::map_to_vector(packed, [&](Lanes codes) { return unpack(codes.value, part); });
      for (size_t row : llvm::seq(rows.size())) {
        Value word = neon->pin(neon->asBytes(loadFour(row, ((first + lane) * parts + part) * 4)));
        for (auto [vector, weights] : llvm::enumerate(vectors))
          addProducts(2 * (row * columns.size() + vector), weights, word);
      }
    }
  }
  if (parts == 1)
    return sums;
  for (auto [position, sum] : llvm::enumerate(sums)) {
    Value pairs =
        neon->call("addp", halves[0].getType(), ValueRange(halves).slice(2 * position, 2));
    sum =
        neon->pin(arith::AddIOp::create(builder, sum, neon->call("saddlp", sum.getType(), pairs)));
  }
  return sums;
}

/// Two lanes are interleaved while they are still packed. Each part of that has a word of either,
/// and the rows are paired to match.
Values BlockEmitter::addCodesByMatrices(const Expr &first, int64_t count, Values sums) {
  int64_t parts = 8 / encoding.getBits(), steps = encoding.getStoredDepth();
  for (int64_t lane = 0; lane < count; lane += 2) {
    SmallVector<Values, 2> pairs(parts);
    for (size_t row = 0; row < rows.size(); row += 2) {
      Value upper = loadSteps(row, (first + lane) * steps, 2 * steps);
      Value lower =
          row + 1 < rows.size() ? loadSteps(row + 1, (first + lane) * steps, 2 * steps) : upper;
      for (int64_t part : llvm::seq(parts))
        pairs[part].push_back(neon->pairUp(upper, lower, part, parts + part));
    }
    for (int64_t vector : llvm::seq(std::ssize(columns))) {
      Value one = loadCodes(first + lane, vector).value;
      std::array halves = neon->interleave(one, loadCodes(first + lane + 1, vector).value);
      for (Value &half : halves)
        half = neon->pin(half);
      for (int64_t half : {0, 1})
        for (int64_t part : llvm::seq(parts))
          neon->addMatrices(&sums[2 * vector + half], 2 * std::ssize(columns),
                            unpack(halves[half], part), pairs[part]);
    }
  }
  return sums;
}

//===--- Scaling ---===//

// The sums of a product of matrices stay as they lie, with two columns and two rows in a register,
// and their scales are arranged to match.

size_t BlockEmitter::countSums() const {
  return (form == MatrixBytes ? llvm::alignTo(rows.size(), 2) : rows.size()) * columns.size();
}

Value BlockEmitter::repeatForSum(size_t position, llvm::function_ref<Value(size_t row)> getWord) {
  if (form != MatrixBytes)
    return nodes.memory.splat(getWord(position / columns.size()), lanes);
  size_t row = position / (2 * columns.size()) * 2;
  auto widen = [&](size_t each) {
    return arith::ExtUIOp::create(builder, builder.getI64Type(),
                                  getWord(std::min(each, rows.size() - 1)));
  };
  Value low = widen(row), high = widen(row + 1);
  Value both =
      arith::OrIOp::create(builder, low, arith::ShLIOp::create(builder, high, loops.constant(32)));
  return products.instructions.reinterpret(nodes.memory.splat(both, 2), builder.getI32Type());
}

Lanes BlockEmitter::pickForSum(size_t position, ArrayRef<Lanes> vectors) {
  if (form != MatrixBytes)
    return vectors[position % columns.size()];
  Value vector = vectors[position / 2 % columns.size()].value;
  return wrap(neon->interleave(vector, vector)[position % 2]);
}

void BlockEmitter::multiplyBytesOnNeon(const Expr &block, Sink add) {
  auto loadWord = [&](Value operand, size_t row) -> Value {
    Access access = locateInRow(operand, row, block);
    return mlir::LLVM::LoadOp::create(builder, builder.getI32Type(),
                                      loops.getPointer(access.slot, access.address));
  };
  auto integer = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, value, 32);
  };
  // These cores convert at a quarter of the rate at which they subtract. A sum that starts from the
  // bits of 1.5 * 2^23 is that float plus the sum, while it stays within 2^22.
  int64_t zero = encoding.getZero();
  int64_t largest = std::max(std::abs(zero), std::abs((1 << encoding.getBits()) - 1 - zero));
  bool subtracts = encoding.getBlock() * largest * 128 < 1 << 22;
  auto getStart = [&](size_t row) -> Value {
    Value correction = arith::MulIOp::create(builder, loadWord(contraction.getRows()[1], row),
                                             integer(bias - zero));
    return arith::AddIOp::create(builder, correction, integer(subtracts ? 0x4b400000 : 0));
  };
  size_t perRow = (form == MatrixBytes ? 2 : 1) * columns.size();
  Values sums;
  while (sums.size() < countSums())
    sums.append(perRow, repeatForSum(sums.size(), getStart));
  if (form == WideningBytes)
    sums = neon->arrange(sums, std::ssize(columns));
  sums = addTurns(block, sums, [&](const Expr &first, int64_t count, ValueRange carried) {
    return form == MatrixBytes     ? addCodesByMatrices(first, count, carried)
           : form == WideningBytes ? addCodesByWidening(first, count, carried)
                                   : addCodesByLane(first, count, carried);
  });
  if (form == WideningBytes)
    sums = neon->collect(sums, std::ssize(rows), std::ssize(columns));

  LanesList zeroPoints = loadParameters(contraction.getZeroPoints(), block);
  LanesList scales = loadParameters(contraction.getScales(), block);
  for (size_t first = 0; first < sums.size(); first += perRow) {
    auto repeat = [&](Value operand) {
      return wrap(repeatForSum(first, [&](size_t row) { return loadWord(operand, row); }));
    };
    // One row's scale is a lane of the multiplication, and needs no repeating.
    Value rowScales = contraction.getRows()[0];
    Lanes rowScale = form == MatrixBytes
                         ? repeat(rowScales).asFloat()
                         : wrap(products.loadSingle(locateInRow(rowScales, first / perRow, block),
                                                    Substitution()));
    std::optional<Lanes> rowSum;
    if (!zeroPoints.empty())
      rowSum = repeat(contraction.getRows()[1]).toFloat(32);
    for (size_t position : llvm::seq(first, first + perRow)) {
      Lanes sum = wrap(sums[position]);
      Lanes real = subtracts ? sum.asFloat() - 0x1.8p23 : sum.toFloat(32);
      if (rowSum)
        real = mulAdd(-pickForSum(position, zeroPoints), *rowSum, real);
      add(position, real.value, (pickForSum(position, scales) * rowScale).value);
    }
  }
}

} // namespace tenon
