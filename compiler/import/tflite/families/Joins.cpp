// Operators that join, split and pad.
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/decompose/Padding.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

/// Each input as integers of the output's scale.
SmallVector<Value> getPieces(GraphBuilder &graph, Invocation &node) {
  SmallVector<Value> pieces;
  for (size_t index : llvm::seq(node.getInputCount())) {
    Value &piece = pieces.emplace_back(node.input(index));
    if (!node.isQuantized(index) || !node.getOutputFormat().quantization)
      continue;
    Affine own = node.getAffine(index), joined = node.getOutputAffine();
    if (own == joined)
      continue;
    float ratio = own.scale * (1 / joined.scale);
    Value scaled = graph.mul(graph.convert(piece, ElementType::F32), ratio);
    piece = quantize(graph, graph.add(scaled, float(-own.zeroPoint) * ratio),
                     graph.dim(joined.zeroPoint), node.getOutputType(), Ties::AwayFromZero);
  }
  return pieces;
}

Results importConcatenation(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::ConcatenationOptions>();
  if (options.fused_activation_function() != Activation::NONE)
    return graph.fail("it cannot have a fused activation");
  SmallVector<Value> pieces = getPieces(graph, node);
  bool joinsScalars = !pieces.empty() && rankOf(pieces[0]) == 0;
  return joinsScalars ? stack(graph, pieces, 0) : graph.concat(pieces, options.axis());
}

Results importPack(GraphBuilder &graph, Invocation &node) {
  return stack(graph, getPieces(graph, node), node.options<stored::PackOptions>().axis());
}

Results splitInto(GraphBuilder &graph, Value x, int64_t axis, ShapeRef sizes) {
  SmallVector<Value> parts = graph.split(x, axis, sizes);
  return Results(parts.begin(), parts.end());
}

Results importUnpack(GraphBuilder &graph, Invocation &node) {
  int64_t axis = node.options<stored::UnpackOptions>().axis();
  Results parts = splitInto(graph, node.input(0), axis, Shape(node.getOutputCount(), 1));
  for (Item &part : parts)
    part = graph.squeeze(part.tensor, axis);
  return parts;
}

Results importSplit(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(1);
  int64_t axis = node.knownAxis(0, rankOf(x)), count = std::max<int64_t>(node.getOutputCount(), 1);
  return splitInto(graph, x, axis, Shape(count, floorDiv(graph.extent(x, axis), count)));
}

Results importSplitV(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  Shape sizes = node.knownExprs(1, "sizes", int64_t(node.getOutputCount()));
  int64_t axis = node.knownAxis(2, rankOf(x));
  if (Expr *open = llvm::find(sizes, -1); open != sizes.end())
    *open = graph.extent(x, axis) - 1 - std::accumulate(sizes.begin(), sizes.end(), Expr());
  return splitInto(graph, x, axis, sizes);
}

Shape getPaddings(GraphBuilder &graph, Invocation &node) {
  Shape amounts = node.knownExprs(1, "paddings", 2 * rankOf(node.input(0)));
  graph.require(amounts, "the paddings " + toString(amounts) + " must not be negative");
  return amounts;
}

Results importPad(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  Shape sides[2];
  for (auto [position, amount] : llvm::enumerate(getPaddings(graph, node)))
    sides[position % 2].push_back(amount);
  double zero = node.isQuantized(0) ? double(node.getAffine(0).zeroPoint) : 0;
  Value fill = node.hasInput(2) ? node.scalarInput(2) : graph.scalar(elementTypeOf(x), zero);
  return graph.pad(x, fill, sides[0], sides[1]);
}

Results importMirrorPad(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  Shape amounts = getPaddings(graph, node);
  bool repeatsEdge =
      node.options<stored::MirrorPadOptions>().mode() == stored::MirrorPadMode::SYMMETRIC;
  for (int64_t axis : llvm::seq(rankOf(x)))
    x = padWithBorder(graph, x, axis, amounts[2 * axis], amounts[2 * axis + 1],
                      repeatsEdge ? Border::Symmetric : Border::Reflect);
  return x;
}

Results importDilate(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0), fill = node.scalarInput(2);
  for (auto [index, dilation] : llvm::enumerate(node.knownInts(1, "dilations", rankOf(x)))) {
    if (dilation < 1 || dilation > INT32_MAX)
      return graph.fail("the dilation {0} is out of range", dilation);
    auto axis = int64_t(index);
    Expr length = max((graph.extent(x, axis) - 1) * dilation + 1, 0);
    x = graph.sliceAxis(spread(graph, x, axis, dilation, fill), axis, 0, length);
  }
  return x;
}

// clang-format off
const Operator operators[] = {
    {"CONCATENATION", anyCount, Exact,       importConcatenation,
     "An input of another scale is converted in f32, to within one step."},
    {"DILATE",        3,        Unquantized, importDilate, "Constant: the dilations."},
    {"MIRROR_PAD",    2,        Exact,       importMirrorPad, "Known: the paddings."},
    {"PACK",          anyCount, Exact,       importPack},
    {"PAD",           3,        Exact,       importPad, "Known: the paddings."},
    {"PADV2",         3,        Exact,       importPad, "Known: the paddings."},
    {"SPLIT",         2,        Exact,       importSplit, "Constant: the axis."},
    {"SPLIT_V",       3,        Exact,       importSplitV, "Known: the sizes. Constant: the axis."},
    {"UNPACK",        1,        Exact,       importUnpack},
};
// clang-format on

} // namespace

const Family joinFamily{"Joins and splits", operators};

} // namespace tenon::tflite
