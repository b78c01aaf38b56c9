// What a tape allocates.
#include "test/unit/Catch.h"
#include "test/unit/tape/Fixture.h"

using namespace tenon;
using namespace tenon::test;

namespace {

/// A whole step on a sequence, which stops at the first failure.
tenon_status train(Tape &tape, tenon_model *cell, int32_t length) {
  TrainingStep step(tape);
  constexpr int64_t rows = 100;
  Floats values = noise(length * rows * 2);
  tenon_tensor value = viewOf(values, {length, rows, 2});
  Variable sequence, joined;
  std::vector<Variable> states(length);
  tenon_status status = tenon_variable_create(tape, &value, TENON_NEEDS_GRADIENT, &sequence);
  status = status ? status : tenon_unstack(tape, sequence, 0, states.data(), length);
  for (int32_t index = 1; index < length && !status; ++index)
    status = tenon_model_call(cell, &states[index - 1], 2, &states[index], 1);
  status = status ? status : tape.concat(states, 1, joined);
  status = status ? status : tape.backward(joined);
  status = status ? status : tenon_clip_gradients(tape, nullptr, 0, 1, nullptr);
  return status ? status : tape.step(tenon_adamw TENON_ADAMW_INIT);
}

} // namespace

TEST_CASE("After the longest sequence, a step allocates nothing") {
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  {
    TestTape tape(options);
    tenon_model *cell = tape.add(cellModule);
    for (int32_t length : {3, 10, 90})
      tape.expect(train(tape, cell, length));
    counter.remaining = 0;
    for (int32_t length = 2; length <= 90; ++length)
      REQUIRE(train(tape, cell, length) == TENON_OK);
  }
  CHECK(counter.live == 0);
}
