// Tries each loop for the lanes, also after unrolling or blocking the innermost, and then computes
// several rows or windows at a time where they share work.
#include "compiler/codegen/cpu/Vectorizer.h"

#include "compiler/codegen/cpu/LoopCost.h"

namespace tenon {
namespace {

constexpr int64_t jammedRows = 8, maxJammedWindows = 8;
/// Bounds the code that unrolling an inner loop can make.
constexpr size_t maxUnrolledNodes = 1024;

/// A reshape that merges axes leaves divisions in addresses; splitting its loop removes them.
bool splitAtDivision(Program &program, Nest &nest) {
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
  return llvm::any_of(
      candidates, [&](auto &pair) { return splitLoop(program, nest, pair.first, pair.second); });
}

bool canUnroll(const Nest &nest) {
  if (nest.loops.size() < 2 || !nest.loops.back().extent.isConstant())
    return false;
  int64_t extent = nest.loops.back().extent.getConstantTerm();
  SmallVector<const ScalarOp *> nodes = collectNodes(nest.stores);
  return extent > 0 && extent <= maxShuffledStride / nest.countStores(nest.stores[0].slot) &&
         extent * nodes.size() <= maxUnrolledNodes &&
         llvm::none_of(nodes, [](const ScalarOp *node) { return node->kind == ScalarOp::Keep; });
}

/// Whether each iteration stores two or four neighbours, as when depth becomes space. That is too
/// short a run for a transposition.
bool hasShortRuns(const Nest &nest) {
  size_t count = nest.stores.size();
  return (count == 2 || count == 4) && !getReductionMask(nest) &&
         nest.countStores(nest.stores[0].slot) == int64_t(count) &&
         nest.stores.back().address == nest.stores[0].address + int64_t(count - 1);
}

} // namespace

Nest Vectorizer::vectorize(Nest nest) {
  while (splitAtDivision(program, nest)) {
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

  if (target.isScalar)
    return nest;
  Nest best = jamRows(chooseVectorLoop(nest));
  best.unroll = chooseUnroll(best);
  return best;
}

std::vector<Nest> Vectorizer::vectorizeInParts(Nest nest) {
  if (target.isScalar)
    return {vectorize(std::move(nest))};
  std::vector<Nest> nests;
  for (const Nest &part : peelForBlocks(vectorize(std::move(nest))))
    llvm::append_range(nests, jamWindows(part, maxJammedWindows));
  return nests;
}

Nest Vectorizer::chooseVectorLoop(const Nest &nest) {
  Nest best = nest;
  double bestCost = estimateCost(nest, target, estimate);
  auto tryLoops = [&](Nest candidate, double penalty) {
    SmallVector<const ScalarOp *> nodes = collectNodes(candidate.stores);
    for (const Loop &loop : llvm::reverse(candidate.loops)) {
      candidate.vectorLoop = loop.id;
      candidate.lanes = getNaturalLanes(nodes, loop.id, target);
      if (double cost = estimateCost(candidate, target, estimate) * penalty; cost < bestCost)
        std::tie(best, bestCost) = std::pair(candidate, cost);
      penalty *= 1.05; // outer loops visit memory out of order
    }
  };
  auto tryBlocks = [&](Nest blocked, int64_t block) {
    if (blocked.loops.size() < 2 || !splitLoop(program, blocked, blocked.loops.size() - 1, block) ||
        !canUnroll(blocked))
      return false;
    unrollInnermost(program, blocked);
    tryLoops(blocked, 1.3);
    return true;
  };
  tryLoops(nest, 1);
  // Unrolling a short run of the result lets an outer loop have the vectors, with shuffles
  // between the two: for pairs and triples, and for blocks of a transposition.
  for (Nest unrolled = nest; canUnroll(unrolled);) {
    unrollInnermost(program, unrolled);
    tryLoops(unrolled, 1.2);
    if (nest.stores.size() == 1 && hasShortRuns(unrolled))
      tryBlocks(unrolled, maxShuffledStride / std::ssize(unrolled.stores));
  }
  if (hasShortRuns(nest))
    tryBlocks(nest, maxShuffledStride / std::ssize(nest.stores));
  else if (nest.stores.size() == 1 && !tryBlocks(nest, 8))
    tryBlocks(nest, 4);
  return best;
}

/// With a few rows inside the vector loop, work on the columns alone is done once for them all.
Nest Vectorizer::jamRows(Nest nest) {
  size_t depth = nest.loops.size();
  if (depth < 2 || nest.vectorLoop != nest.loops.back().id || getReductionMask(nest))
    return nest;
  Nest jammed = nest;
  if (!splitLoop(program, jammed, depth - 2, jammedRows, /*isRagged=*/true))
    return nest;
  std::swap(jammed.loops[depth - 1], jammed.loops[depth]);
  return estimateCost(jammed, target, estimate) * 1.3 < estimateCost(nest, target, estimate)
             ? jammed
             : nest;
}

/// A transposition moves in blocks only if they divide its rows, so the rest may have to be a
/// nest of its own.
std::vector<Nest> Vectorizer::peelForBlocks(const Nest &nest) {
  Nest runs = nest;
  if (nest.stores.size() == 1 && canUnroll(nest)) {
    unrollInnermost(program, runs);
    if (!hasShortRuns(runs))
      runs = nest;
  }
  if (runs.loops.size() < 2 || (runs.stores.size() != 1 && !hasShortRuns(runs)) ||
      llvm::any_of(collectNodes(nest.stores), [](const ScalarOp *node) {
        return node->kind == ScalarOp::Reduce && !node->loops.empty();
      }))
    return {nest};
  const Loop &last = runs.loops.back();
  int64_t block = maxShuffledStride / std::ssize(runs.stores);
  Expr whole = floorDiv(last.extent, block) * block;
  auto isStrided = [&](const Expr &address) {
    return address.getStride(last.id).value_or(0).evaluateAt(genericExtent) > maxShuffledStride;
  };
  if (last.extent.getIndexMask() || whole == 0 || whole == last.extent ||
      llvm::none_of(collectExprs(runs.stores), isStrided))
    return {nest};
  size_t position = runs.loops.size() - 1;
  Nest blocks = vectorize(getPart(program, runs, position, 0, whole));
  if (blocks.stores.size() == runs.stores.size())
    return {nest};
  return {blocks, vectorize(getPart(program, runs, position, whole, last.extent - whole))};
}

/// Neighbouring windows share most of their elements and all of their weights, so one iteration
/// computes several. Those left over go into further nests, fewer at a time.
std::vector<Nest> Vectorizer::jamWindows(const Nest &nest, int64_t limit) {
  SmallVector<const ScalarOp *> nodes = collectNodes(nest.stores);
  if (nest.loops.size() < 2 || nest.vectorLoop != nest.loops.back().id || nest.stores.size() != 1 ||
      llvm::none_of(nodes, isUnrolledReduction) ||
      llvm::any_of(nodes, [](const ScalarOp *node) { return !node->loops.empty(); }))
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
  auto getCost = [&](Nest candidate, int64_t iterations) {
    candidate.loops[position].extent = iterations;
    return estimateCost(candidate, target, estimate);
  };
  if (getCost(jammed, 1) * 1.1 >= getCost(nest, count))
    return {nest};
  std::vector<Nest> nests{jammed};
  if (Expr whole = outer.extent * count; whole != loop.extent) {
    Expr rest = loop.extent - whole;
    llvm::append_range(nests, jamWindows(vectorize(getPart(program, nest, position, whole, rest)),
                                         rest.isConstant() ? count - 1 : (count - 1) / 2));
  }
  return nests;
}

} // namespace tenon
