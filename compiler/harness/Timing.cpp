// Warm-up, batching of short calls, and order statistics.
#include "compiler/harness/Timing.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"

#include <chrono>
#include <cmath>

namespace tenon {
namespace {

// All in microseconds.
constexpr double warmUpTime = 5e4, defaultTime = 1e6;
/// Reading the clock is under a thousandth of this.
constexpr double shortestSample = 50;
constexpr size_t fewestSamples = 5;

llvm::Expected<double> timeBatch(Repeat repeat, int64_t calls) {
  auto start = std::chrono::steady_clock::now();
  if (llvm::Error error = repeat(calls))
    return error;
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double getQuantile(llvm::ArrayRef<double> sorted, double fraction) {
  double place = fraction * double(sorted.size() - 1);
  return std::lerp(sorted[size_t(place)], sorted[size_t(std::ceil(place))],
                   place - std::floor(place));
}

} // namespace

llvm::Expected<Timing> timeCalls(Repeat repeat, int64_t samples) {
  int64_t calls = 1;
  double warmed = 0;
  while (warmed < warmUpTime) {
    llvm::Expected<double> time = timeBatch(repeat, calls);
    if (!time)
      return time.takeError();
    warmed += *time;
    if (*time < shortestSample)
      calls *= 2;
  }

  std::vector<double> times;
  double spent = 0;
  while (samples ? int64_t(times.size()) < samples
                 : spent < defaultTime || times.size() < fewestSamples) {
    llvm::Expected<double> time = timeBatch(repeat, calls);
    if (!time)
      return time.takeError();
    spent += *time;
    times.push_back(*time / double(calls));
  }
  llvm::sort(times);
  return Timing{.median = getQuantile(times, 0.5),
                .minimum = times.front(),
                .mean = spent / double(calls) / double(times.size()),
                .ninetieth = getQuantile(times, 0.9),
                .samples = int64_t(times.size()),
                .callsPerSample = calls};
}

} // namespace tenon
