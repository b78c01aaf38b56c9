// Asynchronous calls, and many contexts on one module.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <atomic>
#include <deque>
#include <semaphore>
#include <thread>

using namespace tenon;
using namespace tenon::test;
using namespace std::chrono_literals;
using namespace std::string_literals;

namespace {

/// The tensors of a call of mixModule, which adds `b` to `sum` in place.
struct Operands {
  explicit Operands(int64_t rows, float step = 1)
      : rows(rows), step(rows * 3, step), sum(rows * 3), reversed(rows * 3) {}

  tenon_tensor of(const std::vector<float> &data) const { return view(data.data(), {rows, 3}); }
  tenon_status submit(Context &context, Future &future) const {
    return context.submit({of(step), of(sum)}, {of(sum), of(reversed)}, future);
  }

  int64_t rows;
  std::vector<float> step, sum, reversed;
};

/// An executor that holds each kernel until the test lets it through.
struct Gate {
  std::counting_semaphore<> arrived{0}, opened{0};

  ContextOptions options() {
    ContextOptions result;
    result.executor = {this, 2, [](void *self, tenon_task task, void *data, int32_t parts) {
                         static_cast<Gate *>(self)->arrived.release();
                         static_cast<Gate *>(self)->opened.acquire();
                         for (int32_t part = 0; part < parts; ++part)
                           task(data, part, parts);
                       }};
    return result;
  }
};

} // namespace

TEST_CASE("A future is pending until its call is done, and then has its timings") {
  Gate gate;
  Context context = makeContext(mixModule, gate.options());
  Operands operands(100);
  Future first, second;
  REQUIRE(operands.submit(context, first) == TENON_OK);
  REQUIRE(operands.submit(context, second) == TENON_OK);
  gate.arrived.acquire();
  CHECK(first.waitFor(0s) == TENON_PENDING);
  CHECK(first.waitFor(2ms) == TENON_PENDING);
  CHECK(first.timings().run_ns == 0);
  gate.opened.release(2);
  CHECK(second.waitFor(std::chrono::nanoseconds::max()) == TENON_OK);
  CHECK(first.waitFor(0s) == TENON_OK);
  CHECK(first.wait() == TENON_OK);
  CHECK(operands.sum.back() == 2);
  // The wait that timed out lay within the first call, and so within the second's time in line.
  CHECK(first.timings().run_ns >= 2'000'000);
  CHECK(second.timings().queued_ns >= 2'000'000);
  CHECK(first.timings().device_ns == 0);
}

TEST_CASE("Calls run in the order submitted") {
  Identity identity(TENON_I32, 0);
  Context context = makeContext(identity.module);
  std::vector<int32_t> chain(2000);
  chain[0] = 7;
  std::deque<Future> futures;
  for (size_t link = 1; link < chain.size(); ++link)
    REQUIRE(context.submit({view(&chain[link - 1], {})}, {view(&chain[link], {})},
                           futures.emplace_back()) == TENON_OK);
  CHECK(futures.back().wait() == TENON_OK);
  CHECK(chain.back() == 7);
}

TEST_CASE("Each future keeps its own error, and may outlive the context") {
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  Operands refused(13), accepted(2);
  {
    Future bad, good;
    {
      Context context = makeContext(mixModule, options);
      REQUIRE(context.reserve({2}) == TENON_OK);
      REQUIRE(refused.submit(context, bad) == TENON_OK);
      REQUIRE(accepted.submit(context, good) == TENON_OK);
    }
    CHECK(accepted.sum[0] == 1);
    CHECK(bad.waitFor(0s) == TENON_SHAPE_MISMATCH);
    CHECK(bad.error() == "node \"mix\": cannot take 13 rows"s);
    CHECK(good.waitFor(0s) == TENON_OK);
    CHECK(good.error() == ""s);
  }
  CHECK(counter.live == 0);
}

TEST_CASE("Contexts on many threads share a module and a pool") {
  ThreadPool pool;
  REQUIRE(pool.create(2) == TENON_OK);
  ContextOptions options;
  options.executor = pool.executor();
  constexpr int calls = 200;
  std::atomic<int> correct = 0;
  {
    std::vector<std::jthread> threads;
    for (int number = 1; number <= 8; ++number)
      threads.emplace_back([&, number] {
        Context context = makeContext(mixModule, options);
        Operands data(20 + number, static_cast<float>(number));
        bool isFine = true;
        for (int call = 0; call < calls; ++call) {
          Future future;
          isFine &= call % 2 ? !data.submit(context, future) && !future.wait()
                             : !context.call({data.of(data.step), data.of(data.sum)},
                                             {data.of(data.sum), data.of(data.reversed)});
        }
        correct +=
            isFine && data.sum == std::vector(data.sum.size(), static_cast<float>(calls * number));
      });
  }
  CHECK(correct == 8);
}
