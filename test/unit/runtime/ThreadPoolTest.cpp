// The thread pool, and how kernels are shared out. Catch's assertions stay on the main thread.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <algorithm>
#include <atomic>
#include <thread>

using namespace tenon;
using namespace tenon::test;
using namespace std::chrono_literals;

template <typename Body>
static void parallelFor(const ThreadPool &pool, int32_t parts, Body body) {
  tenon_executor executor = pool.executor();
  auto task = [](void *data, int32_t part, int32_t) { (*static_cast<Body *>(data))(part); };
  executor.parallel_for(executor.self, task, &body, parts);
}

/// The counters are plain so that ThreadSanitizer checks the pool's ordering.
static bool runsEachPartOnce(const ThreadPool &pool, int32_t parts) {
  std::vector<int> runs(parts);
  parallelFor(pool, parts, [&](int32_t part) { ++runs[part]; });
  return std::ranges::count(runs, 1) == parts;
}

static ThreadPool makePool(int32_t threads) {
  ThreadPool pool;
  REQUIRE(pool.create(threads) == TENON_OK);
  return pool;
}

TEST_CASE("Every part runs once") {
  ThreadPool pool = makePool(GENERATE(1, 2, 3, 8));
  for (int32_t trial = 0; trial < 2000; ++trial)
    REQUIRE(runsEachPartOnce(pool, trial % 41));
  for (int32_t parts : {63, 64, 505, 100'003})
    REQUIRE(runsEachPartOnce(pool, parts));
}

TEST_CASE("Sleeping workers wake, and so does a sleeping caller") {
  int32_t threads = GENERATE(4, 15);
  ThreadPool pool = makePool(threads);
  for (int trial = 0; trial < 5; ++trial) {
    std::this_thread::sleep_for(20ms);
    std::atomic<int> arrived = 0, left = 0;
    parallelFor(pool, threads, [&](int32_t part) {
      // Only distinct threads can get every part past this.
      for (++arrived; arrived < threads;)
        std::this_thread::yield();
      if (part != 0)
        std::this_thread::sleep_for(5ms);
      ++left;
    });
    CHECK(left == threads);
  }
}

TEST_CASE("The parts dealt to a stuck thread are taken by the others") {
  ThreadPool pool = makePool(2);
  int32_t stuck = GENERATE(0, 8);
  std::atomic<int> done = 0;
  parallelFor(pool, 16, [&](int32_t part) {
    while (part == stuck && done < 15)
      std::this_thread::yield();
    ++done;
  });
  CHECK(done == 16);
}

TEST_CASE("A part may itself use the pool") {
  ThreadPool pool = makePool(3);
  std::atomic<int> good = 0;
  parallelFor(pool, 6, [&](int32_t) { good += runsEachPartOnce(pool, 5); });
  CHECK(good == 6);
}

TEST_CASE("Contexts on many threads share one module and one pool") {
  ThreadPool pool = makePool(3);
  std::atomic<int> wrong = 0;
  auto client = [&](float value) {
    ContextOptions options;
    options.executor = pool.executor();
    Context context = makeContext(mixModule, options);
    int64_t rows = 700;
    std::vector<float> a(rows * 3, value), sum(rows * 3), reversed(rows * 3);
    void *buffers[] = {a.data(), sum.data(), sum.data(), reversed.data()};
    constexpr int calls = 300;
    for (int call = 0; call < calls; ++call)
      wrong += tenon_call_dense(context.get(), &mixModule, 0, &rows, buffers) != TENON_OK;
    wrong += std::ranges::count(sum, value * calls) != rows * 3;
  };
  std::vector<std::thread> clients;
  for (float value : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F})
    clients.emplace_back(client, value);
  for (std::thread &thread : clients)
    thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("A kernel's cost decides its number of parts") {
  auto [cost, expected] = GENERATE(table<int64_t, int32_t>(
      {{0, 0}, {5'000, 0}, {13'000, 2}, {100'000, 4}, {2'000'000, 8}, {INT64_MAX, 32}}));
  int32_t parts = 0; // Stays 0 when the executor is not asked.
  ContextOptions options;
  options.executor = {&parts, 4, [](void *self, tenon_task, void *, int32_t count) {
                        *static_cast<int32_t *>(self) = count;
                      }};
  Identity identity(TENON_F32, 0);
  identity.cost = cost;
  float x = 0, y = 0;
  REQUIRE(makeContext(identity.module, options).call({view(&x, {})}, {view(&y, {})}) == TENON_OK);
  CHECK(parts == expected);
}

TEST_CASE("A pool refuses a negative or absurd number of threads") {
  CHECK(ThreadPool().create(-1) == TENON_INVALID_ARGUMENT);
  CHECK(ThreadPool().create(INT32_MAX) == TENON_INVALID_ARGUMENT);
  CHECK(!tenon_thread_pool_executor(nullptr).parallel_for);
}
