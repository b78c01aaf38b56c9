// Emits scheduled loop nests, each of which does one share of its own iterations.
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/LoopSchedule.h"
#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/codegen/cpu/PackedRows.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/ScheduleOps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {
namespace {

/// The index over the rows of a share; no nest is inside a gather, so its id is free.
constexpr unsigned rowId = Expr::maxIndices - 1;

/// Whether a nest is bound by memory, and writes whole vectors in order.
bool canStream(const Nest &nest) {
  if (!nest.inner.empty())
    return llvm::all_of(nest.inner, canStream);
  if (!nest.storesWholeVectors() || nest.vectorLoop != nest.loops.back().id)
    return false;
  // Rows that end inside a cache line would mix the two kinds of store in it, which is very slow.
  const Expr &row = nest.loops.back().extent;
  if (nest.loops.size() > 1 && row.getConstant().value_or(0) < 1024 && !exactDiv(row, 16))
    return false;
  unsigned cost = 0;
  for (const ScalarOp *node : collectNodes(nest.stores)) {
    if (node->kind == ScalarOp::Reduce || node->kind == ScalarOp::Gather)
      return false;
    cost += node->kind == ScalarOp::Map ? getInfo(node->function).cost : 0;
  }
  return cost <= 16;
}

class NestEmitter {
public:
  NestEmitter(LoopBuilder &loops, const Target &target, bool isStreaming)
      : loops(loops), nodes(loops, target) {
    nodes.memory.isStreaming = isStreaming;
  }

  void emitShare(const Nest &nest) {
    unlessEmpty(nest, [&] {
      if (nest.parallelDepth > 0)
        return emitParallelLoops(nest);
      auto [begin, end] = loops.getShare(1);
      loops.when(end - begin - 1, [&] { emitLoops(nest, 0); }, /*isBarrier=*/true);
    });
  }

private:
  /// Loads are hoisted out of loops, which is safe only if those loops do run.
  void unlessEmpty(const Nest &nest, LoopBuilder::Body body) {
    Shape conditions;
    for (const Loop &loop : nest.loops)
      if (!loop.extent.getIndexMask())
        conditions.push_back(loop.extent - 1);
    loops.when(conditions, body, /*isBarrier=*/!llvm::all_of(conditions, provablyNonNegative));
  }

  /// The parallel loops are flattened into rows of the last of them. A share is a run of that
  /// space, so its first and last rows may be partial.
  void emitParallelLoops(const Nest &nest) {
    ArrayRef<Loop> outer = ArrayRef(nest.loops).take_front(nest.parallelDepth - 1);
    const Loop &last = nest.loops[outer.size()];
    int64_t step = last.id == nest.vectorLoop ? nest.lanes * nest.unroll : 1;
    Shape extents = llvm::map_to_vector<4>(outer, [](const Loop &loop) { return loop.extent; });
    Expr rows = product(extents), length = ceilDiv(last.extent, step);
    auto [begin, end] = loops.getShare(rows * length);
    if (outer.empty())
      return emitLoop(nest, 0, begin * step, end * step);

    Expr row = Expr::index(rowId, rows);
    Shape coordinates = reshapeIndex(row, rows, extents);
    auto bindFrom = [&](auto &self, size_t position) -> void {
      if (position == outer.size())
        return emitLoop(nest, position, max(begin - row * length, 0) * step,
                        min(end - row * length, length) * step);
      loops.bind(outer[position].id, loops.emit(coordinates[position]),
                 [&] { self(self, position + 1); });
    };
    loops.loop(rowId, floorDiv(begin, length), ceilDiv(end, length),
               [&] { bindFrom(bindFrom, 0); });
  }

  void emitLoop(const Nest &nest, size_t position, const Expr &begin, const Expr &end) {
    const Loop &loop = nest.loops[position];
    auto body = [&] { emitLoops(nest, position + 1); };
    if (loop.id == nest.vectorLoop)
      nodes.vectorLoop(loop, begin, end, nest.lanes, nest.unroll, body);
    else
      loops.loop(loop.id, begin, end, body);
  }

  void emitLoops(const Nest &nest, size_t position) {
    if (position < nest.loops.size())
      return emitLoop(nest, position, 0, nest.loops[position].extent);
    nodes.emitStores(nest.stores, nest.isJammed);
    if (nest.scatter)
      nodes.emit(nest.scatter);
    for (const Nest &inner : nest.inner)
      unlessEmpty(inner, [&] { emitLoops(inner, 0); });
  }

  LoopBuilder &loops;
  NodeEmitter nodes;
};

void emitGeneralBody(LoopBuilder &loops, FuncOp kernel, const Target &target) {
  Program program;
  std::vector<Nest> nests = scheduleLoops(program, kernel, target);
  auto emitNests = [&](bool isStreaming) {
    NestEmitter emitter(loops, target, isStreaming);
    for (const Nest &nest : nests)
      emitter.emitShare(nest);
  };
  // Reading the lines of a result that outgrows every cache, only to write them, is a waste.
  Expr excess = -target.caches.getLast();
  for (Value result : getResults(kernel))
    excess += typeOf(result).getElementCount() * getByteSize(elementTypeOf(result));
  if (!target.triple.isX86() || target.caches.getLast() == 0 || !kernel.getOps<HoleOp>().empty() ||
      !llvm::all_of(nests, canStream))
    return emitNests(false);
  loops.when(-excess - 1, [&] { emitNests(false); });
  loops.when(excess, [&] {
    emitNests(true);
    // Such stores are not ordered with the one that tells other threads that the share is done.
    mlir::LLVM::CallIntrinsicOp::create(
        loops.builder, loops.builder.getStringAttr("llvm.x86.sse.sfence"), ValueRange());
  });
}

} // namespace

void emitLoopKernel(LoopBuilder &loops, FuncOp kernel, const Target &target) {
  if (target.isScalar)
    return emitGeneralBody(loops, kernel, target);
  emitPackedRowsOr(loops, kernel, target, [&] { emitGeneralBody(loops, kernel, target); });
}

} // namespace tenon
