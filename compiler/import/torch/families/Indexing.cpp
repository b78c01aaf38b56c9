// Operators that read or write elements by position.
#include "compiler/import/decompose/Indexing.h"

#include "compiler/import/decompose/Algorithms.h"
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {

SmallVector<Value> findCoordinates(GraphBuilder &graph, Node &node, Value x) {
  Value found = node.getDataExtents().findNonZeroOnce(x);
  return llvm::map_to_vector(llvm::seq(rankOf(x)),
                             [&](int64_t axis) { return pick(graph, found, 1, axis); });
}

namespace {

Value write(GraphBuilder &graph, bool adds, Value x, Value updates, ValueRange indices, Axes axes) {
  return adds ? graph.scatter(Add, x, updates, indices, axes)
              : putElements(graph, x, updates, indices, axes);
}

//===--- NumPy's advanced indexing ---===//

bool isMask(Value index) {
  return index && (elementTypeOf(index) == Bool || elementTypeOf(index) == U8);
}

/// A mask stands for the coordinates of its true elements. The indices broadcast to one shape,
/// which takes the place of their axes if those are neighbours, and otherwise comes first.
Addresses address(GraphBuilder &graph, Node &node, Value x) {
  SmallVector<Value> indices;
  for (Value index : node.optionalTensors("indices"))
    if (isMask(index))
      llvm::append_range(indices, findCoordinates(graph, node, index));
    else
      indices.push_back(index);
  if (std::ssize(indices) > rankOf(x))
    graph.fail("it has {0} indices for {1} axes", indices.size(), rankOf(x));
  indices.resize(rankOf(x));

  Shape common;
  SmallVector<int64_t> indexed;
  for (auto [axis, index] : llvm::enumerate(indices))
    if (index) {
      common = graph.broadcastShapes(common, shapeOf(index));
      indexed.push_back(int64_t(axis));
    }
  bool areNeighbours = !indexed.empty() && indexed.back() - indexed[0] < std::ssize(indexed);
  int64_t first = areNeighbours ? indexed[0] : 0;
  Addresses at;
  for (auto [axis, index, extent] : llvm::enumerate(indices, shapeOf(x))) {
    if (int64_t(axis) == first)
      llvm::append_range(at.shape, common);
    at.axes.push_back(index ? -1 : std::ssize(at.shape));
    if (!index)
      at.shape.push_back(extent);
  }
  int64_t trailing = std::ssize(at.shape) - first - std::ssize(common);
  for (int64_t axis : indexed)
    at.coordinates.push_back(graph.unsqueeze(indices[axis], axisRange(-trailing, 0)));
  return at;
}

Value read(GraphBuilder &graph, Value x, const Addresses &at) {
  return at.coordinates.empty() ? x : graph.gather(x, at.coordinates, at.axes, at.shape);
}

Results importIndex(GraphBuilder &graph, Node &node) {
  return read(graph, node.self(), address(graph, node, node.self()));
}

/// For one mask, and values that are the same for all that it picks. That needs no count.
Value putBySelecting(GraphBuilder &graph, Node &node, Value x, Value values) {
  SmallVector<Value> indices = node.optionalTensors("indices");
  while (!indices.empty() && !indices.back())
    indices.pop_back();
  if (indices.empty() || !isMask(indices.back()) ||
      llvm::count(indices, Value()) + 1 != std::ssize(indices))
    return {};
  int64_t trailing = rankOf(x) - (std::ssize(indices) - 1) - rankOf(indices.back());
  if (trailing < 0 || rankOf(values) > trailing)
    return {};
  Value mask = graph.unsqueeze(graph.convert(indices.back(), Bool), axisRange(-trailing, 0));
  return graph.select(mask, node.getFlag("accumulate") ? graph.add(x, values) : values, x);
}

Results importIndexPut(GraphBuilder &graph, Node &node) {
  node.ignore({"unsafe"});
  Value x = node.self(), values = node.tensorAs("values", elementTypeOf(x));
  while (rankOf(values) > 0 && shapeOf(values)[0] == 1 && !graph.hasFailed())
    values = graph.squeeze(values, 0);
  if (Value selected = putBySelecting(graph, node, x, values))
    return selected;
  Addresses at = address(graph, node, x);
  return write(graph, node.getFlag("accumulate"), x, graph.broadcast(values, at.shape),
               at.coordinates, at.axes);
}

/// Where the mask is false, the indices may be anything.
Results importMaskedIndex(GraphBuilder &graph, Node &node) {
  Value x = node.self(), mask = node.tensorAs("mask", Bool);
  Addresses at = address(graph, node, x);
  for (Value *coordinate = at.coordinates.begin();
       auto [axis, extent] : llvm::zip(at.axes, shapeOf(x)))
    if (axis < 0) {
      *coordinate = graph.map(
          Min, {graph.map(Max, {*coordinate, graph.dim(-extent)}), graph.dim(extent - 1)});
      ++coordinate;
    }
  bool isEmpty = elementCountOf(x) == 0;
  if (Value fill = node.has("fill") ? node.tensorAs("fill", elementTypeOf(x)) : Value())
    return isEmpty ? graph.broadcast(fill, at.shape) : graph.select(mask, read(graph, x, at), fill);
  Value terms = graph.broadcast(graph.select(mask, node.tensor("values"), 0), at.shape);
  return isEmpty ? x : graph.scatter(Add, x, terms, at.coordinates, at.axes);
}

//===--- Along one axis ---===//

Results importGather(GraphBuilder &graph, Node &node) {
  node.ignore({"sparse_grad"});
  Value x = atLeastVector(graph, node.self()), index = node.tensor("index");
  int64_t axis = node.getAxis("dim", rankOf(x));
  if (elementCountOf(index) == 0)
    return graph.splat(elementTypeOf(x), shapeOf(index), 0);
  return graph.reshape(takeAlong(graph, x, atLeastVector(graph, index), axis), shapeOf(index));
}

Results importTakeAlong(GraphBuilder &graph, Node &node) {
  Value x = node.self(), index = node.tensor("indices");
  if (!node.has("dim"))
    return graph.take(flatten(graph, x), flatten(graph, index), 0);
  int64_t axis = node.getAxis("dim", rankOf(x));
  if (rankOf(x) != rankOf(index) || rankOf(x) == 0)
    return graph.fail("the indices must have the rank of the input, of 1 or more");
  Shape own(shapeOf(x));
  own[axis] = 1;
  Shape shape = graph.broadcastShapes(own, shapeOf(index));
  own = shape;
  own[axis] = shapeOf(x)[axis];
  x = graph.broadcast(x, own);
  return takeAlong(graph, x, graph.broadcast(index, shape), axis);
}

Results importIndexSelect(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.self()), index = flatten(graph, node.tensor("index"));
  return restoreRank(graph, node, graph.take(x, index, node.getAxis("dim", rankOf(x))));
}

/// Writes or combines, as the operator's name or its argument `reduce` says.
Value update(GraphBuilder &graph, Node &node, Value x, Value updates, Value index, int64_t axis) {
  auto scatter = [&](std::optional<Function> function, Value base, Value items) {
    return graph.scatter(function, base, graph.broadcast(items, shapeOf(updates)), index,
                         shareAllAxesBut(axis, rankOf(x)));
  };
  if (node.has("value") && !node.has("reduce")) // an element that is filled twice counts once
    return scatter(std::nullopt, x, updates);
  if (!node.has("reduce"))
    return write(graph, node.getName().ends_with("_add"), x, updates, index,
                 shareAllAxesBut(axis, rankOf(x)));
  StringRef how =
      node.getChoice("reduce", {"sum", "add", "mean", "prod", "multiply", "amax", "amin"});
  auto [function, neutral] = how == "amax"                        ? std::pair(Max, -HUGE_VAL)
                             : how == "amin"                      ? std::pair(Min, HUGE_VAL)
                             : how == "prod" || how == "multiply" ? std::pair(Mul, 1.0)
                                                                  : std::pair(Add, 0.0);
  ElementType type = elementTypeOf(x);
  bool includesSelf = node.getFlag("include_self", true);
  if (!includesSelf)
    x = scatter(std::nullopt, x, graph.scalar(type, type == Bool ? neutral > 0 : neutral));
  Array result(graph, scatter(function, x, updates));
  if (how != "mean")
    return *result;
  ElementType wide = isInteger(type) ? I64 : getComputeType(type);
  Array counts(graph,
               scatter(Add, graph.splat(wide, shapeOf(x), includesSelf), graph.scalar(wide, 1)));
  counts = where(counts == 0, 1, counts);
  return *(isInteger(type) ? divideDown(result.as(wide), counts) : result / counts);
}

Results importScatter(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.self()), index = atLeastVector(graph, node.tensor("index"));
  int64_t axis = node.getAxis("dim", rankOf(x));
  Value source = node.tensorAs(node.has("src") ? "src" : "value", elementTypeOf(x));
  if (elementCountOf(index) == 0) {
    node.ignore({"reduce", "include_self"});
    return node.self();
  }
  if (rankOf(source) == rankOf(index)) // it may be larger
    for (auto [position, extent] : llvm::enumerate(shapeOf(index))) {
      graph.require(graph.extent(source, int64_t(position)) - extent,
                    "the indices are larger than the source");
      source = graph.sliceAxis(source, int64_t(position), 0, extent);
    }
  source = graph.broadcast(source, shapeOf(index));
  return restoreRank(graph, node, update(graph, node, x, source, index, axis));
}

Results importUpdateSlices(GraphBuilder &graph, Node &node) {
  Value x = atLeastVector(graph, node.self()), index = flatten(graph, node.tensor("index"));
  int64_t axis = node.getAxis("dim", rankOf(x));
  Shape shape(shapeOf(x));
  if (graph.hasFailed())
    return {};
  shape[axis] = elementCountOf(index);
  Array source(graph, node.tensorAs(node.has("source") ? "source" : "value", elementTypeOf(x)));
  Value updates = graph.broadcast(*scaleBy(node, "alpha", source), shape);
  return restoreRank(
      graph, node, update(graph, node, x, updates, alongAxis(graph, index, axis, rankOf(x)), axis));
}

//===--- In row-major order ---===//

Results importTake(GraphBuilder &graph, Node &node) {
  return graph.take(flatten(graph, node.self()), node.tensor("index"), 0);
}

Results importPut(GraphBuilder &graph, Node &node) {
  Value x = flatten(graph, node.self()), source = flatten(graph, node.tensor("source"));
  x = write(graph, node.getFlag("accumulate"), x, source, flatten(graph, node.tensor("index")), -1);
  return graph.reshape(x, shapeOf(node.self()));
}

/// Each true element fetches the one that the count before it names. The others fetch a spare one
/// in front, so that too short a source is an error and an empty one is not.
Results importMaskedScatter(GraphBuilder &graph, Node &node) {
  Value x = node.self(), mask = node.tensorAs("mask", Bool);
  Shape shape = graph.broadcastShapes(shapeOf(x), shapeOf(mask));
  Value truths = graph.convert(flatten(graph, graph.broadcast(mask, shape)), I64);
  Value counts = graph.reshape(accumulate(graph, Add, truths, 0, /*exclusive=*/false), shape);
  Value source = padAxis(graph, flatten(graph, node.tensor("source")), 0, 1, 0);
  return graph.select(mask, graph.take(source, counts, 0), x);
}

// clang-format off
const Operator operators[] = {
    {"index _unsafe_index",                         importIndex},
    {"index_put _index_put_impl _unsafe_index_put", importIndexPut, Aliasing::None,
     "Of several writes to one element the last wins."},
    {"_unsafe_masked_index _unsafe_masked_index_put_accumulate", importMaskedIndex},
    {"gather",                                      importGather, Aliasing::None,
     "Here and in its kin, a negative index counts from the end."},
    {"take_along_dim",                              importTakeAlong},
    {"index_select",                                importIndexSelect},
    {"scatter scatter_add scatter_reduce",          importScatter},
    {"index_add index_copy index_fill index_reduce", importUpdateSlices},
    {"take",                                        importTake},
    {"put",                                         importPut},
    {"masked_scatter",                              importMaskedScatter},
};
// clang-format on

} // namespace

const Family indexingFamily{"Indexing", operators};

} // namespace tenon::torch
