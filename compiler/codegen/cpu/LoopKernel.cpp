// Emits scheduled loop nests, each of which does one share of its own iterations.
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/LoopSchedule.h"
#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon {
namespace {

/// The index over the rows of a share; no nest is inside a gather, so its id is free.
constexpr unsigned rowId = Expr::maxIndices - 1;

class NestEmitter {
public:
  NestEmitter(LoopBuilder &loops, const Target &target) : loops(loops), nodes(loops, target) {}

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
    nodes.emitStores(nest.stores);
    if (nest.scatter)
      nodes.emit(nest.scatter);
    for (const Nest &inner : nest.inner)
      unlessEmpty(inner, [&] { emitLoops(inner, 0); });
  }

  LoopBuilder &loops;
  NodeEmitter nodes;
};

} // namespace

void emitLoopKernel(LoopBuilder &loops, FuncOp kernel, const Target &target) {
  Program program;
  NestEmitter emitter(loops, target);
  for (const Nest &nest : scheduleLoops(program, kernel, target))
    emitter.emitShare(nest);
}

} // namespace tenon
