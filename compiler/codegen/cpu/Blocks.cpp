// Codes go from memory to the multipliers through a shift and a mask:
//
//   for each block:
//     sums = -zero * sum(row's bytes)
//     for each lane of codes: sums += dot(codes >> shift & mask, row's bytes)
//     totals += sums * row's scale * column's scale
//
// So zero points stay out of the inner loop. Rows of floats take codes that are converted one step
// at a time.
#include "compiler/codegen/cpu/Blocks.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/target/NeonTiles.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numeric>

namespace tenon {

namespace LLVM = mlir::LLVM;
using enum Instruction;
using enum ElementType;
using mlir::VectorType;
using scalar::Lanes;
using scalar::LanesList;
using Values = LoopBuilder::Values;

constexpr unsigned blockId = firstGatherId - 2, laneId = firstReductionId;
/// So many steps are unrolled. Pairs of their products fit 16 bits: 8 * 2 * 15 * 128 < 2^15.
constexpr int64_t stepsPerTurn = 32;
/// One core needs this much under way to draw all that memory gives it.
constexpr int64_t streamAheadBytes = 8192;

BlockEmitter::BlockEmitter(LoopBuilder &loops, NodeEmitter &nodes, ProductEmitter &products,
                           ContractOp contraction, TilesAttr tiles, const Target &target)
    : loops(loops), builder(loops.builder), nodes(nodes), products(products),
      contraction(contraction), kernel(contraction->getParentOfType<FuncOp>()), tiles(tiles),
      target(target), encoding(contraction.getEncoding()), form(tiles.getKernel().getInstruction()),
      lanes(products.lanes), lanesPerBlock(encoding.getBlock() / encoding.getStoredDepth()),
      bias((form == SignedDots || form == WideningBytes) && encoding.getBits() == 8 ? 128 : 0) {
  int64_t count = tiles.getRows() * tiles.getVectors();
  bool fits =
      2 * (count + tiles.getVectors()) + tiles.getKernel().getSpare() + 1 <= target.vectorRegisters;
  if (std::optional<NeonTiles> costs = NeonTiles::find(contraction, tiles.getKernel())) {
    neon.emplace(loops, nodes.memory, products, contraction, tiles.getKernel());
    fits = costs->holdsTotals(tiles.getRows(), tiles.getVectors());
    count = costs->countSums(tiles.getRows(), tiles.getVectors());
  }
  if (!fits)
    spilledTotals = loops.allocate(count * target.vectorBytes);
}

//===--- Loads ---===//

Access BlockEmitter::locateInRow(Value operand, size_t row, const Expr &position) const {
  Shape index = rows[row];
  index.back() = position;
  return getAccess(kernel, {operand, index});
}

/// Panels are whole, so there is a full vector to read at the edge too.
Value BlockEmitter::load(const Access &access, int64_t count) {
  ElementType type = loops.getElementType(access.slot);
  return LLVM::LoadOp::create(builder,
                              VectorType::get(count, getMemoryType(builder.getContext(), type)),
                              loops.getPointer(access.slot, access.address), getByteSize(type));
}

Value BlockEmitter::loadFour(size_t row, const Expr &first) {
  Factors four;
  for (int64_t step : llvm::seq(4))
    four.lhs.push_back(locateInRow(contraction.getLhs(), row, first + step));
  return products.loadRow(four, 0, Substitution());
}

LanesList BlockEmitter::loadCodes(const Expr &lane) {
  LanesList codes;
  for (int64_t vector : llvm::seq(std::ssize(columns)))
    codes.push_back(loadCodes(lane, vector));
  return codes;
}

Lanes BlockEmitter::loadCodes(const Expr &lane, int64_t vector) {
  int64_t panel = encoding.getPanel();
  // Tiles that are alone stream through their panel. Others have time to fetch the next ones.
  Expr distance = tiles.getPrefetch() == Prefetch::Ahead
                      ? streamAheadBytes
                      : product(shapeOf(contraction.getRhs()).take_back(3)) *
                            llvm::divideCeilSigned(tiles.getVectors() * lanes, panel);
  const Expr &column = columns[vector];
  Access access =
      getAccess(kernel, {contraction.getRhs(),
                         {0, floorDiv(column, panel), lane, floorMod(column, panel), 0}});
  if (tiles.getPrefetch() != Prefetch::Nothing && vector * lanes % panel == 0)
    LLVM::Prefetch::create(builder, loops.getPointer(access.slot, access.address + distance),
                           /*rw=*/0, /*hint=*/2, /*cache=*/1);
  return wrap(products.instructions.reinterpret(load(access, 4 * lanes), builder.getI32Type()))
      .asUnsigned();
}

LanesList BlockEmitter::loadParameters(Value operand, const Expr &block) {
  LanesList vectors;
  for (const Expr &column : operand ? columns : ShapeRef()) {
    int64_t panel = encoding.getPanel();
    Access access =
        getAccess(kernel, {operand, {floorDiv(column, panel), block, floorMod(column, panel)}});
    Value vector = nodes.memory.decode(access.slot, load(access, lanes));
    if (ElementType type = elementTypeOf(operand); !isFloat(type))
      vector = emitFunction(builder, target, Function::Cast, vector, type, F32);
    vectors.push_back(wrap(vector));
  }
  return vectors;
}

//===--- Rows of floats ---===//

Lanes BlockEmitter::lookUp(Lanes codes) {
  auto loadTable = [&](int64_t first, int64_t count) {
    return load(getAccess(kernel, {contraction.getTable(), {first}}), count);
  };
  auto permute = [&](int64_t first, StringRef name) {
    Value table = loadTable(first, lanes);
    return wrap(LLVM::CallIntrinsicOp::create(builder, table.getType(), builder.getStringAttr(name),
                                              ValueRange{table, codes.value})
                    .getResult(0));
  };
  if (target.triple.isX86() && lanes == 16 && target.integerVectorBytes >= 64)
    return permute(0, "llvm.x86.avx512.permvar.sf.512");
  if (target.triple.isX86() && lanes == 8 && target.integerVectorBytes >= 32) {
    Lanes low = permute(0, "llvm.x86.avx2.permps"), high = permute(8, "llvm.x86.avx2.permps");
    return select((codes << 28).asSigned() < 0, high, low);
  }
  Value table = loadTable(0, 16);
  return wrap(nodes.memory.assemble(lanes, [&](unsigned lane) -> Value {
    Value code = LLVM::ExtractElementOp::create(builder, codes.value, loops.constant(lane));
    return LLVM::ExtractElementOp::create(builder, table, code);
  }));
}

Values BlockEmitter::multiplyFloats(const Expr &block) {
  LanesList zeroPoints = loadParameters(contraction.getZeroPoints(), block);
  auto decode = [&](Lanes codes, size_t vector) {
    if (contraction.getTable())
      return lookUp(codes);
    if (!zeroPoints.empty())
      return codes.asSigned().toFloat(32) - zeroPoints[vector];
    // In the last bits of 2^23 a code is converted by the subtraction that centers it.
    return (codes | 0x4b000000).asFloat() - (0x1p23 + double(encoding.getZero()));
  };
  int64_t bits = encoding.getBits(), steps = encoding.getStoredDepth();
  Expr lane = block * lanesPerBlock + Expr::index(laneId, lanesPerBlock);
  Values zeros(rows.size() * columns.size(), nodes.getIdentity(Function::Add, F32, lanes));
  constexpr int64_t longestSum = 256;
  return loops.sumInBlocks(
      Loop{laneId, lanesPerBlock}, 1, longestSum / steps, zeros, [&](ValueRange carried) {
        if (neon)
          return addFloatsByLane(lane, zeroPoints, carried);
        Values sums(carried);
        LanesList packed = loadCodes(lane);
        for (int64_t step : llvm::seq(steps)) {
          LanesList weights;
          for (auto [vector, codes] : llvm::enumerate(packed))
            weights.push_back(
                decode(codes >> (step % 4 * 8 + step / 4 * bits) & ((1 << bits) - 1), vector));
          for (Value *sum = sums.begin(); size_t row : llvm::seq(rows.size())) {
            Value factor = products.loadSingle(
                locateInRow(contraction.getLhs(), row, lane * steps + step), Substitution());
            for (Lanes weight : weights) {
              *sum = nodes.multiplyAdd(F32, factor, weight.value, *sum);
              ++sum;
            }
          }
        }
        return sums;
      });
}

//===--- Rows of bytes ---===//

Value BlockEmitter::addByteProduct(Value sum, Lanes codes, Lanes bytes) {
  DotInstructions &instructions = products.instructions;
  if (form == UnsignedDots)
    return instructions.addUnsignedByteProducts(sum, codes.value, bytes.value);
  if (form == SignedDots)
    return instructions.addSignedByteProducts(sum, codes.value, bytes.value);
  // LLVM would regroup the additions of a whole block, and then spill.
  auto add = [&](Value term) { sum = instructions.pin((wrap(sum) + wrap(term)).value); };
  if (form == BytePairs) {
    add(instructions.multiplyBytePairs(codes.value, bytes.value));
    return sum;
  }
  codes = codes.with(instructions.reinterpret(codes.value, builder.getI16Type()));
  bytes = bytes.with(instructions.reinterpret(bytes.value, builder.getI16Type()));
  add(instructions.multiplyPairs((codes & 0xff).value, ((bytes << 8) >> 8).value));
  add(instructions.multiplyPairs((codes >> 8).value, (bytes >> 8).value));
  return sum;
}

Values BlockEmitter::addByteProducts(const Expr &first, int64_t count, ValueRange sums) {
  int64_t bits = encoding.getBits(), steps = encoding.getStoredDepth();
  Values updated(sums);
  if (form == BytePairs)
    updated.assign(sums.size(), nodes.getIdentity(Function::Add, I16, 2 * lanes));
  for (int64_t lane : llvm::seq(count)) {
    LanesList packed = loadCodes(first + lane);
    for (int64_t part : llvm::seq(8 / bits)) {
      LanesList weights = llvm::map_to_vector<3>(packed, [&](Lanes codes) {
        return bits < 8 ? codes >> part * bits & 0x01010101 * ((1 << bits) - 1)
                        : codes ^ int32_t(0x01010101 * bias);
      });
      for (Value *sum = updated.begin(); size_t row : llvm::seq(rows.size())) {
        Lanes bytes = wrap(loadFour(row, (first + lane) * steps + part * 4));
        for (Lanes codes : weights) {
          *sum = addByteProduct(*sum, codes, bytes);
          ++sum;
        }
      }
    }
  }
  if (form == BytePairs)
    for (auto [sum, earlier] : llvm::zip(updated, sums))
      sum = (wrap(earlier) + wrap(products.instructions.addHalves(sum))).value;
  return updated;
}

Values BlockEmitter::addTurns(const Expr &block, ValueRange sums, Turn addTurn) {
  int64_t count = std::gcd(lanesPerBlock, stepsPerTurn / encoding.getStoredDepth());
  int64_t turns = lanesPerBlock / count;
  Expr first = block * lanesPerBlock + Expr::index(laneId, turns) * count;
  auto emitTurn = [&](ValueRange carried) { return addTurn(first, count, carried); };
  return turns == 1 ? emitTurn(sums) : loops.loop(laneId, 0, turns, 1, sums, emitTurn);
}

Values BlockEmitter::multiplyBytes(const Expr &block) {
  auto loadRowSum = [&](size_t row) {
    Access access = locateInRow(contraction.getRows()[1], row, block);
    return wrap(nodes.memory.widen(nodes.memory.load(access.slot, access.address), lanes));
  };
  Values sums;
  for (size_t row : llvm::seq(rows.size()))
    sums.append(columns.size(), (loadRowSum(row) * (bias - encoding.getZero())).value);
  sums = addTurns(block, sums, [&](const Expr &first, int64_t count, ValueRange carried) {
    return addByteProducts(first, count, carried);
  });

  LanesList zeroPoints = loadParameters(contraction.getZeroPoints(), block);
  for (auto [position, sum] : llvm::enumerate(sums)) {
    Lanes real = wrap(sum).toFloat(32);
    if (!zeroPoints.empty())
      real = mulAdd(-zeroPoints[position % columns.size()],
                    loadRowSum(position / columns.size()).toFloat(32), real);
    sum = real.value;
  }
  return sums;
}

//===--- Blocks ---===//

Values BlockEmitter::emit(ArrayRef<Shape> tileRows, ShapeRef tileColumns) {
  rows = tileRows;
  columns = tileColumns;
  Values zeros(countSums(), nodes.getIdentity(Function::Add, F32, lanes));
  // The accesses are volatile, so that these totals leave the registers to the sums.
  auto getCell = [&](size_t position) {
    return loops.getCell(spilledTotals, zeros[0].getType(), int64_t(position));
  };
  auto getTotal = [&](ValueRange carried, size_t position) -> Value {
    if (!spilledTotals)
      return carried[position];
    return LLVM::LoadOp::create(builder, zeros[0].getType(), getCell(position), 0,
                                /*isVolatile=*/true);
  };
  auto setTotal = [&](Values &carried, size_t position, Value total) {
    if (spilledTotals)
      LLVM::StoreOp::create(builder, total, getCell(position), 0, /*isVolatile=*/true);
    else
      carried.push_back(total);
  };

  Values initial;
  for (auto [position, zero] : llvm::enumerate(zeros))
    setTotal(initial, position, zero);
  Expr count = shapeOf(contraction.getScales())[1], block = Expr::keptIndex(blockId, count);
  Values last = loops.loop(blockId, 0, count, 1, initial, [&](ValueRange carried) {
    bool hasBytes = !contraction.getRows().empty();
    Values next;
    auto add = [&](size_t position, Value sum, Value scale) {
      setTotal(next, position, nodes.multiplyAdd(F32, sum, scale, getTotal(carried, position)));
    };
    if (neon && hasBytes) {
      multiplyBytesOnNeon(block, add);
      return next;
    }
    Values sums = hasBytes ? multiplyBytes(block) : multiplyFloats(block);
    LanesList scales = loadParameters(contraction.getScales(), block);
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Lanes scale = scales[position % columns.size()];
      if (hasBytes)
        scale = scale * wrap(products.loadSingle(
                            locateInRow(contraction.getRows()[0], position / columns.size(), block),
                            Substitution()));
      add(position, sum, scale.value);
    }
    return next;
  });
  Values totals = llvm::map_to_vector(llvm::seq(zeros.size()),
                                      [&](size_t position) { return getTotal(last, position); });
  return neon && form == MatrixBytes ? neon->collect(totals, std::ssize(rows), std::ssize(columns))
                                     : totals;
}

} // namespace tenon
