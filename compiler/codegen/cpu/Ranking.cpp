// Two vectorized passes leave little more of a row than the keys that are wanted. Those are sorted
// by counting the lesser ones if they are few, and otherwise by their digits.
#include "compiler/codegen/cpu/Ranking.h"

#include "compiler/codegen/cpu/AlgorithmKernels.h"

namespace tenon {

using enum ElementType;

Lanes toOrderedKeys(Lanes stored, ElementType type) {
  unsigned width = stored.getWidth(), keyWidth = std::max(width, 32U);
  if (type == Bool)
    return (stored != 0).toInteger(keyWidth);
  if (isUnsigned(type) && width == keyWidth)
    return stored ^ uint64_t(1) << (width - 1);
  if (!isFloat(type))
    return stored.asUnsigned(isUnsigned(type)).toInteger(keyWidth);
  int64_t infinity = type == F16    ? 0x7c00
                     : type == BF16 ? 0x7f80
                     : type == F32  ? 0x7f800000
                                    : 0x7ff0000000000000;
  Lanes bits = (stored.isFloat() ? stored.bits() : stored).toInteger(keyWidth);
  Lanes magnitude = bits & ((uint64_t(1) << (width - 1)) - 1);
  // As integers, a negative NaN lies between minus infinity and zero.
  int64_t minusInfinity = llvm::SignExtend64(infinity | uint64_t(1) << (width - 1), width);
  Lanes isNegative = bits <= minusInfinity, negated = -magnitude;
  return select(isNegative, negated, min(magnitude, infinity));
}

void forEachRow(Procedure &code, const ScratchLayout &layout, unsigned slots,
                llvm::function_ref<void(const Array &scratch, Lanes row)> body) {
  auto [first, end] = code.getShare(layout.teams);
  Lanes rows = code.number(layout.rows), teams = code.number(max(layout.teams, 1));
  Array scratch = code.getScratch(slots).from(first * code.number(layout.teamBytes));
  Lanes firstRow = first * rows / teams;
  code.forEach(firstRow, end * rows / teams, 1, [&](Lanes row) { body(scratch, row); });
}

Ranking::Ranking(Procedure &code, const ScratchLayout &layout, const Array &scratch,
                 ElementType keyType, unsigned lanes)
    : code(code), layout(layout), lanes(lanes), counters(code.view(scratch, 0, I32)),
      keys(code.view(scratch, layout.keys, keyType)),
      positions(code.view(scratch, layout.positions, I32)), side(code.number(0)) {}

//===--- Selection ---===//

void Ranking::fill(KeySource getKey, Lanes length) {
  code.sweep(length, lanes, [&](Lanes position, unsigned count) {
    getKeys().store(position, getKey(position, count));
    getPositions().store(position, countFrom(position, count));
  });
}

/// Keys are dealt to the groups in turn, so that good neighbours end up in different ones. The last
/// few are left out.
void Ranking::findGroupMinima(KeySource getKey, Lanes length, Lanes groups) {
  // Enough that a minimum has been stored before it is loaded again.
  constexpr int64_t roundsAtOnce = 4;
  Array minima = getKeys();
  Lanes rounds = length / groups, lastRound = rounds - 1;
  code.forEach(code.number(0), groups, lanes,
               [&](Lanes group) { minima.store(group, getKey(group, lanes)); });
  code.forEach(code.number(1), rounds, roundsAtOnce, [&](Lanes round) {
    SmallVector<Lanes> starts;
    for (int64_t step : llvm::seq(roundsAtOnce))
      starts.push_back(min(round + step, lastRound) * groups);
    code.forEach(code.number(0), groups, lanes, [&](Lanes group) {
      Lanes least = getKey(starts[0] + group, lanes);
      for (Lanes start : llvm::drop_begin(starts))
        least = min(least, getKey(start + group, lanes));
      minima.store(group, min(least, minima.load(group, lanes)));
    });
  });
}

// If n groups each have a key that is no worse than some bound, then so are the best n of the row.
// With twice as many groups as keys are wanted, about 1.4 times as many keys pass that bound. Where
// more do, the list fills up, and sorting it gives a better bound. Either way the list is sorted in
// one place, which keeps the code small.
void Ranking::selectBest(KeySource getKey, Lanes length, Lanes wanted) {
  constexpr int64_t maxLanes = ScratchLayout::maxLanes;
  Lanes groups = (2 * wanted + (maxLanes - 1)) & -maxLanes, room = 2 * groups;
  Lanes isLong = length > room;
  std::optional<int64_t> most = layout.sortLength.getConstant();
  if (std::optional<llvm::APInt> known = isLong.getIntegerConstant(); known && known->isZero()) {
    fill(getKey, length);
    return sort(length, most);
  }
  Variable count = select(isLong, groups, length), next = select(isLong, 0, length);
  code.when(
      isLong, [&] { findGroupMinima(getKey, length, groups); }, [&] { fill(getKey, length); });

  auto collect = [&](Lanes bound) {
    Array candidates = getKeys(), numbers = getPositions();
    Lanes bounds = repeat(bound, lanes), lastStart = length - lanes;
    code.repeatWhile([&] { return (*next < length) & (*count < room); },
                     [&] {
                       Lanes first = *next, start = min(first, lastStart);
                       Lanes passes = toBits(getKey(start, lanes) <= bounds) >> (first - start);
                       code.forEachBit(passes, [&](Lanes lane) {
                         candidates.store(*count, getKey(first + lane, 1));
                         numbers.store(*count, (first + lane).toInteger(32));
                         count += 1;
                       });
                       next = first + lanes;
                     });
  };
  Variable isSorted = length < 0;
  code.repeatWhile([&] { return ~*isSorted; },
                   [&] {
                     sort(*count, most);
                     Lanes worst = getKeys()[wanted - 1], hasMinima = *next == 0;
                     // A later key must beat the worst that is wanted, and may be unable to.
                     Lanes bound = select(hasMinima, worst, worst - 1);
                     isSorted = (*next >= length) | (bound > worst);
                     count = select(hasMinima, 0, wanted);
                     code.when(~*isSorted, [&] { collect(bound); });
                   });
}

//===--- Sorting ---===//

void Ranking::sort(Lanes count, std::optional<int64_t> most) {
  // Counting takes a cycle for each key and vector, and a pass over a digit about four for each.
  int64_t maxRanked = int64_t(lanes) * keys.element.getIntOrFloatBitWidth() / 2;
  if (most && *most <= maxRanked)
    return sortByRanks(count);
  code.when(count <= maxRanked, [&] { sortByRanks(count); }, [&] { sortByDigits(count); });
}

void Ranking::sortByRanks(Lanes count) {
  Array from = getKeys(), fromPositions = getPositions();
  side = getOtherSide();
  Array to = getKeys(), toPositions = getPositions();
  code.forEach(code.number(0), count, lanes, [&](Lanes first) {
    Lanes own = from.load(first, lanes), end = min(first + lanes, count);
    Lanes numbers = countFrom(first, lanes).toInteger(own.getWidth());
    Variable ranks = own.splatInteger(0);
    auto tally = [&](Lanes begin, Lanes limit, llvm::function_ref<Lanes(Lanes, Lanes)> precedes) {
      code.forEach(begin, limit, 1, [&](Lanes other) {
        Lanes isBefore = precedes(repeat(from[other], lanes), other);
        ranks = *ranks - isBefore.asSigned().toInteger(own.getWidth());
      });
    };
    tally(code.number(0), first, [&](Lanes key, Lanes) { return key <= own; });
    tally(first, end, [&](Lanes key, Lanes other) {
      Lanes isEarlier = repeat(other.toInteger(own.getWidth()), lanes) < numbers;
      Lanes winsTie = isEarlier & (key == own);
      return winsTie | (key < own);
    });
    tally(end, count, [&](Lanes key, Lanes) { return key < own; });
    counters.store(code.number(0), (*ranks).toInteger(32));
    code.forEach(first, end, 1, [&](Lanes source) {
      Lanes rank = counters[source - first].toInteger(64);
      to.store(rank, from[source]);
      toPositions.store(rank, fromPositions[source]);
    });
  });
}

// Digits are those of the distance from the least key, and bits in which no two differ are skipped.
// So small integers take one or two passes, whatever their type.
void Ranking::sortByDigits(Lanes count) {
  constexpr int64_t digitCount = 256;
  Lanes zero = code.number(0), filler = repeat(getKeys()[zero], lanes);
  getKeys().store(count, filler);
  auto combineAll = [&](Lanes start, auto measure, auto combine) {
    Variable total = start;
    code.forEach(zero, count, lanes, [&](Lanes position) {
      Lanes term = measure(getKeys().load(position, lanes));
      total = combine(*total, term);
    });
    return foldLanes(*total, combine);
  };
  Lanes least = combineAll(filler, std::identity(), [](Lanes a, Lanes b) { return min(a, b); });
  Variable varying =
      combineAll(
          filler.splatInteger(0), [&](Lanes key) { return key - repeat(least, lanes); },
          [](Lanes a, Lanes b) { return a | b; })
          .asUnsigned();

  auto sortByDigit = [&] {
    Lanes shift = findLowestBit(*varying);
    varying = *varying & ~((digitCount - 1) << shift);
    auto getDigit = [&](Lanes key) {
      return ((key - least).asUnsigned() >> shift & (digitCount - 1)).toInteger(64);
    };
    Array from = getKeys(), fromPositions = getPositions();
    side = getOtherSide();
    Array to = getKeys(), toPositions = getPositions();
    code.forEach(zero, code.number(digitCount), lanes,
                 [&](Lanes digit) { counters.store(digit, repeat(zero.toInteger(32), lanes)); });
    code.forEach(count, [&](Lanes source) {
      Lanes digit = getDigit(from[source]);
      counters.store(digit, counters[digit] + 1);
    });
    Variable before = zero.toInteger(32);
    code.forEach(code.number(digitCount), [&](Lanes digit) {
      Lanes own = counters[digit];
      counters.store(digit, *before);
      before += own;
    });
    code.forEach(count, [&](Lanes source) {
      Lanes key = from[source], digit = getDigit(key), counted = counters[digit];
      counters.store(digit, counted + 1);
      Lanes place = counted.asUnsigned().toInteger(64);
      to.store(place, key);
      toPositions.store(place, fromPositions[source]);
    });
  };
  code.repeatWhile([&] { return *varying != 0; }, sortByDigit);
}

//===--- tenon.sort ---===//

void emitSortKernel(LoopBuilder &loops, SortOp op, const Target &target) {
  Procedure code(loops, target);
  ScratchLayout layout(op);
  ElementType type = elementTypeOf(op.getKeys()), keyType = getByteSize(type) == 8 ? I64 : I32;
  Expr extent = shapeOf(op.getKeys()).back(), count = shapeOf(op).back();
  unsigned lanes = code.chooseLanes(getByteSize(keyType), extent);
  Lanes length = code.number(extent), wanted = code.number(min(count, extent));
  auto sortRow = [&](const Array &scratch, Lanes row) {
    Array elements = code.getSlot(0).from(row * length);
    Array results = code.getSlot(1).from(row * code.number(count));
    auto getKey = [&](Lanes position, unsigned taken) {
      Lanes key = toOrderedKeys(elements.load(position, taken), type);
      return op.getLargest() ? ~key : key;
    };
    Ranking ranking(code, layout, scratch, keyType, lanes);
    if (count == extent) {
      ranking.fill(getKey, length);
      ranking.sort(length);
    } else {
      ranking.selectBest(getKey, length, wanted);
    }
    code.sweep(wanted, lanes, [&](Lanes rank, unsigned taken) {
      results.store(rank, ranking.getPositions().load(rank, taken));
    });
  };
  code.when(wanted > 0, [&] { forEachRow(code, layout, 2, sortRow); });
}

} // namespace tenon
