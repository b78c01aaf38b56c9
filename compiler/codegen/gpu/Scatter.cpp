// Scatters, which give the bits that updates in row-major order would.
//
// Updates can meet only if they agree on the axes that they share with the result, so those axes go
// to different threads. The updates along the other axes have an order to keep.
#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon::gpu {
namespace {

/// Indices are read this many at a time, so that their latencies overlap.
constexpr int64_t batch = 4;
/// From this many ordered updates on, going through them takes longer than two more dispatches.
constexpr int64_t minVoters = 512;

class ScatterPlanner {
public:
  ScatterPlanner(Kernel &kernel, ScatterOp scatter) : kernel(kernel) {
    ShapeRef shape = shapeOf(scatter.getUpdates());
    update = Lowering(kernel.program, kernel.function).lowerUpdate(scatter, makeIndices(shape));
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (extent != 1)
        (llvm::is_contained(scatter.getAxes(), int64_t(axis)) ? parallel : ordered)
            .push_back({unsigned(axis), extent});
  }

  void run() {
    Expr count = countIterations(ordered);
    // A dynamic count may well be large.
    if (update->function == Function::Cast && count.evaluateAt(minVoters) >= minVoters &&
        count.getConstantTerm() <= maxNarrowCount)
      addVoting();
    else
      addOwners();
  }

private:
  /// For a scope that has bound the indices of `update`.
  static void apply(Scope &scope, const ScalarOp &update) {
    const Slot &slot = scope.builder.kernel.slots[update.slot];
    Value value = scope.emit(update.operands.back())[0];
    if (update.function != Function::Cast)
      value = scope.builder.apply(update.function, {scope.read(slot, update.expr, 1)[0], value},
                                  update.type);
    scope.write(slot, update.expr, value);
  }

  static Value isEqual(Scope &scope, Value value, const Expr &other) {
    return scope.builder.apply(Function::Eq, {value, scope.emit(other)}, ElementType::I64);
  }

  /// The destinations are dealt out among threads. Each goes through all the indices, and applies
  /// only the updates that it owns.
  void addOwners() {
    Expr count = countIterations(ordered), destination = getPosition(update->loops);
    int64_t owners =
        std::min({kernel.estimate(count), kernel.estimate(countIterations(update->loops)),
                  kernel.getResidentThreads() / kernel.estimate(countIterations(parallel))});
    // An odd number, so that destinations a power of two apart have different owners.
    Loop owner{LaneId, owners < 3 ? 1 : (owners - 1) | 1};
    parallel.insert(parallel.begin(), owner);
    int64_t turns = provablyLess(count, batch) || update->loops.size() > 2 ? 1 : batch;
    Loop steps{StepId, ceilDiv(count, turns)};

    auto emit = [=, *this](Scope &outer, const Expr &group, const Expr &thread) {
      ShaderBuilder &builder = outer.builder;
      Scope scope = outer.enter(parallel, group * groupThreads + thread);
      builder.loop(scope.emit(steps.extent), {}, [&](Value step, ValueRange) {
        Expr first = scope.bind(steps, step) * turns;
        SmallVector<Scope, batch> scopes;
        for (int64_t turn : llvm::seq(turns)) {
          scopes.push_back(scope.enter(ordered, first + turn));
          scopes.back().emit(ArrayRef(update->operands).drop_back());
        }
        for (Scope &turn : scopes) {
          Value isSound = builder.both(turn.isValid, turn.bindIndices(*update));
          Value isOwned =
              isEqual(turn, turn.emit(floorMod(destination, owner.extent)), owner.getIndex());
          builder.when(builder.both(isSound, isOwned), [&] { apply(turn, *update); });
        }
        return Values();
      });
    };
    Task task{ceilDiv(countIterations(parallel), groupThreads), emit, getSlots(update)};
    kernel.phases.push_back({{std::move(task)}});
  }

  /// Where updates replace, only the last for each element counts. Each has a thread, which clears
  /// its element's cell in the scratch, then raises that to its number, and then sees if it won.
  void addVoting() {
    auto cells = llvm::to_vector(llvm::concat<const Loop>(update->loops, parallel));
    auto loops = llvm::to_vector(llvm::concat<const Loop>(ordered, parallel));
    unsigned winners = kernel.addScratch(ElementType::I32, countIterations(cells));
    Expr cell = getPosition(cells), number = getPosition(ordered);
    SmallVector<unsigned> slots = getSlots(update);
    slots.push_back(winners);

    enum Round : uint8_t { Clear, Vote, Apply };
    for (Round round : {Clear, Vote, Apply}) {
      auto emit = [=, update = update](Scope &outer, const Expr &group, const Expr &thread) {
        ShaderBuilder &builder = outer.builder;
        const Slot &slot = builder.kernel.slots[winners];
        Scope scope = outer.enter(loops, group * groupThreads + thread);
        builder.when(builder.both(scope.isValid, scope.bindIndices(*update)), [&] {
          if (round == Clear)
            return scope.write(slot, cell, builder.getConstant(slot.type, 0));
          Value own = builder.convert(scope.emit(number), ElementType::I64, slot.type);
          if (round == Vote)
            return builder.raise(slot, scope.emit(slot.offset + cell), own);
          Value winner = scope.read(slot, cell, 1)[0];
          builder.when(builder.apply(Function::Eq, {winner, own}, slot.type),
                       [&] { apply(scope, *update); });
        });
      };
      kernel.phases.push_back({{{ceilDiv(countIterations(loops), groupThreads), emit, slots}}});
    }
  }

  Kernel &kernel;
  const ScalarOp *update;
  SmallVector<Loop> parallel, ordered;
};

} // namespace

void addScatter(Kernel &kernel, ScatterOp scatter) { ScatterPlanner(kernel, scatter).run(); }

} // namespace tenon::gpu
