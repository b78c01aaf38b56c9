// Operators that show the same elements under another shape, in another order, or in part.
#include "compiler/dialect/Sizes.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

Results importIdentity(GraphBuilder &graph, Node &node) { return {node.getItem(0)}; }

/// Whether `extent` may be 0 where `other` is not.
bool mayBeZeroAlone(const Expr &extent, const Expr &other) {
  bool mayBe = false;
  extent.walk([&](const Atom &atom) {
    mayBe |= atom.kind == Atom::Symbol && extent.substitute(atom.name, 0) == 0 &&
             other.substitute(atom.name, 0) != 0;
  });
  return mayBe;
}

Results importReshape(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  if (node.getItem(0).isUnsqueezed && !node.getFlag("allowzero"))
    if (std::optional<Shape> given =
            node.hasInput(1) ? node.findExprs(node.input(1)) : std::nullopt;
        !given || llvm::is_contained(*given, 0))
      x = squeezeAll(graph, x);
  Shape shape = node.hasInput(1) ? node.knownNewShape(1, x, !node.getFlag("allowzero"))
                                 : toShape(node.getInts("shape"));
  if (node.getFlag("allowzero"))
    return reshapeInferring(graph, x, shape);
  // An extent that is 0 only in some calls copies the input's there too. The result is empty either
  // way, and unless it has an inferred extent it is either the same or none at all.
  Shape exact = shape;
  for (auto [axis, extent, copying] : llvm::enumerate(shape, exact)) {
    if (extent == 0)
      extent = copying = graph.extent(x, int64_t(axis));
    else if (llvm::is_contained(shape, -1) && int64_t(axis) < rankOf(x) &&
             mayBeZeroAlone(extent, shapeOf(x)[axis]))
      copying += (1 - min(extent, 1)) * shapeOf(x)[axis];
  }
  Value result = reshapeInferring(graph, x, shape);
  if (exact == shape)
    return result;
  if (node.givesModelOutput())
    return reshapeInferring(graph, result, exact);
  // Such extents would make every later index a division.
  for (auto [axis, extent, copying] : llvm::enumerate(shape, exact))
    if (extent != copying)
      graph.require(extent - copying,
                    "the shape has a computed 0 on axis " + Twine(axis) +
                        ", which is supported only in an output or with allowzero");
  return result;
}

Results importFlatten(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  int64_t axis = node.getInt("axis", 1);
  if (axis != rankOf(x))
    axis = graph.normalizeAxis(axis, rankOf(x));
  return graph.reshape(
      x, {product(shapeOf(x).take_front(axis)), product(shapeOf(x).drop_front(axis))});
}

Results importSqueeze(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  SmallVector<int64_t> axes = node.getIntsOrInput("axes", 1);
  if (axes.empty() && !getStaticShape(shapeOf(x)) && node.isOnlyReshaped()) {
    Item item(x);
    item.isUnsqueezed = true;
    return {item};
  }
  return axes.empty() ? squeezeAll(graph, x) : graph.squeeze(x, axes);
}

Results importUnsqueeze(GraphBuilder &graph, Node &node) {
  return graph.unsqueeze(node.input(0), node.getIntsOrInput("axes", 1));
}

Results importTranspose(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.transpose(
      x, node.getInts("perm", llvm::to_vector(llvm::reverse(llvm::seq(rankOf(x))))));
}

Results importExpand(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  return graph.broadcast(x, graph.broadcastShapes(shapeOf(x), node.knownShape(1)));
}

Results importTile(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  for (auto [axis, count] : llvm::enumerate(node.knownShape(1, "repeats", rankOf(x))))
    x = tile(graph, x, int64_t(axis), count);
  return x;
}

/// The starts or the ends of a slice: each a known expression, or else data.
struct SliceLimits {
  Value data;
  SmallVector<std::optional<Expr>> known;

  Value getValue(GraphBuilder &graph, size_t position) const {
    return known[position] ? graph.dim(*known[position]) : pick(graph, data, 0, int64_t(position));
  }
};

SliceLimits getSliceLimits(GraphBuilder &graph, Node &node, size_t index, StringRef name) {
  if (node.getInputCount() == 1)
    return {nullptr, llvm::to_vector_of<std::optional<Expr>>(toShape(node.getInts(name)))};
  Value list = node.input(index);
  // A list that was itself sliced by data is taken to be as long as it can be.
  if (auto function = list.getParentRegion()->getParentOfType<FuncOp>();
      !elementCountOf(list).isConstant())
    list = graph.reshape(list, Sizes(function).getUpperBound(elementCountOf(list)));
  std::optional<int64_t> count = elementCountOf(list).getConstant();
  if (!isInteger(elementTypeOf(list)) || !count || *count > maxInternalRank || node.findExprs(list))
    return {nullptr, llvm::to_vector_of<std::optional<Expr>>(node.knownExprs(index, name))};
  SliceLimits limits{graph.reshape(graph.convert(list, ElementType::I64), Expr(*count))};
  for (int64_t position : llvm::seq(*count))
    limits.known.push_back(node.getDataExtents().getKnownEntry(list, position));
  return limits;
}

Results importSlice(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  SliceLimits starts = getSliceLimits(graph, node, 1, "starts");
  SliceLimits ends = getSliceLimits(graph, node, 2, "ends");
  size_t count = starts.known.size();
  SmallVector<int64_t> axes = node.getIntsOrInput("axes", 3), steps(count, 1);
  if (axes.empty())
    axes = axisRange(0, int64_t(count));
  if (node.hasInput(4))
    steps = node.knownInts(4, "steps");
  if (!llvm::all_equal({count, ends.known.size(), axes.size(), steps.size()}))
    return graph.fail(
        "there are {0} starts, {1} ends, {2} axes and {3} steps; they must be as many", count,
        ends.known.size(), axes.size(), steps.size());
  graph.normalizeAxes(axes, rankOf(x));
  for (auto [position, axis, start, end, step] :
       llvm::enumerate(axes, starts.known, ends.known, steps)) {
    // A shape cannot have the counter of a loop, but can have a size that is set from it.
    bool isFixed = start && end && !dependsOnIteration(graph, *end - *start);
    if (isFixed && !dependsOnIteration(graph, *start))
      x = sliceBetween(graph, x, axis, *start, *end, step);
    else if (isFixed && step > 0 && step <= INT32_MAX && provablyNonNegative(*end - *start))
      x = node.getDataExtents().sliceWindow(x, axis, *start, *end - *start, step);
    else
      x = sliceBetweenValues(graph, x, axis, starts.getValue(graph, position),
                             ends.getValue(graph, position), step, start, EarlyStart::TakesFirst);
  }
  return x;
}

Results importDepthToSpace(GraphBuilder &graph, Node &node) {
  return depthToSpace(graph, node.input(0, 4), 1, node.getInt("blocksize"),
                      node.getChoice("mode", {"DCR", "CRD"}) == "CRD");
}

Results importSpaceToDepth(GraphBuilder &graph, Node &node) {
  return spaceToDepth(graph, node.input(0, 4), 1, node.getInt("blocksize"),
                      node.getChoice("mode", {"DCR", "CRD"}) == "CRD");
}

// clang-format off
const Operator operators[] = {
    {"DepthToSpace", since(1),  1,      importDepthToSpace},
    {"Expand",       since(8),  2,      importExpand},
    {"Flatten",      since(1),  1,      importFlatten},
    {"Identity",     since(1),  1,      importIdentity},
    {"Reshape",      {1, 4},    1,      importReshape},
    {"Reshape",      since(5),  2,      importReshape,
     "A -1 that is computed from dimensions is not inferred."},
    {"Slice",        {1, 9},    1,      importSlice},
    {"Slice",        since(10), {3, 5}, importSlice,
     "Constant: `axes`, `steps`. Unless `starts` and `ends` are known, the extent depends on data."},
    {"SpaceToDepth", since(1),  1,      importSpaceToDepth},
    {"Squeeze",      {1, 12},   1,      importSqueeze},
    {"Squeeze",      since(13), {1, 2}, importSqueeze,
     "Constant: `axes`. Without them, a dynamic extent must not be 1, unless only a `Reshape` follows."},
    {"Tile",         since(6),  2,      importTile},
    {"Transpose",    since(1),  1,      importTranspose},
    {"Unsqueeze",    {1, 12},   1,      importUnsqueeze},
    {"Unsqueeze",    since(13), 2,      importUnsqueeze, "Constant: `axes`."},
};
// clang-format on

} // namespace

const Family viewFamily{"Shapes and views", operators};

} // namespace tenon::onnx
