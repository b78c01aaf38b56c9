// Reductions, searches and transforms along axes.
#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/Fourier.h"
#include "compiler/import/decompose/Statistics.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/FixedPoint.h"
#include "compiler/import/tflite/Operators.h"

#include "llvm/ADT/SetVector.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// Reduces over the axes in input 1, which may repeat.
Value reduceWith(GraphBuilder &graph, Invocation &node, llvm::function_ref<Value(Axes)> reduce) {
  int64_t rank = rankOf(node.input(0));
  llvm::SmallSetVector<int64_t, 4> distinct;
  for (int64_t axis : node.knownInts(1, "axes"))
    if (rank > 0)
      distinct.insert(graph.normalizeAxis(axis, rank));
  Axes axes = distinct.getArrayRef();
  Value reduced = reduce(axes);
  return node.options<stored::ReducerOptions>().keep_dims() ? reduced
                                                            : graph.squeeze(reduced, axes);
}

template <Function function>
Results importOnStored(GraphBuilder &graph, Invocation &node) {
  return reduceWith(graph, node,
                    [&](Axes axes) { return graph.reduce(function, node.input(0), axes); });
}

Results importProduct(GraphBuilder &graph, Invocation &node) {
  return reduceWith(graph, node, [&](Axes axes) { return graph.reduce(Mul, node.real(0), axes); });
}

Value sumQuantized(GraphBuilder &graph, Invocation &node, Axes axes, int64_t divisor) {
  double scale = double(node.getAffine(0).scale) / node.getOutputAffine().scale;
  Value sum = graph.reduce(Add, centered(graph, node, 0), axes);
  return saturate(graph, scaleMeanInFixedPoint(graph, sum, scale, divisor),
                  getOutputRange(graph, node));
}

Results importSum(GraphBuilder &graph, Invocation &node) {
  return reduceWith(graph, node, [&](Axes axes) {
    return node.isQuantized(0) ? sumQuantized(graph, node, axes, 1)
                               : graph.reduce(Add, node.input(0), axes);
  });
}

Results importMean(GraphBuilder &graph, Invocation &node) {
  return reduceWith(graph, node, [&](Axes axes) {
    Expr count = 1;
    for (int64_t axis : axes)
      count *= graph.extent(node.input(0), axis);
    if (node.isQuantized(0) && count.getConstant() > 0)
      return sumQuantized(graph, node, axes, count.getConstantTerm());
    Value x = node.real(0);
    ElementType type = elementTypeOf(x);
    return graph.convert(mean(graph, isInteger(type) ? graph.convert(x, I64) : x, axes), type);
  });
}

template <Function extreme>
Results importArgExtreme(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  int64_t axis = node.knownAxis(1, rankOf(x));
  Value positions = graph.squeeze(findExtreme(graph, extreme, x, axis, /*last=*/false), axis);
  return graph.convert(positions, node.getOutputType());
}

Results importTopK(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  Expr count = node.knownExpr(1, "k");
  graph.normalizeAxis(-1, rankOf(x));
  if (graph.hasFailed())
    return x;
  Value positions = findTop(graph, x, -1, count, /*largest=*/true);
  return {takeAlong(graph, x, positions, rankOf(x) - 1),
          graph.convert(positions, node.getOutputType(1))};
}

Results importCumsum(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::CumsumOptions>();
  Value x = node.input(0);
  return accumulate(graph, Add, x, node.knownAxis(1, rankOf(x)), options.exclusive(),
                    options.reverse());
}

Results importBucketize(GraphBuilder &graph, Invocation &node) {
  SmallVector<float> bounds = listOf(node.options<stored::BucketizeOptions>().boundaries());
  Value x = graph.unsqueeze(node.input(0), -1);
  Value isBelow =
      graph.map(Lt, {x, graph.constant(HostTensor::from<float>(F32, std::ssize(bounds), bounds))});
  Value isPassed = graph.convert(graph.map(Not, {isBelow}), I32);
  return graph.squeeze(graph.reduce(Add, isPassed, -1), -1);
}

Results importRfft2d(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  SmallVector<int64_t> lengths = node.knownInts(1, "lengths", 2);
  if (elementTypeOf(x) != F32)
    graph.fail("input 0 is {0} but must hold f32", typeOf(x).str());
  for (int64_t axis : {-2, -1})
    x = padAxis(graph, x, axis, 0, lengths[axis + 2] - graph.extent(x, axis));
  ComplexParts parts = fourierTransform(graph, {x}, lengths[1] / 2 + 1, /*inverse=*/false);
  auto swap = [&](ComplexParts both) -> ComplexParts {
    return {graph.moveAxis(both.real, -1, -2), graph.moveAxis(both.imaginary, -1, -2)};
  };
  if (lengths[0] != 1)
    parts = swap(fourierTransform(graph, swap(parts), lengths[0], /*inverse=*/false));
  return graph.map(Complex, {parts.real, parts.imaginary});
}

constexpr StringRef constantAxis = "Constant: the axis.", constantAxes = "Constant: the axes.";

// clang-format off
const Operator operators[] = {
    {"ARG_MAX",     2, Exact,       importArgExtreme<Max>, constantAxis},
    {"ARG_MIN",     2, Exact,       importArgExtreme<Min>, constantAxis},
    {"BUCKETIZE",   1, Unquantized, importBucketize},
    {"CUMSUM",      2, Unquantized, importCumsum, constantAxis},
    {"MEAN",        2, Exact,       importMean,
     "Constant: the axes. Over a dynamic axis, 8 bits are within one step."},
    {"REDUCE_ALL",  2, Unquantized, importOnStored<Min>, constantAxes},
    {"REDUCE_ANY",  2, Unquantized, importOnStored<Max>, constantAxes},
    {"REDUCE_MAX",  2, Exact,       importOnStored<Max>, constantAxes},
    {"REDUCE_MIN",  2, Exact,       importOnStored<Min>, constantAxes},
    {"REDUCE_PROD", 2, OneStep,     importProduct, constantAxes},
    {"RFFT2D",      2, Unquantized, importRfft2d, "Constant: the lengths."},
    {"SUM",         2, Exact,       importSum, constantAxes},
    {"TOPK_V2",     2, Exact,       importTopK, "Known: k."},
};
// clang-format on

} // namespace

const Family reductionFamily{"Reductions and searches", operators};

} // namespace tenon::tflite
