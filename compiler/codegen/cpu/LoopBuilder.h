// Emits loops over named indices, and integer expressions and addresses of those indices. Whatever
// is asked for is placed in the outermost loop where it is defined, and emitted once.
#pragma once

#include "compiler/codegen/cpu/KernelFrame.h"
#include "compiler/codegen/program/Program.h"
#include "compiler/target/Target.h"

#include "mlir/IR/Builders.h"

#include <map>

namespace tenon {

/// The iterations of a loop that one vector covers: the loop's index is the first of them.
struct LaneSpan {
  unsigned id = 0;
  unsigned count = 1;
  /// If set, only the lanes whose index is below `limit` exist. The first always does, and
  /// the last never: `active` is how many.
  Value mask, active;
  Expr limit;
};

class LoopBuilder {
public:
  using Body = llvm::function_ref<void()>;
  using Values = SmallVector<Value>;

  /// `builder` is at the start of a tenon_kernel function.
  LoopBuilder(mlir::ImplicitLocOpBuilder &builder, FuncOp kernel, ArrayRef<std::string> dims,
              const Target &target);

  mlir::ImplicitLocOpBuilder &builder;

  //===--- Scalars ---===//

  Value constant(int64_t value);
  /// An i64. A vector loop's index counts as its first lane's.
  Value emit(const Expr &expr);
  /// Points to element `address` of a slot.
  Value getPointer(unsigned slot, const Expr &address);
  ElementType getElementType(unsigned slot) const;
  Value getFrameCell(unsigned cell);
  /// Points to bytes on the stack that last for the whole kernel, on a cache line.
  Value allocate(int64_t bytes);
  /// A further slot, whose `count` elements are such bytes.
  unsigned addSlot(ElementType type, int64_t count);
  /// A further slot, whose elements start at byte `offset` of the launch's scratch.
  unsigned addScratchSlot(ElementType type, int64_t offset);
  /// Points to element `position` of an array of `type` in such bytes.
  Value getCell(Value array, mlir::Type type, const Expr &position);
  /// This share's part of [0, count), as two expressions.
  std::pair<Expr, Expr> getShare(const Expr &count);
  Expr getShareCount() { return isOnFirmware ? 1 : capture(parts); }
  /// An expression that stands for a value which is not negative, until the current scope ends.
  Expr capture(Value value);

  //===--- Control flow ---===//

  /// Runs `body` with index `id` at begin, begin + step, ... below end, and threads `values`
  /// through it. With more than one lane, each step is a vector of iterations.
  Values loop(unsigned id, const Expr &begin, const Expr &end, int64_t step, ValueRange values,
              llvm::function_ref<Values(ValueRange)> body, unsigned lanes = 1);
  void loop(unsigned id, const Expr &begin, const Expr &end, Body body);
  /// One loop inside the other for each of `loops`, of which the last takes steps of `step`.
  Values nest(ArrayRef<Loop> loops, int64_t step, ValueRange values,
              llvm::function_ref<Values(ValueRange)> body);
  /// A `nest` whose values are sums that start as `zeros`. A float sum loses accuracy with the
  /// number of its additions in a row, so long loops go in blocks of about `blockSteps`, each with
  /// sums of its own. The last loop has vectors of `lanes`.
  Values sumInBlocks(ArrayRef<Loop> loops, int64_t step, int64_t blockSteps, ValueRange zeros,
                     llvm::function_ref<Values(ValueRange)> body, unsigned lanes = 1);
  /// Runs `body` once, with an index bound to a value.
  void bind(unsigned id, Value value, Body body, LaneSpan lanes = {});
  /// Runs `body` for the iterations from `begin` up to `limit`, in one vector. Unless their
  /// number is static, it is below `count`, a power of two.
  void bindPartial(unsigned id, const Expr &begin, const Expr &limit, unsigned count, Body body);
  /// Runs `body` if no expression of `conditions` is negative. With `isBarrier`, nothing that it
  /// asks for is hoisted past the test.
  void when(ShapeRef conditions, Body body, bool isBarrier = false);
  Values branch(Value condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  Value emitNonNegative(ShapeRef conditions);

  //===--- Hoisting ---===//

  /// The lanes of the vector loop that is among the indices of `mask`; one lane if none is.
  LaneSpan getLanes(uint64_t mask) const;
  /// The value of `node`, which `emitNode` computes in the right scope the first time.
  Value getOrEmit(const ScalarOp *node, llvm::function_ref<Value()> emitNode);
  /// Whether `node` has yet to be emitted, and would be in the innermost scope.
  bool isPendingHere(const ScalarOp *node) const;

private:
  struct Scope {
    /// The op whose region this is; null if the scope goes on in its parent's block.
    Operation *opener = nullptr;
    bool isBarrier = false;
    uint64_t bound = 0;
    Value index;
    LaneSpan lanes;
    llvm::StringMap<Value> captures;
    std::map<Expr, Value, ExprOrder> exprs, words, reciprocals;
    std::map<unsigned, std::map<Expr, Value, ExprOrder>> pointers;
    llvm::DenseMap<const ScalarOp *, Value> nodes = llvm::DenseMap<const ScalarOp *, Value>();
  };

  size_t getLevel(uint64_t mask) const;
  size_t getLevel(const Expr &expr) const;
  size_t getLevel(const ScalarOp &node) const;
  /// Runs `body` at the end of what scope `level` has emitted so far.
  Value hoist(size_t level, llvm::function_ref<Value()> body);
  /// The terms of `expr` that belong to its innermost scope, and the others.
  std::pair<Expr, Expr> peel(const Expr &expr) const;
  /// As an i64, or with `isWord` its low 32 bits.
  Value emit(const Expr &expr, bool isWord);
  /// For an address or the bound of a loop. On firmware those fit a word, and an i64 would take two
  /// registers.
  Value emitPosition(const Expr &expr) { return emit(expr, isOnFirmware); }
  Value emitUncached(const Expr &expr, bool isWord);
  Value emitAtom(const Atom &atom, bool isWord);
  Value divideByReciprocal(Value dividend, const Expr &divisor);
  void enter(Scope scope, Body body);

  FuncOp kernel;
  ArrayRef<std::string> dims;
  /// Whether the high half of a 64-bit product takes one instruction.
  bool hasWideProducts;
  bool isOnFirmware;
  Value frame, part, parts;
  std::vector<std::unique_ptr<Scope>> scopes;
  llvm::SmallDenseMap<unsigned, ElementType> addedSlots;
  unsigned captureCount = 0;
};

} // namespace tenon
