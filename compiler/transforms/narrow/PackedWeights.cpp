// A matmul becomes a contraction whose tiles unpack codes in registers. A gather picks bytes out of
// the same panels, and dequantizes only those.
#include "compiler/transforms/narrow/PackedWeights.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Contract.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/narrow/BlockMatrix.h"

namespace tenon::narrow {
namespace {

using enum Function;
using enum ElementType;

/// The products of a longer block of bytes might not be exact in f32.
constexpr int64_t maxIntegerBlock = 512;

std::optional<PackedMatrix> pack(GraphBuilder &graph, Operation *op, Value matrix) {
  std::optional<BlockMatrix> parts = BlockMatrix::match(graph, matrix);
  if (!parts)
    return std::nullopt;
  std::optional<PackedMatrix> packed =
      isOnGpu(op) ? std::nullopt : parts->pack(graph, parts->getBlock() ? 8 : 4);
  if (!packed && parts->getBlock() && isa<MatMulOp>(op))
    remark(op, "its weights are dequantized: their scales differ along the depth, which only a "
               "CPU takes, for constants in blocks of 16 or more");
  return packed;
}

Value makeConstant(GraphBuilder &graph, const std::optional<HostTensor> &tensor) {
  return tensor ? graph.constant(*tensor) : Value();
}

/// If `lhs` is bytes with a scale for each block that every CPU can multiply as they are, makes it
/// those, and gives their scales and sums.
SmallVector<Value> takeBytes(GraphBuilder &graph, Operation *op, Value &lhs,
                             EncodingAttr encoding) {
  int64_t block = encoding.getBlock();
  Value bytes = skipWidening(graph, getViewedInput(graph, lhs, Mul));
  if (!bytes || elementTypeOf(bytes) != I8 || elementTypeOf(lhs) != F32 || block > maxIntegerBlock)
    return {};
  Value scales = getViewedInput(graph, lhs, Mul, 1);
  if (findBlockLength(scales) % block != 0)
    return {};
  for (CpuAttr cpu : getTarget(op).getCpus())
    if (llvm::none_of(cpu.getKernels().getAsRange<MicroKernelAttr>(), [&](MicroKernelAttr kernel) {
          return multipliesCodes(kernel, encoding.getBits());
        })) {
      remark(op, "its bytes are multiplied as floats, since a CPU has no dot products for them");
      return {};
    }
  lhs = bytes;
  Value sums = graph.reduce(Add, graph.convert(cutIntoBlocks(graph, bytes, block), I32), -1);
  return {graph.sliceAxis(scales, -1, 0, graph.extent(sums, -2), block), graph.squeeze(sums, -1)};
}

} // namespace

Value viewSharedMatrix(GraphBuilder &graph, MatMulOp op) {
  Value matrix = getSharedMatrix(op, op.getRhs());
  ShapeRef shape = shapeOf(matrix);
  if (!getStaticShape(shape) || product(shape.drop_back(2)) != 1 || product(shape) == 0)
    return {};
  return graph.transpose(graph.reshape(matrix, shape.take_back(2)), {1, 0});
}

Value findRowIndices(GraphBuilder &graph, GatherOp op) {
  ShapeRef table = shapeOf(op.getInput());
  if (op.getAxes() != ArrayRef<int64_t>{-1, rankOf(op) - 1} || rankOf(op) == 0 ||
      rankOf(op) + 3 > maxInternalRank || !getStaticShape(table) || product(table) == 0 ||
      shapeOf(op).back() != table[1] || findBlockLength(op.getIndices()[0]) != 0)
    return {};
  return pick(graph, op.getIndices()[0], rankOf(op) - 1, 0);
}

Value multiplyPacked(GraphBuilder &graph, MatMulOp op) {
  Value matrix = viewSharedMatrix(graph, op);
  std::optional<PackedMatrix> packed = matrix ? pack(graph, op, matrix) : std::nullopt;
  if (!packed)
    return {};
  Value lhs = widen(graph, op.getLhs());
  SmallVector<Value> rows =
      packed->table ? SmallVector<Value>() : takeBytes(graph, op, lhs, packed->encoding);
  Expr depth = packed->scales.getShape()[1] * packed->encoding.getBlock();
  lhs = padAxis(graph, lhs, -1, 0, depth - graph.extent(lhs, -1));
  Value codes = graph.constant(packed->codes), scales = graph.constant(packed->scales);
  Value zeroPoints = makeConstant(graph, packed->zeroPoints);
  Value table = makeConstant(graph, packed->table);
  Value sums =
      ContractOp::create(graph.getOpBuilder(), op.getLoc(), typeOf(op).withElementType(F32), lhs,
                         codes, scales, zeroPoints, table, rows, ValueRange(), depth,
                         packed->encoding, Axes(), Axes(), 1, StorageAttr(), mlir::ArrayAttr());
  return graph.convert(sums, elementTypeOf(op));
}

Value gatherPacked(GraphBuilder &graph, GatherOp op) {
  Value rows =
      isFloat(elementTypeOf(op)) && !isa_and_present<ConstantOp>(op.getInput().getDefiningOp())
          ? findRowIndices(graph, op)
          : Value();
  std::optional<PackedMatrix> packed = rows ? pack(graph, op, op.getInput()) : std::nullopt;
  if (!packed || packed->table)
    return {};
  EncodingAttr encoding = packed->encoding;
  Expr count = shapeOf(op.getInput())[0];
  int64_t rank = rankOf(rows), bits = encoding.getBits();
  Value row = graph.convert(rows, I64), last = graph.dim(count - 1);
  row = graph.select(graph.map(Lt, {row, 0}), graph.add(row, graph.dim(count)), row);
  row = graph.map(Min, {graph.map(Max, {row, 0}), last});
  SmallVector<Value> place{graph.div(row, PackedMatrix::panel),
                           graph.map(Rem, {row, PackedMatrix::panel})};

  // Panels have [panels, steps, panel, rest...], and a row of them [steps, rest...].
  auto lookUp = [&](Value panels) {
    Shape shape(shapeOf(rows)), whole(shapeOf(panels));
    shape.push_back(whole[1]);
    SmallVector<int64_t> axes{-1, -1, rank, -1};
    if (whole.size() > 3) {
      shape.push_back(whole[3]);
      axes.push_back(rank + 1);
    }
    // An axis that takes no room checks the model's own index.
    whole.insert(whole.begin(), count);
    auto indices = llvm::map_to_vector(ArrayRef{rows, place[0], place[1]}, [&](Value index) {
      return graph.unsqueeze(index, axisRange(rank, std::ssize(shape)));
    });
    return graph.gather(graph.broadcast(panels, whole), indices, axes, shape);
  };
  auto lookUpEachBlock = [&](const HostTensor &panels) {
    return graph.unsqueeze(graph.convert(lookUp(graph.constant(panels)), F32), -1);
  };
  Value bytes =
      graph.convert(lookUp(graph.squeeze(graph.constant(packed->codes), int64_t{0})), I32);
  Value shifts = graph.convert(graph.mul(positionsAlong(graph, 8 / bits, 0, 2), double(bits)), I32);
  Value codes = graph.map(
      And, {graph.map(Shr, {graph.unsqueeze(bytes, -2), shifts}), double((1 << bits) - 1)});
  codes = reshapeAxes(graph, graph.convert(codes, F32), rank, 3,
                      {packed->scales.getShape()[1], encoding.getBlock()});
  codes = packed->zeroPoints ? graph.sub(codes, lookUpEachBlock(*packed->zeroPoints))
                             : graph.sub(codes, double(encoding.getZero()));
  Value values =
      joinBlocks(graph, graph.mul(codes, lookUpEachBlock(packed->scales)), shapeOf(op).back());
  return graph.convert(values, elementTypeOf(op));
}

} // namespace tenon::narrow
