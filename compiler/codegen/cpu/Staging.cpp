// Copies and transposes the parts of a right-hand side, and fetches each while the last is in use.
#include "compiler/codegen/cpu/Staging.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace LLVM = mlir::LLVM;

/// These loops hold no gather, so its ids are free.
static constexpr unsigned stepId = firstGatherId, columnId = stepId + 1;

/// Swaps the blocks off the diagonal, from the largest to single elements.
static void transposeSquare(mlir::ImplicitLocOpBuilder &builder,
                            llvm::MutableArrayRef<Value> rows) {
  int64_t size = std::ssize(rows);
  for (int64_t block = size / 2; block > 0; block /= 2) {
    SmallVector<int64_t> upper, lower;
    for (int64_t lane : llvm::seq(size)) {
      upper.push_back(lane & block ? size + lane - block : lane);
      lower.push_back(upper.back() + block);
    }
    for (int64_t row : llvm::seq(size))
      if (!(row & block)) {
        Value a = rows[row], b = rows[row + block];
        rows[row] = mlir::vector::ShuffleOp::create(builder, a, b, upper);
        rows[row + block] = mlir::vector::ShuffleOp::create(builder, a, b, lower);
      }
  }
}

Stager::Stager(LoopBuilder &loops, ProductEmitter &products, const Matrices &matrices,
               TilesAttr tiles, const Target &target)
    : loops(loops), products(products), matrices(matrices), tiles(tiles), target(target),
      lanes(products.lanes),
      slot(loops.addSlot(getComputeType(elementTypeOf(matrices.contraction)),
                         tiles.getDepthBlock() * tiles.getVectors() * lanes)) {
  Expr address = getSource({}, Expr::keptIndex(stepId, matrices.depth),
                           Expr::keptIndex(columnId, matrices.columns))
                     .address;
  stepStride = address.getStride(stepId);
  columnStride = address.getStride(columnId);
}

Access Stager::getSource(const Part &part, const Expr &step, const Expr &column) const {
  return matrices.getFactors(matrices.getIndex(part.batch, 0, column), part.firstStep + step)[1];
}

Access Stager::find(const Expr &step, const Expr &column, size_t vectors) const {
  return {slot, step * int64_t(vectors) * lanes + column};
}

void Stager::store(Value vector, const Access &place) {
  LLVM::StoreOp::create(loops.builder, vector, loops.getPointer(place.slot, place.address));
}

void Stager::fill(const Part &part, ShapeRef columns) {
  Expr done = 0;
  if (stepStride == Expr(1) && columnStride != Expr(1)) {
    done = floorDiv(part.steps, lanes) * lanes;
    fillTransposed(part, done, columns.size());
  }
  Expr step = Expr::index(stepId, part.steps);
  loops.loop(stepId, done, part.steps, [&] {
    for (auto [vector, column] : llvm::enumerate(columns))
      store(products.loadSingle(getSource(part, step, column), Substitution()),
            find(step, int64_t(vector) * lanes, columns.size()));
  });
}

void Stager::fillTransposed(const Part &part, const Expr &steps, size_t vectors) {
  Expr step = Expr::index(stepId, steps), first = Expr::index(columnId, int64_t(vectors)) * lanes;
  auto moveSquare = [&](ValueRange) {
    LoopBuilder::Values square;
    // Lanes past the edge repeat the last column.
    for (int64_t lane : llvm::seq(lanes)) {
      Expr column = part.firstColumn + min(first + lane, part.columns - 1);
      square.push_back(products.loadSingle(getSource(part, step, column), Substitution()));
    }
    transposeSquare(loops.builder, square);
    for (auto [offset, vector] : llvm::enumerate(square))
      store(vector, find(step + int64_t(offset), first, vectors));
    return LoopBuilder::Values();
  };
  loops.loop(columnId, 0, int64_t(vectors),
             [&] { loops.loop(stepId, 0, steps, lanes, {}, moveSquare, lanes); });
}

void Stager::prefetchNext(const Part &part, const Expr &number, const Expr &count) {
  if (tiles.getPrefetch() == Prefetch::Nothing || !stepStride || !columnStride ||
      (stepStride != Expr(1) && columnStride != Expr(1)))
    return;
  // Further down while there is depth left, and then the top of the next columns.
  Expr below = part.firstStep + part.steps, goesDown = min(matrices.depth - below, 1);
  Access origin = getSource({.batch = part.batch}, 0, 0);
  Expr next = origin.address + goesDown * below * *stepStride +
              (part.firstColumn + (1 - goesDown) * part.columns) * *columnStride;

  int64_t size = getByteSize(loops.getElementType(origin.slot)), block = tiles.getDepthBlock();
  bool runsDown = columnStride != Expr(1);
  Expr steps = min(matrices.depth, block), runs = runsDown ? part.columns : steps;
  int64_t length =
      runsDown ? steps.getConstant().value_or(block) : part.columns.getConstant().value_or(lanes);
  Expr each = ceilDiv(runs, count);
  Expr run = next + Expr::keptIndex(stepId, runs) * (runsDown ? *columnStride : *stepStride);
  Expr bytes = matrices.batches * matrices.depth * matrices.columns * size;
  loops.when(bytes - target.caches.getBand(), [&] {
    loops.loop(stepId, number * each, min((number + 1) * each, runs), [&] {
      for (int64_t offset = 0; offset < length; offset += target.caches.getLine() / size)
        LLVM::Prefetch::create(loops.builder, loops.getPointer(origin.slot, run + offset),
                               /*rw=*/0, /*hint=*/2, /*cache=*/1);
    });
  });
}

} // namespace tenon
