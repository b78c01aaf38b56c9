// A matmul becomes a contraction whose tiles unpack codes in registers. A gather picks bytes out of
// the same panels, and dequantizes only those.
#include "compiler/transforms/narrow/PackedWeights.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Contract.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/SharedPanels.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/Moves.h"

namespace tenon::narrow {
namespace {

using enum Function;
using enum ElementType;

/// The products of a longer block of bytes might not be exact in f32.
constexpr int64_t maxIntegerBlock = 512;

std::optional<PackedMatrix> pack(GraphBuilder &graph, Packer &packer, Operation *op, Value matrix) {
  std::optional<BlockMatrix> parts = BlockMatrix::match(graph, matrix);
  if (!parts)
    return std::nullopt;
  auto refuse = [&](StringRef reason) {
    if (parts->getBlock() && isa<MatMulOp>(op))
      remark(op, ("its weights are dequantized: " + reason).str());
    return std::nullopt;
  };
  if (isOnGpu(op) && findFunction(op->getParentOfType<ModuleOp>(), Role::Backward))
    return refuse("on a GPU, a gradient cannot share packed ones");
  std::optional<PackedMatrix> packed = packer.pack(graph, *parts);
  if (!packed)
    return refuse("their scales differ along the depth, which takes constants in blocks of 16 or "
                  "more");
  return packed;
}

/// The parts of `matrix` along `axis` whose codes a GPU can bind; none if it can bind all of them.
SmallVector<Value> cutForBindings(GraphBuilder &graph, Operation *op, const PackedMatrix &packed,
                                  Value matrix, int64_t axis) {
  int64_t bytes = std::ssize(packed.codes.getBytes());
  int64_t limit = isOnGpu(op) ? getTarget(op).getGpu().getBindingBytes() : bytes;
  if (bytes <= limit)
    return {};
  // A block is never cut, unless it is a whole column.
  int64_t extent = shapeOf(matrix)[axis].getConstantTerm(), block = packed.encoding.getBlock();
  int64_t unit = axis == 1 && block < extent ? block : PackedMatrix::panel;
  int64_t units = llvm::divideCeilSigned(extent, unit), most = limit / (bytes / units);
  if (most == 0)
    return {};
  int64_t step = llvm::divideCeilSigned(units, llvm::divideCeilSigned(units, most)) * unit;
  SmallVector<Value> parts;
  for (int64_t start = 0; start < extent; start += step)
    parts.push_back(graph.sliceAxis(matrix, axis, start, std::min(step, extent - start)));
  return parts;
}

/// The concat along the last axis of what `use` gives for each part; null if any is.
Value joinParts(GraphBuilder &graph, ArrayRef<Value> parts, llvm::function_ref<Value(Value)> use) {
  SmallVector<Value> results = llvm::map_to_vector(parts, use);
  return llvm::is_contained(results, Value()) ? Value() : graph.concat(results, -1);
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
  if (!bytes || elementTypeOf(bytes) != I8 || elementTypeOf(lhs) != F32 ||
      block > maxIntegerBlock || isOnGpu(op))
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

/// Some columns of a packed matrix as floats, [columns, depth]. The first starts a panel, and the
/// steps of depth are those of whole blocks.
Value unpack(GraphBuilder &graph, Value lanes, Value scales, Value zeroPoints, Value table,
             EncodingAttr encoding, ArrayRef<int64_t> starts, ArrayRef<int64_t> shape) {
  constexpr int64_t panel = PackedMatrix::panel;
  int64_t bits = encoding.getBits(), block = encoding.getBlock(), each = encoding.getStoredDepth();
  int64_t panels = llvm::divideCeilSigned(shape[0], panel), firstBlock = starts[1] / block;
  int64_t blocks = llvm::divideCeilSigned(starts[1] + shape[1], block) - firstBlock;
  // All are [panels, blocks, lanes, codes of a lane, panel].
  auto take = [&](Value whole, int64_t rows) {
    Value part = graph.slice(whole, {starts[0] / panel, firstBlock * rows, 0}, {1, 1, 1},
                             {panels, blocks * rows, panel});
    return graph.reshape(part, {panels, blocks, rows, 1, panel});
  };
  auto takeFloats = [&](Value whole) { return graph.convert(take(whole, 1), F32); };
  HostTensor shifts(I32, {each, 1});
  for (int64_t step : llvm::seq(each))
    shifts.getMutableData<int32_t>()[step] = int32_t(step % 4 * 8 + step / 4 * bits);
  Value codes = graph.map(Shr, {take(lanes, block / each), graph.constant(shifts)});
  codes = graph.map(And, {codes, double((1 << bits) - 1)});
  Value values = table        ? graph.gather(table, {codes}, {-1}, shapeOf(codes))
                 : zeroPoints ? graph.sub(graph.convert(codes, F32), takeFloats(zeroPoints))
                              : graph.sub(graph.convert(codes, F32), double(encoding.getZero()));
  values = graph.mul(values, takeFloats(scales));
  values =
      graph.reshape(graph.transpose(values, {0, 4, 1, 2, 3}), {panels * panel, blocks * block});
  return graph.slice(values, {0, starts[1] % block}, {1, 1}, toShape(shape));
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

/// `matrix` has some or all of the columns of `op`.
static Value multiplyColumns(GraphBuilder &graph, Packer &packer, MatMulOp op, Value matrix) {
  std::optional<PackedMatrix> packed = pack(graph, packer, op, matrix);
  if (!packed)
    return {};
  if (SmallVector<Value> parts = cutForBindings(graph, op, *packed, matrix, 0); parts.size() > 1)
    return joinParts(graph, parts,
                     [&](Value part) { return multiplyColumns(graph, packer, op, part); });
  Shape shape(shapeOf(op));
  shape.back() = shapeOf(matrix)[0];
  Value lhs = widen(graph, op.getLhs());
  SmallVector<Value> rows =
      packed->table ? SmallVector<Value>() : takeBytes(graph, op, lhs, packed->encoding);
  Expr depth = packed->scales.getShape()[1] * packed->encoding.getBlock();
  lhs = padAxis(graph, lhs, -1, 0, depth - graph.extent(lhs, -1));
  Value codes = graph.constant(packed->codes), scales = graph.constant(packed->scales);
  Value zeroPoints = makeConstant(graph, packed->zeroPoints);
  Value table = makeConstant(graph, packed->table);
  Value sums = ContractOp::create(
      graph.getOpBuilder(), op.getLoc(), typeOf(op).withShape(shape).withElementType(F32), lhs,
      codes, scales, zeroPoints, table, rows, ValueRange(), depth, packed->encoding, Axes(), Axes(),
      1, StorageAttr(), nullptr, mlir::ArrayAttr(), StreamAttr());
  return graph.convert(sums, elementTypeOf(op));
}

Value multiplyPacked(GraphBuilder &graph, Packer &packer, MatMulOp op) {
  Value matrix = viewSharedMatrix(graph, op);
  return matrix ? multiplyColumns(graph, packer, op, matrix) : Value();
}

Value multiplyUnpacked(GraphBuilder &graph, Packer &packer, MatMulOp op) {
  Value matrix = viewSharedMatrix(graph, op);
  std::optional<BlockMatrix> parts =
      matrix ? BlockMatrix::match(graph, graph.transpose(matrix, {1, 0})) : std::nullopt;
  std::optional<PackedMatrix> packed =
      parts && !isOnGpu(op) ? packer.pack(graph, *parts) : std::nullopt;
  if (!packed)
    return {};
  graph.getOpBuilder().setInsertionPointToStart(&op->getParentOfType<FuncOp>().front());
  // The same bytes as the forward pass has, with the four of a lane as one number.
  auto bytes = std::make_shared<HostTensor>(packed->codes);
  auto shield = [&](const HostTensor &tensor) { return copyDensely(graph.constant(tensor)); };
  Value lanes = shield(HostTensor(I32, bytes->getShape().slice(1, 3), bytes->getData(), bytes));
  Value scales = shield(packed->scales), table = makeConstant(graph, packed->table);
  Value zeroPoints = packed->zeroPoints ? shield(*packed->zeroPoints) : Value();
  graph.getOpBuilder().setInsertionPoint(op);
  ElementType type = elementTypeOf(op);
  auto wide = cast<MatMulOp>(cloneWith(graph.getOpBuilder(), op,
                                       {widen(graph, op.getLhs()), op.getRhs()}, shapeOf(op), F32));
  Value sums = multiplyInParts(graph, wide, [&](ArrayRef<int64_t> starts, ArrayRef<int64_t> shape) {
    return unpack(graph, lanes, scales, zeroPoints, table, packed->encoding, starts, shape);
  });
  return graph.convert(sums, type);
}

bool shieldCodes(GraphBuilder &graph, Packer &packer, MatMulOp op) {
  Value matrix = viewSharedMatrix(graph, op);
  std::optional<BlockMatrix> parts = matrix ? BlockMatrix::match(graph, matrix) : std::nullopt;
  if (!parts)
    return false;
  // Another product may have them too.
  if (stripViews(parts->getParts()[0]).getDefiningOp<CopyOp>())
    return true;
  if (!parts->getBlock() && !packer.pack(graph, *parts))
    return false;
  for (Value part : parts->getParts())
    if (part && getViewedConstant(part) && !getSplat(part)) {
      Value constant = stripViews(part), copy = copyDensely(constant);
      constant.replaceAllUsesExcept(copy, copy.getDefiningOp());
    }
  return true;
}

void unshieldCodes(FuncOp function) {
  function.walk([](CopyOp copy) {
    if (!copy.getInput().getDefiningOp<ConstantOp>())
      return;
    copy.replaceAllUsesWith(copy.getInput());
    copy.erase();
  });
}

/// `table` has some or all of the elements of each row that `op` picks from.
static Value gatherRows(GraphBuilder &graph, Packer &packer, GatherOp op, Value table, Value rows) {
  std::optional<PackedMatrix> packed = pack(graph, packer, op, table);
  if (!packed || packed->table)
    return {};
  if (SmallVector<Value> parts = cutForBindings(graph, op, *packed, table, 1); parts.size() > 1)
    return joinParts(graph, parts,
                     [&](Value part) { return gatherRows(graph, packer, op, part, rows); });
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
      joinBlocks(graph, graph.mul(codes, lookUpEachBlock(packed->scales)), shapeOf(table)[1]);
  return graph.convert(values, elementTypeOf(op));
}

Value gatherPacked(GraphBuilder &graph, Packer &packer, GatherOp op) {
  Value rows =
      isFloat(elementTypeOf(op)) && !isa_and_present<ConstantOp>(op.getInput().getDefiningOp())
          ? findRowIndices(graph, op)
          : Value();
  return rows ? gatherRows(graph, packer, op, op.getInput(), rows) : Value();
}

} // namespace tenon::narrow
