// Groups the pieces of a kernel into nests, and blocks those for the cache and for threads.
#include "compiler/codegen/cpu/LoopSchedule.h"

#include "compiler/codegen/cpu/LoopCost.h"
#include "compiler/codegen/cpu/Vectorizer.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon {
namespace {

/// Pieces share their outer loops when a row of all of them is at most this long, so that memory
/// is swept once.
constexpr int64_t maxSharedRow = 2048;
/// Enough iterations to balance the shares of many threads.
constexpr int64_t minParallelIterations = 256;
constexpr int64_t cacheBlockBytes = 4096;
/// A transposition goes in blocks of about these bytes, with runs between these numbers of
/// elements.
constexpr int64_t transposedBlockBytes = 64 << 10, minTransposedRun = 128, maxTransposedRun = 1024;
/// Elements up to this far apart are the channels of a pixel, and not planes.
constexpr int64_t maxPixelBytes = 512;
/// Planes at multiples of this distance all fall into one set of a cache.
constexpr int64_t conflictBytes = 4096;

/// Whether a load's neighbours in memory are along `outer`, and not along `inner`.
bool isTransposed(const ScalarOp *node, unsigned outer, unsigned inner) {
  return node->kind == ScalarOp::Load && node->expr.getStride(outer) == Expr(1) &&
         node->expr.getStride(inner).value_or(0).evaluateAt(genericExtent) > 1;
}

class Scheduler {
public:
  Scheduler(Program &program, const Target &target, Estimator estimate)
      : program(program), target(target), vectorizer(program, target, estimate),
        estimate(estimate) {}

  std::vector<Nest> run(FuncOp kernel) {
    std::vector<Piece> pieces;
    for (unsigned result : llvm::seq(kernel.getNumResults()))
      llvm::append_range(pieces, lowerPieces(program, kernel, result));
    if (pieces.empty())
      return {};
    size_t rank = pieces[0].begin.size(), shared = countSharedAxes(pieces);
    int64_t row = 0;
    for (Value result : getResults(kernel))
      row = std::max(row, estimate(product(shapeOf(result).drop_front(shared))));
    // A batch that is usually 1 is worth sharing when it is not.
    Expr rows = product(shapeOf(getResults(kernel)[0]).take_front(shared));
    if (shared == rank || row > maxSharedRow || transposesRows(pieces, shared) ||
        (rows.isConstant() && countIterations(getLoops(pieces[0], 0, shared)) < 4))
      shared = 0;

    // Pieces of several results that have the same loops are one nest, and share their work.
    Nest outer{.loops = getLoops(pieces[0], 0, shared)};
    for (const Piece &piece : pieces) {
      Nest nest = makeNest(piece, shared);
      auto twin = llvm::find_if(outer.inner, [&](const Nest &other) {
        return other.loops == nest.loops && other.countStores(piece.store.slot) == 0;
      });
      if (twin == outer.inner.end())
        outer.inner.push_back(std::move(nest));
      else
        twin->stores.push_back(nest.stores[0]);
    }
    if (shared == 0) {
      std::vector<Nest> nests;
      for (Nest &nest : outer.inner)
        llvm::append_range(nests, vectorizer.vectorizeInParts(std::move(nest)));
      for (Nest &nest : nests) {
        if (!blockTransposition(nest))
          blockForCache(nest);
        parallelize(nest);
      }
      return nests;
    }
    outer = joinRows(std::move(outer), row);
    blockForCache(outer);
    parallelize(outer);
    return {outer};
  }

private:
  /// How many of the outer axes have the same range in every piece.
  static size_t countSharedAxes(ArrayRef<Piece> pieces) {
    const Piece &first = pieces[0];
    for (size_t axis : llvm::seq(first.begin.size()))
      for (const Piece &piece : pieces)
        if (piece.begin[axis] != first.begin[axis] || piece.end[axis] != first.end[axis])
          return axis;
    return first.begin.size();
  }

  /// Whether rows that may be long would each be gathered element by element.
  static bool transposesRows(ArrayRef<Piece> pieces, size_t shared) {
    return llvm::any_of(pieces, [&](const Piece &piece) {
      size_t last = piece.begin.size() - 1;
      if (shared > last ||
          provablyLessEqual(piece.end[last] - piece.begin[last], 4 * maxShuffledStride))
        return false;
      return llvm::any_of(collectNodes(piece.store), [&](const ScalarOp *node) {
        return llvm::any_of(llvm::seq(shared),
                            [&](size_t axis) { return isTransposed(node, axis, last); });
      });
    });
  }

  static SmallVector<Loop> getLoops(const Piece &piece, size_t begin, size_t end) {
    SmallVector<Loop> loops;
    for (size_t axis = begin; axis < end; ++axis)
      if (Expr extent = piece.end[axis] - piece.begin[axis]; extent != 1)
        loops.push_back({unsigned(axis), extent});
    return loops;
  }

  /// The loops of a piece from axis `first` on, counting from zero.
  Nest makeNest(const Piece &piece, size_t first) {
    Substitution shift;
    for (auto [axis, begin, end] : llvm::enumerate(piece.begin, piece.end))
      shift[axis] = begin + Expr::index(axis, end - begin);
    return {.loops = getLoops(piece, first, piece.begin.size()),
            .stores = program.substitute(piece.store, shift)};
  }

  /// Schedules pieces that share the loops of `outer`. If their rows are tiny, as with the parts
  /// of complex numbers, they become one unrolled body and an outer loop gets the vectors.
  Nest joinRows(Nest outer, int64_t row) {
    bool isTiny = row <= maxShuffledStride;
    Shape exprs;
    for (const Nest &nest : outer.inner) {
      llvm::append_range(exprs, collectExprs(nest.stores));
      isTiny &= llvm::all_of(nest.loops, [](const Loop &loop) { return loop.extent.isConstant(); });
    }
    if (isTiny) {
      for (Nest &nest : outer.inner) {
        while (!nest.loops.empty())
          unrollInnermost(program, nest);
        llvm::append_range(outer.stores, nest.stores);
      }
      outer.inner.clear();
      sortStores(outer);
      return vectorizer.vectorize(std::move(outer));
    }
    Substitution collapse = collapseLoops(outer.loops, exprs);
    substitute(program, outer, collapse);
    for (Nest &nest : outer.inner)
      nest = vectorizer.vectorize(std::move(nest));
    return outer;
  }

  /// The loops follow the result, so a transposition would sweep its operand once for each few
  /// planes. Instead, the innermost loop takes a short run along the planes, whichever side has
  /// them, and the next goes through all the planes while their pixels stay in the cache.
  bool blockTransposition(Nest &nest) {
    if (nest.loops.size() < 2 || !nest.vectorLoop || getReductionMask(nest) ||
        target.caches.getSecond() == 0 ||
        llvm::any_of(nest.loops, [](const Loop &loop) { return loop.extent.getIndexMask(); }))
      return false;
    Loop written = nest.loops.back();
    const ScalarOp *load = nullptr;
    size_t position = 0;
    for (const ScalarOp *node : collectNodes(nest.stores))
      for (auto [candidate, loop] : llvm::enumerate(ArrayRef(nest.loops).drop_back()))
        if (isTransposed(node, loop.id, written.id))
          std::tie(load, position) = std::pair(node, candidate);
    const Expr &address = nest.stores[0].address;
    std::optional<int64_t> unrolled = address.getStride(written.id).value_or(0).getConstant();
    if (!load || unrolled.value_or(0) < 1)
      return false;
    int64_t size = getByteSize(load->type);
    Expr bytes = *unrolled * size;
    for (const Loop &loop : ArrayRef(nest.loops).drop_front(position))
      bytes *= loop.extent;
    if (provablyLessEqual(bytes, transposedBlockBytes))
      return false;

    // How far each side moves for one element along the other's rows.
    auto measure = [&](const Expr &expr, unsigned id) {
      return std::abs(expr.getStride(id).value_or(0).getConstant().value_or(1 << 30)) * size;
    };
    int64_t readStep = measure(load->expr, written.id) / *unrolled;
    int64_t writtenStep = measure(address, nest.loops[position].id);
    bool readsPlanes = writtenStep <= maxPixelBytes && writtenStep < readStep;
    // As the loops are, vectors across the planes take whole lines, and each of those once.
    if (nest.vectorLoop == nest.loops[position].id &&
        nest.lanes * size >= target.caches.getLine() &&
        !(readsPlanes && readStep % conflictBytes == 0))
      return false;
    int64_t step = std::max<int64_t>(readsPlanes ? writtenStep : readStep, 1);
    auto run = int64_t(llvm::bit_floor(
        uint64_t(std::clamp(transposedBlockBytes / step, minTransposedRun, maxTransposedRun))));

    // The loops between the two go outside both, and then the one along the planes goes inside.
    std::rotate(&nest.loops[position], &nest.loops[position + 1], &nest.loops.back());
    size_t along = nest.loops.size() - 1;
    if (readsPlanes)
      std::swap(nest.loops[along - 1], nest.loops[along]);
    else
      run = std::max<int64_t>(run / *unrolled, 1);
    bool isVector = nest.vectorLoop == nest.loops[along].id;
    if (isVector)
      run = int64_t(llvm::alignTo(run, nest.lanes * nest.unroll));
    if (!provablyLessEqual(nest.loops[along].extent, run + run / 2) &&
        splitLoop(program, nest, along, run, /*isRagged=*/true)) {
      if (isVector)
        nest.vectorLoop = nest.loops.back().id;
      std::swap(nest.loops[along - 1], nest.loops[along]);
    }
    return true;
  }

  /// An operand that the outermost loop reuses, such as a table of rotations for every head, is
  /// walked in blocks that stay in the first-level cache.
  void blockForCache(Nest &nest) {
    SmallVector<Store> stores = nest.stores;
    int64_t row = nest.inner.empty(), elementBytes = 0;
    for (const Nest &inner : nest.inner) {
      llvm::append_range(stores, inner.stores);
      row += countIterations(inner.loops);
    }
    if (nest.loops.size() < 2 || getReductionMask({.stores = stores}))
      return;
    for (const ScalarOp *node : collectNodes(stores))
      if (node->kind == ScalarOp::Load && !(node->mask & maskOf(nest.loops[0].id)) &&
          llvm::all_of(llvm::drop_begin(nest.loops),
                       [&](const Loop &loop) { return node->mask & maskOf(loop.id); }))
        elementBytes = std::max<int64_t>(elementBytes, getByteSize(node->type));
    int64_t stepBytes = countIterations(ArrayRef(nest.loops).drop_front(2)) * row * elementBytes;
    if (stepBytes == 0 || stepBytes > cacheBlockBytes ||
        stepBytes * estimate(nest.loops[1].extent) < 8 * cacheBlockBytes)
      return;
    bool isVector = nest.vectorLoop == nest.loops[1].id;
    if (!splitLoop(program, nest, 1,
                   int64_t(llvm::bit_floor(uint64_t(cacheBlockBytes / stepBytes))), !isVector))
      return;
    if (isVector)
      nest.vectorLoop = nest.loops[2].id;
    std::swap(nest.loops[0], nest.loops[1]);
  }

  int64_t countIterations(ArrayRef<Loop> loops) const {
    Expr count = 1;
    for (const Loop &loop : loops)
      count *= loop.extent;
    return estimate(count);
  }

  void parallelize(Nest &nest) const {
    if (isFirmware(target.triple))
      return;
    // Sharing out a loop that only reuses a reduction would repeat the reduction in each share.
    uint64_t eligible = getReductionMask(nest).value_or(~uint64_t(0));
    int64_t iterations = 1;
    for (const Loop &loop : nest.loops) {
      if (iterations >= minParallelIterations || loop.extent.getIndexMask() ||
          !(eligible & maskOf(loop.id)))
        break;
      ++nest.parallelDepth;
      iterations *= loop.extent.evaluateAt(1);
      if (loop.id == nest.vectorLoop)
        break;
    }
  }

  Program &program;
  const Target &target;
  Vectorizer vectorizer;
  Estimator estimate;
};

/// Updates can meet only if they agree on the axes that they share with the result. So those axes
/// can be spread over threads and lanes, while the others keep their order.
Nest scheduleScatter(Program &program, FuncOp kernel, ScatterOp scatter, const Target &target) {
  ShapeRef shape = shapeOf(scatter.getUpdates());
  Nest nest{.scatter = Lowering(program, kernel).lowerUpdate(scatter, makeIndices(shape))};
  SmallVector<Loop> shared, ordered;
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (extent != 1)
      (llvm::is_contained(scatter.getAxes(), int64_t(axis)) ? shared : ordered)
          .push_back({unsigned(axis), extent});
  if (!shared.empty() && nest.scatter->expr.getStride(shared.back().id) == Expr(1) &&
      llvm::none_of(ArrayRef(nest.scatter->operands).drop_back(), [&](const ScalarOp *index) {
        return index->mask & maskOf(shared.back().id);
      })) {
    ordered.push_back(shared.pop_back_val());
    nest.vectorLoop = ordered.back().id;
    nest.lanes = getNaturalLanes(collectNodes(nest.scatter), ordered.back().id, target);
  }
  nest.parallelDepth = shared.size();
  nest.loops = shared;
  llvm::append_range(nest.loops, ordered);
  return nest;
}

} // namespace

std::vector<Nest> scheduleLoops(Program &program, FuncOp kernel, const Target &target) {
  if (auto scatter = getResults(kernel)[0].getDefiningOp<ScatterOp>())
    return {scheduleScatter(program, kernel, scatter, target)};
  return Scheduler(program, target, Estimator(kernel)).run(kernel);
}

} // namespace tenon
