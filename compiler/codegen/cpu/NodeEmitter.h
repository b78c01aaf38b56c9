// Emits the nodes of a scalar program as vectors, inside whatever loops are open.
#pragma once

#include "compiler/codegen/cpu/VectorMemory.h"

namespace tenon {

/// The products that a float sum takes in a row.
constexpr int64_t sumBlockDepth = 256;

class NodeEmitter {
public:
  NodeEmitter(LoopBuilder &loops, const Target &target)
      : memory(loops, target), loops(loops), builder(loops.builder), target(target) {}

  Value emit(const ScalarOp *node);
  /// Computes all the values, and then stores them.
  void emitStores(ArrayRef<Store> stores, bool areWindows = false);
  /// The neutral element of a reduction, in `count` lanes.
  Value getIdentity(Function function, ElementType type, unsigned count);
  /// sum + a * b
  Value multiplyAdd(ElementType type, Value a, Value b, Value sum);

  /// Runs `body` over `loop` from `begin` to `end`: in steps of `lanes * unroll` iterations, then
  /// of `lanes`, then once for the rest. `begin` is a multiple of the first step, and so is `end`
  /// unless it is the loop's extent.
  void vectorLoop(const Loop &loop, const Expr &begin, const Expr &end, unsigned lanes,
                  unsigned unroll, LoopBuilder::Body body);

  VectorMemory memory;

private:
  /// The node's value in `count` lanes.
  Value emit(const ScalarOp *node, unsigned count);
  /// The values of the fields of a record, such as r, g and b, interleaved as in memory.
  Value emitRecords(ArrayRef<const ScalarOp *> fields, const LaneSpan &lanes);
  Value emitUncached(const ScalarOp &node);
  Value emitConstant(ElementType type, uint64_t bits, unsigned count);
  Value emitIndex(const ScalarOp &node);
  Value emitLoad(const ScalarOp &node);
  /// A gather or a scatter.
  Value emitIndexed(const ScalarOp &node);
  /// The same for these values of its indices, which vary over `lanes`. `getAddress` is that of a
  /// lane.
  Value emitIndexed(const ScalarOp &node, ValueRange indices, const LaneSpan &lanes, unsigned count,
                    llvm::function_ref<Expr(unsigned lane)> getAddress);
  void reportBadIndex(Value indices, Value isBad, const Expr &extent);

  /// Null unless the node is a gather that ends a chain; see Chains.h.
  Value emitChain(const ScalarOp &last);

  /// If each store has an unrolled reduction, computes them side by side, term by term: what they
  /// share is then soon done with.
  void emitWindows(ArrayRef<Store> stores);
  Value emitReduce(const ScalarOp &node);
  Value emitHorizontalReduce(const ScalarOp &node);
  /// Combines one step's terms into `accumulator`, or starts from the first if that is null.
  Value accumulate(const ScalarOp &node, Value accumulator, unsigned count);
  Value addTerm(const ScalarOp &node, const ScalarOp *term, Value accumulator, unsigned count);
  Value combine(const ScalarOp &node, Value a, Value b);
  /// Combines the lanes of `vector` until `count` remain.
  Value narrow(const ScalarOp &node, Value vector, int64_t count);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  const Target &target;
  /// The loads of the stores being emitted.
  SmallVector<const ScalarOp *> loads;
};

} // namespace tenon
