// The front end of a model that listens: a spectrogram, and its mel-frequency cepstrum.
#include "compiler/import/decompose/Fourier.h"
#include "compiler/import/tflite/CustomOptions.h"
#include "compiler/import/tflite/Operators.h"

#include <numbers>

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

/// 0 to `count` - 1 in f64, along an axis of a matrix.
Value countAlong(GraphBuilder &graph, const Expr &count, int64_t axis) {
  return graph.convert(positionsAlong(graph, count, axis, 2), F64);
}

/// From [samples, channels] to [channels, frames, frequencies].
Results importSpectrogram(GraphBuilder &graph, Invocation &node) {
  NamedOptions options(graph, node);
  int64_t size = options.getCount("window_size", 2), stride = options.getCount("stride", 1);
  auto length = int64_t(llvm::PowerOf2Ceil(size));
  Value signal = graph.transpose(graph.convert(node.real(0, 2), F32), {1, 0});
  if (graph.hasFailed())
    return signal;
  Expr count = max(floorDiv(graph.extent(signal, 1) - size, stride) + 1, 0);
  Value starts = graph.mul(positionsAlong(graph, count, 0, 2), double(stride));
  Value frames = graph.take(signal, graph.add(starts, graph.iota(Expr(size), 0)), 1);
  Value angles = graph.mul(countAlong(graph, size, 1), 2 * std::numbers::pi / double(size));
  Value hann = graph.convert(graph.sub(0.5, graph.mul(graph.map(Cos, {angles}), 0.5)), F32);
  frames = padAxis(graph, graph.mul(frames, hann), 2, 0, length - size);
  auto [real, imaginary] = fourierTransform(graph, {frames}, length / 2 + 1, /*inverse=*/false);
  if (graph.hasFailed())
    return signal;
  Value power = graph.add(graph.mul(real, real), graph.mul(imaginary, imaginary));
  return options.getFlag("magnitude_squared") ? power : graph.map(Sqrt, {power});
}

/// [bins, bands]: triangles that are evenly spaced in mels. The rate of the samples may be data.
Value makeFilterBank(GraphBuilder &graph, NamedOptions &options, const Expr &bins, int64_t bands,
                     Value rate) {
  constexpr double knee = 700; // hertz; the scale of mels cancels
  auto low = double(options.getCount("lower_frequency_limit", 0));
  auto high = double(options.getCount("upper_frequency_limit", int64_t(low) + 1));
  double first = std::log1p(low / knee),
         spacing = (std::log1p(high / knee) - first) / double(bands + 1);
  Value numbers = countAlong(graph, bins, 0);
  Value step = graph.div(graph.mul(graph.convert(rate, F64), 0.5), graph.dim(bins - 1));
  Value mels = graph.map(Log1p, {graph.div(graph.mul(numbers, step), knee)});
  Value distances = graph.sub(graph.div(graph.sub(mels, first), spacing),
                              graph.add(countAlong(graph, bands, 1), 1));
  Value weights = graph.map(Max, {graph.sub(1, graph.map(Abs, {distances})), 0});
  // The bin nearest to the lower limit is left out, even if it lies above it.
  Value isUsed = graph.map(Gt, {numbers, graph.add(graph.div(low, step), 0.5)});
  return graph.convert(graph.select(isUsed, weights, 0), F32);
}

Results importCepstrum(GraphBuilder &graph, Invocation &node) {
  constexpr double leastEnergy = 1e-12;
  NamedOptions options(graph, node);
  int64_t bands = options.getCount("filterbank_channel_count", 1);
  int64_t count = options.getCount("dct_coefficient_count", 1);
  Value power = graph.convert(node.real(0, 3), F32);
  Expr bins = graph.extent(power, 2);
  graph.require(bins - 2, "the spectrogram has {0} frequencies, but needs two at least", bins);
  if (count > bands)
    return graph.fail("it cannot make {0} coefficients of {1} bands", count, bands);
  Value bank = makeFilterBank(graph, options, bins, bands, node.scalarInput(1));
  Value energies = graph.matmul(graph.map(Sqrt, {power}), bank);
  Value angles =
      graph.mul(graph.add(countAlong(graph, bands, 0), 0.5),
                graph.mul(countAlong(graph, count, 1), std::numbers::pi / double(bands)));
  Value cosines = graph.mul(graph.map(Cos, {angles}), std::sqrt(2 / double(bands)));
  return graph.matmul(graph.map(Log, {graph.bound(Max, energies, leastEnergy)}),
                      graph.convert(cosines, F32));
}

// clang-format off
const Operator operators[] = {
    {"AudioSpectrogram", 1, Unquantized, importSpectrogram},
    {"Mfcc",             2, Unquantized, importCepstrum},
};
// clang-format on

} // namespace

const Family audioFamily{"Custom: audio", operators};

} // namespace tenon::tflite
