// Recording calls and going back through them.
#include "test/unit/Catch.h"
#include "test/unit/tape/Fixture.h"

#include <cmath>

using namespace tenon;
using namespace tenon::test;

namespace {

void checkClose(const Floats &actual, const std::vector<double> &expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t index = 0; index < actual.size(); ++index)
    CHECK(std::abs(actual[index] - expected[index]) < 1e-5);
}

/// Central differences of `function` in each of `values`, which it reads.
std::vector<double> slopes(std::vector<double> &values, auto function) {
  std::vector<double> result;
  for (double &value : values) {
    double original = std::exchange(value, value + 1e-6), above = function();
    value = original - 1e-6;
    result.push_back((above - function()) / 2e-6);
    value = original;
  }
  return result;
}

} // namespace

TEST_CASE("Forward and backward run on dense buffers in one reserved context") {
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  Context context = makeContext(cellModule, options);
  int64_t rows = 1, savedSize = 0;
  REQUIRE(context.reserve({rows}) == TENON_OK);
  REQUIRE(tenon_context_measure_saved(context.get(), &rows, &savedSize) == TENON_OK);
  CHECK(savedSize == 8);

  // Saved values that are not aligned are copied, which needs more room.
  int misalignment = GENERATE(0, 4);
  counter.remaining = misalignment ? 10 : 0;
  alignas(TENON_ALIGNMENT) char saved[16];
  float x[] = {2, 3}, h[] = {-8, -15}, w[] = {4, 5}, y[2], seed[] = {1, 10}, slopes[3][2];
  void *forward[] = {x, h, w, y, saved + misalignment};
  void *backward[] = {x, h, w, seed, saved + misalignment, slopes[0], slopes[1], slopes[2]};
  REQUIRE(tenon_call_dense(context.get(), &cellModule, 1, &rows, forward) == TENON_OK);
  REQUIRE(tenon_call_dense(context.get(), &cellModule, 2, &rows, backward) == TENON_OK);
  CHECK(Floats(slopes[0], slopes[0] + 2) == Floats{4, 50});
  CHECK(Floats(slopes[2], slopes[2] + 2) == Floats{2, 30});

  CHECK(tenon_context_measure_saved(makeContext(frozenModule).get(), &rows, &savedSize) ==
        TENON_NO_GRADIENT);
}

TEST_CASE("Gradients through time, across models and with fan-out, match finite differences") {
  constexpr int steps = 5;
  Floats inputs = noise(2 * steps), seed = noise(2 * steps, 2);
  TestTape tape;
  tenon_model *models[] = {tape.add(cellModule), tape.add(cellModule, "second")};
  Variable sequence = tape.variable(inputs, {steps, 2}, TENON_NEEDS_GRADIENT);
  std::vector<Variable> rows(steps), states;
  tape.expect(tenon_split(tape, sequence, 0, nullptr, rows.data(), steps));
  Variable state = rows[0]; // So that the first call takes one variable twice.
  for (int step = 0; step < steps; ++step)
    states.push_back(state = tape.apply(models[step % 2], rows[step], state));
  Variable joined;
  tape.expect(tape.concat(states, 0, joined));
  tape.expect(tape.backward(joined, viewOf(seed, {steps, 2})));

  std::vector<double> x(inputs.begin(), inputs.end()), w[2] = {{0.5, -1.5}, {0.5, -1.5}};
  auto total = [&] {
    double sum = 0, h[] = {x[0], x[1]};
    for (int index = 0; index < 2 * steps; ++index) {
      h[index % 2] = std::tanh(x[index] * w[index / 2 % 2][index % 2] + h[index % 2]);
      sum += seed[index] * h[index % 2];
    }
    return sum;
  };
  checkClose(tape.gradient(sequence), slopes(x, total));
  for (int model : {0, 1})
    checkClose(tape.gradient(tape.weightOf(models[model])), slopes(w[model], total));
}

TEST_CASE("Gradients add up across backward calls and resets, until they are zeroed") {
  TestTape tape;
  tenon_model *cell = tape.add(cellModule);
  Variable weight = tape.weightOf(cell);
  CHECK(tape.gradient(weight) == Floats{0, 0});
  auto pass = [&] { // x * w + h is 0, so the gradient is x.
    tape.expect(tape.backward(
        tape.apply(cell, tape.variable({2, 4}, {1, 2}), tape.variable({-1, 6}, {1, 2}))));
  };
  pass();
  pass();
  tenon_tape_reset(tape);
  pass();
  CHECK(tape.gradient(weight) == Floats{6, 12});
  {
    TrainingStep step(tape);
    CHECK(tape.gradient(weight) == Floats{0, 0});
    pass();
  }
  CHECK(tape.gradient(weight) == Floats{2, 4});
}

TEST_CASE("Several results go into one backward, and the default seed is ones in every type") {
  TestTape tape;
  const uint64_t zeros[4] = {};
  auto onesOf = [&](tenon_dtype dtype) {
    int64_t extent = 2;
    Variable leaf =
        tape.parameter(tenon_dtype_name(dtype), tenon_tensor_view(zeros, dtype, 1, &extent));
    Variable thrice[] = {leaf, leaf, leaf};
    tape.expect(tenon_tape_backward(tape, thrice, nullptr, 3));
    return tape.gradientView(leaf);
  };
  CHECK(elementsOf<uint16_t>(onesOf(TENON_F16)) == std::vector<uint16_t>{0x4200, 0x4200});
  CHECK(elementsOf<uint16_t>(onesOf(TENON_BF16)) == std::vector<uint16_t>{0x4040, 0x4040});
  CHECK(elementsOf<double>(onesOf(TENON_F64)) == std::vector<double>{3, 3});
  CHECK(elementsOf<float>(onesOf(TENON_COMPLEX64)) == Floats{3, 0, 3, 0});
  CHECK(elementsOf<double>(onesOf(TENON_COMPLEX128)) == std::vector<double>{3, 0, 3, 0});
}

TEST_CASE("A model with a loss takes a target, or runs without one") {
  TestTape tape;
  tenon_model *model = tape.add(lossModule);
  Variable x = tape.variable({2, 4}, {1, 2}), h = tape.variable({-1, 6}, {1, 2}), outputs[2];
  tape.expect(Tape::call(model, {x, h, tape.variable({1, -2}, {1, 2})}, outputs));
  CHECK(tape.value(outputs[1]) == Floats{5});
  CHECK(tape.backward(outputs[0]) == TENON_NO_GRADIENT);
  CHECK(tape.message() ==
        R"(module "loss": output 0 "y" has no gradient; with --loss only the loss has one)");
  tape.expect(tape.backward(outputs[1]));
  CHECK(tape.gradient(tape.weightOf(model)) == Floats{-4, 16});

  Floats weight = {0, 0};
  tenon_tensor value = viewOf(weight, {2});
  tape.expect(tenon_parameter_assign(tape, tape.weightOf(model), &value));
  checkClose(tape.value(tape.apply(model, x, h)), {std::tanh(-1.0), std::tanh(6.0)});

  CHECK(Tape::call(model, {x, h, tape.variable(noise(4), {2, 2})}, outputs) ==
        TENON_SHAPE_MISMATCH);
  CHECK(tape.message() ==
        R"(module "loss": input 2 "target" is [2, 2]; axis 0 is 2, but must be 1 )"
        "for f32[rows, 2]");
  CHECK(Tape::call(model, {x, h}, outputs) == TENON_INVALID_ARGUMENT);
  CHECK(tape.message() ==
        R"(module "loss": the counts of inputs and outputs are 2 and 2, but must )"
        "be 2 and 1, or one more of each for the loss");
}

TEST_CASE("With recording off, calls use the current parameters and have no gradients") {
  TestTape tape;
  tenon_model *cell = tape.add(cellModule);
  Floats weight = {1, 2};
  tenon_tensor value = viewOf(weight, {2});
  tape.expect(tenon_parameter_assign(tape, tape.weightOf(cell), &value));
  tenon_tape_set_recording(tape, 0);
  Variable state[] = {tape.variable({1, 1}, {1, 2}), tape.variable({-1, -2}, {1, 2})};
  tape.expect(tenon_model_call(cell, state, 2, state, 1));
  CHECK(tape.value(state[0]) == Floats{0, 0});
  CHECK(tape.backward(state[0]) == TENON_NO_GRADIENT);
}

TEST_CASE("Backward twice is refused, and changes no gradient") {
  TestTape tape;
  tenon_model *cell = tape.add(cellModule);
  Variable x = tape.variable(noise(2), {1, 2}), shared = tape.apply(cell, x, x);
  Variable first = tape.apply(cell, x, shared), second = tape.apply(cell, x, shared);
  tape.expect(tape.backward(first));
  Floats before = tape.gradient(tape.weightOf(cell));
  for (Variable result : {first, second}) {
    CHECK(tape.backward(result) == TENON_STALE);
    CHECK(tape.message() == R"(backward has already gone through this call of "cell"; repeat the )"
                            "call, or give all the results to one backward");
  }
  CHECK(tape.gradient(tape.weightOf(cell)) == before);
}

TEST_CASE("Backward is refused once a parameter that it needs has changed") {
  TestTape tape;
  tenon_model *cell = tape.add(cellModule), *other = tape.add(cellModule, "other");
  Floats values = noise(2);
  Variable x = tape.variable(values, {1, 2}), weight = tape.weightOf(cell);
  Variable y = tape.apply(cell, x, x), unaffected = tape.apply(other, x, x);
  tape.addGradient(weight, values.data());
  tenon_tensor value = viewOf(values, {2});
  SECTION("by assignment") { tape.expect(tenon_parameter_assign(tape, weight, &value)); }
  SECTION("by SGD") { tape.expect(tape.step(tenon_sgd TENON_SGD_INIT)); }
  SECTION("by AdamW") { tape.expect(tape.step(tenon_adamw TENON_ADAMW_INIT)); }
  CHECK(tape.backward(y) == TENON_STALE);
  CHECK(tape.message() ==
        R"(module "cell": parameter "w" has changed since the call was recorded; )"
        "run backward before a step, an assignment or a load");
  CHECK(tape.backward(unaffected) == TENON_OK);
  CHECK(tape.backward(tape.apply(cell, x, x)) == TENON_OK);
}

TEST_CASE("A gradient that was not compiled is an error only when backward needs it") {
  const tenon_module &module = GENERATE(0, 1) ? frozenModule : weightsModule;
  TestTape tape;
  Variable x = tape.variable(noise(2), {1, 2}), h = tape.apply(tape.add(cellModule), x, x);
  CHECK(tape.backward(tape.apply(tape.add(module), x, h)) == TENON_NO_GRADIENT);
  CHECK(tape.message() ==
        "module \"" + std::string(module.name) +
            R"(": input 1 "h" needs a gradient that was not compiled; add "h" to --grad)");
  CHECK(tape.backward(h) == TENON_OK);
}

TEST_CASE("A fault in backward zeroes the gradients, and leaves the tape usable") {
  TestTape tape;
  tenon_model *cell = tape.add(cellModule);
  Variable x = tape.variable({2, 4}, {1, 2}), h = tape.variable({-1, 6}, {1, 2});
  CHECK(tape.backward(tape.apply(cell, x, tape.apply(cell, x, h)), viewOf({1, 666}, {1, 2})) ==
        TENON_INDEX_OUT_OF_RANGE);
  CHECK(tape.message() == R"(module "cell": element 1 is unlucky)");
  tape.expect(tape.backward(tape.apply(cell, x, h)));
  CHECK(tape.gradient(tape.weightOf(cell)) == Floats{2, 4});
}

TEST_CASE("Models in one scope share parameters, which must agree") {
  TestTape tape;
  Variable weight = tape.weightOf(tape.add(cellModule));
  CHECK(tape.weightOf(tape.add(lossModule, "cell")).id == weight.id);
  CHECK(tape.weightOf(tape.add(lossModule)).id != weight.id);
  REQUIRE(tenon_tape_parameter_count(tape) == 2);
  CHECK(tenon_tape_parameter(tape, 1)->scope == std::string("loss"));
  CHECK(tenon_tape_parameter(tape, 2) == nullptr);

  tape.parameter("w", viewOf({1, 2, 3}, {3}));
  tenon_model *model = nullptr;
  CHECK(tenon_model_create(tape, &cellModule, "", &model) == TENON_SHAPE_MISMATCH);
  CHECK(tape.message() == R"(module "cell": weight "w" is f32[2], but scope "" already has it as )"
                          "f32[3]; choose another scope");
  CHECK(tenon_model_parameter(tape.add(frozenModule), "w", &weight) == TENON_NO_GRADIENT);
}

TEST_CASE("A variable is a copy of any view, unless it is borrowed") {
  TestTape tape;
  Floats values = {1, 2, 3, 4};
  Variable copied = tape.variable(values, {4}), borrowed = tape.variable(values, {4}, TENON_BORROW);
  CHECK(tape.view(borrowed).data == values.data());
  tenon_tensor transposed = strided(values.data(), TENON_F32, {2, 2}, {1, 2});
  tape.expect(tenon_variable_create(tape, &transposed, TENON_BORROW, &borrowed));
  values[0] = 9;
  CHECK(tape.value(copied) == Floats{1, 2, 3, 4});
  CHECK(tape.value(borrowed) == Floats{1, 3, 2, 4});
}

TEST_CASE("Bad arguments are statuses") {
  TestTape tape;
  Floats values = noise(2);
  tenon_tensor good = viewOf(values, {2}), out;
  Variable old = tape.variable(values, {2}), weight = tape.parameter("p", good), created;
  tenon_tape_reset(tape);
  Variable plain = tape.variable(values, {2});
  CHECK(tenon_variable_value(tape, old, &out) == TENON_STALE);
  for (uint64_t id : {uint64_t{0}, uint64_t{2}, plain.id + 1, UINT64_MAX})
    CHECK(tenon_variable_value(tape, {id}, &out) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_variable_gradient(tape, plain, &out) == TENON_NO_GRADIENT);
  CHECK(tenon_parameter_assign(tape, plain, &good) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_parameter_create(tape, "p", &good, &created) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_variable_create(tape, &good, 4, &created) == TENON_INVALID_ARGUMENT);
  out = tape.view(weight);
  CHECK(tenon_parameter_assign(tape, weight, &out) == TENON_OVERLAP);

  int32_t integers[2] = {};
  tenon_tensor whole = view(integers, {2});
  CHECK(tenon_variable_create(tape, &whole, TENON_NEEDS_GRADIENT, &created) == TENON_TYPE_MISMATCH);
  CHECK(tape.backward(weight, whole) == TENON_TYPE_MISMATCH);
  CHECK(tape.backward(weight, viewOf(values, {1, 2})) == TENON_SHAPE_MISMATCH);
  CHECK(tape.message() == "the seed is f32[1, 2], but its variable is f32[2]");
  for (tenon_tensor bad : {viewOf({}, {2}), viewOf(values, {-1}), viewOf(values, {1LL << 62, 8}),
                           strided(values.data(), TENON_F32, {2}, {INT64_MAX})})
    CHECK(tenon_variable_create(tape, &bad, 0, &created) == TENON_INVALID_ARGUMENT);

  tenon_module foreign = cellModule;
  ++foreign.abi_version;
  tenon_model *model = nullptr;
  CHECK(tenon_model_create(tape, &foreign, nullptr, &model) == TENON_ABI_MISMATCH);
  for (tenon_tape *given : {tape.get(), static_cast<tenon_tape *>(nullptr)})
    for (tenon_status status :
         {tenon_variable_create(given, nullptr, 0, &created),
          tenon_variable_create(given, &good, 0, nullptr),
          tenon_variable_value(given, plain, nullptr),
          tenon_variable_gradient(given, weight, nullptr),
          tenon_model_create(given, nullptr, nullptr, &model),
          tenon_model_call(nullptr, &plain, 1, &created, 1),
          tenon_parameter_create(given, nullptr, &good, &created),
          tenon_parameter_assign(given, weight, nullptr),
          tenon_concat(given, nullptr, 1, 0, &created), tenon_slice(given, plain, 0, 0, 1, nullptr),
          tenon_tape_backward(given, nullptr, nullptr, 1),
          tenon_sgd_step(given, nullptr, 0, nullptr), tenon_adamw_step(given, nullptr, 0, nullptr),
          tenon_clip_gradients(given, nullptr, 1, 1, nullptr),
          tenon_checkpoint_save(given, nullptr, 0), tenon_checkpoint_load(given, nullptr, nullptr)})
      CHECK(status == TENON_INVALID_ARGUMENT);
}
