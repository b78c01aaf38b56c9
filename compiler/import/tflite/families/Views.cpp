// Operators that show the same elements under another shape, in another order, or in part.
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;

/// Old files have the shape as an option, in which a lone 0 means a scalar.
Results importReshape(GraphBuilder &graph, Invocation &node) {
  if (node.hasInput(1) && rankOf(node.input(1)) == 1)
    return reshapeInferring(graph, node.input(0), node.knownNewShape(1, node.input(0), false));
  Shape shape = toShape(listOf(node.options<stored::ReshapeOptions>().new_shape()));
  return reshapeInferring(graph, node.input(0), shape == Shape{0} ? Shape() : shape);
}

Results importSqueeze(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  SmallVector<int64_t> axes = listOf(node.options<stored::SqueezeOptions>().squeeze_dims());
  // LiteRT lets an axis be named twice.
  for (int64_t &axis : axes)
    axis = graph.normalizeAxis(axis, rankOf(x));
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
  return axes.empty() ? squeezeAll(graph, x) : graph.squeeze(x, axes);
}

Results importExpandDims(GraphBuilder &graph, Invocation &node) {
  return graph.unsqueeze(node.input(0), node.knownInt(1, "axis"));
}

Results importTranspose(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  SmallVector<int64_t> order = node.knownInts(1, "permutation");
  for (int64_t &axis : order)
    axis = graph.normalizeAxis(axis, rankOf(x));
  return graph.transpose(x, order);
}

Results importBroadcastTo(GraphBuilder &graph, Invocation &node) {
  return graph.broadcast(node.input(0), node.knownShape(1));
}

Results importTile(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  for (auto [axis, count] : llvm::enumerate(node.knownShape(1, "multiples", rankOf(x))))
    x = tile(graph, x, int64_t(axis), count);
  return x;
}

Results importReverse(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  for (int64_t axis : graph.normalizeAxes(node.knownInts(1, "axes"), rankOf(x)))
    x = reverse(graph, x, axis);
  return x;
}

/// One element of a list of a slice's bounds.
struct Bound {
  Bound(GraphBuilder &graph, Invocation &node, size_t input, int64_t position) {
    Value list = node.indexInput(input);
    value = graph.convert(pick(graph, list, 0, position), ElementType::I64);
    // What follows the counter of a loop cannot shape anything, and so counts as data.
    if (known = node.findElement(list, position); known && dependsOnIteration(graph, *known))
      known.reset();
  }

  Value value;
  std::optional<Expr> known;
};

void checkBounds(GraphBuilder &graph, Invocation &node, int64_t count) {
  for (size_t index : {1, 2})
    if (Value list = node.input(index, 1); shapeOf(list)[0] != count)
      graph.fail("input {0} is {1} but must have {2} elements", index, typeOf(list).str(), count);
}

Results importSlice(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  checkBounds(graph, node, rankOf(x));
  for (int64_t axis = 0; axis < rankOf(x) && !graph.hasFailed(); ++axis) {
    Expr length = graph.extent(x, axis), count;
    Bound start(graph, node, 1, axis), size(graph, node, 2, axis);
    if (size.known && (size.known != -1 || start.known)) {
      count = size.known == -1 ? length - *start.known : *size.known;
    } else {
      Value rest = graph.sub(graph.dim(length), start.value);
      count = graph.size(graph.select(graph.map(Eq, {size.value, -1}), rest, size.value), length,
                         "sliced");
    }
    Expr first = start.known.value_or(0);
    graph.require({first, count, length - first - count},
                  "axis " + Twine(axis) + " has extent {0}, and so no {1} elements from {2} on",
                  {length, count, first});
    // A gather checks a start that is data.
    x = start.known ? graph.sliceAxis(x, axis, first, count)
                    : graph.take(x, graph.add(graph.iota(count, 0), start.value), axis);
  }
  return x;
}

/// Makes an `end` that is an offset count from where the slice starts once that is clamped.
void addStart(GraphBuilder &graph, Bound &end, const Bound &start, const Expr &length,
              int64_t step) {
  Expr lowest = step < 0 ? -1 : 0;
  Value isNegative = graph.map(Lt, {start.value, 0});
  Value first = graph.select(isNegative, graph.add(start.value, graph.dim(length)), start.value);
  end.value =
      graph.add(end.value, clamp(graph, first, graph.dim(lowest), graph.dim(length + lowest)));
  if (start.known && end.known)
    *end.known +=
        min(max(*start.known + length * min(max(-*start.known, 0), 1), lowest), length + lowest);
  else
    end.known.reset();
}

/// Each entry of the lists is one item of a NumPy subscript, and each mask has a bit for it.
Results importStridedSlice(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::StridedSliceOptions>();
  Value x = node.input(0);
  SmallVector<int64_t> steps = node.knownInts(3, "strides");
  int64_t count = std::ssize(steps), axis = 0;
  if (count > 32 || llvm::is_contained(steps, 0))
    return graph.fail("it needs at most 32 strides, none of them 0");
  checkBounds(graph, node, count);
  for (int64_t entry = 0; entry < count && !graph.hasFailed(); ++entry) {
    auto has = [](int32_t mask, int64_t bit) { return (mask >> bit & 1) != 0; };
    if (has(options.ellipsis_mask(), entry)) {
      axis = std::max(axis,
                      rankOf(x) - llvm::count_if(llvm::seq(entry + 1, count), [&](int64_t later) {
                        return !has(options.new_axis_mask(), later);
                      }));
      continue;
    }
    if (has(options.new_axis_mask(), entry)) {
      x = graph.unsqueeze(x, axis++);
      continue;
    }
    int64_t step = std::clamp<int64_t>(steps[entry], -INT32_MAX, INT32_MAX);
    Bound start(graph, node, 1, entry), end(graph, node, 2, entry);
    auto set = [&](Bound &bound, const Expr &value) {
      bound.value = graph.dim(value);
      bound.known = value;
    };
    if (has(options.begin_mask(), entry))
      set(start, step > 0 ? 0 : -1);
    if (has(options.shrink_axis_mask(), entry)) {
      Expr length = graph.extent(x, axis), position = start.known.value_or(0);
      position += length * min(max(-position, 0), 1);
      graph.require({position, length - 1 - position},
                    "index {0} lies outside an axis of extent {1}",
                    {start.known.value_or(0), length});
      x = start.known ? pick(graph, x, axis, position) : graph.take(x, start.value, axis);
      continue;
    }
    if (has(options.end_mask(), entry))
      set(end, step > 0 ? INT64_MAX : INT64_MIN);
    else if (options.offset())
      addStart(graph, end, start, graph.extent(x, axis), step);
    x = start.known && end.known
            ? sliceBetween(graph, x, axis, *start.known, *end.known, step, EarlyStart::TakesNothing)
            : sliceBetweenValues(graph, x, axis, start.value, end.value, step, start.known,
                                 EarlyStart::TakesNothing);
    ++axis;
  }
  return x;
}

Results importSpaceToDepth(GraphBuilder &graph, Invocation &node) {
  return spaceToDepth(graph, node.input(0, 4), 3,
                      node.options<stored::SpaceToDepthOptions>().block_size());
}

Results importDepthToSpace(GraphBuilder &graph, Invocation &node) {
  return depthToSpace(graph, node.input(0, 4), 3,
                      node.options<stored::DepthToSpaceOptions>().block_size());
}

bool checkBlocks(GraphBuilder &graph, Value x, Axes blocks) {
  if (std::ssize(blocks) >= rankOf(x) || std::ssize(blocks) > 3 ||
      llvm::any_of(blocks, [](int64_t size) { return size < 1 || size > UINT16_MAX; }))
    graph.fail("the blocks {0} do not suit {1}", toString(toShape(blocks)), typeOf(x).str());
  return !graph.hasFailed();
}

Results importSpaceToBatch(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  SmallVector<int64_t> blocks = node.knownInts(1, "block shape");
  int64_t count = std::ssize(blocks);
  Shape amounts = node.knownExprs(2, "paddings", 2 * count);
  if (!checkBlocks(graph, x, blocks))
    return x;
  double fill = node.isQuantized(0) ? double(node.getOutputAffine().zeroPoint) : 0;
  for (int64_t axis : llvm::seq(count))
    x = padAxis(graph, x, axis + 1, amounts[2 * axis], amounts[2 * axis + 1], fill);
  for (int64_t axis : llvm::reverse(llvm::seq(count)))
    x = reshapeAxes(graph, x, axis + 1, 1,
                    {floorDiv(graph.extent(x, axis + 1), blocks[axis]), blocks[axis]});
  for (int64_t axis : llvm::seq(count))
    x = graph.moveAxis(x, 2 * axis + 2, axis);
  return mergeAxes(graph, x, 0, count + 1);
}

Results importBatchToSpace(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0);
  SmallVector<int64_t> blocks = node.knownInts(1, "block shape");
  int64_t count = std::ssize(blocks);
  Shape crops = node.knownExprs(2, "crops", 2 * count), batch = toShape(blocks);
  if (!checkBlocks(graph, x, blocks))
    return x;
  batch.push_back(floorDiv(graph.extent(x, 0), product(batch)));
  x = reshapeAxes(graph, x, 0, 1, batch);
  for (int64_t axis : llvm::reverse(llvm::seq(count)))
    x = mergeAxes(graph, graph.moveAxis(x, axis, 2 * axis + 2), 2 * axis + 1, 2);
  for (int64_t axis : llvm::seq(count))
    x = padAxis(graph, x, axis + 1, -crops[2 * axis], -crops[2 * axis + 1]);
  return x;
}

constexpr StringRef blockLimits = "Constant: the block shape. Known: the amounts.";

// clang-format off
const Operator operators[] = {
    {"BATCH_TO_SPACE_ND", 3, Exact, importBatchToSpace, blockLimits},
    {"BROADCAST_TO",      2, Exact, importBroadcastTo, "Known: the shape."},
    {"DEPTH_TO_SPACE",    1, Exact, importDepthToSpace},
    {"EXPAND_DIMS",       2, Exact, importExpandDims, "Constant: the axis."},
    {"RESHAPE",           2, Exact, importReshape, "Known: the shape. Only a constant -1 is inferred."},
    {"REVERSE_V2",        2, Exact, importReverse, "Constant: the axes."},
    {"SLICE",             3, Exact, importSlice},
    {"SPACE_TO_BATCH_ND", 3, Exact, importSpaceToBatch, blockLimits},
    {"SPACE_TO_DEPTH",    1, Exact, importSpaceToDepth},
    {"SQUEEZE",           1, Exact, importSqueeze, "Without axes, a dynamic extent must not be 1."},
    {"STRIDED_SLICE",     4, Exact, importStridedSlice, "Constant: the strides."},
    {"TILE",              2, Exact, importTile, "Known: the multiples."},
    {"TRANSPOSE",         2, Exact, importTranspose, "Constant: the permutation."},
};
// clang-format on

} // namespace

const Family viewFamily{"Views", operators};

} // namespace tenon::tflite
