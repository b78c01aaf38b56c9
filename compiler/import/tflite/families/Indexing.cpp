// Operators that read or write elements by position.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/decompose/Activations.h"
#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/Operators.h"

namespace tenon::tflite {
namespace {

using enum Function;
using enum ElementType;

Results importGather(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::GatherOptions>();
  Value data = node.input(0), indices = node.indexInput(1);
  int64_t rank = rankOf(data), axis = graph.normalizeAxis(options.axis(), rank);
  int64_t batchRank = options.batch_dims() + (options.batch_dims() < 0 ? rankOf(indices) : 0);
  if (batchRank == 0)
    return graph.take(data, indices, axis);
  if (batchRank < 0 || batchRank > std::min(axis, rankOf(indices)))
    return graph.fail("{0} batch axes do not suit the indices {1} on axis {2}",
                      options.batch_dims(), typeOf(indices).str(), axis);
  ShapeRef picked = shapeOf(indices).drop_front(batchRank);
  Shape shape(shapeOf(data).take_front(axis)), indexShape(shapeOf(indices).take_front(batchRank));
  indexShape.resize(axis, 1);
  llvm::append_range(indexShape, picked);
  indexShape.append(rank - axis - 1, 1);
  llvm::append_range(shape, picked);
  llvm::append_range(shape, shapeOf(data).drop_front(axis + 1));
  SmallVector<int64_t> axes = axisRange(0, axis);
  axes.push_back(-1);
  axes.append(axisRange(axis + std::ssize(picked), std::ssize(shape)));
  return graph.gather(data, graph.reshape(indices, indexShape), axes, shape);
}

Results importGatherND(GraphBuilder &graph, Invocation &node) {
  Value data = node.input(0);
  Addresses at = splitCoordinates(graph, data, node.indexInput(1), 0);
  return graph.gather(data, at.coordinates, at.axes, at.shape);
}

/// A quantized table stays so, and only the rows that are looked up become floats.
Results importEmbeddingLookup(GraphBuilder &graph, Invocation &node) {
  Value indices = node.input(0, 1), table = node.input(1), rows = graph.take(table, indices, 0);
  if (!node.isQuantized(1) || !isFloat(node.getOutputType()))
    return rows;
  const Quantization &quantization = node.getQuantization(1);
  if (quantization.scales.size() == 1 || quantization.axis != 0)
    return toReal(graph, rows, quantization);
  auto lookUp = [&](const HostTensor &parameters) {
    return alongAxis(graph, graph.take(graph.constant(parameters), indices, 0), 0, rankOf(table));
  };
  int64_t count = std::ssize(quantization.scales);
  Value scales = lookUp(HostTensor::from<float>(F32, count, quantization.scales));
  return dequantize(graph, rows, scales,
                    lookUp(HostTensor::from<int64_t>(I64, count, quantization.zeroPoints)));
}

Results importScatterND(GraphBuilder &graph, Invocation &node) {
  Value updates = node.input(1);
  Value zeros = graph.splat(elementTypeOf(updates), node.knownShape(2), 0);
  Addresses at = splitCoordinates(graph, zeros, node.indexInput(0), 0);
  updates = graph.conform(updates, typeOf(updates).withShape(at.shape), "input 1");
  return graph.scatter(Add, zeros, updates, at.coordinates, at.axes);
}

Results importSparseToDense(GraphBuilder &graph, Invocation &node) {
  Value indices = node.indexInput(0), fill = node.scalarInput(3);
  Value dense = graph.broadcast(fill, node.knownShape(1));
  if (rankOf(indices) < 2)
    indices = graph.reshape(indices, {elementCountOf(indices), 1});
  Addresses at = splitCoordinates(graph, dense, indices, 0);
  return graph.scatter(std::nullopt, dense, graph.broadcast(node.input(2), at.shape),
                       at.coordinates, at.axes);
}

/// The starts are moved as far as it takes for the update to fit.
Results importDynamicUpdateSlice(GraphBuilder &graph, Invocation &node) {
  Value x = node.input(0), update = node.input(1, rankOf(x));
  int64_t rank = rankOf(x);
  Value starts = graph.reshape(graph.convert(node.indexInput(2), I64), {rank});
  SmallVector<Value> coordinates;
  SmallVector<int64_t> axes;
  for (auto [axis, length, size] : llvm::enumerate(shapeOf(x), shapeOf(update))) {
    axes.push_back(length == size ? int64_t(axis) : -1);
    if (length == size)
      continue;
    graph.require(length - size, "an update of extent {0} does not fit in {1}", {size, length});
    Value start = graph.sliceAxis(starts, 0, int64_t(axis), 1);
    start = clamp(graph, start, 0, graph.dim(length - size));
    coordinates.push_back(graph.add(positionsAlong(graph, size, int64_t(axis), rank), start));
  }
  return coordinates.empty() ? update : graph.scatter(std::nullopt, x, update, coordinates, axes);
}

/// Rows with a negative number go to a spare segment, which is dropped.
Value combineSegments(GraphBuilder &graph, Invocation &node, Function function, const Expr &count) {
  Value data = node.input(0), segments = graph.convert(node.indexInput(1), I64);
  graph.require(count, "there cannot be {0} segments", count);
  data = mergeAxes(graph, data, 0, rankOf(segments));
  if (graph.hasFailed())
    return data;
  // So that too high a number is still out of range, the spare segment is the first.
  segments = alongAxis(graph, graph.add(graph.map(Max, {segments, -1}), 1), 0, rankOf(data));
  Shape shape(shapeOf(data));
  shape[0] = count + 1;
  double largest = elementTypeOf(data) == F32 ? std::numeric_limits<float>::max() : INFINITY;
  double neutral = function == Max ? -largest : function == Min ? largest : function == Mul;
  Value combined = graph.scatter(function, graph.splat(elementTypeOf(data), shape, neutral), data,
                                 segments, shareAllAxesBut(0, rankOf(data)));
  return graph.sliceAxis(combined, 0, 1, count);
}

template <Function function>
Results importUnsortedSegments(GraphBuilder &graph, Invocation &node) {
  return combineSegments(graph, node, function, node.knownExpr(2, "number of segments"));
}

/// The numbers ascend by at most 1, so there are no more segments than rows.
Results importSegmentSum(GraphBuilder &graph, Invocation &node) {
  Value segments = node.input(1, 1);
  Value count = graph.map(Max, {graph.add(graph.reduce(Max, segments, 0), 1), 0});
  return combineSegments(graph, node, Add,
                         graph.size(count, graph.extent(segments, 0), "segments"));
}

Results importReverseSequence(GraphBuilder &graph, Invocation &node) {
  const auto &options = node.options<stored::ReverseSequenceOptions>();
  Value x = node.input(0);
  return reverseSequences(graph, x, node.input(1, 1), options.batch_dim(), options.seq_dim());
}

Value setDiagonal(GraphBuilder &graph, Value matrices, Value diagonals) {
  Expr rows = graph.extent(matrices, -2), columns = graph.extent(matrices, -1);
  graph.unify(graph.extent(diagonals, -1), min(rows, columns),
              "the diagonal has {0} elements but must have {1}");
  diagonals = padAxis(graph, diagonals, -1, 0, columns - graph.extent(diagonals, -1));
  Value isOn = graph.map(Eq, {positionsAlong(graph, rows, 0, 2), graph.iota(columns, 0)});
  return graph.select(isOn, graph.unsqueeze(diagonals, -2), matrices);
}

Results importMatrixDiag(GraphBuilder &graph, Invocation &node) {
  Value diagonals = node.input(0);
  Expr size = graph.extent(diagonals, -1);
  return setDiagonal(graph, graph.splat(elementTypeOf(diagonals), {size, size}, 0), diagonals);
}

Results importMatrixSetDiag(GraphBuilder &graph, Invocation &node) {
  Value matrices = node.input(0);
  return setDiagonal(graph, matrices, node.input(1));
}

constexpr StringRef segmentLimits = "Known: the number of segments.";

// clang-format off
const Operator operators[] = {
    {"DYNAMIC_UPDATE_SLICE",  3, Exact,       importDynamicUpdateSlice},
    {"EMBEDDING_LOOKUP",      2, Exact,       importEmbeddingLookup},
    {"GATHER",                2, Exact,       importGather},
    {"GATHER_ND",             2, Exact,       importGatherND,
     "The last extent of the indices is constant."},
    {"MATRIX_DIAG",           1, Exact,       importMatrixDiag},
    {"MATRIX_SET_DIAG",       2, Exact,       importMatrixSetDiag},
    {"REVERSE_SEQUENCE",      2, Unquantized, importReverseSequence},
    {"SCATTER_ND",            3, Unquantized, importScatterND, "Known: the shape."},
    {"SEGMENT_SUM",           2, Unquantized, importSegmentSum},
    {"SPARSE_TO_DENSE",       4, Unquantized, importSparseToDense, "Known: the shape."},
    {"UNSORTED_SEGMENT_MAX",  3, Unquantized, importUnsortedSegments<Max>, segmentLimits},
    {"UNSORTED_SEGMENT_MIN",  3, Unquantized, importUnsortedSegments<Min>, segmentLimits},
    {"UNSORTED_SEGMENT_PROD", 3, Unquantized, importUnsortedSegments<Mul>, segmentLimits},
    {"UNSORTED_SEGMENT_SUM",  3, Unquantized, importUnsortedSegments<Add>, segmentLimits},
};
// clang-format on

} // namespace

const Family indexingFamily{"Indexing", operators};

} // namespace tenon::tflite
