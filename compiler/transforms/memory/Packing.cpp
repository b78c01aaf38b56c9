// Two heuristics. Placing buffers by priority packs best, but looks at every pair that is live
// together, and so gets a budget. A sweep through time takes n log n steps however many are live.
#include "compiler/transforms/memory/Packing.h"

#include <map>
#include <random>
#include <set>

namespace tenon {
namespace {

struct Packing {
  std::vector<int64_t> offsets;
  int64_t size = 0;

  void place(unsigned position, int64_t offset, int64_t bytes) {
    offsets[position] = offset;
    size = std::max(size, offset + bytes);
  }
};

//===--- By priority ---===//

/// For each buffer, the others that are live at some same step.
using Conflicts = std::vector<SmallVector<unsigned>>;

/// Nothing if the lists would have more than `limit` entries.
std::optional<Conflicts> findConflicts(const Arena &arena, size_t limit) {
  Conflicts conflicts(arena.buffers.size());
  SmallVector<unsigned> live;
  size_t count = 0;
  for (unsigned born : arena.byBirth) {
    llvm::erase_if(live, [&](unsigned other) {
      return arena.buffers[other].last < arena.buffers[born].first;
    });
    count += 2 * live.size();
    if (count > limit)
      return std::nullopt;
    conflicts[born] = live;
    for (unsigned other : live)
      conflicts[other].push_back(born);
    live.push_back(born);
  }
  return conflicts;
}

/// How far above `lower` the buffer `upper` must start.
int64_t getReach(const Arena &arena, unsigned lower, unsigned upper) {
  const Lifetime &buffer = arena.buffers[lower];
  return buffer.overwrites == upper ? buffer.lead : buffer.size;
}

/// Puts each buffer in turn into the lowest gap between those that it conflicts with.
Packing packInOrder(const Arena &arena, const Conflicts &conflicts, ArrayRef<unsigned> order) {
  Packing packing{std::vector<int64_t>(order.size(), -1)};
  SmallVector<std::pair<int64_t, int64_t>> taken;
  for (unsigned position : order) {
    taken.clear();
    for (unsigned other : conflicts[position])
      if (int64_t start = packing.offsets[other]; start >= 0)
        taken.emplace_back(start - getReach(arena, position, other),
                           start + getReach(arena, other, position));
    llvm::sort(taken);
    int64_t offset = 0;
    for (auto [start, end] : taken) {
      if (offset <= start)
        break;
      offset = std::max(offset, end);
    }
    packing.place(position, offset, arena.buffers[position].size);
  }
  return packing;
}

/// Buffers that overwrite each other form stairs, which no one priority breaks in the best places.
/// So this moves one buffer at a time within the order of `best`, and keeps each move that does no
/// harm.
void improveByMoves(const Arena &arena, const Conflicts &conflicts, size_t moves, Packing &best) {
  auto order = llvm::to_vector(llvm::seq(unsigned(arena.buffers.size())));
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::pair(best.offsets[a], a) < std::pair(best.offsets[b], b);
  });
  // The same model must give the same plan.
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
  for (size_t move = 0; move < moves && best.size > arena.lowerBound; ++move) {
    SmallVector<unsigned> trial = order;
    auto *from = trial.begin() + random() % trial.size();
    unsigned moved = *from;
    trial.erase(from);
    trial.insert(trial.begin() + random() % order.size(), moved);
    if (Packing packing = packInOrder(arena, conflicts, trial); packing.size <= best.size)
      std::tie(best, order) = std::pair(std::move(packing), std::move(trial));
  }
}

void packByPriority(const Arena &arena, Packing &best) {
  using Priority = double (*)(const Lifetime &);
  constexpr Priority priorities[] = {
      [](const Lifetime &b) { return double(b.size) - b.first * 1e-6; },
      [](const Lifetime &b) { return double(b.size) * (b.last - b.first + 1); },
      [](const Lifetime &b) { return double(-b.first); },
      [](const Lifetime &b) { return double(b.last); },
  };
  // Moving the buffer that sticks out furthest to the front often closes the last gap.
  constexpr size_t maxRounds = 8;
  // The conflicts that one order may look at: enough for every round of any real model.
  size_t budget = (size_t(1) << 20) + 64 * arena.buffers.size();
  std::optional<Conflicts> conflicts = findConflicts(arena, budget);
  if (!conflicts)
    return;
  size_t work = llvm::sum_of(llvm::map_range(*conflicts, [](auto &list) { return list.size(); }));
  size_t rounds = std::min(budget / std::max<size_t>(work, 1), maxRounds);

  for (Priority priority : priorities) {
    if (best.size <= arena.lowerBound)
      return;
    auto order = llvm::to_vector(llvm::seq(unsigned(arena.buffers.size())));
    llvm::sort(order, [&](unsigned a, unsigned b) {
      return std::pair(priority(arena.buffers[a]), a) > std::pair(priority(arena.buffers[b]), b);
    });
    for (size_t round = 0; round < rounds && best.size > arena.lowerBound; ++round) {
      Packing packing = packInOrder(arena, *conflicts, order);
      auto *highest = llvm::find_if(order, [&](unsigned position) {
        return packing.offsets[position] + arena.buffers[position].size == packing.size;
      });
      if (highest != order.end())
        std::rotate(order.begin(), highest, highest + 1);
      if (packing.size < best.size)
        best = std::move(packing);
    }
  }
  constexpr size_t maxMoves = 20'000;
  if (arena.hasOverlaps && !best.offsets.empty())
    improveByMoves(arena, *conflicts, std::min(8 * budget / work, maxMoves), best);
}

//===--- By a sweep ---===//

/// The free parts of an arena without end.
class Gaps {
public:
  Gaps() { add(0, INT64_MAX); }

  /// Takes the start of the tightest gap that has room.
  int64_t allocate(int64_t size) {
    auto [length, start] = *byLength.lower_bound({size, 0});
    remove(byStart.find(start));
    add(start + size, start + length);
    return start;
  }

  void release(int64_t start, int64_t end) {
    if (auto after = byStart.find(end); after != byStart.end()) {
      end = after->second;
      remove(after);
    }
    if (auto next = byStart.lower_bound(start);
        next != byStart.begin() && std::prev(next)->second == start) {
      start = std::prev(next)->first;
      remove(std::prev(next));
    }
    add(start, end);
  }

private:
  using Ends = std::map<int64_t, int64_t>;

  void add(int64_t start, int64_t end) {
    if (start == end)
      return;
    byStart[start] = end;
    byLength.insert({end - start, start});
  }

  void remove(Ends::iterator gap) {
    byLength.erase({gap->second - gap->first, gap->first});
    byStart.erase(gap);
  }

  Ends byStart;
  std::set<std::pair<int64_t, int64_t>> byLength;
};

/// Allocates and frees as a heap would, with time running forwards or backwards.
Packing packBySweep(const Arena &arena, bool isBackwards) {
  struct Event {
    int32_t step;
    bool isDeath;
    unsigned position;
    auto operator<=>(const Event &) const = default;
  };
  std::vector<Event> events;
  for (unsigned position : arena.byBirth)
    if (const Lifetime &buffer = arena.buffers[position]; buffer.size > 0) {
      events.push_back({isBackwards ? -buffer.last : buffer.first, false, position});
      events.push_back({isBackwards ? -buffer.first : buffer.last, true, position});
    }
  llvm::sort(events);
  Packing packing{std::vector<int64_t>(arena.buffers.size())};
  Gaps gaps;
  for (auto [step, isDeath, position] : events) {
    int64_t size = arena.buffers[position].size;
    if (isDeath)
      gaps.release(packing.offsets[position], packing.offsets[position] + size);
    else
      packing.place(position, gaps.allocate(size), size);
  }
  return packing;
}

} // namespace

std::vector<int64_t> packBuffers(const Arena &arena) {
  Packing best{{}, INT64_MAX};
  packByPriority(arena, best);
  for (bool isBackwards : {false, true})
    if (best.size > arena.lowerBound)
      if (Packing packing = packBySweep(arena, isBackwards); packing.size < best.size)
        best = std::move(packing);
  return std::move(best.offsets);
}

} // namespace tenon
