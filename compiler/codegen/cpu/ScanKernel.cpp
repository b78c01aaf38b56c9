// Emits a scan: within vectors where its axis is the last, and otherwise for many columns at once.
// Floats are added and multiplied in f64, so a long sum of f32 needs no blocks.
#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/AlgorithmKernels.h"
#include "compiler/codegen/cpu/Procedure.h"
#include "compiler/dialect/Algorithms.h"

namespace tenon {
namespace {

using enum Function;
using enum ElementType;

ElementType getTotalType(ScanOp op) {
  ElementType type = elementTypeOf(op);
  if (isFloat(type) && (op.getFunction() == Add || op.getFunction() == Mul))
    return F64;
  return type == Bool ? U8 : getComputeType(type);
}

/// The tensor is [sheets, length, columns].
class ScanEmitter {
public:
  ScanEmitter(LoopBuilder &loops, ScanOp op, const Target &target)
      : code(loops, target), builder(loops.builder), op(op), type(elementTypeOf(op)),
        totalType(getTotalType(op)), function(op.getFunction()),
        sheets(product(shapeOf(op).take_front(op.getAxis()))), length(shapeOf(op)[op.getAxis()]),
        columns(product(shapeOf(op).drop_front(op.getAxis() + 1))) {
    if (type == Bool)
      function = function == Add || function == Max ? Max : Min;
  }

  void run() {
    if (std::optional<int64_t> count = columns.getConstant();
        count > 1 && *count * getByteSize(totalType) <= maxHeldBytes)
      return scanNarrowSheets(*count);
    code.when(code.number(columns) == 1, [&] { scanRows(); }, [&] { scanStrips(); });
  }

private:
  /// Totals of up to so many bytes stay in registers.
  static constexpr int64_t maxHeldBytes = 128;

  Lanes cast(Lanes x, ElementType from, ElementType to) {
    return x.with(emitFunction(builder, code.target, Cast, x.value, from, to));
  }

  Lanes getStart(unsigned lanes) {
    Lanes neutral = code.number(0).toFloat(64).splat(getNeutral(function, type));
    return repeat(cast(type == Bool ? min(neutral, 1) : neutral, F64, totalType), lanes);
  }

  Lanes combine(Lanes a, Lanes b) {
    return a.with(
        emitFunction(builder, code.target, function, {a.value, b.value}, totalType, totalType));
  }

  Lanes load(Lanes position, unsigned lanes) {
    Lanes x = code.getSlot(0).load(position, lanes);
    x = x.with(emitFromMemory(builder, code.target, x.value, type));
    return cast(x, getComputeType(type), totalType);
  }

  void store(Lanes position, Lanes total) {
    if (isFloat(type)) {
      total = cast(total, totalType, getComputeType(type));
      total = total.with(emitToMemory(builder, code.target, total.value, type));
    }
    code.getSlot(1).store(position, total);
  }

  /// Takes the next elements of as many columns into their totals.
  Lanes advance(Lanes position, Lanes before) {
    Lanes after = combine(before, load(position, countLanes(before)));
    store(position, op.getExclusive() ? before : after);
    return after;
  }

  /// Where the `count` elements start that the scan meets from `step` on.
  Lanes locate(Lanes step, int64_t count = 1) {
    return op.getReversed() ? code.number(length - count) - step : step;
  }

  /// Moves each lane further along the scan, and fills up with those of `filler`.
  Lanes delay(Lanes x, int64_t distance, Lanes filler) {
    int64_t lanes = countLanes(x);
    if (op.getReversed())
      return shuffle(x, filler, [&](int64_t lane) { return lane + distance; });
    return shuffle(filler, x, [&](int64_t lane) { return lanes + lane - distance; });
  }

  void scanRows() {
    unsigned lanes = code.chooseLanes(getByteSize(totalType), length);
    auto [begin, end] = code.getShare(sheets);
    Lanes count = code.number(length), whole = count & -int64_t(lanes);
    // LLVM shifts plain zeros in with an instruction for which AMD's cores wait needlessly.
    Lanes filler = totalType == F64 && function == Add ? -getStart(lanes) : getStart(lanes);
    auto spreadLast = [&](Lanes x) {
      return shuffle(x, x, [&](int64_t) { return op.getReversed() ? 0 : lanes - 1; });
    };
    code.forEach(begin, end, 1, [&](Lanes row) {
      Lanes start = row * count;
      Variable totals = getStart(lanes);
      code.forEach(code.number(0), whole, lanes, [&](Lanes step) {
        Lanes position = start + locate(step, lanes), within = load(position, lanes);
        for (int64_t distance = 1; distance < lanes; distance *= 2)
          within = combine(delay(within, distance, filler), within);
        Lanes before = *totals, after = combine(before, within);
        store(position, op.getExclusive() ? delay(after, 1, before) : after);
        // The same as the last lane of `after`, but the next vector need not wait for a shuffle.
        totals = combine(before, spreadLast(within));
      });
      Variable total = getLane(*totals, 0);
      code.forEach(whole, count, 1,
                   [&](Lanes step) { total = advance(start + locate(step), *total); });
    });
  }

  void scanNarrowSheets(int64_t count) {
    auto [begin, end] = code.getShare(sheets);
    code.forEach(begin, end, 1, [&](Lanes sheet) {
      Lanes firstRow = sheet * code.number(length);
      Variable totals = getStart(count);
      code.forEach(code.number(length), [&](Lanes step) {
        Lanes position = (firstRow + locate(step)) * count;
        totals = advance(position, *totals);
      });
    });
  }

  /// A share is a run of blocks of columns. It goes down as many of them at once as it has room for
  /// totals, which keeps its reads long enough for a prefetcher.
  void scanStrips() {
    constexpr int64_t blockWidth = 64;
    int64_t maxBlocks = isFirmware(code.target.triple) ? 1 : 16;
    unsigned lanes = code.chooseLanes(getByteSize(totalType), columns);
    Array totals = code.allocate(totalType, maxBlocks * blockWidth);
    Expr blocksEach = ceilDiv(columns, blockWidth);
    auto [begin, end] = code.getShare(sheets * blocksEach);
    Lanes across = code.number(max(blocksEach, 1)), stride = code.number(columns);
    Variable next = begin;
    auto scanStrip = [&] {
      Lanes sheet = *next / across, first = *next - sheet * across, left = end - *next;
      Lanes blocks = min(min(across - first, left), maxBlocks), column = first * blockWidth;
      Lanes width = blocks * blockWidth, firstRow = sheet * code.number(length);
      width = min(width, stride - column);
      code.forEach(code.number(0), width, lanes,
                   [&](Lanes place) { totals.store(place, getStart(lanes)); });
      code.forEach(code.number(length), [&](Lanes step) {
        Lanes start = (firstRow + locate(step)) * stride + column;
        code.sweep(width, lanes, [&](Lanes place, unsigned taken) {
          Lanes before = totals.load(place, taken);
          totals.store(place, advance(start + place, before));
        });
      });
      next += blocks;
    };
    code.repeatWhile([&] { return *next < end; }, scanStrip);
  }

  Procedure code;
  mlir::ImplicitLocOpBuilder &builder;
  ScanOp op;
  ElementType type, totalType;
  Function function;
  Expr sheets, length, columns;
};

} // namespace

void emitScanKernel(LoopBuilder &loops, ScanOp op, const Target &target) {
  ScanEmitter(loops, op, target).run();
}

} // namespace tenon
