// Draws the next token from a model's scores: temperature, then top-k, then top-p.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

class Sampler {
public:
  /// A temperature of 0 always takes the likeliest token, and a `topK` of 0 sets no limit.
  Sampler(double temperature, size_t topK, double topP, uint32_t seed)
      : temperature(temperature), topK(temperature == 0 ? 1 : topK), topP(topP), random(seed) {}

  int64_t draw(std::span<const float> logits) {
    if (!std::ranges::all_of(logits, [](float logit) { return logit < INFINITY; }))
      throw std::runtime_error("the model's scores are not numbers");
    size_t count = topK == 0 ? logits.size() : std::min(topK, logits.size());
    order.resize(logits.size());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int left, int right) {
      return logits[left] != logits[right] ? logits[left] > logits[right] : left < right;
    });
    if (count == 1)
      return order[0];

    totals.resize(count);
    double total = 0;
    for (size_t index = 0; index < count; ++index)
      totals[index] = total += std::exp((logits[order[index]] - logits[order[0]]) / temperature);
    // The fewest tokens that have `topP` of the probability between them.
    auto last = std::lower_bound(totals.begin(), totals.end() - 1, topP * total);
    // The standard's distributions differ between libraries, and a seed should not.
    double point = std::ldexp(double(random()), -32) * *last;
    return order[std::upper_bound(totals.begin(), last, point) - totals.begin()];
  }

private:
  double temperature;
  size_t topK;
  double topP;
  std::mt19937 random;
  std::vector<int> order;
  std::vector<double> totals;
};
