// Cuts a kernel into loop nests, and spreads those without long reductions over threads.
#include "compiler/codegen/gpu/Accesses.h"
#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/program/Lowering.h"

namespace tenon::gpu {
namespace {

/// Bounds the code that unrolling and merging can make.
constexpr size_t maxNestNodes = 768;
/// Pieces whose rows are at most this long share many cache lines with their neighbours.
constexpr int64_t maxInterleavedRow = 2048;
/// So many rows are a whole number of workgroups, however many iterations each thread has.
constexpr int64_t maxRepeats = 4, rowsPerRound = groupThreads * maxRepeats;

bool hasLongReduction(const Nest &nest) {
  return llvm::any_of(collectNodes(nest.stores), isLongReduction);
}

void unrollNest(Program &program, Nest &nest, size_t position, int64_t factor) {
  SmallVector<Store> stores;
  for (const Substitution &step : unroll(nest.loops[position], factor))
    llvm::append_range(stores, program.substitute(nest.stores, step));
  nest.stores = std::move(stores);
}

/// Enough lanes for a vector of the widest type that moves with the innermost loop, and at least a
/// word of the narrowest.
int64_t getNaturalWidth(const Kernel &kernel, const Nest &nest) {
  int64_t widest = 1;
  for (const Store &store : nest.stores)
    widest = std::max<int64_t>(widest, getByteSize(kernel.slots[store.slot].type));
  for (const ScalarOp *node : collectNodes(nest.stores))
    if (node->kind == ScalarOp::Load && node->mask & maskOf(nest.loops.back().id))
      widest = std::max<int64_t>(widest, getByteSize(node->type));
  return std::max<int64_t>(vectorBytes / widest, 4);
}

/// Makes the innermost loop one over vectors, and gives a nest for the iterations that are left.
std::optional<Nest> vectorizeAndPeel(Kernel &kernel, Nest &nest) {
  if (nest.loops.empty())
    return std::nullopt;
  Nest rest = nest;
  Loop &last = rest.loops.back();
  for (int64_t width = getNaturalWidth(kernel, nest); width > 1; width /= 2) {
    if (provablyLess(last.extent, width) || !vectorize(kernel, nest, width))
      continue;
    Expr done = nest.loops.back().extent * width;
    last.extent = last.extent - done;
    if (last.extent == 0)
      break;
    rest.stores = kernel.program.substitute(rest.stores, {{last.id, done + last.getIndex()}});
    return rest;
  }
  return std::nullopt;
}

/// In a transposition the loads are contiguous along another loop than the stores. Unrolling that
/// one too moves blocks, with vectors on both sides.
void blockTransposition(Kernel &kernel, Nest &nest) {
  constexpr int64_t block = 4;
  size_t before = countLoads(kernel, getValues(nest.stores));
  if (before < nest.stores.size() || collectNodes(nest.stores).size() * block > maxNestNodes)
    return;
  for (size_t position = 0; position + 1 < nest.loops.size(); ++position) {
    if (!exactDiv(nest.loops[position].extent, block))
      continue;
    Nest blocked = nest;
    unrollNest(kernel.program, blocked, position, block);
    if (countLoads(kernel, getValues(blocked.stores)) <= before) {
      nest = std::move(blocked);
      return;
    }
  }
}

/// Pieces with the same loops are one nest, so that they share their loads and form vectors.
std::vector<Nest> mergePieces(Kernel &kernel, ArrayRef<Piece> pieces) {
  std::vector<Nest> nests;
  for (const Piece &piece : pieces) {
    Nest nest;
    Substitution shift;
    for (auto [axis, begin, end] : llvm::enumerate(piece.begin, piece.end)) {
      Loop loop{unsigned(axis), end - begin};
      shift[axis] = begin + loop.getIndex();
      if (loop.extent != 1)
        nest.loops.push_back(loop);
    }
    nest.stores = kernel.program.substitute(piece.store, shift);
    auto twin = llvm::find_if(nests, [&](const Nest &other) {
      auto stores = llvm::to_vector(llvm::concat<const Store>(other.stores, nest.stores));
      return other.loops == nest.loops && collectNodes(stores).size() <= maxNestNodes &&
             kernel.getMemories(getSlots(stores)).size() <= kernel.maxBindings;
    });
    if (twin == nests.end())
      nests.push_back(std::move(nest));
    else
      twin->stores.append(nest.stores);
  }
  return nests;
}

/// The number of iterations of the outer loops that all nests have, if the rest are short. Such
/// nests write to the same cache lines, which must happen before those are evicted.
std::optional<Expr> countSharedRows(const Kernel &kernel, ArrayRef<Nest> nests) {
  ArrayRef<Loop> shared = nests[0].loops;
  for (const Nest &nest : nests)
    shared = shared.take_front(std::ranges::mismatch(shared, nest.loops).in1 - shared.begin());
  Expr rows = countIterations(shared);
  if (nests.size() < 2 || provablyLessEqual(rows, rowsPerRound) ||
      llvm::any_of(nests, [&](const Nest &nest) {
        return hasLongReduction(nest) ||
               kernel.estimate(countIterations(ArrayRef(nest.loops).drop_front(shared.size()))) >
                   maxInterleavedRow;
      }))
    return std::nullopt;
  return rows;
}

/// The iterations after the last whole vector may go to `rests` instead.
void addElementwise(Kernel &kernel, Phase &phase, Nest nest, Phase *rests = nullptr) {
  int64_t threads = phase.tasks.empty() ? groupThreads : phase.tasks[0].threads;
  nest.stores =
      kernel.program.substitute(nest.stores, collapseLoops(nest.loops, collectExprs(nest.stores)));
  std::optional<Nest> rest = vectorizeAndPeel(kernel, nest);
  if (phase.rounds == 1)
    blockTransposition(kernel, nest);
  // In WGSL, one narrow store to a tensor would make all of a shader's stores to it as narrow.
  bool isApart = rests && kernel.device == Device::WebGpu &&
                 kernel.estimate(countIterations(nest.loops)) >= kernel.getResidentThreads();
  phase.tasks.push_back(getElementwiseTask(kernel, nest, threads));
  if (rest)
    (isApart ? *rests : phase).tasks.push_back(getElementwiseTask(kernel, *rest, threads));
}

} // namespace

bool vectorize(Kernel &kernel, Nest &nest, int64_t factor) {
  Nest unrolled = nest;
  unrollNest(kernel.program, unrolled, nest.loops.size() - 1, factor);
  // Unrolled scalar stores would be scattered, where neighbouring threads' were side by side.
  auto isScattered = [&](const VectorAccess &vector) {
    return vector.width < factor &&
           vector.width * getByteSize(kernel.slots[vector.slot].type) < vectorBytes;
  };
  if (collectNodes(unrolled.stores).size() > maxNestNodes ||
      llvm::any_of(groupStores(kernel, unrolled.stores), isScattered))
    return false;
  nest = std::move(unrolled);
  return true;
}

Task getElementwiseTask(Kernel &kernel, const Nest &nest, int64_t threads) {
  Expr count = countIterations(nest.loops);
  // Memory is saturated only with many bytes under way, so threads that move few take more turns.
  int64_t bytes = 0, repeats = 1;
  for (const Store &store : nest.stores)
    bytes += getByteSize(kernel.slots[store.slot].type);
  while (repeats < maxRepeats && bytes * repeats < vectorBytes &&
         (!count.isConstant() ||
          kernel.estimate(count) >= 4 * repeats * kernel.getResidentThreads()) &&
         collectNodes(nest.stores).size() * repeats * 2 <= maxNestNodes)
    repeats *= 2;
  int64_t perGroup = threads * repeats;
  auto emit = [=](Scope &scope, const Expr &group, const Expr &thread) {
    SmallVector<Scope, maxRepeats> turns;
    for (int64_t turn : llvm::seq(repeats))
      turns.push_back(scope.enter(nest.loops, group * perGroup + turn * threads + thread));
    emitStores(turns, nest.stores);
  };
  return {ceilDiv(count, perGroup), emit, getSlots(nest.stores), threads};
}

void addNests(Kernel &kernel) {
  std::vector<Piece> pieces;
  for (unsigned result : llvm::seq(kernel.function.getNumResults()))
    llvm::append_range(pieces, lowerPieces(kernel.program, kernel.function, result));
  std::vector<Nest> nests = mergePieces(kernel, pieces);
  if (nests.empty())
    return;
  std::optional<Expr> rows = countSharedRows(kernel, nests);
  Phase phase{.rounds = rows ? ceilDiv(*rows, rowsPerRound) : 1}, rests;
  for (Nest &nest : nests) {
    if (hasLongReduction(nest))
      phase.tasks.push_back(getReductionTask(kernel, std::move(nest)));
    else
      addElementwise(kernel, phase, std::move(nest), &rests);
  }
  kernel.phases.push_back(std::move(phase));
  if (!rests.tasks.empty())
    kernel.phases.push_back(std::move(rests));
}

void addBorders(Kernel &kernel, Phase &phase, FuncOp pad, unsigned slot) {
  std::vector<Piece> pieces = lowerPieces(kernel.program, pad, 0);
  for (Piece &piece : pieces)
    piece.store.slot = slot;
  for (Nest &nest : mergePieces(kernel, pieces))
    addElementwise(kernel, phase, std::move(nest));
}

} // namespace tenon::gpu
