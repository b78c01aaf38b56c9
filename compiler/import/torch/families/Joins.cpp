// Operators that join tensors, repeat or rearrange their elements, or put a border around them.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {

Border getBorder(StringRef mode) {
  return mode.starts_with("reflect")    ? Border::Reflect
         : mode.starts_with("replicat") ? Border::Edge
                                        : Border::Wrap;
}

namespace {

//===--- Joins ---===//

SmallVector<Value> getParts(GraphBuilder &graph, Node &node) {
  SmallVector<Value> parts = node.tensors("tensors");
  if (parts.empty())
    parts.push_back(graph.fail("it has no tensors"));
  for (Value &part : parts)
    part = graph.convert(part, node.getResultType());
  return parts;
}

Value withLeadingAxes(GraphBuilder &graph, Value x, int64_t rank) {
  return graph.unsqueeze(x, axisRange(0, rank - rankOf(x)));
}

/// An empty vector goes with tensors of any rank.
Value join(GraphBuilder &graph, SmallVector<Value> parts, int64_t axis) {
  Value first = parts[0];
  llvm::erase_if(parts, [](Value part) { return rankOf(part) == 1 && shapeOf(part)[0] == 0; });
  return parts.empty() ? first : graph.concat(parts, axis);
}

Results importConcat(GraphBuilder &graph, Node &node) {
  return join(graph, getParts(graph, node), node.getInt("dim", 0));
}

Results importStack(GraphBuilder &graph, Node &node) {
  SmallVector<Value> parts = getParts(graph, node);
  return stack(graph, parts, node.getAxis("dim", rankOf(parts[0]) + 1, 0));
}

/// Each part first gets `Rank` axes, of which a vector's own is `VectorAxis`.
template <int64_t Rank, int64_t VectorAxis, int64_t Axis>
Results importNamedStack(GraphBuilder &graph, Node &node) {
  SmallVector<Value> parts = getParts(graph, node);
  for (Value &part : parts)
    if (rankOf(part) < 2)
      part = withLeadingAxes(graph, alongAxis(graph, part, VectorAxis, Rank), Rank);
    else if (rankOf(part) < Rank)
      part = graph.unsqueeze(part, -1);
  return join(graph, parts, std::min(Axis, rankOf(parts[0]) - 1));
}

Results importBlockDiagonal(GraphBuilder &graph, Node &node) {
  SmallVector<Value> blocks = getParts(graph, node);
  Expr before, total;
  for (Value &block : blocks)
    total += graph.extent(block = withLeadingAxes(graph, block, 2), 1);
  for (Value &block : blocks) {
    Expr end = before + graph.extent(block, 1);
    block = padAxis(graph, block, 1, std::exchange(before, end), total - end);
  }
  return graph.concat(blocks, 0);
}

Results importGrid(GraphBuilder &graph, Node &node) {
  SmallVector<Value> grids = getParts(graph, node);
  int64_t rank = std::ssize(grids);
  bool swaps = node.getChoice("indexing", {"ij", "xy"}) == "xy" && rank > 1;
  Shape shape(rank);
  for (auto [position, grid] : llvm::enumerate(grids)) {
    auto axis = int64_t(swaps && position < 2 ? 1 - position : position);
    shape[axis] = elementCountOf(grid);
    grid = alongAxis(graph, grid, axis, rank);
  }
  for (Value &grid : grids)
    grid = graph.broadcast(grid, shape);
  if (node.getName() == "meshgrid" || rank == 1)
    return grids;
  return mergeAxes(graph, stack(graph, grids, rank), 0, rank);
}

//===--- Rearrangements ---===//

Results importTile(GraphBuilder &graph, Node &node) {
  Shape counts = node.getShape(node.getArgumentName(1));
  Value x = withLeadingAxes(graph, node.self(), std::ssize(counts));
  for (int64_t axis = rankOf(x) - std::ssize(counts); const Expr &count : counts)
    x = tile(graph, x, axis++, count);
  return x;
}

Results importRoll(GraphBuilder &graph, Node &node) {
  Shape shifts = node.getExprs("shifts");
  SmallVector<int64_t> axes = node.getInts("dims");
  Value x = axes.empty() ? flatten(graph, node.self()) : atLeastVector(graph, node.self());
  axes.resize(shifts.size());
  for (auto [axis, shift] : llvm::zip(axes, shifts))
    x = roll(graph, x, graph.normalizeAxis(axis, rankOf(x)), shift);
  return graph.reshape(x, shapeOf(node.self()));
}

Results importFlip(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.self());
  SmallVector<int64_t> axes{node.getName() == "fliplr"};
  for (int64_t axis : node.has("dims") ? node.getInts("dims") : axes)
    x = reverse(graph, x, graph.normalizeAxis(axis, rankOf(x)));
  return restoreRank(graph, node, x);
}

Results importRotate(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  SmallVector<int64_t> axes = node.has("dims") ? node.getInts("dims", 2) : axisRange(0, 2),
                       order = axisRange(0, rankOf(x));
  int64_t first = graph.normalizeAxis(axes[0], rankOf(x)),
          second = graph.normalizeAxis(axes[1], rankOf(x));
  if (graph.hasFailed())
    return {};
  std::swap(order[first], order[second]);
  for (int64_t turns = node.getInt("k", 1) & 3; turns > 0; --turns)
    x = graph.transpose(reverse(graph, x, second), order);
  return x;
}

template <Value (*shuffle)(GraphBuilder &, Value, int64_t, int64_t, bool)>
Results importPixelShuffle(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  if (rankOf(x) < 3)
    return graph.fail("it needs channels, rows and columns");
  ShapeRef batch = shapeOf(x).drop_back(3);
  Value images = reshapeAxes(graph, x, 0, std::ssize(batch), product(batch));
  images = shuffle(graph, images, 1, node.getInt(node.getArgumentName(1)), /*isChannelMajor=*/true);
  return reshapeAxes(graph, images, 0, 1, batch);
}

Results importChannelShuffle(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t groups = std::max<int64_t>(node.getInt("groups"), 1);
  x = reshapeAxes(graph, x, 1, 1, {groups, floorDiv(graph.extent(x, 1), groups)});
  return mergeAxes(graph, graph.moveAxis(x, 1, 2), 1, 2);
}

template <bool IsUpper>
Results importTriangle(GraphBuilder &graph, Node &node) {
  return keepTriangle(graph, node.self(), node.tensorAs("diagonal", I64, 0), IsUpper);
}

/// Matrices that have the last axis of `x` on a diagonal.
Value embedDiagonal(GraphBuilder &graph, Value x, int64_t offset) {
  x = padAxis(graph, x, rankOf(x) - 1, std::max<int64_t>(offset, 0), std::max<int64_t>(-offset, 0));
  Expr size = graph.extent(x, -1);
  Value isOn = graph.map(Eq, {numberDiagonals(graph, size, size), double(offset)});
  return graph.select(isOn, graph.unsqueeze(x, -2), 0);
}

Results importEmbedDiagonal(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t offset = std::clamp<int64_t>(node.getInt(node.has("offset") ? "offset" : "diagonal", 0),
                                       -INT32_MAX, INT32_MAX);
  if (node.getName() == "diag" && rankOf(x) == 2)
    return takeDiagonal(graph, x, offset);
  x = embedDiagonal(graph, node.getName() == "diagflat" ? flatten(graph, x) : x, offset);
  int64_t rows = node.getAxis("dim1", rankOf(x), -2), columns = node.getAxis("dim2", rankOf(x), -1);
  return graph.moveAxis(graph.moveAxis(x, -2, rows - (rows > columns)), -1, columns);
}

Results importOneHot(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  Expr classes = node.getExpr("num_classes", -1);
  if (classes == -1)
    classes = graph.size(graph.add(reduceAll(graph, Max, x), 1), std::nullopt, "classes");
  return oneHot(graph, x, classes, -1);
}

//===--- Padding ---===//

/// The amounts come in pairs, from the last axis to the front.
Results importPad(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  Shape amounts = node.getExprs(node.getArgumentName(1)), low(rankOf(x), 0), high = low;
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * low.size())
    return graph.fail("{0} amounts do not suit a tensor of rank {1}", amounts.size(), low.size());
  for (size_t pair : llvm::seq(amounts.size() / 2))
    std::tie(low.rbegin()[pair], high.rbegin()[pair]) =
        std::pair(amounts[2 * pair], amounts[2 * pair + 1]);
  StringRef mode = node.getName() == "pad"
                       ? node.getChoice("mode", {"constant", "reflect", "replicate", "circular"})
                       : node.getName();
  Value fill = node.tensorAs("value", elementTypeOf(x), 0);
  if (mode.starts_with("constant"))
    return padWithValue(graph, x, fill, low, high);
  Border border = getBorder(mode);
  for (int64_t axis : llvm::seq(rankOf(x)))
    if (border == Border::Wrap) {
      x = padWithBorder(graph, x, axis, low[axis], high[axis], border);
    } else { // what is cropped still takes part in the border
      x = padWithBorder(graph, x, axis, max(low[axis], 0), max(high[axis], 0), border);
      x = padAxis(graph, x, axis, min(low[axis], 0), min(high[axis], 0));
    }
  return x;
}

// clang-format off
const Operator operators[] = {
    {"cat concat concatenate",                      importConcat},
    {"stack",                                       importStack},
    {"hstack",                                      importNamedStack<1, 0, 1>},
    {"vstack row_stack",                            importNamedStack<2, 1, 0>},
    {"dstack",                                      importNamedStack<3, 1, 2>},
    {"column_stack",                                importNamedStack<2, 0, 1>},
    {"block_diag",                                  importBlockDiagonal},
    {"meshgrid cartesian_prod",                     importGrid},
    {"repeat tile",                                 importTile},
    {"roll",                                        importRoll},
    {"flip fliplr flipud prims.rev",                importFlip},
    {"rot90",                                       importRotate},
    {"pixel_shuffle",                               importPixelShuffle<depthToSpace>},
    {"pixel_unshuffle",                             importPixelShuffle<spaceToDepth>},
    {"channel_shuffle native_channel_shuffle",      importChannelShuffle},
    {"tril",                                        importTriangle<false>},
    {"triu",                                        importTriangle<true>},
    {"diag diagflat diag_embed",                    importEmbedDiagonal},
    {"one_hot",                                     importOneHot, Aliasing::None,
     "A class that does not exist gives zeros."},
    {"pad constant_pad_nd _pad_circular reflection_pad1d reflection_pad2d reflection_pad3d "
     "replication_pad1d replication_pad2d replication_pad3d", importPad},
};
// clang-format on

} // namespace

const Family joinFamily{"Joining, rearranging and padding", operators};

} // namespace tenon::torch
