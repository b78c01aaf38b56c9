// SGD, AdamW and clipping against their formulas, in every type and on every CPU and thread count.
#include "runtime/grad/Loops.h"
#include "runtime/grad/ShortFloats.h"
#include "test/unit/Catch.h"
#include "test/unit/tape/Fixture.h"

#include <cmath>

using namespace tenon;
using namespace tenon::test;
using runtime::Brain;
using runtime::Half;

namespace {

/// One scalar under the formulas of torch.optim.
struct Reference {
  double value, mean = 0, meanSquare = 0;

  void step(const tenon_sgd &settings, double slope, int) {
    slope += settings.weight_decay * value;
    mean = settings.momentum * mean + slope;
    value -= settings.learning_rate * (settings.nesterov ? slope + settings.momentum * mean : mean);
  }

  void step(const tenon_adamw &settings, double slope, int count) {
    value -= settings.learning_rate * settings.weight_decay * value;
    mean = settings.beta1 * mean + (1 - settings.beta1) * slope;
    meanSquare = settings.beta2 * meanSquare + (1 - settings.beta2) * slope * slope;
    value -= settings.learning_rate * mean / (1 - std::pow(settings.beta1, count)) /
             (std::sqrt(meanSquare / (1 - std::pow(settings.beta2, count))) + settings.epsilon);
  }
};

template <typename T>
double widen(T value) {
  return static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(value);
}

/// `ulp` is the spacing of T just above 1.
template <typename T>
void checkSteps(tenon_dtype dtype, double ulp, const auto &settings) {
  constexpr int64_t scalars = 2 * 1031;
  auto make = [&](unsigned seed) {
    Floats values = noise(scalars, seed);
    return std::vector<T>(values.begin(), values.end());
  };
  std::vector<T> start = make(0);
  int64_t extent = scalars * sizeof(T) / tenon_dtype_size(dtype);
  TestTape tape;
  Variable parameter = tape.parameter("p", tenon_tensor_view(start.data(), dtype, 1, &extent));
  std::vector<Reference> references(scalars);
  for (int count = 1; count <= 4; ++count) {
    std::vector<T> before = elementsOf<T>(tape.view(parameter)), slopes = make(count);
    tenon_tape_zero_gradients(tape);
    tape.addGradient(parameter, slopes.data());
    tape.expect(tape.step(settings));
    std::vector<T> after = elementsOf<T>(tape.view(parameter));
    double error = 0;
    for (int64_t index = 0; index < scalars; ++index) {
      references[index].value = widen(before[index]);
      references[index].step(settings, widen(slopes[index]), count);
      error = std::max(error, std::abs(widen(after[index]) - references[index].value));
    }
    CHECK(error < 2 * ulp);
  }
}

void checkEveryType(const auto &settings) {
  checkSteps<Half>(TENON_F16, 0x1p-10, settings);
  checkSteps<Brain>(TENON_BF16, 0x1p-7, settings);
  for (tenon_dtype dtype : {TENON_F32, TENON_COMPLEX64})
    checkSteps<float>(dtype, 0x1p-23, settings);
  for (tenon_dtype dtype : {TENON_F64, TENON_COMPLEX128})
    checkSteps<double>(dtype, 0x1p-52, settings);
}

/// Every finite value survives a round trip, and halfway to the next one goes to the even of them.
template <typename T>
void checkRounding(uint16_t infinity) {
  auto valueOf = [](int bits) { return float(std::bit_cast<T>(static_cast<uint16_t>(bits))); };
  auto bitsOf = [](float value) { return std::bit_cast<uint16_t>(T(value)); };
  int wrong = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    float value = valueOf(bits);
    float gap = bits + 1 < infinity ? valueOf(bits + 1) - value : value - valueOf(bits - 1);
    float halfway = value + gap / 2;
    wrong += bitsOf(value) != bits || bitsOf(-value) != (bits | 0x8000) ||
             bitsOf(halfway) != bits + bits % 2 || bitsOf(std::nextafter(halfway, 0.0F)) != bits ||
             bitsOf(std::nextafter(halfway, INFINITY)) != bits + 1;
  }
  CHECK(wrong == 0);
  CHECK(valueOf(infinity) == INFINITY);
  CHECK(std::isnan(float(T(NAN))));
}

} // namespace

TEST_CASE("SGD follows its formula") {
  checkEveryType(GENERATE(tenon_sgd{0.1, 0, 0.25, 0}, tenon_sgd{0.1, 0.9, 0, 0},
                          tenon_sgd{0.1, 0.5, 0.25, 1}));
}

TEST_CASE("AdamW follows its formula") { checkEveryType(tenon_adamw{0.1, 0.8, 0.95, 0.01, 0.5}); }

TEST_CASE("16-bit floats round to the nearest, and ties to even") {
  checkRounding<Half>(0x7C00);
  checkRounding<Brain>(0x7F80);
}

TEST_CASE("Clipping scales all gradients by their joint norm, and never up") {
  TestTape tape;
  float small = 0, huge = 0x3p100F;
  double wide = 0, hugeWide = 0x4p100, norm = 0;
  Variable a = tape.parameter("a", view(&small, {})), b = tape.parameter("b", view(&wide, {1}));
  tape.addGradient(a, &huge);
  tape.addGradient(b, &hugeWide);
  tape.expect(tenon_clip_gradients(tape, nullptr, 0, 10, &norm));
  CHECK(norm == 0x5p100);
  tape.expect(tenon_clip_gradients(tape, &a, 1, 100, &norm));
  CHECK(norm == 6);
  CHECK(tape.gradient(a) == Floats{6});
  CHECK(elementsOf<double>(tape.gradientView(b))[0] == 8);
}

TEST_CASE("A step leaves alone what is not chosen or has no gradient, and state is per optimizer") {
  TestTape tape;
  float one = 1;
  Variable parameters[3];
  for (int index = 0; index < 3; ++index)
    parameters[index] = tape.parameter(std::to_string(index).c_str(), view(&one, {}));
  tape.addGradient(parameters[1], &one);
  tape.addGradient(parameters[2], &one);
  tenon_adamw adamw = {0.5, 0.5, 0.75, 0, 1};
  tape.expect(tenon_adamw_step(tape, parameters, 2, &adamw));
  CHECK(tape.value(parameters[0]) == Floats{1});
  CHECK(tape.value(parameters[1]) == Floats{0});
  CHECK(tape.value(parameters[2]) == Floats{1});
  tape.expect(tape.step(tenon_sgd{1, 0.5, 0, 0}));
  CHECK(tape.value(parameters[1]) == Floats{-1});

  parameters[0] = parameters[2];
  CHECK(tenon_adamw_step(tape, parameters, 3, &adamw) == TENON_INVALID_ARGUMENT);
  CHECK(tape.message() == R"(parameter "2" is in the array twice)");
  CHECK(tape.step(tenon_adamw{1, 1, 0, 0, 0}) == TENON_INVALID_ARGUMENT);
  CHECK(tape.message() == "`beta1` must be 0 or more, and less than 1");
  CHECK(tape.step(tenon_sgd{NAN, 0, 0, 0}) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("The thread count changes no bit") {
  auto train = [](int32_t threads) {
    ThreadPool pool;
    REQUIRE(pool.create(threads) == TENON_OK);
    ContextOptions options;
    options.executor = pool.executor();
    TestTape tape(options);
    std::vector<Variable> parameters;
    for (int64_t size : {5, 0, 300'001, 1024, 70'000}) {
      parameters.push_back(
          tape.parameter(std::to_string(size).c_str(), viewOf(noise(size), {size})));
      for (unsigned seed : {2, 3})
        tape.addGradient(parameters.back(), noise(size, seed).data());
    }
    double norm = 0;
    tape.expect(tenon_clip_gradients(tape, nullptr, 0, 1, &norm));
    tape.expect(tape.step(tenon_sgd{0.1, 0.9, 0.01, 1}));
    tape.expect(tape.step(tenon_adamw TENON_ADAMW_INIT));
    Variable all;
    tape.expect(tape.concat(parameters, 0, all));
    return std::pair(norm, tape.value(all));
  };
  CHECK((train(GENERATE(2, 3, 7)) == train(1)));
}

TEST_CASE("The loops of every instruction set give the same bits") {
  auto exercise = [](const runtime::Loops &loops) {
    constexpr int64_t count = 1003;
    std::vector<Floats> arrays = {noise(count), noise(count, 2), Floats(count), Floats(count)};
    runtime::Slab slab = {
        arrays[0].data(), arrays[1].data(), {arrays[2].data(), arrays[3].data()}, count, 1};
    loops.add(slab.gradient, slab.value, count);
    loops.scale(slab.gradient, 0.3, count);
    loops.adamw(slab, TENON_ADAMW_INIT);
    loops.sgd(slab, {0.1, 0.9, 0.01, 1});
    return std::pair(loops.sumSquares(slab.value, count), arrays);
  };
  for (const runtime::Loops &loops : runtime::usableSingleLoops())
    CHECK((exercise(loops) == exercise(runtime::usableSingleLoops().back())));
}

TEST_CASE("Steps too small for a 16-bit parameter add up") {
  const Brain start[] = {Brain(1.0F), Brain(-0.5F)}, slopes[] = {Brain(1.0F), Brain(-1.0F)};
  int64_t extent = 2;
  TestTape tape;
  Variable parameter = tape.parameter("p", tenon_tensor_view(start, TENON_BF16, 1, &extent));
  tape.addGradient(parameter, slopes);
  tenon_adamw settings = TENON_ADAMW_INIT;
  settings.learning_rate = 5e-5;
  Reference references[] = {{1}, {-0.5}};
  for (int count = 1; count <= 400; ++count) {
    tape.expect(tape.step(settings));
    for (int index : {0, 1})
      references[index].step(settings, widen(slopes[index]), count);
  }
  std::vector<Brain> after = elementsOf<Brain>(tape.view(parameter));
  for (int index : {0, 1})
    CHECK(widen(after[index]) == widen(Brain(float(references[index].value))));
}
