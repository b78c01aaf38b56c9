// Cooley and Tukey's algorithm with a large radix: a long transform is split in two until its
// pieces are short enough for a matrix product to be the fastest way. A large prime, or a length
// that only the run knows, takes Bluestein's algorithm.
#include "compiler/import/decompose/Fourier.h"

#include <numbers>

namespace tenon {
namespace {

constexpr int64_t maxDirectLength = 128;
/// Above this, a matrix is larger and slower than two transforms of twice the length.
constexpr int64_t maxDirectPrime = 257;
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

ComplexParts conjugate(GraphBuilder &graph, ComplexParts z) {
  return {z.real, graph.map(Function::Neg, {z.imaginary})};
}

/// Pease's transform of a length that only the run knows, which is a power of two. Each stage
/// transforms the leading digit of the positions and moves it to the end, so all have one shape.
/// Frequencies come out in an order of their own, which does for a convolution.
class StagedTransform {
public:
  StagedTransform(GraphBuilder &graph, ElementType type, const Expr &leastLength)
      : graph(graph), type(type) {
    using enum Function;
    constexpr int64_t maxBits = 32;
    Value powers = graph.map(Shl, {1, graph.iota(Expr(maxBits), 0)});
    Value isShort = graph.map(Lt, {powers, graph.dim(max(leastLength, radix))});
    bits = reduceAll(graph, Add, graph.convert(isShort, ElementType::I64));
    stages = graph.size(graph.div(graph.add(bits, digitBits - 1), digitBits), maxBits / digitBits,
                        "stages");
    span = graph.size(graph.map(Shl, {1, graph.sub(bits, digitBits)}),
                      floorDiv(2 * leastLength, radix) + 1, "span");
  }

  Expr getLength() const { return radix * span; }

  /// Of the rows of a matrix.
  ComplexParts forward(ComplexParts signal) {
    return runStages(signal, [&](const Expr &stage, ComplexParts x, const Expr &rows) {
      x = viewBoth(x, [&](Value part) { return graph.reshape(part, {rows, radix, span}); });
      // Joined first, the parts move as whole rows, and the product reads through the transpose.
      Value both = swap(graph.concat({x.real, x.imaginary}, 1));
      return multiply(graph, mix(both, getMatrix(stage)), getTwiddles(stage));
    });
  }

  /// Undoes that, but is not scaled.
  ComplexParts backward(ComplexParts spectrum) {
    return runStages(spectrum, [&](const Expr &step, ComplexParts x, const Expr &rows) {
      Expr stage = stages - 1 - step;
      x = viewBoth(x, [&](Value part) { return graph.reshape(part, {rows, span, radix}); });
      x = multiply(graph, x, conjugate(graph, getTwiddles(stage)));
      Value both = graph.concat({x.real, x.imaginary}, -1);
      return viewBoth(mix(both, swap(getMatrix(stage))), [&](Value part) { return swap(part); });
    });
  }

private:
  static constexpr int64_t digitBits = 4, radix = 1 << digitBits;

  Value swap(Value x) { return graph.moveAxis(x, -1, -2); }

  ComplexParts
  runStages(ComplexParts signal,
            llvm::function_ref<ComplexParts(const Expr &, ComplexParts, const Expr &)> apply) {
    Expr rows = graph.extent(signal.real, 0);
    SmallVector<Value> result =
        graph.loop(stages, {signal.real, signal.imaginary},
                   [&](const Expr &stage, ValueRange parts) -> SmallVector<Value> {
                     auto [real, imaginary] = apply(stage, {parts[0], parts[1]}, rows);
                     return {graph.reshape(real, {rows, getLength()}),
                             graph.reshape(imaginary, {rows, getLength()})};
                   });
    return graph.hasFailed() ? signal : ComplexParts{result[0], result[1]};
  }

  ComplexParts mix(Value both, Value matrix) {
    SmallVector<Value> parts = graph.split(graph.matmul(both, matrix), -1, {radix, radix});
    return {parts[0], parts[1]};
  }

  /// For the real parts followed by the imaginary ones. The last stage may have fewer bits left,
  /// and then leaves the rest of its digit alone.
  Value getMatrix(const Expr &stage) {
    HostTensor table(type, {digitBits, 2 * radix, 2 * radix});
    for (int64_t position : llvm::seq(table.getElementCount())) {
      int64_t column = position % (2 * radix), row = position / (2 * radix) % (2 * radix);
      int64_t period = int64_t(2) << position / (4 * radix * radix), idle = radix / period;
      // In sixteenths. A real part goes into an imaginary one a quarter turn later.
      int64_t turn = (row % radix / idle) * (column % radix / idle) * idle +
                     (column / radix - row / radix + 4) * (radix / 4);
      double cosine = std::cos(2 * std::numbers::pi * double(turn % radix) / radix);
      if (row % idle == column % idle)
        table.set(position, turn % (radix / 4) == 0 ? std::round(cosine) : cosine);
    }
    Value left = graph.sub(bits, graph.dim(digitBits * stage + 1));
    return graph.take(graph.constant(table), graph.map(Function::Min, {left, digitBits - 1}), 0);
  }

  /// [span, radix]. The digits that earlier stages have moved do not count.
  ComplexParts getTwiddles(const Expr &stage) {
    using enum Function;
    auto count = [&](Value x) { return graph.convert(x, ElementType::I32); };
    Value kept = graph.map(Shl, {-1, count(graph.dim(digitBits * stage))});
    Value rest = graph.map(And, {count(positionsAlong(graph, span, 0, 2)), kept});
    Value fraction =
        graph.div(graph.convert(rest, type), graph.convert(graph.dim(getLength()), type));
    fraction = graph.mul(fraction, graph.convert(graph.iota(Expr(radix), 0), type));
    Value angle =
        graph.mul(graph.sub(fraction, graph.map(Round, {fraction})), -2 * std::numbers::pi);
    return {graph.map(Cos, {angle}), graph.map(Sin, {angle})};
  }

  GraphBuilder &graph;
  ElementType type;
  Value bits;
  Expr stages, span;
};

ComplexParts transformKnown(GraphBuilder &graph, ComplexParts signal, int64_t count, bool inverse);

/// With w[k] = exp(-pi i k^2 / n), the transform is w times the convolution of x * w with 1 / w.
ComplexParts transformByChirps(GraphBuilder &graph, ComplexParts signal, const Expr &count,
                               bool inverse) {
  ElementType type = elementTypeOf(signal.real);
  Shape shape(shapeOf(signal.real));
  Expr length = graph.extent(signal.real, -1), room;
  graph.require({length - 1, INT32_MAX - length}, "cannot transform {0} elements", length);
  if (graph.hasFailed())
    return {signal.real, signal.real};
  std::optional<StagedTransform> staged;
  if (std::optional<int64_t> least = (2 * length - 1).getConstant()) {
    auto power = int64_t(llvm::PowerOf2Ceil(*least));
    room = power / 4 * 3 >= *least ? power / 4 * 3 : power;
  } else {
    room = staged.emplace(graph, type, 2 * length - 1).getLength();
  }
  auto chirp = [&](Value k) {
    ComplexParts w = rotate(graph, type, graph.mul(k, k), graph.dim(2 * length));
    return inverse ? conjugate(graph, w) : w;
  };
  Expr rows = product(ShapeRef(shape).drop_back());
  ComplexParts weighted =
      viewBoth(multiply(graph, signal, chirp(graph.iota(length, 0))), [&](Value part) {
        part = padAxis(graph, graph.reshape(part, {rows, length}), 1, 0, max(room - length, 0));
        return graph.sliceAxis(part, 1, 0, room);
      });
  Value positions = graph.iota({1, room}, 1);
  ComplexParts filter = conjugate(
      graph, chirp(graph.map(Function::Min, {positions, graph.sub(graph.dim(room), positions)})));

  // The filter is one more row.
  ComplexParts both{graph.concat({weighted.real, filter.real}, 0),
                    graph.concat({weighted.imaginary, filter.imaginary}, 0)};
  both = staged ? staged->forward(both)
                : transformKnown(graph, both, room.getConstantTerm(), /*inverse=*/false);
  auto takeRows = [&](const Expr &first, const Expr &taken) {
    return viewBoth(both, [&](Value part) { return graph.sliceAxis(part, 0, first, taken); });
  };
  ComplexParts spectrum = takeRows(0, rows);
  spectrum = multiply(graph, spectrum, takeRows(rows, 1));
  ComplexParts sums =
      staged ? staged->backward(spectrum)
             : transformKnown(graph, spectrum, count.getConstantTerm(), /*inverse=*/true);
  shape.back() = count;
  sums = viewBoth(sums, [&](Value part) {
    return graph.div(graph.reshape(graph.sliceAxis(part, 1, 0, count), shape), graph.dim(room));
  });
  return multiply(graph, sums, chirp(graph.iota(count, 0)));
}

ComplexParts transformKnown(GraphBuilder &graph, ComplexParts signal, int64_t count, bool inverse) {
  if (graph.hasFailed())
    return {signal.real, signal.real};
  ElementType type = elementTypeOf(signal.real);
  Shape shape(shapeOf(signal.real));
  int64_t length = shape.back().getConstantTerm();
  auto first = int64_t(std::sqrt(length));
  while (length % first != 0)
    --first;
  if (first == 1 && length > maxDirectPrime)
    return transformByChirps(graph, signal, count, inverse);
  if (first == 1 || length <= maxDirectLength)
    return multiply(graph, signal, makeRoots(graph, type, length, count, length, inverse),
                    [&](Value a, Value b) { return graph.matmul(a, b); });

  int64_t second = length / first;
  auto swap = [&](Value part) { return graph.moveAxis(part, -1, -2); };
  signal = viewBoth(signal, [&](Value part) {
    return swap(graph.reshape(part, {product(ShapeRef(shape).drop_back()), first, second}));
  });
  signal = transformKnown(graph, signal, first, inverse);
  signal = multiply(graph, signal, makeRoots(graph, type, second, first, length, inverse));
  // Frequency k is number k / first of the second round.
  int64_t needed = llvm::divideCeilSigned(count, first);
  signal = transformKnown(graph, viewBoth(signal, swap), needed, inverse);
  shape.back() = needed * first;
  return viewBoth(signal, [&](Value part) {
    return graph.sliceAxis(graph.reshape(swap(part), shape), -1, 0, count);
  });
}

} // namespace

ComplexParts fourierTransform(GraphBuilder &graph, ComplexParts signal, const Expr &wanted,
                              bool inverse) {
  std::optional<int64_t> length = graph.extent(signal.real, -1).getConstant();
  if (!length)
    return transformByChirps(graph, signal, wanted, inverse);
  if (*length < 1 || *length > maxLength)
    graph.fail("the length of the transform must be from 1 to {0}", maxLength);
  return transformKnown(graph, signal, wanted.getConstantTerm(), inverse);
}

} // namespace tenon
