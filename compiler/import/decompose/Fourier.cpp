// Cooley and Tukey's algorithm with a large radix: a long transform is split in two until its
// pieces are short enough for a matrix product to be the fastest way. A length that only the run
// knows takes Bluestein's algorithm.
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

ComplexParts multiply(GraphBuilder &graph, ComplexParts a, ComplexParts b) {
  return multiply(graph, a, b, [&](Value x, Value y) { return graph.mul(x, y); });
}

/// exp(-2 pi i * turns / period), of integers.
ComplexParts rotate(GraphBuilder &graph, ElementType type, Value turns, Value period) {
  Value fraction = graph.div(graph.convert(graph.map(Function::Mod, {turns, period}), type),
                             graph.convert(period, type));
  Value angle = graph.mul(fraction, -2 * std::numbers::pi);
  return {graph.map(Function::Cos, {angle}), graph.map(Function::Sin, {angle})};
}

/// Stockham's radix-2 transform of the last axis, whose extent is 2 ^ `stages`.
ComplexParts transformInStages(GraphBuilder &graph, ComplexParts signal, const Expr &stages) {
  Expr length = graph.extent(signal.real, -1);
  SmallVector<Value> result = graph.loop(
      stages, {signal.real, signal.imaginary},
      [&](const Expr &stage, ValueRange parts) -> SmallVector<Value> {
        Value run = graph.map(Function::Shl, {1, graph.dim(stage)}), period = graph.mul(run, 2),
              positions = graph.iota(length, 0);
        Value first = graph.add(graph.mul(graph.div(positions, period), run),
                                graph.map(Function::Mod, {positions, run}));
        auto take = [&](Value from) {
          return ComplexParts{graph.take(parts[0], from, -1), graph.take(parts[1], from, -1)};
        };
        ComplexParts even = take(first),
                     odd = multiply(graph, take(graph.add(first, graph.dim(floorDiv(length, 2)))),
                                    rotate(graph, elementTypeOf(parts[0]), positions, period));
        return {graph.add(even.real, odd.real), graph.add(even.imaginary, odd.imaginary)};
      });
  return graph.hasFailed() ? signal : ComplexParts{result[0], result[1]};
}

/// With w[k] = exp(-pi i k^2 / n), the transform is w times the convolution of x * w with 1 / w.
ComplexParts transformByChirps(GraphBuilder &graph, ComplexParts signal, const Expr &count,
                               bool inverse) {
  using enum Function;
  constexpr int64_t maxStages = 32;
  ElementType type = elementTypeOf(signal.real);
  Expr length = graph.extent(signal.real, -1);
  graph.require({length - 1, INT32_MAX - length}, "cannot transform {0} elements", length);
  Value powers = graph.map(Shl, {1, graph.iota(Expr(maxStages), 0)});
  Value exponent = reduceAll(
      graph, Add,
      graph.convert(graph.map(Lt, {powers, graph.dim(2 * length - 1)}), ElementType::I64));
  Expr stages = graph.size(exponent, maxStages, "stages"),
       room = graph.size(graph.map(Shl, {1, exponent}), 4 * length, "padded");
  auto conjugate = [&](ComplexParts z) {
    return ComplexParts{z.real, graph.map(Neg, {z.imaginary})};
  };
  auto chirp = [&](Value k) {
    ComplexParts w = rotate(graph, type, graph.mul(k, k), graph.dim(2 * length));
    return inverse ? conjugate(w) : w;
  };
  ComplexParts weighted =
      viewBoth(multiply(graph, signal, chirp(graph.iota(length, 0))), [&](Value part) {
        return graph.sliceAxis(padAxis(graph, part, rankOf(part) - 1, 0, max(room - length, 0)), -1,
                               0, room);
      });
  Value positions = graph.iota(room, 0);
  ComplexParts filter =
      conjugate(chirp(graph.map(Min, {positions, graph.sub(graph.dim(room), positions)})));
  ComplexParts spectrum = multiply(graph, transformInStages(graph, weighted, stages),
                                   transformInStages(graph, filter, stages));
  ComplexParts sums =
      viewBoth(conjugate(transformInStages(graph, conjugate(spectrum), stages)), [&](Value part) {
        return graph.div(graph.sliceAxis(part, -1, 0, count), graph.dim(room));
      });
  return multiply(graph, sums, chirp(graph.iota(count, 0)));
}

} // namespace

ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, const Expr &wanted,
                              bool inverse) {
  if (!graph.extent(signal.real, -1).isConstant())
    return transformByChirps(graph, signal, wanted, inverse);
  int64_t count = wanted.getConstantTerm();
  ElementType type = elementTypeOf(signal.real);
  Shape shape(shapeOf(signal.real));
  int64_t length = graph.extent(signal.real, -1).getConstant().value_or(0);
  if (length < 1 || length > maxLength)
    graph.fail("the length of the transform must be from 1 to {0}", maxLength);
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
  signal = multiply(graph, signal, makeRoots(graph, type, second, first, length, inverse));
  // Frequency k is number k / first of the second round.
  int64_t needed = llvm::divideCeilSigned(count, first);
  signal = fourierTransform(graph, viewBoth(signal, swap), needed, inverse);
  shape.back() = needed * first;
  return viewBoth(signal, [&](Value part) {
    return graph.sliceAxis(graph.reshape(swap(part), shape), -1, 0, count);
  });
}

} // namespace tenon
