// The arithmetic that the tape does itself, for each float type. A complex number is two scalars.
#ifndef TENON_RUNTIME_GRAD_LOOPS_H
#define TENON_RUNTIME_GRAD_LOOPS_H

#include "tenon/grad.h"

#include <algorithm>
#include <span>

namespace tenon::runtime {

/// Matching runs of scalars of one parameter.
struct Slab {
  void *value;
  void *gradient;
  void *moments[2];
  int64_t count;
  int64_t step;           ///< Counts from 1.
  void *master = nullptr; ///< See Parameter.
};

/// Each loop gives the same bits on every CPU. So it does however a run is cut, except for the sum.
struct Loops {
  int32_t sizeLog2; ///< Of a scalar's bytes.
  void (*add)(void *to, const void *from, int64_t count);
  void (*scale)(void *data, double factor, int64_t count);
  double (*sumSquares)(const void *data, int64_t count);
  void (*sgd)(const Slab &slab, const tenon_sgd &settings);
  void (*adamw)(const Slab &slab, const tenon_adamw &settings);
};

/// The f32 loops that this CPU can run, the fastest first.
std::span<const Loops> usableSingleLoops();

const Loops &loopsFor(const tenon_tape &tape, tenon_dtype dtype);

constexpr tenon_dtype scalarOf(tenon_dtype dtype) {
  if (dtype == TENON_COMPLEX64)
    return TENON_F32;
  return dtype == TENON_COMPLEX128 ? tenon_dtype{TENON_F64} : dtype;
}

struct Range {
  int64_t begin, end;
};

/// Share `part` of `count` items.
inline Range shareOf(int64_t count, int32_t part, int32_t parts) {
  auto start = [&](int64_t index) {
    return count / parts * index + std::min(index, count % parts);
  };
  return {start(part), start(part + 1)};
}

} // namespace tenon::runtime

#endif
