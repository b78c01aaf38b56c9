// Loop transformations are substitutions of indices, and a cost model picks among the few ways to
// vectorize a nest.
#include "compiler/codegen/cpu/LoopSchedule.h"

#include "compiler/codegen/cpu/LoopCost.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon {
namespace {

/// Pieces share their outer loops when a row of all of them is at most this long, so that memory
/// is swept once.
constexpr int64_t maxSharedRow = 2048;
/// Enough iterations to balance the shares of many threads.
constexpr int64_t minParallelIterations = 256;
constexpr int64_t cacheBlockBytes = 4096, jammedRows = 8, maxJammedWindows = 8;
/// Bounds the code that unrolling an inner loop can make.
constexpr size_t maxUnrolledNodes = 1024;

class Scheduler {
public:
  Scheduler(Program &program, const Target &target) : program(program), target(target) {}

  std::vector<Nest> run(FuncOp kernel) {
    std::vector<Piece> pieces;
    for (unsigned result : llvm::seq(kernel.getNumResults()))
      llvm::append_range(pieces, lowerPieces(program, kernel, result));
    if (pieces.empty())
      return {};
    size_t rank = pieces[0].begin.size(), shared = 0;
    while (shared < rank && llvm::all_of(
                                pieces,
                                [&](const Piece &piece) {
                                  return piece.begin[shared] == pieces[0].begin[shared] &&
                                         piece.end[shared] == pieces[0].end[shared];
                                }))
      ++shared;
    int64_t row = 0;
    for (Value result : getResults(kernel))
      row = std::max(row, product(shapeOf(result).drop_front(shared)).estimate());
    if (shared == rank || row > maxSharedRow || countIterations(getLoops(pieces[0], 0, shared)) < 4)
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
        for (const Nest &part : peelForBlocks(vectorize(std::move(nest))))
          llvm::append_range(nests, jamWindows(part, maxJammedWindows));
      for (Nest &nest : nests) {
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
          unrollInnermost(nest);
        llvm::append_range(outer.stores, nest.stores);
      }
      outer.inner.clear();
      sortStores(outer);
      return vectorize(std::move(outer));
    }
    Substitution collapse = collapseLoops(outer.loops, exprs);
    substitute(outer, collapse);
    for (Nest &nest : outer.inner)
      nest = vectorize(std::move(nest));
    return outer;
  }

  /// Makes loop `position` step by `factor`, around a new loop of that extent. With `isRagged`,
  /// the factor need not divide the extent: the new loop is then shorter the last time.
  bool split(Nest &nest, size_t position, const Expr &factor, bool isRagged = false) {
    Loop &loop = nest.loops[position];
    std::optional<Expr> count = exactDiv(loop.extent, factor);
    uint64_t used = getLoopMask(nest) | (maskOf(firstSplitId) - 1);
    unsigned id = llvm::countr_one(used);
    if ((!count && !isRagged) || count == Expr(1) || id >= firstReductionId)
      return false;
    Expr extent = std::exchange(loop.extent, count.value_or(ceilDiv(loop.extent, factor)));
    Expr start = loop.getIndex() * factor;
    substitute(nest, {{loop.id, start + Expr::index(id, factor)}});
    nest.loops.insert(nest.loops.begin() + position + 1, {id, min(factor, extent - start)});
    return true;
  }

  static uint64_t getLoopMask(const Nest &nest) {
    uint64_t mask = 0;
    for (const Loop &loop : nest.loops)
      mask |= maskOf(loop.id);
    for (const Nest &inner : nest.inner)
      mask |= getLoopMask(inner);
    return mask;
  }

  void substitute(Nest &nest, const Substitution &substitution) {
    nest.stores = program.substitute(nest.stores, substitution);
    for (Loop &loop : nest.loops)
      loop.extent = tenon::substitute(loop.extent, substitution);
    for (Nest &inner : nest.inner)
      substitute(inner, substitution);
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
    for (const Node *node : collectNodes(stores))
      if (node->kind == Node::Load && !(node->mask & maskOf(nest.loops[0].id)) &&
          llvm::all_of(llvm::drop_begin(nest.loops),
                       [&](const Loop &loop) { return node->mask & maskOf(loop.id); }))
        elementBytes = std::max<int64_t>(elementBytes, getByteSize(node->type));
    int64_t stepBytes = countIterations(ArrayRef(nest.loops).drop_front(2)) * row * elementBytes;
    if (stepBytes == 0 || stepBytes > cacheBlockBytes ||
        stepBytes * nest.loops[1].extent.estimate() < 8 * cacheBlockBytes)
      return;
    bool isVector = nest.vectorLoop == nest.loops[1].id;
    if (!split(nest, 1, int64_t(llvm::bit_floor(uint64_t(cacheBlockBytes / stepBytes))), !isVector))
      return;
    if (isVector)
      nest.vectorLoop = nest.loops[2].id;
    std::swap(nest.loops[0], nest.loops[1]);
  }

  static int64_t countIterations(ArrayRef<Loop> loops) {
    Expr count = 1;
    for (const Loop &loop : loops)
      count *= loop.extent;
    return count.estimate();
  }

  /// A reshape that merges axes leaves divisions in addresses; splitting its loop removes them.
  bool splitAtDivision(Nest &nest) {
    SmallVector<std::pair<size_t, Expr>> candidates;
    for (const Expr &expr : collectExprs(nest.stores))
      expr.walk([&](const Atom &atom) {
        for (auto [position, loop] : llvm::enumerate(nest.loops))
          if (atom.kind == Atom::FloorDiv && atom.lhs.getIndexMask() & maskOf(loop.id))
            if (std::optional<Expr> stride = atom.lhs.getStride(loop.id))
              if (std::optional<Expr> factor = exactDiv(atom.rhs, *stride);
                  factor && *factor != 1 && provablyNonNegative(*factor) &&
                  exactDiv(atom.lhs.getConstantTerm(), *stride * *factor))
                candidates.emplace_back(position, *factor);
      });
    return llvm::any_of(candidates,
                        [&](auto &pair) { return split(nest, pair.first, pair.second); });
  }

  void unrollInnermost(Nest &nest) {
    Loop loop = nest.loops.pop_back_val();
    SmallVector<Store> stores;
    for (int64_t step : llvm::seq(loop.extent.getConstantTerm()))
      llvm::append_range(stores, program.substitute(nest.stores, {{loop.id, Expr(step)}}));
    nest.stores = std::move(stores);
    sortStores(nest);
  }

  /// Puts the stores to neighbouring elements next to each other.
  static void sortStores(Nest &nest) {
    llvm::sort(nest.stores, [](const Store &a, const Store &b) {
      return a.slot != b.slot ? a.slot < b.slot : compare(a.address, b.address) < 0;
    });
  }

  /// The loops that the reductions in a nest depend on, if it has any.
  static std::optional<uint64_t> getReductionMask(const Nest &nest) {
    std::optional<uint64_t> mask;
    for (const Node *node : collectNodes(nest.stores))
      if (node->kind == Node::Reduce)
        mask = mask.value_or(0) | node->mask;
    return mask;
  }

  Nest vectorize(Nest nest) {
    while (splitAtDivision(nest)) {
    }
    // A reduction must come before the loops that only reuse its result.
    if (std::optional<uint64_t> mask = getReductionMask(nest)) {
      auto isReused = [&](const Loop &loop) { return !(*mask & maskOf(loop.id)); };
      SmallVector<Loop> reusing = llvm::filter_to_vector(nest.loops, isReused);
      llvm::erase_if(nest.loops, isReused);
      llvm::append_range(nest.loops, reusing);
    }
    nest.stores =
        program.substitute(nest.stores, collapseLoops(nest.loops, collectExprs(nest.stores)));

    Nest best = nest;
    double bestCost = estimateCost(nest, target);
    auto tryLoops = [&](Nest candidate, double penalty) {
      SmallVector<const Node *> nodes = collectNodes(candidate.stores);
      for (const Loop &loop : llvm::reverse(candidate.loops)) {
        candidate.vectorLoop = loop.id;
        candidate.lanes = getNaturalLanes(nodes, loop.id, target);
        if (double cost = estimateCost(candidate, target) * penalty; cost < bestCost)
          std::tie(best, bestCost) = std::pair(candidate, cost);
        penalty *= 1.05; // outer loops visit memory out of order
      }
    };
    tryLoops(nest, 1);
    // Unrolling a short run of the result lets an outer loop have the vectors, with shuffles
    // between the two: for pairs and triples, and for blocks of a transposition.
    for (Nest unrolled = nest; canUnroll(unrolled);) {
      unrollInnermost(unrolled);
      tryLoops(unrolled, 1.2);
    }
    for (int64_t block : {8, 4})
      if (Nest blocked = nest; nest.loops.size() > 1 && nest.stores.size() == 1 &&
                               split(blocked, nest.loops.size() - 1, block) && canUnroll(blocked)) {
        unrollInnermost(blocked);
        tryLoops(blocked, 1.3);
        break;
      }
    // With a few rows inside the vector loop, work on the columns alone is done once for them all.
    if (size_t depth = best.loops.size();
        depth > 1 && best.vectorLoop == best.loops.back().id && !getReductionMask(best))
      if (Nest jammed = best; split(jammed, depth - 2, jammedRows, /*isRagged=*/true)) {
        std::swap(jammed.loops[depth - 1], jammed.loops[depth]);
        if (estimateCost(jammed, target) * 1.3 < estimateCost(best, target))
          best = jammed;
      }
    best.unroll = chooseUnroll(best);
    return best;
  }

  /// A transposition moves in blocks only if they divide its rows, so the rest may have to be a
  /// nest of its own.
  std::vector<Nest> peelForBlocks(const Nest &nest) {
    if (nest.loops.size() < 2 || nest.stores.size() != 1 || getReductionMask(nest))
      return {nest};
    const Loop &last = nest.loops.back();
    Expr whole = floorDiv(last.extent, maxShuffledStride) * maxShuffledStride;
    auto isStrided = [&](const Expr &address) {
      return address.getStride(last.id).value_or(0).estimate() > maxShuffledStride;
    };
    if (last.extent.getIndexMask() || whole == 0 || whole == last.extent ||
        llvm::none_of(collectExprs(nest.stores), isStrided))
      return {nest};
    size_t position = nest.loops.size() - 1;
    Nest blocks = vectorize(getPart(nest, position, 0, whole));
    if (blocks.stores.size() == 1)
      return {nest};
    return {blocks, vectorize(getPart(nest, position, whole, last.extent - whole))};
  }

  /// Some iterations of one loop, with no vector loop chosen.
  Nest getPart(const Nest &nest, size_t position, const Expr &begin, const Expr &extent) {
    Nest part{.loops = nest.loops, .stores = nest.stores};
    Loop &loop = part.loops[position];
    loop.extent = extent;
    substitute(part, {{loop.id, begin + loop.getIndex()}});
    if (extent == 1)
      part.loops.erase(&loop);
    return part;
  }

  /// Neighbouring windows share most of their elements and all of their weights, so one iteration
  /// computes several. Those left over go into further nests, fewer at a time.
  std::vector<Nest> jamWindows(const Nest &nest, int64_t limit) {
    SmallVector<const Node *> nodes = collectNodes(nest.stores);
    if (nest.loops.size() < 2 || nest.vectorLoop != nest.loops.back().id ||
        nest.stores.size() != 1 || llvm::none_of(nodes, isUnrolledReduction) ||
        llvm::any_of(nodes, [](const Node *node) { return !node->loops.empty(); }))
      return {nest};
    size_t position = nest.loops.size() - 2;
    const Loop &loop = nest.loops[position];
    // A window keeps its sum and about one of its elements in registers.
    int64_t most = std::min<int64_t>({(target.vectorRegisters - 2) / 2, limit,
                                      int64_t(maxUnrolledNodes * 2 / nodes.size()),
                                      loop.extent.getConstant().value_or(limit)});
    int64_t count = most;
    for (int64_t divisor = 4; divisor <= most; ++divisor)
      if (exactDiv(loop.extent, divisor))
        count = divisor;
    if (count < 2 || loop.extent.getIndexMask() || nest.loops.back().extent.getIndexMask())
      return {nest};

    Nest jammed = nest;
    Loop &outer = jammed.loops[position];
    outer.extent = floorDiv(loop.extent, count);
    jammed.stores.clear();
    jammed.unroll = 1;
    jammed.isJammed = true;
    for (int64_t step : llvm::seq(count))
      llvm::append_range(
          jammed.stores,
          program.substitute(nest.stores, {{loop.id, outer.getIndex() * count + step}}));
    auto estimate = [&](Nest candidate, int64_t iterations) {
      candidate.loops[position].extent = iterations;
      return estimateCost(candidate, target);
    };
    if (estimate(jammed, 1) * 1.1 >= estimate(nest, count))
      return {nest};
    std::vector<Nest> nests{jammed};
    if (Expr whole = outer.extent * count; whole != loop.extent) {
      Expr rest = loop.extent - whole;
      llvm::append_range(nests, jamWindows(vectorize(getPart(nest, position, whole, rest)),
                                           rest.isConstant() ? count - 1 : (count - 1) / 2));
    }
    return nests;
  }

  static bool canUnroll(const Nest &nest) {
    if (nest.loops.size() < 2 || !nest.loops.back().extent.isConstant())
      return false;
    int64_t extent = nest.loops.back().extent.getConstantTerm();
    SmallVector<const Node *> nodes = collectNodes(nest.stores);
    return extent > 0 && extent <= maxShuffledStride / nest.countStores(nest.stores[0].slot) &&
           extent * nodes.size() <= maxUnrolledNodes &&
           llvm::none_of(nodes, [](const Node *node) { return node->kind == Node::Keep; });
  }

  static void parallelize(Nest &nest) {
    // Sharing out a loop that only reuses a reduction would repeat the reduction in each share.
    uint64_t eligible = getReductionMask(nest).value_or(~uint64_t(0));
    int64_t iterations = 1;
    for (const Loop &loop : nest.loops) {
      if (iterations >= minParallelIterations || loop.extent.getIndexMask() ||
          !(eligible & maskOf(loop.id)))
        break;
      ++nest.parallelDepth;
      iterations *= loop.extent.estimate(1);
      if (loop.id == nest.vectorLoop)
        break;
    }
  }

  Program &program;
  const Target &target;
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
      llvm::none_of(ArrayRef(nest.scatter->operands).drop_back(),
                    [&](const Node *index) { return index->mask & maskOf(shared.back().id); })) {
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
  return Scheduler(program, target).run(kernel);
}

} // namespace tenon
