// Emits code with variables, arrays and loops whose course depends on data, so that an emitter of
// an algorithm reads like the algorithm. Counts and positions are i64.
#pragma once

#include "compiler/codegen/cpu/LoopBuilder.h"
#include "compiler/codegen/math/Lanes.h"

namespace tenon {

using scalar::Lanes;

/// Holds one scalar or vector. LLVM puts it in a register.
class Variable {
public:
  Variable(Lanes initial);
  Variable(const Variable &) = delete;
  Variable &operator=(const Variable &) = delete;

  Lanes operator*() const;
  Variable &operator=(Lanes value);
  Variable &operator+=(const scalar::Operand &step) { return *this = **this + step; }

private:
  Lanes like;
  Value cell;
};

/// Elements in memory, which need only be aligned as one of them is.
struct Array {
  Lanes pointer;
  mlir::Type element;

  Array from(Lanes position) const;
  /// A scalar, or for more than one lane a vector.
  Lanes load(Lanes position, unsigned lanes) const;
  Lanes operator[](Lanes position) const { return load(position, 1); }
  void store(Lanes position, Lanes value) const;
};

class Procedure {
public:
  using Body = llvm::function_ref<void()>;

  /// `loops` is at the start of its kernel.
  Procedure(LoopBuilder &loops, const Target &target)
      : target(target), loops(loops), builder(loops.builder), entry(builder.getBlock()) {}

  const Target &target;

  /// An i64, which is computed once and outside all loops.
  Lanes number(const Expr &expr);
  /// This share's part of [0, count).
  std::pair<Lanes, Lanes> getShare(const Expr &count);
  /// An operand or a result, in its memory type.
  Array getSlot(unsigned slot);
  /// The bytes of the launch's scratch, which comes after `slots` of those.
  Array getScratch(unsigned slots);
  /// On the stack.
  Array allocate(ElementType type, int64_t count);
  /// Other elements from `offset` bytes into `bytes` on.
  Array view(const Array &bytes, const Expr &offset, ElementType type);

  /// How many elements of `bytes` to take at once, from an array that has `length` of them.
  unsigned chooseLanes(unsigned bytes, const Expr &length) const;

  void forEach(Lanes begin, Lanes end, int64_t step, llvm::function_ref<void(Lanes)> body);
  void forEach(Lanes count, llvm::function_ref<void(Lanes)> body) {
    forEach(number(0), count, 1, body);
  }
  /// Covers [0, count) with vectors, and the rest with scalars. `body` is told how many lanes.
  void sweep(Lanes count, unsigned lanes, llvm::function_ref<void(Lanes, unsigned)> body);
  /// For the position of each bit that is set, from the lowest.
  void forEachBit(Lanes bits, llvm::function_ref<void(Lanes)> body);
  void repeatWhile(llvm::function_ref<Lanes()> condition, Body body);
  void when(Lanes condition, Body then, Body otherwise = nullptr);

private:
  Lanes wrap(Value value) const { return {&builder, &target, value}; }
  /// Runs `body` in front of all the loops and branches that are being emitted.
  void outside(Body body);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  mlir::Block *entry;
};

//===--- Across lanes ---===//

unsigned countLanes(Lanes x);
/// A scalar in so many lanes; itself for one.
Lanes repeat(Lanes scalar, unsigned lanes);
/// `first`, `first` + 1 and so on, as i32.
Lanes countFrom(Lanes first, unsigned lanes);
Lanes getLane(Lanes vector, unsigned lane);
/// Lane i is lane `source(i)` of `a` followed by `b`.
Lanes shuffle(Lanes a, Lanes b, llvm::function_ref<int64_t(int64_t)> source);
/// Combines a power of two of lanes into a scalar.
Lanes foldLanes(Lanes vector, llvm::function_ref<Lanes(Lanes, Lanes)> combine);
/// An unsigned i64 with a bit for each lane of a condition.
Lanes toBits(Lanes condition);
/// Of an integer that is not 0.
Lanes findLowestBit(Lanes bits);

} // namespace tenon
