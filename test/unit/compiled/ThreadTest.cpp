// Many threads on the same modules and the same pool. Catch's assertions stay on the main thread.
#include "test/unit/Catch.h"
#include "test/unit/compiled/Models.h"

#include <array>
#include <cstring>
#include <deque>
#include <fstream>
#include <thread>

#include <malloc.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::test;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace {

/// The bytes that the whole process has from malloc, and that it has in memory. A sanitizer has
/// its own heap, and more in memory the longer it runs.
struct Footprint {
  size_t allocated = 0, resident = 0;

  static Footprint now() {
    if (__sanitizer_get_current_allocated_bytes)
      return {__sanitizer_get_current_allocated_bytes(), 0};
    size_t reserved = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> reserved >> resident;
    struct mallinfo2 heap = mallinfo2();
    return {heap.uordblks + heap.hblkhd, resident * getpagesize()};
  }
};

bool haveSameBits(const Floats &first, const Floats &second) {
  return first.size() == second.size() &&
         memcmp(first.data(), second.data(), first.size() * sizeof(float)) == 0;
}

ContextOptions optionsWith(const ThreadPool &pool) {
  ContextOptions options;
  options.executor = pool.executor();
  return options;
}

/// Enough for a pool to share the kernels and the copies.
constexpr int64_t manyRows = 4096;

/// One thread's contexts, with data that no other has.
class Client {
public:
  static constexpr int64_t period = 8, callsPerRound = 3;

  Client(const Weights &weights, const ContextOptions &options, unsigned number)
      : layers(makeContext(weights.module(), options)), stream(makeContext(stream_module, options)),
        head(makeContext(head_module, options)), x(noise(manyRows * 4, number)), number(number) {}

  /// Calls each model. The results repeat with the period.
  const Floats &playRound(int64_t round) {
    int64_t rows = 1 + round % period, count = rows / 2;
    const int32_t tokens[] = {static_cast<int32_t>((number + rows) % 3),
                              static_cast<int32_t>(number % 3)};
    std::ranges::fill(small, 0);
    failures += rows == 1 && stream.resetStates();
    failures += !!stream_run(stream.get(), 2, tokens, small.data());
    failures += !!layers_run(layers.get(), rows, x.data(), &small[4]);
    failures += !!head_run(head.get(), rows, x.data(), &count, &small[4 + period * 4]);
    return small;
  }

  const Floats &callOnManyRows() {
    failures += !!layers.call({columns}, {rows});
    return large;
  }

  int64_t failures = 0;

private:
  Context layers, stream, head;
  Floats x, small = Floats(4 + 2 * period * 4), large = Floats(manyRows * 4);
  tenon_tensor columns = strided(x.data(), TENON_F32, {manyRows, 4}, {1, manyRows});
  tenon_tensor rows = viewOf(large, {manyRows, 4});
  unsigned number;
};

/// What a client gives on a thread of its own, without a pool.
struct Expected {
  std::vector<Floats> small;
  Floats large;

  Expected(const Weights &weights, unsigned number) {
    Client client(weights, {}, number);
    for (int64_t round = 0; round < Client::period; ++round)
      small.push_back(client.playRound(round));
    large = client.callOnManyRows();
    REQUIRE(client.failures == 0);
  }
};

/// The parameters after some steps that are large enough for the tape to share its own work too.
Floats train(const Weights &weights, const ContextOptions &options, unsigned seed) {
  TestTape tape(options);
  tenon_model *model = tape.add(weights.module());
  constexpr int64_t rows = 3 * manyRows;
  Variable x = tape.parameter("x", viewOf(noise(rows * 4, seed), {rows, 4}));
  for (int step = 0; step < 2; ++step) {
    TrainingStep scope(tape);
    Variable y[1], both;
    tape.expect(Tape::call(model, {x}, y));
    tape.expect(tape.concat({x, y[0]}, 1, both));
    tape.expect(tape.backward(both));
    tape.expect(tenon_clip_gradients(tape, nullptr, 0, 1, nullptr));
    tape.expect(tape.step(tenon_adamw TENON_ADAMW_INIT));
  }
  return tape.value(x);
}

} // namespace

TEST_CASE("A million calls on sixteen threads give the same bits, and take no more memory") {
  constexpr unsigned threadCount = 16;
  constexpr int64_t totalCalls = 1'000'000;
  constexpr int64_t rounds = totalCalls / threadCount / Client::callsPerRound + 1, warmUp = 64;
  LayersWeights weights;
  ThreadPool pool;
  REQUIRE(pool.create(3) == TENON_OK);
  std::vector<Expected> expected;
  expected.reserve(threadCount);
  for (unsigned number = 0; number < threadCount; ++number)
    expected.emplace_back(weights, number);
  REQUIRE(!haveSameBits(expected[0].large, expected[1].large));

  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, threadCount);
  Footprint before, after;
  std::array<int64_t, threadCount> wrong = {};
  auto serve = [&](unsigned number) {
    auto measure = [&](Footprint &footprint) {
      pthread_barrier_wait(&barrier);
      if (number == 0)
        footprint = Footprint::now();
      pthread_barrier_wait(&barrier);
    };
    Client client(weights, optionsWith(pool), number);
    const auto &[small, large] = expected[number];
    for (int64_t round = 0; round < warmUp + rounds; ++round) {
      if (round == warmUp)
        measure(before);
      wrong[number] += !haveSameBits(client.playRound(round), small[round % Client::period]);
      if (round % 512 == number)
        wrong[number] += !haveSameBits(client.callOnManyRows(), large);
    }
    measure(after);
    wrong[number] += client.failures;
  };
  {
    std::deque<std::jthread> threads;
    for (unsigned number = 0; number < threadCount; ++number)
      threads.emplace_back(serve, number);
  }
  pthread_barrier_destroy(&barrier);
  CHECK(wrong == decltype(wrong){});
  CHECK(before.allocated > threadCount * manyRows * 4 * sizeof(float));
  CHECK(after.allocated <= before.allocated);
  CHECK(after.resident < before.resident + totalCalls);
}

TEST_CASE("Tapes on several threads share a module and a pool, with the same bits") {
  LayersWeights weights;
  ThreadPool pool;
  REQUIRE(pool.create(3) == TENON_OK);
  std::array<Floats, 3> results;
  {
    std::deque<std::jthread> threads;
    for (unsigned seed = 0; seed < results.size(); ++seed)
      threads.emplace_back([&, seed] { results[seed] = train(weights, optionsWith(pool), seed); });
  }
  for (unsigned seed = 0; seed < results.size(); ++seed)
    CHECK(haveSameBits(results[seed], train(weights, {}, seed)));
}

TEST_CASE("A context, its futures and its pool end in any order, once the pool's work is done") {
  LayersWeights weights;
  const Floats x = noise(manyRows * 4);
  Floats expected(x.size());
  REQUIRE(!layers_run(makeContext(weights.module()).get(), manyRows, x.data(), expected.data()));

  std::string order = "12cp"; // The first future, the second, the context and the pool.
  do {
    if (order.find('p') < order.find_first_of("2c"))
      continue;
    CAPTURE(order);
    ThreadPool pool;
    REQUIRE(pool.create(2) == TENON_OK);
    Context context = makeContext(weights.module(), optionsWith(pool));
    Floats results[2] = {Floats(x.size()), Floats(x.size())};
    Future futures[2];
    for (int index : {0, 1})
      REQUIRE(!context.submit({viewOf(x, {manyRows, 4})}, {viewOf(results[index], {manyRows, 4})},
                              futures[index]));
    for (char object : order) {
      if (object == 'p')
        pool = {};
      else if (object == 'c')
        context = {};
      else
        futures[object - '1'] = {};
      CHECK(haveSameBits(results[object != '1'], expected));
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("Other threads may wait for futures and end them while their context ends") {
  for (int trial = 0; trial < 50; ++trial) {
    constexpr int32_t tokens[] = {0, 3, 1}; // The table has three rows.
    std::array<tenon_status, 3> statuses = {};
    std::array<float, 6> sums = {};
    {
      std::deque<std::jthread> threads;
      Context context = makeContext(stream_module);
      for (size_t index = 0; index < statuses.size(); ++index) {
        Future future;
        REQUIRE(!context.submit({view(&tokens[index], {1, 1})}, {view(&sums[2 * index], {1, 1, 2})},
                                future));
        threads.emplace_back([&, index](Future own) { statuses[index] = own.wait(); },
                             std::move(future));
      }
    }
    CHECK(statuses == std::array<tenon_status, 3>{TENON_OK, TENON_INDEX_OUT_OF_RANGE, TENON_OK});
    CHECK((sums[0] == 1 && sums[1] == 2 && sums[4] == 32 && sums[5] == 44));
  }
}
