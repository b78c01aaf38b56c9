// Random choices that are the same with every C++ library, so that a seed names one graph.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include <random>

namespace tenon::fuzz {

class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  uint64_t bits() { return engine(); }
  int64_t below(int64_t limit) { return int64_t(bits() % uint64_t(limit)); }
  /// Both ends are possible.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  /// In [0, 1).
  double fraction() { return double(bits() >> 11) * 0x1p-53; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  template <typename Range>
  auto pick(const Range &choices) {
    return std::begin(choices)[below(std::ssize(choices))];
  }

  llvm::SmallVector<int64_t> permutation(int64_t size) {
    llvm::SmallVector<int64_t> order;
    for (int64_t next = 0; next < size; ++next)
      order.insert(order.begin() + below(next + 1), next);
    return order;
  }

private:
  std::mt19937_64 engine;
};

} // namespace tenon::fuzz
