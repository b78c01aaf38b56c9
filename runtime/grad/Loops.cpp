// Plain loops for the C++ compiler to vectorize, with f32 built for AVX2 as well. This
// file is compiled without contraction, so that both round alike.
#include "runtime/grad/Loops.h"

#include "runtime/core/Cpu.h"
#include "runtime/grad/ShortFloats.h"
#include "runtime/grad/Tape.h"

#include <cmath>

#ifdef __x86_64__
#include <cpuid.h>
#endif

// The arrays never overlap. Saying so spares the checks for it, and the second copy of each loop.
#ifdef __clang__
#define TENON_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TENON_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tenon::runtime {
namespace {

/// The same on every system, unlike pow().
double power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent; exponent /= 2, base *= base)
    if (exponent % 2)
      result *= base;
  return result;
}

/// Elements are `Stored`. The arithmetic, and an optimizer's moments, are `Real`.
template <typename Stored, typename Real>
struct Bodies {
  static constexpr int32_t sizeLog2 = std::countr_zero(sizeof(Stored));

  [[gnu::always_inline]] static void add(void *to, const void *from, int64_t count) {
    auto *sum = static_cast<Stored *>(to);
    const auto *term = static_cast<const Stored *>(from);
    TENON_INDEPENDENT
    for (int64_t index = 0; index < count; ++index)
      sum[index] = Stored(Real(sum[index]) + Real(term[index]));
  }

  [[gnu::always_inline]] static void scale(void *data, double factor, int64_t count) {
    auto *element = static_cast<Stored *>(data);
    TENON_INDEPENDENT
    for (int64_t index = 0; index < count; ++index)
      element[index] = Stored(Real(element[index]) * Real(factor));
  }

  /// In f64, where squares of floats cannot overflow, and in a fixed number of lanes.
  [[gnu::always_inline]] static double sumSquares(const void *data, int64_t count) {
    constexpr int64_t lanes = 16;
    const auto *element = static_cast<const Stored *>(data);
    auto square = [&](int64_t index) {
      double value = Real(element[index]);
      return value * value;
    };
    double sums[lanes] = {}, total = 0;
    int64_t index = 0;
    for (; index + lanes <= count; index += lanes)
      for (int64_t lane = 0; lane < lanes; ++lane)
        sums[lane] += square(index + lane);
    for (; index < count; ++index)
      total += square(index);
    for (double sum : sums)
      total += sum;
    return total;
  }

  /// The values that a step changes. Those of 16 bits have f32 behind them.
  struct Values {
    Stored *stored;
    Real *master;

    explicit Values(const Slab &slab)
        : stored(static_cast<Stored *>(slab.value)), master(static_cast<Real *>(slab.master)) {}
    Real get(int64_t index) const {
      if constexpr (sizeof(Stored) < sizeof(Real))
        if (Real(Stored(master[index])) == Real(stored[index]))
          return master[index];
      return Real(stored[index]);
    }
    void set(int64_t index, Real value) const {
      if constexpr (sizeof(Stored) < sizeof(Real))
        master[index] = value;
      stored[index] = Stored(value);
    }
  };

  [[gnu::always_inline]] static void sgd(const Slab &slab, const tenon_sgd &settings) {
    Values values(slab);
    const auto *gradient = static_cast<const Stored *>(slab.gradient);
    auto *velocity = static_cast<Real *>(slab.moments[0]);
    Real rate = settings.learning_rate, momentum = settings.momentum, decay = settings.weight_decay;
    bool nesterov = settings.nesterov;
    int64_t count = slab.count;
    if (settings.momentum == 0) {
      TENON_INDEPENDENT
      for (int64_t index = 0; index < count; ++index) {
        Real old = values.get(index);
        values.set(index, old - rate * (Real(gradient[index]) + decay * old));
      }
      return;
    }
    TENON_INDEPENDENT
    for (int64_t index = 0; index < count; ++index) {
      Real old = values.get(index);
      Real slope = Real(gradient[index]) + decay * old;
      Real speed = velocity[index] = momentum * velocity[index] + slope;
      values.set(index, old - rate * (nesterov ? slope + momentum * speed : speed));
    }
  }

  [[gnu::always_inline]] static void adamw(const Slab &slab, const tenon_adamw &settings) {
    Values values(slab);
    const auto *gradient = static_cast<const Stored *>(slab.gradient);
    auto *mean = static_cast<Real *>(slab.moments[0]);
    auto *meanSquare = static_cast<Real *>(slab.moments[1]);
    Real kept = 1 - settings.learning_rate * settings.weight_decay, epsilon = settings.epsilon;
    Real fresh1 = 1 - settings.beta1, beta2 = settings.beta2, fresh2 = 1 - settings.beta2;
    Real rate = settings.learning_rate / (1 - power(settings.beta1, slab.step));
    Real unbias = 1 / std::sqrt(1 - power(settings.beta2, slab.step));
    int64_t count = slab.count;
    TENON_INDEPENDENT
    for (int64_t index = 0; index < count; ++index) {
      auto slope = Real(gradient[index]);
      Real first = mean[index] += fresh1 * (slope - mean[index]);
      Real second = meanSquare[index] = beta2 * meanSquare[index] + fresh2 * slope * slope;
      values.set(index,
                 kept * values.get(index) - rate * first / (std::sqrt(second) * unbias + epsilon));
    }
  }
};

// Each of these compiles a body for one instruction set.
struct Baseline {
  template <auto Body, typename... Arguments>
  static auto run(Arguments... arguments) -> decltype(Body(arguments...)) {
    return Body(arguments...);
  }
};

#ifdef __x86_64__
struct Avx2 {
  static constexpr tenon_variant needs = {"", {bit_AVX, bit_AVX2, 0, 0, 0, 0, 0, 0x06}};
  template <auto Body, typename... Arguments>
  [[gnu::target("avx2")]] static auto run(Arguments... arguments) -> decltype(Body(arguments...)) {
    return Body(arguments...);
  }
};
#endif

template <typename Set, typename Stored, typename Real = float>
constexpr Loops makeLoops() {
  using Body = Bodies<Stored, Real>;
  return {Body::sizeLog2,
          Set::template run<Body::add>,
          Set::template run<Body::scale>,
          Set::template run<Body::sumSquares>,
          Set::template run<Body::sgd>,
          Set::template run<Body::adamw>};
}

constexpr Loops singleLoops[] = {
#ifdef __x86_64__
    makeLoops<Avx2, float>(),
#endif
    makeLoops<Baseline, float>()};
constexpr Loops halfLoops = makeLoops<Baseline, Half>();
constexpr Loops brainLoops = makeLoops<Baseline, Brain>();
constexpr Loops doubleLoops = makeLoops<Baseline, double, double>();

} // namespace

std::span<const Loops> usableSingleLoops() {
#ifdef __x86_64__
  return std::span(singleLoops).subspan(canRun(Avx2::needs) ? 0 : 1);
#else
  return singleLoops;
#endif
}

const Loops &loopsFor(const tenon_tape &tape, tenon_dtype dtype) {
  switch (scalarOf(dtype)) {
  case TENON_F16:
    return halfLoops;
  case TENON_BF16:
    return brainLoops;
  case TENON_F64:
    return doubleLoops;
  default:
    return *tape.singleLoops;
  }
}

} // namespace tenon::runtime
