// Loops whose iterations threads take whole. Catch's assertions stay on the main thread.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <algorithm>
#include <cstring>
#include <thread>

using namespace tenon;
using namespace tenon::test;

namespace {

constexpr int64_t scratchSize = 256, longCost = 10'000'000;

/// Each iteration leaves in its cell how it was run, and fails if that was negative.
enum Mark : int8_t { Failing = -1, NotRun, InTurn, Whole, Disturbed };

tenon_status markIteration(tenon_invocation *invocation, int64_t *cells, int64_t iteration,
                           void *scratch) {
  if (cells[iteration] == Failing) {
    *invocation->fault = {"iteration {0}", {iteration}};
    return TENON_INDEX_OUT_OF_RANGE;
  }
  cells[iteration] = scratch ? Whole : InTurn;
  if (auto *bytes = static_cast<char *>(scratch)) {
    memset(bytes, static_cast<char>(iteration), scratchSize);
    std::this_thread::yield();
    if (std::count(bytes, bytes + scratchSize, static_cast<char>(iteration)) != scratchSize)
      cells[iteration] = Disturbed;
  }
  return TENON_OK;
}

struct Looping {
  Looping() {
    REQUIRE(pool.create(4) == TENON_OK);
    options.executor = pool.executor();
    options.allocator = allocator.hook();
    context = makeContext(identity.module, options);
  }

  void prepare(int64_t count, int64_t cost = longCost) {
    cells.assign(count, NotRun);
    identity.loop = {count, scratchSize, cost, 1, markIteration, cells.data()};
  }
  tenon_status call() { return context.call({view(&x, {})}, {view(&y, {})}); }
  int64_t count(Mark mark) const { return std::ranges::count(cells, mark); }

  CountingAllocator allocator;
  ThreadPool pool;
  ContextOptions options;
  Identity identity{TENON_F32, 0};
  Context context;
  std::vector<int64_t> cells;
  float x = 0, y = 0;
};

} // namespace

TEST_CASE_METHOD(Looping, "Threads take whole iterations, but share those that would idle them") {
  auto [iterations, cost, whole] = GENERATE(table<int64_t, int64_t, int64_t>({{0, longCost, 0},
                                                                              {1, longCost, 0},
                                                                              {2, longCost, 0},
                                                                              {3, longCost, 3},
                                                                              {4, longCost, 4},
                                                                              {9, longCost, 8},
                                                                              {8, 100, 0},
                                                                              {1000, 100, 1000}}));
  prepare(iterations, cost);
  REQUIRE(call() == TENON_OK);
  CHECK(count(Whole) == whole);
  CHECK(count(InTurn) == iterations - whole);
}

TEST_CASE_METHOD(Looping, "The fault is that of the first iteration that fails") {
  prepare(64);
  cells[17] = cells[40] = cells[63] = Failing;
  CHECK(call() == TENON_INDEX_OUT_OF_RANGE);
  CHECK(errorOf(context) == "iteration 17");
}

TEST_CASE_METHOD(Looping, "A reservation covers the scratch of threads") {
  prepare(16);
  REQUIRE(tenon_context_reserve(context.get(), nullptr, TENON_RESERVE_DENSE) == TENON_OK);
  allocator.remaining = 0;
  REQUIRE(call() == TENON_OK);
  CHECK(count(Whole) == 16);
}

TEST_CASE_METHOD(Looping, "Without memory for scratch, iterations take turns") {
  alignas(TENON_ALIGNMENT) char workspace[TENON_ALIGNMENT];
  if (GENERATE(false, true))
    REQUIRE(tenon_context_set_workspace(context.get(), workspace, sizeof(workspace)) == TENON_OK);
  else
    allocator.remaining = 0;
  prepare(16);
  REQUIRE(call() == TENON_OK);
  CHECK(count(InTurn) == 16);
}
