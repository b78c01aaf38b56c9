// Emits selection and sorting in linear time, for the kernels of tenon.sort and tenon.suppress.
#pragma once

#include "compiler/codegen/cpu/Procedure.h"
#include "compiler/dialect/Algorithms.h"

namespace tenon {

/// Elements in their memory type as i32 or i64 keys of the same order. The zeros are equal, and a
/// NaN is infinity.
Lanes toOrderedKeys(Lanes stored, ElementType type);

/// Runs `body` for each row of this share. It is given the scratch of the row's team, which comes
/// after `slots` operands and results.
void forEachRow(Procedure &code, const ScratchLayout &layout, unsigned slots,
                llvm::function_ref<void(const Array &scratch, Lanes row)> body);

/// A list of keys, each with an i32 position. The lesser key is the better, and of equal keys the
/// earlier in the list.
class Ranking {
public:
  using KeySource = llvm::function_ref<Lanes(Lanes position, unsigned lanes)>;

  /// `keyType` is i32 or i64.
  Ranking(Procedure &code, const ScratchLayout &layout, const Array &scratch, ElementType keyType,
          unsigned lanes);

  Array getKeys() const { return keys.from(*side); }
  Array getPositions() const { return positions.from(*side); }

  /// Starts the list with the best `wanted` of a row, in order. That is from 1 to `length`.
  void selectBest(KeySource getKey, Lanes length, Lanes wanted);
  /// Starts the list with a row, and gives each key its position there.
  void fill(KeySource getKey, Lanes length);
  /// Sorts the start of the list. `count` is not 0, and at most `most` if that is known.
  void sort(Lanes count, std::optional<int64_t> most = std::nullopt);

private:
  void findGroupMinima(KeySource getKey, Lanes length, Lanes groups);
  void sortByRanks(Lanes count);
  void sortByDigits(Lanes count);
  Lanes getOtherSide() const { return code.number(layout.sortLength) - *side; }

  Procedure &code;
  const ScratchLayout &layout;
  unsigned lanes;
  Array counters, keys, positions;
  /// Where the list starts in both arrays. Each pass of a sort moves it to their other half.
  Variable side;
};

} // namespace tenon
