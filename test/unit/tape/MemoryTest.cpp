// What a tape allocates, and what happens when it cannot.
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

TEST_CASE("Whichever allocation fails, there is a status, no leak and no half a step") {
  TestTape reference;
  tenon_model *expected = reference.add(cellModule);
  reference.expect(train(reference, expected, 40));

  for (int allowed = 0, failures = 1; failures; ++allowed) {
    CountingAllocator counter = {0, 0, allowed};
    ContextOptions options;
    options.allocator = counter.hook();
    failures = 0;
    auto persist = [&](auto attempt) {
      tenon_status status = attempt();
      if (!status)
        return;
      REQUIRE(status == TENON_OUT_OF_MEMORY);
      ++failures;
      counter.remaining = INT32_MAX;
      REQUIRE(attempt() == TENON_OK);
    };
    {
      Tape tape;
      tenon_model *cell = nullptr;
      persist([&] { return tape.create(options); });
      persist([&] { return tenon_model_create(tape, &cellModule, nullptr, &cell); });
      persist([&] { return train(tape, cell, 40); });
      tenon_tensor weight;
      REQUIRE(tenon_tape_parameter_count(tape) == 1);
      REQUIRE(tenon_variable_value(tape, tenon_tape_parameter(tape, 0)->variable, &weight) ==
              TENON_OK);
      CHECK(elementsOf<float>(weight) == reference.value(reference.weightOf(expected)));
    }
    CHECK(counter.live == 0);
    CHECK((failures || allowed > 10));
  }
}
