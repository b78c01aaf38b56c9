// The code of matmuls and convolutions. Each workgroup computes one tile of the product:
//
//   fetch stage 0 of both operands into registers
//   for each stage:
//     put it in workgroup memory, and start to fetch the next
//     accumulators += this thread's rows * its columns, over its slice of the stage's depth
//   add up the slices, in order
//   store epilogue(sums)
//
// An operand is staged the way it lies in memory, so every access is to a whole vector.
#include "compiler/codegen/gpu/Blocks.h"
#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Contract.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon::gpu {
namespace {

/// How many vectors of results wait for their epilogues' loads together.
constexpr size_t epilogueBatch = 4;

/// The ids of loop indices. Rows and columns come first, so they also number the operands.
enum Axis : uint8_t { Row, Column, Batch, Depth = firstReductionId };
constexpr Axis sides[] = {Row, Column};

/// The nodes of the product that the loop index `Batch` picks.
struct MatrixNodes : Matrices {
  MatrixNodes(Kernel &kernel, ContractOp contraction)
      : Matrices(contraction), owner(&kernel), type(getComputeType(elementTypeOf(contraction))),
        extents{rows, columns}, runsAlongDepth(findRunsAlongDepth()) {
    // Tiles go through single elements, however many of them a lane has.
    depth = product(contraction.getDepth());
    if (contraction.getScales())
      weights.emplace(kernel, contraction);
  }

  /// An operand's element, where `outer` is its row or column.
  const ScalarOp *getOperand(Axis side, const Expr &outer, const Expr &position) const {
    if (weights && side == Column)
      return owner->program.map(Function::Mul, {weights->getUnscaled(outer, position),
                                                weights->getScale(outer, position)});
    Shape index =
        getIndex(Expr::index(Batch, batches), side == Row ? outer : 0, side == Row ? 0 : outer);
    Access access = getFactors(index, reshapeIndex(position, depth, contraction.getDepth()))[side];
    const ScalarOp *load = owner->program.get({.kind = ScalarOp::Load,
                                               .type = owner->slots[access.slot].type,
                                               .slot = access.slot,
                                               .expr = access.address});
    return load->type == type ? load : owner->program.cast(load, type);
  }

  /// Stands for a sum that the emitter supplies.
  const ScalarOp *getSum(uint64_t number) const {
    return owner->program.get(
        {.kind = ScalarOp::Accumulator, .type = elementTypeOf(contraction), .bits = number});
  }

  /// The store of what the kernel's epilogue makes of `sum`.
  Store getResult(const Expr &row, const Expr &column, const ScalarOp *sum) const {
    Lowering lowering(owner->program, owner->function);
    Shape index = getIndex(Expr::index(Batch, batches), row, column);
    lowering.define({contraction, index}, sum);
    return lowering.lowerResult(index);
  }

  Kernel *owner;
  /// Of the operands and the sums, in registers.
  ElementType type;
  std::array<Expr, 2> extents;
  std::array<bool, 2> runsAlongDepth;
  std::optional<BlockWeights> weights;
};

class TileEmitter {
public:
  TileEmitter(const MatrixNodes &matrices, const WorkgroupShape &tiling, Scope &outer,
              const Expr &group, const Expr &thread)
      : matrices(matrices), tiling(tiling), scope(outer), builder(outer.builder), thread(thread),
        type(matrices.type) {
    // Neighbouring workgroups have the same rows, and so find them in the cache.
    Expr across = ceilDiv(matrices.extents[Column], tiling.getExtent(Column));
    Expr down = ceilDiv(matrices.extents[Row], tiling.getExtent(Row));
    Loop rowTile{Batch + 1, down}, columnTile{Batch + 2, across};
    scope = outer.enter({{Batch, matrices.batches}, rowTile, columnTile}, group);
    origin = {rowTile.getIndex() * tiling.getExtent(Row),
              columnTile.getIndex() * tiling.getExtent(Column)};
    for (Axis side : sides)
      stageSizes[side] = tiling.getStageSize(side, matrices.runsAlongDepth[side]);
    shared = builder.share(type, std::max((stageSizes[Row] + stageSizes[Column]) * tiling.buffers,
                                          tiling.getExchangeSize()));
  }

  void emit() {
    Values zeros(tiling.perThread[Row] * tiling.perThread[Column],
                 builder.getIdentity(Function::Add, type));
    builder.isPlain = true;
    Values sums =
        builder.when(scope.isLess(0, matrices.depth), zeros, [&] { return emitStages(zeros); });
    SmallVector<Results> results;
    for (int64_t number : llvm::seq(std::ssize(sums) / tileVector))
      results.push_back({getPlace(thread), number,
                         Values(ArrayRef(sums).slice(number * tileVector, tileVector))});
    if (tiling.slices > 1)
      results = addSlices(results);
    builder.isPlain = false;
    for (size_t first = 0; first < results.size(); first += epilogueBatch)
      emitEpilogue(ArrayRef(results).drop_front(first).take_front(epilogueBatch));
  }

private:
  //===--- Who has what ---===//

  int64_t getSliceThreads() const { return tiling.threads[Row] * tiling.threads[Column]; }
  Expr getPlace(const Expr &someThread) const { return floorMod(someThread, getSliceThreads()); }

  /// Where, in the tile, row or column `number` of the thread at `place` in its slice is. Threads
  /// take turns, which keeps their reads out of each other's banks.
  Expr getOuter(Axis side, const Expr &place, const Expr &number) const {
    int64_t across = tiling.threads[Column];
    Expr turn = side == Row ? floorDiv(place, across) : floorMod(place, across);
    int64_t run = matrices.runsAlongDepth[side] ? 1 : tileVector;
    return (floorDiv(number, run) * tiling.threads[side] + turn) * run + floorMod(number, run);
  }

  Expr getStagedAddress(Axis side, const Expr &buffer, const Expr &outer, const Expr &step) const {
    Expr start =
        buffer * (stageSizes[Row] + stageSizes[Column]) + (side == Row ? 0 : stageSizes[Row]);
    return start + (matrices.runsAlongDepth[side] ? outer * (tiling.getDepth() + tileVector) + step
                                                  : step * tiling.getExtent(side) + outer);
  }

  /// The first element of a vector that this thread stages.
  struct Staged {
    Axis side;
    Expr outer, step;
    /// Null unless some threads have one vector fewer.
    Value exists;
  };

  SmallVector<Staged> listStaged() {
    SmallVector<Staged> vectors;
    for (Axis side : sides) {
      bool isDeep = matrices.runsAlongDepth[side];
      int64_t count = tiling.getExtent(side) * tiling.getDepth() / tileVector;
      int64_t perLine = (isDeep ? tiling.getDepth() : tiling.getExtent(side)) / tileVector;
      for (int64_t first = 0; first < count; first += tiling.getThreadCount()) {
        Expr number = first == 0 ? floorMod(thread, count) : thread + first;
        Expr line = floorDiv(number, perLine), along = floorMod(number, perLine) * tileVector;
        vectors.push_back(
            {side, isDeep ? line : along, isDeep ? along : line, scope.isLess(thread, count)});
      }
    }
    return vectors;
  }

  /// Binds `axis` so that it, times `width`, is `position`, or the last that exists.
  static Expr clamp(Scope &inner, Axis axis, const Expr &position, const Expr &extent,
                    int64_t width = 1) {
    Loop loop{axis, floorDiv(extent, width)};
    inner = inner.enter(loop, floorDiv(position, width));
    return loop.getIndex() * width;
  }

  //===--- The product ---===//

  /// Elements past an edge repeat the last, which costs less than a branch would.
  Values fetch(ArrayRef<Staged> vectors, const Expr &stage) {
    Values elements;
    for (const Staged &vector : vectors) {
      bool isDeep = matrices.runsAlongDepth[vector.side];
      const Expr &extent = matrices.extents[vector.side];
      int64_t width = exactDiv(isDeep ? matrices.depth : extent, tileVector) ? tileVector : 1;
      for (int64_t lane = 0; lane < tileVector; lane += width) {
        Scope inner = scope;
        Expr outer =
            clamp(inner, vector.side, origin[vector.side] + vector.outer + (isDeep ? 0 : lane),
                  extent, isDeep ? 1 : width);
        Expr step =
            clamp(inner, Depth, stage * tiling.getDepth() + vector.step + (isDeep ? lane : 0),
                  matrices.depth, isDeep ? width : 1);
        SmallVector<const ScalarOp *> nodes;
        for (int64_t next : llvm::seq(width))
          nodes.push_back(matrices.getOperand(vector.side, outer + (isDeep ? 0 : next),
                                              step + (isDeep ? next : 0)));
        elements.append(inner.emit(nodes));
      }
    }
    return elements;
  }

  /// What lies past the depth becomes zero here, so that nothing waits for a fetch before it must.
  void put(ArrayRef<Staged> vectors, ValueRange fetched, const Expr &stage, const Expr &buffer) {
    Value zero = builder.getIdentity(Function::Add, type);
    bool hasWholeVectors = exactDiv(matrices.depth, tileVector).has_value();
    for (auto [number, vector] : llvm::enumerate(vectors)) {
      Values elements;
      for (int64_t lane : llvm::seq(tileVector)) {
        bool moves = matrices.runsAlongDepth[vector.side] && !hasWholeVectors;
        Expr position = stage * tiling.getDepth() + vector.step + (moves ? lane : 0);
        Value exists = exactDiv(matrices.depth, tiling.getDepth())
                           ? Value()
                           : scope.isLess(position, matrices.depth);
        elements.push_back(builder.select(exists, fetched[number * tileVector + lane], zero));
      }
      Expr address = getStagedAddress(vector.side, buffer, vector.outer, vector.step);
      builder.when(vector.exists, [&] { scope.write(shared, address, elements); });
    }
  }

  /// This thread's rows or columns at `tileVector` steps from `step` on, as [number][step].
  Values readStaged(Axis side, const Expr &buffer, const Expr &step) {
    Values elements(tiling.perThread[side] * tileVector);
    bool isDeep = matrices.runsAlongDepth[side];
    for (int64_t vector : llvm::seq(tiling.perThread[side])) {
      int64_t offset = isDeep ? 0 : vector % tileVector, number = vector - offset;
      Expr address =
          getStagedAddress(side, buffer, getOuter(side, getPlace(thread), number), step + offset);
      for (auto [lane, element] : llvm::enumerate(scope.read(shared, address, tileVector)))
        elements[number * tileVector + offset + lane * (isDeep ? 1 : tileVector)] = element;
    }
    return elements;
  }

  Values multiply(const Expr &buffer, Values sums) {
    Expr slice = floorDiv(thread, getSliceThreads());
    for (int64_t vector : llvm::seq(tiling.steps / tileVector)) {
      Expr step = (vector * tiling.slices + slice) * tileVector;
      Values rows = readStaged(Row, buffer, step), columns = readStaged(Column, buffer, step);
      for (int64_t lane : llvm::seq(tileVector))
        for (auto [number, sum] : llvm::enumerate(sums)) {
          size_t row = number / tiling.perThread[Column],
                 column = number % tiling.perThread[Column];
          sum = builder.multiplyAdd(type, rows[row * tileVector + lane],
                                    columns[column * tileVector + lane], sum);
        }
    }
    return sums;
  }

  Values emitStages(Values state) {
    bool hasBlocks =
        isFloat(type) && !provablyLessEqual(matrices.depth, tiling.slices * maxPlainSum);
    size_t running = state.size();
    if (hasBlocks)
      state.append(Values(state));
    size_t sumCount = state.size();
    SmallVector<Staged> vectors = listStaged();
    state.append(fetch(vectors, 0));
    Loop stages{StepId, ceilDiv(matrices.depth, tiling.getDepth())};
    state = builder.loop(scope.emit(stages.extent), state, [&](Value step, ValueRange carried) {
      Expr stage = scope.bind(stages, step), buffer = floorMod(stage, tiling.buffers);
      put(vectors, carried.drop_front(sumCount), stage, buffer);
      Values next = fetch(vectors, stage + 1);
      builder.barrier();
      Values updated = multiply(buffer, carried.take_front(running));
      if (hasBlocks) {
        llvm::append_range(updated, carried.slice(running, running));
        updated = builder.settle(updated, step, maxPlainSum / 4 / tiling.steps, type);
      }
      if (tiling.buffers == 1)
        builder.barrier();
      updated.append(next);
      return updated;
    });
    state.resize(sumCount);
    return hasBlocks ? builder.addTotals(state, type) : state;
  }

  //===--- Results ---===//

  /// Vector `number` among the sums of the thread at `place` in a slice.
  struct Results {
    Expr place, number;
    Values sums;
    Value exists;
  };

  /// Deals the tile's vectors out to all threads, each of which adds up the slices of its own.
  SmallVector<Results> addSlices(ArrayRef<Results> own) {
    int64_t count = std::ssize(own) * getSliceThreads();
    auto getAddress = [&](const Expr &slice, const Expr &vector) {
      return (slice * count + vector) * tileVector;
    };
    if (tiling.buffers > 1)
      builder.barrier();
    for (const Results &results : own)
      scope.write(shared,
                  getAddress(floorDiv(thread, getSliceThreads()),
                             results.number * getSliceThreads() + results.place),
                  results.sums);
    builder.barrier();
    SmallVector<Results> totals;
    for (int64_t first = 0; first < count; first += tiling.getThreadCount()) {
      Expr vector = thread + first;
      Value exists = scope.isLess(vector, count);
      Values sums = builder.when(exists, own[0].sums, [&] {
        Values total = scope.read(shared, getAddress(0, vector), tileVector);
        for (int64_t slice : llvm::seq<int64_t>(1, tiling.slices))
          for (auto [sum, term] :
               llvm::zip(total, scope.read(shared, getAddress(slice, vector), tileVector)))
            sum = builder.apply(Function::Add, {sum, term}, type);
        return total;
      });
      totals.push_back({getPlace(vector), floorDiv(vector, getSliceThreads()), sums, exists});
    }
    return totals;
  }

  void emitEpilogue(ArrayRef<Results> batch) {
    bool isVector =
        !matrices.runsAlongDepth[Column] && exactDiv(matrices.extents[Column], tileVector);
    int64_t width = isVector ? tileVector : 1, perRow = tiling.perThread[Column] / tileVector;
    SmallVector<Scope, epilogueBatch> scopes;
    SmallVector<Store> stores;
    for (const Results &results : batch)
      for (int64_t lane = 0; lane < tileVector; lane += width) {
        Scope &inner = scopes.emplace_back(scope);
        inner.isValid = results.exists;
        std::array numbers{floorDiv(results.number, perRow),
                           floorMod(results.number, perRow) * tileVector + lane};
        std::array<Expr, 2> index;
        for (Axis side : sides)
          index[side] =
              clamp(inner, side, origin[side] + getOuter(side, results.place, numbers[side]),
                    matrices.extents[side], side == Column ? width : 1);
        for (int64_t next : llvm::seq(width)) {
          inner.define(matrices.getSum(next), results.sums[lane + next]);
          if (scopes.size() == 1)
            stores.push_back(
                matrices.getResult(index[Row], index[Column] + next, matrices.getSum(next)));
        }
      }
    emitStores(scopes, stores);
  }

  const MatrixNodes &matrices;
  const WorkgroupShape &tiling;
  Scope scope;
  ShaderBuilder &builder;
  Expr thread;
  ElementType type;
  std::array<Expr, 2> origin;
  std::array<int64_t, 2> stageSizes;
  Slot shared;
};

/// 1 if `value` is not negative, and else 0.
Expr isNonNegative(const Expr &value) { return min(max(value + 1, 0), 1); }

} // namespace

void addTiles(Kernel &kernel, ContractOp contraction) {
  MatrixNodes matrices(kernel, contraction);
  auto choices = llvm::to_vector(contraction.getScheduleAttr().getAsRange<WorkgroupAttr>());
  Expr results = matrices.batches * matrices.rows * matrices.columns;
  Expr isTiled = matrices.weights ? isNonNegative(matrices.rows - (maxDottedRows + 1)) : 1;
  if (isTiled != 1)
    addDots(kernel, matrices, *matrices.weights, 1 - isTiled);
  if (isTiled == 0)
    return;
  for (auto [number, choice] : llvm::enumerate(choices)) {
    Expr isChosen = isTiled * (number == 0 ? 1 : isNonNegative(results - choice.getFrom()));
    for (WorkgroupAttr larger : ArrayRef(choices).drop_front(number + 1))
      isChosen *= 1 - isNonNegative(results - larger.getFrom());
    WorkgroupShape tiling = WorkgroupShape::of(choice);
    Task task{.groups = matrices.batches,
              .slots = llvm::to_vector(llvm::seq(unsigned(kernel.slots.size()))),
              .threads = tiling.getThreadCount()};
    for (Axis side : sides)
      task.groups *= ceilDiv(matrices.extents[side], tiling.getExtent(side));
    task.emit = [=](Scope &scope, const Expr &group, const Expr &thread) {
      TileEmitter(matrices, tiling, scope, group, thread).emit();
    };
    kernel.phases.push_back({.tasks = {std::move(task)}, .runs = isChosen});
  }
}

} // namespace tenon::gpu
