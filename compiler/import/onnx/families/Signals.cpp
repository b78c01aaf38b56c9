// Fourier transforms, and the windows and filter banks that go with them.
#include "compiler/import/decompose/Fourier.h"
#include "compiler/import/onnx/Operators.h"

#include <numbers>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// The sum of `coefficients[k] * cos(k * angle)`, as the angle goes once around.
Value makeCosineWindow(GraphBuilder &graph, Node &node, ArrayRef<double> coefficients) {
  Expr size = node.knownShape(0, "size", 1)[0];
  Value angles = graph.mul(graph.convert(graph.iota(size, 0), F64), 2 * std::numbers::pi);
  angles = graph.div(angles, graph.dim(node.getFlag("periodic", true) ? size : size - 1));
  Value sum = graph.scalar(F64, coefficients[0]);
  for (size_t k = 1; k < coefficients.size(); ++k)
    sum =
        graph.add(sum, graph.mul(graph.map(Cos, {graph.mul(angles, double(k))}), coefficients[k]));
  return graph.convert(sum, node.getElementType("output_datatype", F32));
}

Results importHannWindow(GraphBuilder &graph, Node &node) {
  return makeCosineWindow(graph, node, {0.5, -0.5});
}
Results importHammingWindow(GraphBuilder &graph, Node &node) {
  if (node.getOpset() < 29)
    return makeCosineWindow(graph, node, {25.0 / 46, -21.0 / 46});
  return makeCosineWindow(graph, node,
                          {node.getFloat("alpha", 0.54F), -node.getFloat("beta", 0.46F)});
}
Results importBlackmanWindow(GraphBuilder &graph, Node &node) {
  return makeCosineWindow(graph, node, {0.42, -0.5, 0.08});
}

/// Triangles whose corners are evenly spaced in pitch, and rounded down to bins of the spectrum.
Results importMelWeightMatrix(GraphBuilder &graph, Node &node) {
  Expr bands = node.knownExpr(0, "num_mel_bins"), length = node.knownExpr(1, "dft_length");
  graph.require({bands, length}, "the numbers of bands and of samples must not be negative");
  auto getPitch = [&](size_t index) {
    return graph.map(Log1p, {graph.div(graph.convert(node.scalarInput(index), F64), 700)});
  };
  Value low = getPitch(3), step = graph.div(graph.sub(getPitch(4), low), graph.dim(bands + 2));
  Value hertz =
      graph.mul(graph.map(Expm1, {graph.add(graph.mul(graph.iota(bands + 2, 0), step), low)}), 700);
  Value corners =
      graph.map(Floor, {graph.div(graph.mul(hertz, graph.dim(length + 1)), node.scalarInput(2))});

  Value bins = positionsAlong(graph, floorDiv(length, 2) + 1, 0, 2);
  Value peak = graph.sliceAxis(corners, 0, 1, bands);
  Value isRising = graph.map(Lt, {bins, peak}), left = graph.sliceAxis(corners, 0, 0, bands);
  Value foot = graph.select(isRising, left, graph.sliceAxis(corners, 0, 2, bands));
  Value drop = graph.map(Abs, {graph.sub(bins, peak)});
  drop = graph.div(drop, graph.map(Max, {graph.map(Abs, {graph.sub(foot, peak)}), 1}));
  return graph.convert(graph.map(Max, {graph.sub(1, drop), 0}),
                       node.getElementType("output_datatype", F32));
}

/// The last axis has the real part and, if its extent is 2, the imaginary part.
ComplexParts splitParts(GraphBuilder &graph, Value x) {
  Expr width = graph.extent(x, -1);
  if (!isFloat(elementTypeOf(x)) || (width != 1 && width != 2))
    graph.fail("the signal is {0} but must hold floats, with a last extent of 1 or 2",
               typeOf(x).str());
  auto part = [&](int64_t index) { return widen(graph, pick(graph, x, -1, index)); };
  return {part(0), width == 2 ? part(1) : Value()};
}

Value transformForward(GraphBuilder &graph, Value x, bool isOneSided) {
  Expr length = graph.extent(x, -2);
  auto [real, imaginary] =
      fourierTransform(graph, splitParts(graph, x), isOneSided ? floorDiv(length, 2) + 1 : length,
                       /*inverse=*/false);
  return stack(graph, {real, imaginary}, -1);
}

/// A one-sided spectrum is completed with its own mirror image, and gives a real signal.
Value transformBackward(GraphBuilder &graph, Value x, const Expr &length, bool isOneSided) {
  ComplexParts parts = splitParts(graph, x);
  if (Expr missing = max(length - floorDiv(length, 2) - 1, 0); isOneSided && missing != 0) {
    auto mirror = [&](Value part) { return graph.sliceAxis(part, -1, missing, missing, -1); };
    parts.real = graph.concat({parts.real, mirror(parts.real)}, -1);
    if (parts.imaginary)
      parts.imaginary =
          graph.concat({parts.imaginary, graph.map(Neg, {mirror(parts.imaginary)})}, -1);
  }
  auto [real, imaginary] = fourierTransform(graph, parts, length, /*inverse=*/true);
  return graph.div(isOneSided ? stack(graph, real, -1) : stack(graph, {real, imaginary}, -1),
                   length.isConstant() ? GraphBuilder::Operand(double(length.getConstantTerm()))
                                       : graph.dim(length));
}

Results importDFT(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  bool isInverse = node.getFlag("inverse"), isOneSided = node.getFlag("onesided");
  bool isHalfSpectrum = isInverse && isOneSided;
  int64_t axis = node.getOpset() < 20 ? node.getInt("axis", 1)
                 : node.hasInput(2)   ? node.knownInt(2, "axis")
                                      : -2;
  Expr given = graph.extent(x, axis);
  Expr length = node.hasInput(1) ? node.knownShape(1, "dft_length", 1)[0]
                : isHalfSpectrum ? 2 * given - 2
                                 : given;
  if (graph.normalizeAxis(axis, rankOf(x)) == rankOf(x) - 1)
    return graph.fail("the last axis holds the parts of a number, and cannot be transformed");
  x = graph.moveAxis(x, axis, -2);
  x = padAxis(graph, x, -2, 0, (isHalfSpectrum ? floorDiv(length, 2) + 1 : length) - given);
  x = isInverse ? transformBackward(graph, x, length, isOneSided)
                : transformForward(graph, x, isOneSided);
  return graph.convert(graph.moveAxis(x, -2, axis), elementTypeOf(node.input(0)));
}

Results importSTFT(GraphBuilder &graph, Node &node) {
  // PyTorch leaves the last axis of a real signal out.
  Value signal = rankOf(node.input(0)) == 2 ? graph.unsqueeze(node.input(0), 2) : node.input(0, 3);
  Expr step = node.knownExpr(1, "frame_step"), samples = graph.extent(signal, 1);
  Expr length = node.hasInput(3)   ? node.knownInt(3, "frame_length")
                : node.hasInput(2) ? graph.extent(node.input(2, 1), 0)
                                   : samples;
  graph.require({step - 1, samples - length},
                "frames of {0} samples at steps of {1} do not fit in {2}", {length, step, samples});
  Value starts = positionsAlong(graph, floorDiv(samples - length, step) + 1, 0, 2);
  starts = graph.mul(starts, graph.dim(step));
  Value frames = widen(graph, graph.take(signal, graph.add(starts, graph.iota(length, 0)), 1));
  if (node.hasInput(2))
    frames = graph.mul(frames, alongAxis(graph, node.input(2, 1), 2, 4));
  return graph.convert(transformForward(graph, frames, node.getFlag("onesided", true)),
                       elementTypeOf(signal));
}

// clang-format off
const Operator operators[] = {
    {"BlackmanWindow",  since(17), 1,      importBlackmanWindow},
    {"DFT",             {17, 19},  {1, 2}, importDFT},
    {"DFT",             since(20), {1, 3}, importDFT,
     "Constant: `axis`. A constant length is at most 2^24."},
    {"HammingWindow",   since(17), 1,      importHammingWindow},
    {"HannWindow",      since(17), 1,      importHannWindow},
    {"MelWeightMatrix", since(17), 5,      importMelWeightMatrix,
     "Known: `num_mel_bins`, `dft_length`."},
    {"STFT",            since(17), {2, 4}, importSTFT,
     "Known: `frame_step`. Constant: `frame_length`."},
};
// clang-format on

} // namespace

const Family signalFamily{"Signal processing", operators};

} // namespace tenon::onnx
