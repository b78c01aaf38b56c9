// Loads and stores of one vector of iterations, by whatever the address does from lane to lane:
// contiguous, masked, reversed, shuffled or element by element. No other byte is touched, except
// that a load may read between the elements that it wants.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"
#include "compiler/target/Target.h"

namespace tenon {

/// Values are vectors of register types; one lane where the address is the same for all.
class VectorMemory {
public:
  VectorMemory(LoopBuilder &loops, const Target &target)
      : loops(loops), builder(loops.builder), target(target) {}

  /// The same lanes also read the `before` elements in front of `address` and the `after` behind
  /// it, so that all of them can share wide loads.
  Value load(unsigned slot, const Expr &address, int64_t before = 0, int64_t after = 0);
  /// For each lane in turn, the elements at `address` plus each of `offsets`. The lanes have no
  /// mask, and are at most `maxShuffledStride` apart.
  Value loadRecords(unsigned slot, const Expr &address, ArrayRef<int64_t> offsets);
  /// Stores `run` elements for each lane, which lie in `value` lane after lane.
  void store(unsigned slot, const Expr &address, Value value, int64_t run = 1);
  /// The first lane of each vector, then the second of each, and so on.
  Value interleave(ValueRange vectors);

  /// The address that one lane uses. Lanes that a mask leaves out repeat the last that exists.
  static Expr getLaneAddress(const Expr &address, const LaneSpan &lanes, unsigned lane);
  /// A vector of the scalars that `getScalar` gives for each lane.
  Value assemble(unsigned count, llvm::function_ref<Value(unsigned)> getScalar);
  /// One element, in its memory type.
  Value loadScalar(unsigned slot, const Expr &address);
  Value decode(unsigned slot, Value vector);
  /// Repeats a scalar or a vector of one lane; any other vector has `count` lanes already.
  Value splat(Value value, unsigned count);
  /// Like `splat`, but a vector of several lanes is filled up with zeros.
  Value widen(Value vector, unsigned count);
  /// Lanes [first, first + count) of a vector.
  Value extract(Value vector, int64_t first, int64_t count);

  /// Makes contiguous stores bypass the cache where their alignment allows it, and loads prefetch.
  bool isStreaming = false;

private:
  Value loadContiguous(unsigned slot, const Expr &address, unsigned count, Value mask = {});
  Value loadShuffled(unsigned slot, const Expr &address, ArrayRef<int64_t> offsets, int64_t before,
                     int64_t after);
  void storeContiguous(unsigned slot, const Expr &address, Value vector, Value mask = {});
  void storeInSteps(unsigned slot, const Expr &address, Value vector, const LaneSpan &lanes);
  Value reverse(Value vector);
  Value concatenate(ValueRange vectors);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  const Target &target;
};

inline int64_t getLaneCount(Value vector) {
  return cast<mlir::VectorType>(vector.getType()).getNumElements();
}

} // namespace tenon
