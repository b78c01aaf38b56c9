// Reads the parts of a quantized weight where they lie, through their views, and packs them.
#include "compiler/transforms/narrow/BlockMatrix.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/narrow/Moves.h"

#include "llvm/Support/Parallel.h"

#include <cmath>
#include <numeric>

namespace tenon::narrow {
namespace {

using enum Function;
using enum ElementType;

constexpr int64_t panel = PackedMatrix::panel;
/// With shorter blocks, the scales would be as much work as the weights.
constexpr int64_t minBlock = 16;

/// A constant matrix, at any strides.
struct Grid {
  HostTensor source;
  int64_t offset, columnStride, depthStride;

  int64_t locate(int64_t column, int64_t step) const {
    return offset + column * columnStride + step * depthStride;
  }
};

/// Every `stride`th element of each row of `matrix`.
std::optional<Grid> readGrid(GraphBuilder &graph, Value matrix, int64_t stride) {
  Expr count = ceilDiv(shapeOf(matrix)[1], stride);
  matrix = graph.sliceAxis(matrix, 1, 0, count, stride);
  Element element = resolveViews({matrix, makeIndices(shapeOf(matrix))});
  std::optional<Layout> layout = Layout::fromAddress(
      dot(element.index, rowMajorStrides(shapeOf(element.tensor))), shapeOf(matrix));
  if (!layout || !getStaticShape({layout->offset, layout->strides[0], layout->strides[1]}))
    std::tie(element.tensor, layout) = std::pair(matrix, Layout{0, {count, 1}});
  std::optional<HostTensor> source = KnownValues().getConstant(element.tensor);
  if (!source)
    return std::nullopt;
  return Grid{*source, layout->offset.getConstantTerm(), layout->strides[0].getConstantTerm(),
              layout->strides[1].getConstantTerm()};
}

/// The least and the greatest.
std::pair<int64_t, int64_t> findRange(const HostTensor &bytes) {
  auto scan = [&]<typename T>(T low, T high) -> std::pair<int64_t, int64_t> {
    for (T value : ArrayRef(bytes.getData<T>(), bytes.getElementCount())) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    return {low, high};
  };
  return bytes.getElementType() == I8 ? scan(int8_t{INT8_MAX}, int8_t{INT8_MIN})
                                      : scan(uint8_t{UINT8_MAX}, uint8_t{0});
}

/// `grid` less `shift` as [panels, blocks, panel], in the first of `types` that holds it exactly,
/// or else in f32.
HostTensor packParameters(const Grid &grid, int64_t columns, int64_t blocks, int64_t shift,
                          ArrayRef<ElementType> types) {
  ElementType type = types.empty() ? F32 : types[0];
  HostTensor packed(type, {llvm::divideCeilSigned(columns, panel), blocks, panel});
  for (int64_t column : llvm::seq(columns))
    for (int64_t block : llvm::seq(blocks)) {
      int64_t position = (column / panel * blocks + block) * panel + column % panel;
      if (int64_t size = getByteSize(type); type == grid.source.getElementType() && shift == 0) {
        std::copy_n(grid.source.getData() + grid.locate(column, block) * size, size,
                    packed.getMutableData() + position * size);
        continue;
      }
      double value = grid.source.getDouble(grid.locate(column, block)) - double(shift);
      packed.set(position, value);
      if (!types.empty() && packed.getDouble(position) != value)
        return packParameters(grid, columns, blocks, shift, types.drop_front());
    }
  return packed;
}

/// The one whole number that all of `tensor` is.
std::optional<int64_t> findCommonInteger(const HostTensor &tensor) {
  int64_t first = tensor.getInteger(0);
  bool isCommon = llvm::all_of(llvm::seq(tensor.getElementCount()), [&](int64_t position) {
    return tensor.getDouble(position) == double(first);
  });
  return isCommon && llvm::isInt<16>(first) ? std::optional(first) : std::nullopt;
}

HostTensor packCodes(const Grid &grid, int64_t columns, int64_t depth, int64_t lowest,
                     EncodingAttr encoding) {
  int64_t bits = encoding.getBits(), stored = encoding.getStoredDepth();
  int64_t panels = llvm::divideCeilSigned(columns, panel);
  auto lanes = int64_t(llvm::alignTo(depth, encoding.getBlock())) / stored;
  HostTensor packed(U8, {1, panels, lanes, panel, 4});
  const auto *from = grid.source.getData<uint8_t>();
  llvm::parallelFor(0, panels, [&](size_t number) {
    int64_t first = int64_t(number) * panel, width = std::min(panel, columns - first);
    for (int64_t step : llvm::seq(depth)) {
      uint8_t *to = packed.getMutableData<uint8_t>() +
                    (int64_t(number) * lanes + step / stored) * panel * 4 + step % 4;
      int64_t shift = step % stored / 4 * bits;
      for (int64_t column : llvm::seq(width))
        to[4 * column] |= uint8_t(from[grid.locate(first + column, step)] - lowest) << shift;
    }
  });
  return packed;
}

} // namespace

Value getViewedInput(GraphBuilder &graph, Value value, Function function, unsigned position) {
  if (!value)
    return {};
  Moves moves(value);
  Value input = getMapInput(moves.getSource(), function, position);
  return input && !moves.hasPad() ? moves.apply(graph, input) : Value();
}

Value skipWidening(GraphBuilder &graph, Value value) {
  while (Value input = value ? getMapInput(stripViews(value), Cast) : Value()) {
    ElementType from = elementTypeOf(input), to = elementTypeOf(value);
    bool isExact = isByte(from) ? llvm::is_contained({I32, I64, F32}, to)
                                : isFloat(from) && getComputeType(from) == to;
    if (!isExact)
      break;
    value = getViewedInput(graph, value, Cast);
  }
  return value;
}

int64_t findBlockLength(Value value) {
  Shape index = makeIndices(shapeOf(value));
  auto locate = [&](const Expr &step) {
    index.back() = step;
    return resolveViews({value, index}).index;
  };
  unsigned outer = rankOf(value) - 1, inner = outer + 1;
  int64_t length = shapeOf(value).back().getConstantTerm();
  if (!(getIndexMask(locate(Expr::index(inner, length))) >> inner & 1))
    return 0;
  auto steps = llvm::seq(length);
  int64_t block =
      *std::partition_point(steps.begin(), steps.end() - 1,
                            [&, first = locate(0)](int64_t step) { return locate(step) == first; });
  Expr number = Expr::index(outer, llvm::divideCeilSigned(length, block));
  return getIndexMask(locate(number * block + Expr::index(inner, block))) >> inner & 1 ? 1 : block;
}

std::optional<BlockMatrix> BlockMatrix::match(GraphBuilder &graph, Value matrix) {
  // Like any other f16 or bf16 that is not stored, these need not be rounded.
  if (Value wide = elementTypeOf(matrix) != F32 ? getViewedInput(graph, matrix, Cast) : Value())
    matrix = wide;
  Value factor = getViewedInput(graph, matrix, Mul);
  if (!factor || elementTypeOf(factor) != F32 || !getStaticShape(shapeOf(matrix)))
    return std::nullopt;
  BlockMatrix parts;
  parts.scales = skipWidening(graph, getViewedInput(graph, matrix, Mul, 1));
  if (auto gather = stripViews(factor).getDefiningOp<GatherOp>()) {
    if (gather.getAxes() != ArrayRef<int64_t>(-1))
      return std::nullopt;
    parts.table = gather.getInput();
    factor = Moves(factor).apply(graph, gather.getIndices()[0]);
  } else {
    if (Value whole = getViewedInput(graph, factor, Cast); whole && elementTypeOf(whole) == I32)
      factor = whole;
    parts.zeroPoints = skipWidening(graph, getViewedInput(graph, factor, Sub, 1));
    if (parts.zeroPoints) {
      if (elementTypeOf(factor) == I32 && !isByte(elementTypeOf(parts.zeroPoints)) &&
          std::abs(matchNumber(parts.zeroPoints).value_or(INFINITY)) > UINT8_MAX)
        return std::nullopt;
      factor = getViewedInput(graph, factor, Sub);
    }
  }
  parts.codes = skipWidening(graph, factor);
  if (!isByte(elementTypeOf(parts.codes)))
    return std::nullopt;
  parts.block = std::gcd(findBlockLength(parts.scales),
                         parts.zeroPoints ? findBlockLength(parts.zeroPoints) : 0);
  return parts;
}

std::optional<PackedMatrix> BlockMatrix::pack(GraphBuilder &graph, int64_t maxBits) const {
  int64_t columns = shapeOf(codes)[0].getConstantTerm(),
          depth = shapeOf(codes)[1].getConstantTerm();
  int64_t length = block ? block : int64_t(llvm::alignTo(depth, minBlock));
  int64_t blocks = llvm::divideCeilSigned(depth, length);
  std::optional<Grid> bytes = length >= minBlock ? readGrid(graph, codes, 1) : std::nullopt;
  if (!bytes)
    return std::nullopt;

  PackedMatrix packed;
  auto [lowest, highest] = findRange(bytes->source);
  if (table) {
    std::optional<HostTensor> values = KnownValues().getConstant(table);
    if (!values || values->getElementCount() != 16 || lowest < 0 || highest > 15)
      return std::nullopt;
    std::tie(packed.table, lowest, highest) = std::tuple(values, 0, 15);
  }
  int64_t bits = 2;
  while (bits <= maxBits && ((highest - lowest) >> bits || length % (32 / bits) != 0))
    bits *= 2;
  std::optional<Grid> factors = readGrid(graph, scales, length);
  std::optional<Grid> zeros = zeroPoints ? readGrid(graph, zeroPoints, length) : std::nullopt;
  if (bits > (table ? 4 : maxBits) || !factors || (zeroPoints && !zeros))
    return std::nullopt;

  // Codes that start at 0 where they can leave their zero points as the model has them.
  if (lowest > 0 && highest >> bits == 0)
    lowest = 0;
  std::optional<int64_t> zero = zeros ? findCommonInteger(zeros->source) : 0;
  if (!zero || std::abs(*zero - lowest) > UINT8_MAX) {
    packed.zeroPoints = packParameters(*zeros, columns, blocks, lowest, {U8, BF16, F16});
    zero = lowest;
  }
  packed.encoding =
      EncodingAttr::get(codes.getContext(), panel, 4, length, 0, bits, *zero - lowest);
  packed.scales = packParameters(*factors, columns, blocks, 0, {BF16, F16});
  packed.codes = packCodes(*bytes, columns, depth, lowest, packed.encoding);
  return packed;
}

std::optional<PackedMatrix> Packer::pack(GraphBuilder &graph, const BlockMatrix &matrix) {
  bool takesBytes =
      matrix.getBlock() || isOnGpu(graph.getOpBuilder().getInsertionBlock()->getParentOp());
  auto packAnew = [&] { return matrix.pack(graph, takesBytes ? 8 : 4); };
  std::vector<Source> sources;
  for (Value part : {matrix.codes, matrix.scales, matrix.zeroPoints, matrix.table}) {
    Source &source = sources.emplace_back();
    if (!part)
      continue;
    auto [tensor, index] = resolveViews({part, makeIndices(shapeOf(part))});
    auto constant = tensor.getDefiningOp<ConstantOp>();
    if (!constant)
      return packAnew();
    source = {constant.getValue(), Shape(shapeOf(part)), index};
  }
  auto &entries = packed[sources[0].elements];
  for (const auto &[known, result] : entries)
    if (known == sources)
      return result;
  return entries.emplace_back(sources, packAnew()).second;
}

} // namespace tenon::narrow
