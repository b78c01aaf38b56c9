// Without VNNI, x86 multiplies bytes into 16-bit sums, and widening those costs a second
// multiplication. So a tile adds up a run of steps in 16 bits first, and widens once.
//
// With a in [0, 255], sum(a * w) may not fit 16 bits, but sum((a - 128) * w) does if sum(|w|) is at
// most 255. So each run starts from -128 * sum(w) and is free to wrap on the way, and the tile's
// totals start from what that takes away.
#include "compiler/codegen/cpu/ShortSumEmitter.h"

#include "compiler/codegen/math/Lanes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using Values = LoopBuilder::Values;

/// The index over runs or spilled steps, past those of any contraction's depth.
constexpr unsigned stepId = firstGatherId - 1;
/// The offsets cost as much as one more row.
constexpr int64_t minRowsForRuns = 8;

ShortSumEmitter::ShortSumEmitter(LoopBuilder &loops, ProductEmitter &products,
                                 const ShortSums &layout, const MatrixSizes &sizes,
                                 const Tiling &tiling, const Target &target)
    : loops(loops), builder(loops.builder), products(products), target(target), layout(layout),
      steps(sizes.depth.getConstantTerm()),
      wideType(mlir::VectorType::get(products.lanes, builder.getI32Type())),
      shortType(mlir::VectorType::get(2 * products.lanes, builder.getI16Type())) {
  if (!products.usesShortSums() || layout.run == 1 || sizes.rows.estimate() < minRowsForRuns)
    return;
  int64_t rowBytes = int64_t(tiling.vectors) * target.vectorBytes;
  offsets = loops.allocate(steps / layout.run * rowBytes);
  totals = loops.allocate(tiling.rows * rowBytes);
}

void ShortSumEmitter::beginColumns(ArrayRef<Access> vectors) {
  starts = llvm::map_to_vector<4>(vectors, [](const Access &access) { return access.address; });
  if (!hasRuns())
    return;
  DotInstructions &instructions = products.instructions;
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(wideType));
  Value middle = scalar::Lanes{&builder, &target, zero}.splatInteger(int32_t(0x80808080)).value;
  Expr run = Expr::index(stepId, steps / layout.run);
  auto emitOffsets = [&](ValueRange carried) {
    Values updated;
    for (auto [number, start] : llvm::enumerate(vectors)) {
      scalar::Lanes sum{&builder, &target, instructions.reinterpret(zero, builder.getI16Type())};
      for (int64_t step : llvm::seq(layout.run)) {
        Expr address = start.address + (run * layout.run + step) * panelStepBytes;
        Value weights = products.loadVector({start.slot, address}, Substitution());
        sum = sum + sum.with(instructions.multiplyBytePairs(middle, weights));
      }
      Value offset = (-sum).value;
      LLVM::StoreOp::create(builder, offset,
                            getCell(offsets, run * std::ssize(vectors) + int64_t(number)));
      updated.push_back(
          arith::AddIOp::create(builder, carried[number], instructions.addHalves(sum.value)));
    }
    return updated;
  };
  initialTotals =
      loops.loop(stepId, 0, steps / layout.run, 1, Values(vectors.size(), zero), emitOffsets);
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
    sums.push_back(LLVM::LoadOp::create(
        builder, shortType, getCell(offsets, floorDiv(first, layout.run) * width + vector)));
  while (sums.size() < products.getRowCount(factors) * width)
    sums.push_back(Value(sums[sums.size() - width]));

  for (int64_t step : llvm::seq(layout.run)) {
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
  loops.nest(factors.depth, layout.run, {}, [&](ValueRange) {
    beforeRun();
    emitRun(factors);
    return Values();
  });
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t position) -> Value {
    return LLVM::LoadOp::create(builder, wideType, getCell(totals, position), 0,
                                /*isVolatile=*/true);
  });
}

Expr ShortSumEmitter::readTable(unsigned slot, int64_t offset, const Expr &position) {
  Value entry = LLVM::LoadOp::create(builder, builder.getI32Type(),
                                     loops.getPointer(slot, offset + position * 4), 1);
  return loops.capture(arith::ExtUIOp::create(builder, builder.getI64Type(), entry));
}

Values ShortSumEmitter::addSpilledSteps(const Factors &factors, ValueRange sums) {
  Values updated(sums);
  if (layout.capacity == 0)
    return updated;
  unsigned slot = factors.rhs[0].slot;
  Expr number = Expr::index(stepId, layout.capacity);
  Shape extents =
      llvm::map_to_vector<4>(factors.depth, [](const Loop &loop) { return loop.extent; });
  auto getPanel = [&](size_t vector) { return floorDiv(starts[vector], steps * panelStepBytes); };

  // The vectors of one panel go through its steps together.
  for (size_t first = 0, end = 0; first < starts.size(); first = end) {
    Factors part{factors.lhs};
    for (; end < starts.size() && getPanel(end) == getPanel(first); ++end)
      part.rhs.push_back({slot, layout.panelBytes + number * panelStepBytes +
                                    floorMod(starts[end], panelStepBytes)});
    SmallVector<Value *> places;
    for (auto [position, sum] : llvm::enumerate(updated))
      if (size_t vector = position % starts.size(); vector >= first && vector < end)
        places.push_back(&sum);

    Expr begin = readTable(slot, layout.getStartsOffset(), getPanel(first));
    Expr limit = readTable(slot, layout.getStartsOffset(), getPanel(first) + 1);
    auto emitStep = [&](ValueRange carried) {
      Shape index =
          reshapeIndex(readTable(slot, layout.getStepsOffset(), number), Expr(steps), extents);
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
