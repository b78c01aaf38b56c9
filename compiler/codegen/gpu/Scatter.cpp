// Scatters, with updates in the order that defines their result, and without atomics.
//
// Updates can meet only if they agree on the axes that they share with the result, so those axes go
// to different threads. Where that is too few, the destinations are dealt out as well: several
// threads read the same indices, and each applies only the updates that it owns.
#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon::gpu {

/// Indices are read this many at a time, so that their latencies overlap.
static constexpr int64_t batch = 4;

void addScatter(Kernel &kernel, ScatterOp scatter) {
  ShapeRef shape = shapeOf(scatter.getUpdates());
  const Node *update =
      Lowering(kernel.program, kernel.function).lowerUpdate(scatter, makeIndices(shape));
  SmallVector<Loop> parallel, ordered;
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (extent != 1)
      (llvm::is_contained(scatter.getAxes(), int64_t(axis)) ? parallel : ordered)
          .push_back({unsigned(axis), extent});

  Expr count = countIterations(ordered), destination;
  for (const Loop &axis : update->loops)
    destination = destination * axis.extent + axis.getIndex();
  // An odd number, so that destinations a power of two apart have different owners.
  int64_t owners = std::min({estimate(count), estimate(countIterations(update->loops)),
                             residentThreads / estimate(countIterations(parallel))});
  Loop owner{LaneId, owners < 3 ? 1 : (owners - 1) | 1};
  parallel.insert(parallel.begin(), owner);

  auto apply = [=, &kernel](Scope &scope, Value allFit) {
    ShaderBuilder &builder = scope.builder;
    Value mine = scope.emit(owner.getIndex());
    Value isOwned = builder.apply(
        Function::Eq, {scope.emit(floorMod(destination, owner.extent)), mine}, ElementType::I64);
    builder.when(builder.both(builder.both(scope.isValid, allFit), isOwned), [&] {
      const Slot &slot = kernel.slots[update->slot];
      Value value = scope.emit(update->operands.back())[0];
      if (update->function != Function::Cast)
        value = builder.apply(update->function, {scope.read(slot, update->expr, 1)[0], value},
                              update->type);
      scope.write(slot, update->expr, value);
    });
  };
  auto emit = [=](Scope &outer, const Expr &group, const Expr &thread) {
    Scope scope = outer.enter(parallel, group * groupThreads + thread);
    int64_t turns = provablyLess(count, batch) ? 1 : batch;
    Loop steps{StepId, ceilDiv(count, turns)};
    scope.builder.loop(scope.emit(steps.extent), {}, [&](Value step, ValueRange) {
      Expr first = scope.bind(steps, step) * turns;
      SmallVector<Scope, batch> scopes;
      for (int64_t turn : llvm::seq(turns)) {
        scopes.push_back(scope.enter(ordered, first + turn));
        scopes.back().emit(ArrayRef(update->operands).drop_back());
      }
      for (Scope &turn : scopes)
        apply(turn, turn.bindIndices(*update));
      return Values();
    });
  };
  Task task{ceilDiv(countIterations(parallel), groupThreads), emit, getSlots(update)};
  kernel.phases.push_back({{std::move(task)}});
}

} // namespace tenon::gpu
