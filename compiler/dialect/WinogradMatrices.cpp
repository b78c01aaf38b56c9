// The Toom-Cook construction: evaluate two polynomials at some points, and interpolate the product.
#include "compiler/dialect/WinogradMatrices.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>

namespace tenon {

using llvm::ArrayRef;
using llvm::SmallVector;

/// These keep every entry of `input` and `output` exact in f32, and have less than half the error
/// of the textbook's 1 and 2.
static constexpr double fourPoints[] = {0, 1, -1}, sixPoints[] = {0, 0.625, -0.625, 1.5, -1.5};

/// The coefficients, lowest first, of the monic polynomial with all the roots but `omitted`.
static SmallVector<double> expandRoots(ArrayRef<double> roots, double omitted) {
  SmallVector<double> coefficients(roots.size() + 1);
  coefficients[0] = 1;
  for (double root : roots)
    if (root != omitted)
      for (size_t power : llvm::reverse(llvm::seq(coefficients.size())))
        coefficients[power] = (power ? coefficients[power - 1] : 0) - root * coefficients[power];
  return coefficients;
}

WinogradMatrices::WinogradMatrices(int64_t tile, int64_t window) {
  int64_t patch = tile + window - 1;
  filter.assign(patch, SmallVector<double>(window));
  output.assign(tile, SmallVector<double>(patch, tile == 1));
  if (tile == 1) {
    for (int64_t position : llvm::seq(patch))
      filter[position][position] = 1;
    input = filter;
    return;
  }
  ArrayRef<double> points = patch == 4 ? ArrayRef<double>(fourPoints) : sixPoints;
  for (auto [position, point] : llvm::enumerate(points)) {
    input.push_back(expandRoots(points, point));
    double scale = 1;
    for (double other : points)
      scale *= other == point ? 1 : point - other;
    for (int64_t power : llvm::seq(window))
      filter[position][power] = std::pow(point, power) / scale;
    for (int64_t power : llvm::seq(tile))
      output[power][position] = std::pow(point, power);
  }
  input.push_back(expandRoots(points, HUGE_VAL));
  filter.back().back() = output.back().back() = 1;
}

SmallVector<int64_t> getPatchShape(ArrayRef<int64_t> tile, ArrayRef<int64_t> window) {
  SmallVector<int64_t> patch;
  for (auto [results, weights] : llvm::zip_equal(tile, window))
    patch.push_back(results + weights - 1);
  return patch;
}

} // namespace tenon
