// Cooley and Tukey's algorithm with a large radix: a long transform is split in two until its
// pieces are short enough for a matrix product to be the fastest way.
#include "compiler/import/decompose/Fourier.h"

#include <numbers>

namespace tenon {
namespace {

constexpr int64_t maxDirectLength = 128;
constexpr int64_t maxPrimeFactor = 4096;
constexpr int64_t maxLength = 1 << 24;

/// exp(-+2 pi i * row * column / period)
ComplexParts makeRoots(GraphBuilder &graph, ElementType type, int64_t rows, int64_t columns,
                       int64_t period, bool inverse) {
  HostTensor real(type, {rows, columns}), imaginary(type, {rows, columns});
  for (int64_t position : llvm::seq(rows * columns)) {
    int64_t turn = position / columns * (position % columns) % period;
    double angle = (inverse ? 2 : -2) * std::numbers::pi * double(turn) / double(period);
    // The zeros on the axes are exact, as they are in any butterfly.
    real.set(position, 4 * turn % period == 0 ? std::round(std::cos(angle)) : std::cos(angle));
    imaginary.set(position, 2 * turn % period == 0 ? 0 : std::sin(angle));
  }
  return {graph.constant(real), graph.constant(imaginary)};
}

template <typename Product>
ComplexParts multiply(GraphBuilder &graph, ComplexParts a, ComplexParts b, Product product) {
  ComplexParts result{product(a.real, b.real), product(a.real, b.imaginary)};
  if (!a.imaginary)
    return result;
  return {graph.sub(result.real, product(a.imaginary, b.imaginary)),
          graph.add(result.imaginary, product(a.imaginary, b.real))};
}

template <typename View>
ComplexParts viewBoth(ComplexParts parts, View view) {
  return {view(parts.real), parts.imaginary ? view(parts.imaginary) : Value()};
}

} // namespace

ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, int64_t count,
                              bool inverse) {
  ElementType type = elementTypeOf(signal.real);
  Shape shape(shapeOf(signal.real));
  int64_t length = graph.extent(signal.real, -1).getConstant().value_or(0);
  if (length < 1 || length > maxLength)
    graph.fail("the length of the transform must be a constant from 1 to {0}", maxLength);
  int64_t first = graph.hasFailed() ? 1 : int64_t(std::sqrt(length));
  while (length % first != 0)
    --first;
  if (first == 1 && length > maxPrimeFactor)
    graph.fail("the length has the prime factor {0}; the limit is {1}", length, maxPrimeFactor);
  if (graph.hasFailed())
    return {signal.real, signal.real};
  if (first == 1 || length <= maxDirectLength)
    return multiply(graph, signal, makeRoots(graph, type, length, count, length, inverse),
                    [&](Value a, Value b) { return graph.matmul(a, b); });

  int64_t second = length / first;
  auto swap = [&](Value part) { return graph.moveAxis(part, -1, -2); };
  signal = viewBoth(signal, [&](Value part) {
    return swap(graph.reshape(part, {product(ShapeRef(shape).drop_back()), first, second}));
  });
  signal = fourierTransform(graph, signal, first, inverse);
  signal = multiply(graph, signal, makeRoots(graph, type, second, first, length, inverse),
                    [&](Value a, Value b) { return graph.mul(a, b); });
  // Frequency k is number k / first of the second round.
  int64_t needed = llvm::divideCeilSigned(count, first);
  signal = fourierTransform(graph, viewBoth(signal, swap), needed, inverse);
  shape.back() = needed * first;
  return viewBoth(signal, [&](Value part) {
    return graph.sliceAxis(graph.reshape(swap(part), shape), -1, 0, count);
  });
}

} // namespace tenon
