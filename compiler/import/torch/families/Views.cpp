// Operators that show a tensor's elements in another arrangement, copy them, or write a view back.
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/import/torch/Aliases.h"
#include "compiler/import/torch/families/Shared.h"

namespace tenon::torch {
namespace {

//===--- Copies and conversions; the importer converts each result to its declared type ---===//

Results importSame(GraphBuilder &, Node &node) {
  node.ignore({"other", "cache_enabled"});
  if (node.getFlag("copy"))
    node.markAsCopy();
  return node.self();
}

Results importDetach(GraphBuilder &graph, Node &node) { return graph.detach(node.self()); }

Results importCopy(GraphBuilder &graph, Node &node) {
  Value source = node.tensorAs("src", node.getResultType());
  int64_t excess = rankOf(source) - rankOf(node.self());
  return graph.broadcast(graph.squeeze(source, axisRange(0, excess)), shapeOf(node.self()));
}

//===--- Reshapes ---===//

/// A -1 that the archive has resolved spares a division.
Value reshapeAsDeclared(GraphBuilder &graph, Node &node, Value x, Shape shape) {
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (extent == -1)
      extent = node.findResultExtent(int64_t(axis)).value_or(extent);
  return reshapeInferring(graph, x, shape);
}

Value reinterpret(GraphBuilder &graph, Value x, ElementType type) {
  ElementType own = elementTypeOf(x);
  if (own == type || (getByteSize(own) == getByteSize(type) && own != ElementType::Bool))
    return graph.bitCast(x, type);
  if (own == ElementType::Bool && getByteSize(type) == 1)
    return graph.convert(x, type);
  return graph.fail("a view of {0} as {1} is not supported", getName(own), getName(type));
}

Results importReshape(GraphBuilder &graph, Node &node) {
  node.ignore({"stride"});
  if (std::optional<ElementType> type = node.getType("dtype"))
    return reinterpret(graph, node.self(), *type);
  if (node.has("other"))
    return graph.reshape(node.self(), shapeOf(node.tensor("other")));
  return reshapeAsDeclared(graph, node, node.self(),
                           node.getExprs(node.has("shape") ? "shape" : "size"));
}

Results importFlatten(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t first = node.getAxis("start_dim", rankOf(x), 0),
          last = node.getAxis("end_dim", rankOf(x), -1);
  if (first > last)
    return graph.fail("start_dim is after end_dim");
  return rankOf(x) == 0 ? flatten(graph, x) : mergeAxes(graph, x, first, last - first + 1);
}

Results importUnflatten(GraphBuilder &graph, Node &node) {
  Shape shape(shapeOf(node.self()));
  int64_t axis = graph.normalizeAxis(node.getInt("dim"), std::ssize(shape));
  Shape sizes = node.getExprs("sizes");
  if (graph.hasFailed())
    return {};
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return reshapeAsDeclared(graph, node, node.self(), shape);
}

/// The export has taken a dynamic extent not to be 1, and so keeps its axis.
Results importSqueeze(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  SmallVector<int64_t> axes = node.has("dim") ? node.getInts("dim") : axisRange(0, rankOf(x));
  if (rankOf(x) == 0)
    return x;
  axes = graph.normalizeAxes(axes, rankOf(x));
  llvm::erase_if(axes, [&](int64_t axis) { return !node.wasOne(axis); });
  return graph.squeeze(x, axes);
}

Results importUnsqueeze(GraphBuilder &graph, Node &node) {
  return graph.unsqueeze(node.self(), node.getInt("dim"));
}

template <int64_t Rank>
Results importAtLeast(GraphBuilder &graph, Node &node) {
  Results results;
  for (Value x : node.tensors(node.getSelfName())) {
    while (rankOf(x) < Rank && !graph.hasFailed())
      x = graph.unsqueeze(x, rankOf(x) == 2 ? 2 : 0);
    results.push_back(x);
  }
  return results;
}

Results importResize(GraphBuilder &graph, Node &node) {
  Shape shape =
      node.has("size") ? node.getShape("size") : Shape(shapeOf(node.tensor("the_template")));
  Value memory = node.inMemoryOrder(node.self()).first;
  return graph.reshape(padAxis(graph, memory, 0, 0, product(shape) - elementCountOf(memory)),
                       shape);
}

Results importExpand(GraphBuilder &graph, Node &node) {
  node.ignore({"implicit"});
  Value x = node.self();
  Shape shape = node.has("other") ? Shape(shapeOf(node.tensor("other"))) : node.getExprs("size");
  for (auto [wanted, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(x))))
    if (wanted == -1)
      wanted = own;
  graph.require(shape, "it cannot expand to " + toString(shape));
  return graph.broadcast(x, shape);
}

Results importBroadcastAll(GraphBuilder &graph, Node &node) {
  SmallVector<Value> inputs = node.tensors("tensors");
  Shape shape;
  for (Value x : inputs)
    shape = graph.broadcastShapes(shape, shapeOf(x));
  return llvm::map_to_vector(inputs, [&](Value x) { return graph.broadcast(x, shape); });
}

//===--- Transposes ---===//

Results importPermute(GraphBuilder &graph, Node &node) {
  int64_t rank = rankOf(node.self());
  return graph.transpose(node.self(), llvm::map_to_vector(node.getInts("dims"), [&](int64_t axis) {
                           return graph.normalizeAxis(axis, rank);
                         }));
}

Value swapAxes(GraphBuilder &graph, Value x, int64_t a, int64_t b) {
  SmallVector<int64_t> order = axisRange(0, rankOf(x));
  if (rankOf(x) > 1)
    std::swap(order[graph.normalizeAxis(a, rankOf(x))], order[graph.normalizeAxis(b, rankOf(x))]);
  return graph.transpose(x, order);
}

Results importTranspose(GraphBuilder &graph, Node &node) {
  if (node.has("axis0"))
    return swapAxes(graph, node.self(), node.getInt("axis0"), node.getInt("axis1"));
  return swapAxes(graph, node.self(), node.getInt("dim0", -2), node.getInt("dim1", -1));
}

Results importReverseAxes(GraphBuilder &graph, Node &node) {
  return graph.transpose(node.self(),
                         llvm::to_vector(llvm::reverse(llvm::seq(rankOf(node.self())))));
}

Results importAdjoint(GraphBuilder &graph, Node &node) {
  return *conjugate({graph, swapAxes(graph, node.self(), -2, -1)});
}

Results importMoveAxes(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  SmallVector<int64_t> sources = node.getInts("source");
  SmallVector<int64_t> destinations = node.getInts("destination", std::ssize(sources), 0);
  if (rankOf(x) == 0)
    return x;
  SmallVector<int64_t> order(rankOf(x), -1), others = axisRange(0, rankOf(x));
  for (auto [from, to] : llvm::zip(sources, destinations))
    llvm::erase(others,
                order[graph.normalizeAxis(to, rankOf(x))] = graph.normalizeAxis(from, rankOf(x)));
  for (int64_t &axis : llvm::reverse(order))
    if (axis < 0 && !others.empty())
      axis = others.pop_back_val();
  return graph.transpose(x, order);
}

//===--- Complex numbers ---===//

Results importConjugate(GraphBuilder &graph, Node &node) {
  return *conjugate({graph, node.self()});
}

template <Function Part>
Results importPart(GraphBuilder &graph, Node &node) {
  return isComplex(elementTypeOf(node.self())) ? graph.map(Part, {node.self()}) : node.self();
}

Results importViewAsReal(GraphBuilder &graph, Node &node) {
  Value z = node.self();
  return stack(graph, {graph.map(Real, {z}), graph.map(Imag, {z})}, rankOf(z));
}

Results importViewAsComplex(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  graph.unify(graph.extent(x, -1), 2, "the last axis has extent {0} but must have 2");
  if (graph.hasFailed())
    return {};
  return graph.map(Complex, {pick(graph, x, rankOf(x) - 1, 0), pick(graph, x, rankOf(x) - 1, 1)});
}

//===--- Parts ---===//

Expr countFromFront(const Expr &position, const Expr &length) {
  return position + length * min(max(-position, 0), 1);
}

Value sliceOf(GraphBuilder &graph, Node &node, Value x) {
  int64_t axis = graph.normalizeAxis(node.getInt("dim", 0), rankOf(x)),
          step = node.getInt("step", 1);
  if (step < 1)
    return graph.fail("the step is {0} but must be positive", step);
  if (node.isData("start") || node.isData("end")) {
    auto getBound = [&](StringRef name, const Expr &fallback) {
      return node.has(name) ? node.tensorAs(name, ElementType::I64) : graph.dim(fallback);
    };
    return sliceBetweenValues(
        graph, x, axis, getBound("start", 0), getBound("end", graph.extent(x, axis)), step,
        node.isData("start") ? std::nullopt : std::optional(node.getExpr("start", 0)),
        EarlyStart::TakesNothing);
  }
  return sliceBetween(graph, x, axis, node.getExpr("start", 0),
                      node.getExpr("end", graph.extent(x, axis)), step);
}

Value selectOf(GraphBuilder &graph, Node &node, Value x) {
  int64_t axis = graph.normalizeAxis(node.getInt("dim"), rankOf(x));
  if (node.isData("index"))
    return graph.take(x, node.tensorAs("index", ElementType::I64), axis);
  Expr index = node.getExpr("index"), length = graph.extent(x, axis);
  graph.require({index + length, length - 1 - index}, "index {0} is outside an axis of extent {1}",
                {index, length});
  return graph.hasFailed() ? x : pick(graph, x, axis, countFromFront(index, length));
}

Value narrowOf(GraphBuilder &graph, Node &node, Value x) {
  int64_t axis = graph.normalizeAxis(node.getInt("dim"), rankOf(x));
  Shape count = node.getShape("length");
  if (count.size() != 1)
    return graph.fail("it needs one length");
  if (node.isData("start"))
    return graph.take(x, graph.add(graph.iota(count, 0), node.tensorAs("start", ElementType::I64)),
                      axis);
  Expr length = graph.extent(x, axis), start = countFromFront(node.getExpr("start"), length);
  graph.require({start, length - start - count[0]},
                "{0} elements from {1} on are outside an axis of extent {2}",
                {count[0], start, length});
  return graph.sliceAxis(x, axis, start, count[0]);
}

Value diagonalOf(GraphBuilder &graph, Node &node, Value x) {
  bool isLinalg = node.getName() == "linalg_diagonal";
  int64_t offset = std::clamp<int64_t>(node.getInt("offset", 0), -INT32_MAX, INT32_MAX),
          rows = graph.normalizeAxis(node.getInt("dim1", isLinalg ? -2 : 0), rankOf(x)),
          columns = graph.normalizeAxis(node.getInt("dim2", isLinalg ? -1 : 1), rankOf(x));
  if (graph.hasFailed() || rows == columns)
    return graph.fail("a diagonal needs two different axes");
  x = graph.moveAxis(graph.moveAxis(x, rows, -1), columns - (columns > rows), -1);
  return takeDiagonal(graph, x, offset);
}

Value stridedOf(GraphBuilder &graph, Node &node, Value whole) {
  auto [memory, first] = node.inMemoryOrder(whole);
  Shape shape = node.getShape("size"), strides = node.getShape("stride");
  Expr offset =
      (node.has("storage_offset") ? node.getExpr("storage_offset") : node.getSelfOffset()) - first;
  if (shape.size() != strides.size() || graph.hasFailed())
    return graph.fail("it needs a stride for each axis");
  Expr last = offset + dot(shape, strides) - dot(Shape(shape.size(), 1), strides);
  Expr isFilled = min(product(shape), 1);
  graph.require({offset * isFilled, (elementCountOf(memory) - 1 - last) * isFilled},
                "it reads memory outside the tensor");
  // Most often it is a transposed block, which costs nothing.
  SmallVector<int64_t> order = orderByStride(strides), inverse = order;
  Shape sorted = llvm::map_to_vector<4>(order, [&](int64_t axis) { return shape[axis]; });
  bool isBlock = provablyNonNegative(offset) &&
                 provablyLessEqual(offset + product(shape), elementCountOf(memory));
  for (auto [position, axis, dense] : llvm::enumerate(order, rowMajorStrides(sorted))) {
    isBlock &= shape[axis] == 1 || strides[axis] == dense;
    inverse[axis] = int64_t(position);
  }
  if (isBlock)
    return graph.transpose(
        graph.reshape(graph.sliceAxis(memory, 0, offset, product(shape)), sorted), inverse);
  Value positions = graph.dim(offset);
  for (auto [axis, stride] : llvm::enumerate(strides))
    positions =
        graph.add(positions, graph.mul(graph.iota(shape, int64_t(axis)), graph.dim(stride)));
  return graph.take(memory, positions, 0);
}

using PartOf = Value (*)(GraphBuilder &, Node &, Value);

template <PartOf partOf>
Results importView(GraphBuilder &graph, Node &node) {
  return partOf(graph, node, node.self());
}

template <PartOf partOf>
Results importScatter(GraphBuilder &graph, Node &node) {
  return node.overwrite(
      node.self(), [&](Value x) { return partOf(graph, node, x); }, node.tensor("src"));
}

template <PartOf partOf>
Results importBackward(GraphBuilder &graph, Node &node) {
  Value zeros = graph.splat(node.getResultType(), node.getShape("input_sizes"), 0);
  return node.overwrite(zeros, [&](Value x) { return partOf(graph, node, x); }, node.self());
}

Results importUnfold(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t axis = node.getAxis("dimension", rankOf(x)), step = node.getInt("step");
  Expr size = node.getExpr("size");
  if (rankOf(x) == 0)
    return graph.broadcast(x, size);
  Expr length = graph.extent(x, axis);
  graph.require({size, length - size, step - 1},
                "windows of {0} with a step of {1} do not fit an axis of extent {2}",
                {size, step, length});
  if (graph.hasFailed())
    return {};
  Expr count = floorDiv(length - size, step) + 1;
  Value windows =
      size == step
          ? reshapeAxes(graph, graph.sliceAxis(x, axis, 0, count * size), axis, 1, {count, size})
          : graph.take(x,
                       graph.add(graph.mul(positionsAlong(graph, count, 0, 2), double(step)),
                                 graph.iota(size, 0)),
                       axis);
  return graph.moveAxis(windows, axis + 1, -1);
}

//===--- Splits; the number of parts is that of the results ---===//

Results cutAt(GraphBuilder &graph, Node &node, int64_t axis,
              llvm::function_ref<Expr(int64_t part)> getStart) {
  Value x = node.self();
  Expr length = graph.extent(x, axis);
  auto count = int64_t(node.getResultCount());
  Shape sizes;
  for (int64_t part : llvm::seq(count))
    sizes.push_back((part + 1 == count ? length : getStart(part + 1)) - getStart(part));
  return graph.split(x, axis, sizes);
}

Results importSplit(GraphBuilder &graph, Node &node) {
  int64_t axis = node.getAxis("dim", rankOf(node.self()), 0);
  StringRef sizes = node.has("split_sizes") ? "split_sizes" : "split_size";
  if (node.isList(sizes))
    return graph.split(node.self(), axis, node.getShape(sizes));
  Expr size = node.getExpr(sizes);
  return cutAt(graph, node, axis, [&](int64_t part) { return size * part; });
}

Results importChunk(GraphBuilder &graph, Node &node) {
  int64_t axis = node.getAxis("dim", rankOf(node.self()), 0);
  Expr size = ceilDiv(graph.extent(node.self(), axis), std::max<int64_t>(node.getInt("chunks"), 1));
  return cutAt(graph, node, axis, [&](int64_t part) { return size * part; });
}

Results importTensorSplit(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  StringRef name = node.getName();
  int64_t axis =
      node.getAxis("dim", rankOf(x), name == "dsplit" ? 2 : name == "hsplit" && rankOf(x) > 1);
  Expr length = graph.extent(x, axis);
  Shape bounds = node.getExprs("indices");
  bool hasSections = node.has("sections");
  if (Value given = node.optionalTensor("tensor_indices_or_sections"); given && rankOf(given) > 0)
    for (int64_t part : llvm::seq<int64_t>(1, int64_t(node.getResultCount())))
      llvm::append_range(bounds, node.getDataExtents().getUnboundedExprs(
                                     graph.sliceAxis(given, 0, part - 1, 1), /*areSigned=*/true));
  else if (given || hasSections)
    return cutAt(graph, node, axis, [&, count = int64_t(node.getResultCount())](int64_t part) {
      return floorDiv(length, count) * part + min(floorMod(length, count), part);
    });
  bounds.push_back(length);
  Results parts;
  for (Expr start = 0; const Expr &end : bounds)
    parts.push_back(sliceBetween(graph, x, axis, std::exchange(start, end), end, 1));
  return parts;
}

Results importUnbind(GraphBuilder &graph, Node &node) {
  Value x = node.self();
  int64_t axis = graph.normalizeAxis(node.getInt("dim", 0), rankOf(x));
  auto count = int64_t(node.getResultCount());
  graph.unify(graph.extent(x, axis), count, "it unbinds {0} slices, but was exported for {1}");
  Results slices;
  for (int64_t position = 0; position < count && !graph.hasFailed(); ++position)
    slices.push_back(pick(graph, x, axis, position));
  return slices;
}

using enum Aliasing;

// clang-format off
const Operator operators[] = {
    {"alias lift lift_fresh positive",              importSame, View},
    {"to contiguous type_as resolve_conj resolve_neg cpu to_dense", importSame, IfPossible},
    {"clone _to_copy _lazy_clone prims.convert_element_type", importSame},
    {"detach",                                      importDetach, View},
    {"copy",                                        importCopy},
    {"view view_as _reshape_alias",                 importReshape, View,
     "A view as another type needs one of the same width."},
    {"reshape reshape_as",                          importReshape, IfPossible},
    {"_unsafe_view",                                importReshape},
    {"flatten ravel",                               importFlatten, IfPossible},
    {"unflatten",                                   importUnflatten, View},
    {"squeeze",                                     importSqueeze, View},
    {"unsqueeze",                                   importUnsqueeze, View},
    {"atleast_1d",                                  importAtLeast<1>, View},
    {"atleast_2d",                                  importAtLeast<2>, View},
    {"atleast_3d",                                  importAtLeast<3>, View},
    {"resize resize_as",                            importResize, Memory},
    {"expand expand_as broadcast_to",               importExpand, View},
    {"broadcast_tensors",                           importBroadcastAll},
    {"permute",                                     importPermute, View},
    {"transpose swapaxes swapdims t mT",            importTranspose, View},
    {"numpy_T",                                     importReverseAxes, View},
    {"adjoint mH matrix_H",                         importAdjoint, View},
    {"movedim moveaxis",                            importMoveAxes, View},
    {"conj _conj",                                  importConjugate, View},
    {"conj_physical _conj_physical",                importConjugate},
    {"real",                                        importPart<Real>, View},
    {"imag",                                        importPart<Imag>, View},
    {"view_as_real",                                importViewAsReal, View, "It cannot be written to."},
    {"view_as_complex",                             importViewAsComplex, View, "It cannot be written to."},
    {"slice",                                       importView<sliceOf>, View},
    {"select",                                      importView<selectOf>, View},
    {"narrow",                                      importView<narrowOf>, View},
    {"diagonal linalg_diagonal",                    importView<diagonalOf>, View},
    {"as_strided",                                  importView<stridedOf>, Memory},
    {"slice_scatter",                               importScatter<sliceOf>},
    {"select_scatter",                              importScatter<selectOf>},
    {"diagonal_scatter",                            importScatter<diagonalOf>},
    {"as_strided_scatter",                          importScatter<stridedOf>},
    {"slice_backward",                              importBackward<sliceOf>},
    {"select_backward",                             importBackward<selectOf>},
    {"diagonal_backward",                           importBackward<diagonalOf>},
    {"unfold",                                      importUnfold, View},
    {"split split_with_sizes",                      importSplit, View},
    {"unsafe_split unsafe_split_with_sizes",        importSplit},
    {"chunk",                                       importChunk, View},
    {"unsafe_chunk",                                importChunk},
    {"tensor_split hsplit vsplit dsplit",           importTensorSplit, View},
    {"unbind",                                      importUnbind, View},
};
// clang-format on

} // namespace

const Family viewFamily{"Views and copies", operators};

} // namespace tenon::torch
