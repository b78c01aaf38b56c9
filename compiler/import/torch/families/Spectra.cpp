// Fourier transforms.
#include "compiler/import/decompose/Fourier.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {
namespace {

/// Which side of a transform is real. The other then has only the frequencies up to half.
enum class RealSide : uint8_t { None, Input, Result };

/// The first `wanted` frequencies, not scaled.
Value transformAxis(GraphBuilder &graph, Value x, int64_t axis, const Expr &wanted,
                    bool isInverse) {
  x = graph.moveAxis(x, axis, -1);
  ComplexParts parts{x, {}};
  if (isComplex(elementTypeOf(x)))
    parts = {graph.map(Real, {x}), graph.map(Imag, {x})};
  parts = fourierTransform(graph, parts, wanted, isInverse);
  return graph.moveAxis(graph.map(Complex, {parts.real, parts.imaginary}), -1, axis);
}

Value resizeAxis(GraphBuilder &graph, Value x, int64_t axis, const Expr &extent) {
  return padAxis(graph, x, axis, 0, extent - graph.extent(x, axis));
}

struct Transform {
  SmallVector<int64_t> axes;
  Shape lengths; ///< of the signal, which is cut or padded to them
  RealSide real;
  bool isInverse;
  /// The result is divided by the number of elements to this power.
  double power;

  Value apply(GraphBuilder &graph, Value x) const {
    if (axes.empty() || axes.size() != lengths.size())
      return graph.fail("it needs one or more axes, and a length for each");
    for (const Expr &length : lengths)
      graph.require(length - 1, "a transform cannot have {0} points", length);
    x = graph.convert(x, promote(elementTypeOf(x), F32));
    ElementType type = getRealType(elementTypeOf(x));
    int64_t last = axes.back();
    Expr length = lengths.back(), half = floorDiv(length, 2) + 1;
    x = resizeAxis(graph, x, last, real == RealSide::Result ? half : length);
    if (real != RealSide::Result)
      x = transformAxis(graph, x, last, real == RealSide::Input ? half : length, isInverse);
    for (auto [axis, extent] : llvm::zip(ArrayRef(axes).drop_back(), lengths))
      x = transformAxis(graph, resizeAxis(graph, x, axis, extent), axis, extent, isInverse);
    if (real == RealSide::Result) {
      // A frequency that has a mirror image adds as much to the real part as that would.
      Array twice = Array(graph, positionsAlong(graph, half, last, rankOf(x))) * 2;
      Array hasImage = (twice > 0) & (twice < Array(graph, graph.dim(length)));
      x = resizeAxis(graph, graph.mul(x, *(hasImage.as(type) + 1)), last, length);
      x = graph.map(Real, {transformAxis(graph, x, last, length, isInverse)});
    }
    Array count = Array(graph, graph.dim(product(lengths))).as(type);
    return power == 0 ? x : graph.mul(x, *(1 / (power == 1 ? count : of(Sqrt, count))));
  }
};

SmallVector<int64_t> countFromFront(GraphBuilder &graph, Axes axes, Value x) {
  return llvm::map_to_vector(axes,
                             [&](int64_t axis) { return graph.normalizeAxis(axis, rankOf(x)); });
}

Shape getExtents(GraphBuilder &graph, Value x, Axes axes) {
  return llvm::map_to_vector<4>(axes, [&](int64_t axis) { return graph.extent(x, axis); });
}

/// torch.fft's functions. A name ends in 2 or n if it is for several axes.
template <RealSide Side, bool IsInverse>
Results importTransform(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  char ending = node.getName().back();
  Shape given = node.getExprs(ending == 't' ? "n" : "s");
  int64_t count = ending == 't'   ? 1
                  : ending == '2' ? 2
                  : given.empty() ? rankOf(x)
                                  : std::ssize(given);
  SmallVector<int64_t> axes =
      countFromFront(graph, node.has("dim") ? node.getInts("dim") : axisRange(-count, 0), x);
  Shape lengths = getExtents(graph, x, axes);
  if (Side == RealSide::Result && !lengths.empty())
    lengths.back() = 2 * (lengths.back() - 1);
  for (auto [length, wanted] : llvm::zip(lengths, given))
    length = wanted == -1 ? length : wanted;
  StringRef norm = node.getChoice("norm", {"backward", "forward", "ortho"});
  double power = norm == "ortho" ? 0.5 : (norm == "backward") == IsInverse;
  return Transform{axes, lengths, Side, IsInverse, power}.apply(graph, x);
}

Results importCoreTransform(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  SmallVector<int64_t> axes = countFromFront(graph, node.getInts("dim"), x);
  Shape lengths = getExtents(graph, x, axes);
  RealSide side = node.getFlag("onesided") ? RealSide::Input : RealSide::None;
  if (node.has("last_dim_size") && !lengths.empty())
    std::tie(side, lengths.back()) = std::pair(RealSide::Result, node.getExpr("last_dim_size"));
  bool isInverse = !node.getFlag("forward", side != RealSide::Result);
  return Transform{axes, lengths, side, isInverse, node.getFloat("normalization") / 2}.apply(graph,
                                                                                             x);
}

template <bool IsInverse>
Results importShift(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  for (int64_t axis :
       countFromFront(graph, node.has("dim") ? node.getInts("dim") : axisRange(0, rankOf(x)), x))
    x = roll(graph, x, axis, floorDiv(graph.extent(x, axis) + IsInverse, 2));
  return x;
}

template <bool IsHalf>
Results importFrequencies(GraphBuilder &graph, Node &node) {
  Expr count = product(node.getShape("n"));
  Array k(graph, graph.iota(IsHalf ? floorDiv(count, 2) + 1 : count, 0)),
      n(graph, graph.dim(count));
  ElementType type = node.getComputeType();
  return *((IsHalf ? k : where(k * 2 < n, k, k - n)).as(type) /
           (n.as(type) * node.getFloat("d", 1)));
}

//===--- Short-time transforms ---===//

struct Frames {
  Frames(GraphBuilder &graph, Node &node)
      : graph(graph), size(node.getExpr("n_fft")),
        hop(node.getExpr("hop_length", floorDiv(size, 4))) {
    Expr width = node.getExpr("win_length", size), margin = floorDiv(size - width, 2);
    graph.require({width - 1, size - width, hop - 1},
                  "a window of {0} and a hop of {1} do not suit frames of {2}", {width, hop, size});
    if (graph.hasFailed())
      return;
    window = node.has("window") ? node.tensor("window", 1) : graph.splat(F32, width, 1);
    window = padAxis(graph, window, 0, margin, size - width - margin);
  }

  /// [count, size]: where in the signal each element of a frame is.
  Value locate(const Expr &count) const {
    Value starts = graph.mul(positionsAlong(graph, count, 0, 2), graph.dim(hop));
    return graph.add(starts, graph.iota(size, 0));
  }

  GraphBuilder &graph;
  Expr size, hop;
  Value window;
};

Results importShortTime(GraphBuilder &graph, Node &node) {
  Frames frames(graph, node);
  Value x = node.self();
  int64_t axis = rankOf(x) - 1;
  Expr margin = floorDiv(frames.size, 2);
  StringRef mode = node.getChoice("pad_mode", {"reflect", "constant", "replicate", "circular"});
  if (node.getFlag("center", node.getOverload() == "center"))
    x = mode == "constant" ? padAxis(graph, x, axis, margin, margin)
                           : padWithBorder(graph, x, axis, margin, margin, getBorder(mode));
  if (node.getFlag("align_to_window"))
    graph.fail("align_to_window is not supported");
  Expr slack = graph.extent(x, -1) - frames.size;
  graph.require(slack, "the signal is shorter than a frame of {0}", frames.size);
  if (graph.hasFailed())
    return {};
  x = graph.mul(graph.take(x, frames.locate(floorDiv(slack, frames.hop) + 1), axis), frames.window);
  bool isHalf = node.getFlag("onesided", !isComplex(elementTypeOf(x)));
  x = Transform{{axis + 1},
                {frames.size},
                isHalf ? RealSide::Input : RealSide::None,
                /*isInverse=*/false,
                node.getFlag("normalized") ? 0.5 : 0}
          .apply(graph, x);
  x = graph.moveAxis(x, -1, -2);
  node.ignore({"return_complex"});
  if (isComplex(node.getResultType()))
    return x;
  return stack(graph, {graph.map(Real, {x}), graph.map(Imag, {x})}, rankOf(x));
}

/// Overlaps and adds the frames, and divides by what their windows add up to.
Results importInverseShortTime(GraphBuilder &graph, Node &node) {
  node.ignore({"onesided"}); // a real signal needs only half the frequencies in either case
  Frames frames(graph, node);
  Value x = graph.moveAxis(node.self(), -1, -2);
  if (graph.hasFailed())
    return {};
  RealSide side = node.getFlag("return_complex") ? RealSide::None : RealSide::Result;
  x = Transform{{rankOf(x) - 1},
                {frames.size},
                side,
                /*isInverse=*/true,
                node.getFlag("normalized") ? 0.5 : 1}
          .apply(graph, x);
  Expr count = graph.extent(x, -2), total = frames.size + frames.hop * (count - 1);
  Expr margin = node.getFlag("center", true) ? floorDiv(frames.size, 2) : 0;
  Expr length = node.getExpr("length", total - 2 * margin), kept = min(length, total - margin);
  graph.require({count - 1, kept}, "it cannot give {0} samples from {1} frames", {length, count});
  if (graph.hasFailed())
    return {};
  auto overlap = [&](Value parts) {
    Shape shape(shapeOf(parts).drop_back());
    shape.back() = total;
    Value sums =
        graph.scatter(Add, graph.splat(elementTypeOf(parts), shape, 0), parts, frames.locate(count),
                      shareAllAxesBut(std::ssize(shape) - 1, std::ssize(shape)));
    return graph.sliceAxis(sums, -1, margin, kept);
  };
  Value weights = graph.mul(frames.window, frames.window);
  weights = graph.broadcast(weights, {count, frames.size});
  x = graph.mul(x, frames.window);
  if (graph.hasFailed())
    return {};
  x = overlap(x);
  return resizeAxis(graph, graph.div(x, overlap(weights)), rankOf(x) - 1, length);
}

// clang-format off
const Operator operators[] = {
    {"fft_fft fft_fft2 fft_fftn",                   importTransform<RealSide::None, false>, Aliasing::None,
     "In all transforms, a constant length is at most 2^24."},
    {"fft_ifft fft_ifft2 fft_ifftn",                importTransform<RealSide::None, true>},
    {"fft_rfft fft_rfft2 fft_rfftn",                importTransform<RealSide::Input, false>},
    {"fft_irfft fft_irfft2 fft_irfftn",             importTransform<RealSide::Result, true>},
    {"fft_hfft fft_hfft2 fft_hfftn",                importTransform<RealSide::Result, false>},
    {"fft_ihfft fft_ihfft2 fft_ihfftn",             importTransform<RealSide::Input, true>},
    {"_fft_c2c _fft_r2c _fft_c2r",                  importCoreTransform},
    {"fft_fftshift",                                importShift<false>},
    {"fft_ifftshift",                               importShift<true>},
    {"fft_fftfreq",                                 importFrequencies<false>},
    {"fft_rfftfreq",                                importFrequencies<true>},
    {"stft",                                        importShortTime},
    {"istft",                                       importInverseShortTime},
};
// clang-format on

} // namespace

const Family spectrumFamily{"Fourier transforms", operators};

} // namespace tenon::torch
