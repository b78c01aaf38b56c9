// Separates bytes from their zero points, and gives them the type that an instruction takes.
#include "compiler/transforms/narrow/ByteOperands.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/Moves.h"

namespace tenon::narrow {
namespace {

using enum Function;
using enum ElementType;

/// Padding is stored as the zero point, which must therefore be one of the bytes' values.
bool canHold(ElementType type, Value zeroPoint) {
  if (std::optional<double> number = getNumber(zeroPoint))
    return type == U8 ? llvm::isUInt<8>(int64_t(*number)) : llvm::isInt<8>(int64_t(*number));
  Value source = getMapInput(stripViews(zeroPoint), Cast);
  return source && elementTypeOf(source) == type;
}

/// The extents of [matrices, depth, columns].
std::array<int64_t, 3> getMatrixSizes(Operation *op, const HostTensor &weights) {
  int64_t depth = product(getReductionExtents(op)).getConstantTerm();
  int64_t columns = weights.getShape().back();
  return {weights.getElementCount() / depth / columns, depth, columns};
}

} // namespace

Value ByteOperands::flip(Value bytes) {
  if (Value known = flipped.lookup(bytes))
    return known;
  BesideProducer beside(graph, bytes);
  auto toggle = [&](Value x) {
    bool isSigned = elementTypeOf(x) == I8;
    return graph.cast(graph.map(Xor, {x, isSigned ? -128.0 : 128.0}), isSigned ? U8 : I8);
  };
  auto uses = llvm::to_vector(llvm::make_pointer_range(bytes.getUses()));
  Value other = toggle(bytes);
  // If the other users read the flipped form too, it is the only one that has to be stored.
  if (bytes.getDefiningOp<MapOp>()) {
    Value again = toggle(other);
    for (mlir::OpOperand *use : uses)
      use->set(again);
    flipped[again] = other;
  }
  return flipped[bytes] = other;
}

std::optional<ByteOperand> ByteOperands::find(Operation *op, unsigned position,
                                              std::optional<ElementType> type) {
  Moves moves(op->getOperand(position));
  std::optional<Centered> source = matchCentered(moves.getSource());
  if (!source)
    return std::nullopt;
  Value bytes = source->bytes, zeroPoint;
  ElementType own = elementTypeOf(bytes);
  if (source->zeroPoint) {
    zeroPoint = moves.factorOut(graph, source->zeroPoint, op, position);
    if (!zeroPoint || (moves.hasPad() && !canHold(own, source->zeroPoint)))
      return std::nullopt;
  }
  if (type == I16) {
    BesideProducer beside(graph, bytes);
    bytes = graph.cast(bytes, I16);
  } else if (type && type != own) {
    bytes = flip(bytes);
    zeroPoint = graph.add(zeroPoint ? zeroPoint : graph.scalar(I32, 0), own == I8 ? 128 : -128);
  }
  if (zeroPoint && getNumber(zeroPoint) == 0)
    zeroPoint = {};
  return ByteOperand{moves.apply(graph, bytes, zeroPoint), zeroPoint};
}

std::optional<ByteOperands::Weights> ByteOperands::findWeights(Operation *op) {
  std::optional<ByteOperand> operand = find(op, 1);
  if (!operand)
    return std::nullopt;
  Value matrix = getSharedMatrix(op, operand->tensor);
  std::optional<HostTensor> bytes = readWeight(matrix);
  if (!bytes)
    return std::nullopt;
  bool isSigned = bytes->getElementType() == I8;
  if (isSigned && !operand->zeroPoint)
    return Weights{*bytes, {}};

  // Where the zero points are known and one for each column at most, try the differences.
  int64_t columns = bytes->getShape().back(), count = bytes->getElementCount();
  Value zeroPoint = operand->zeroPoint ? operand->zeroPoint : graph.scalar(I32, 0);
  std::optional<HostTensor> zeroPoints = KnownValues().getConstant(zeroPoint);
  HostTensor shifted(I8, bytes->getShape());
  auto shift = [&](ArrayRef<int32_t> amounts) {
    bool fits = true;
    for (int64_t row = 0; row < count; row += columns)
      for (int64_t column = 0; column < columns; ++column) {
        int64_t value = isSigned ? int64_t(bytes->getData<int8_t>()[row + column])
                                 : int64_t(bytes->getData<uint8_t>()[row + column]);
        value -= amounts[amounts.size() == 1 ? 0 : column];
        shifted.getMutableData<int8_t>()[row + column] = int8_t(value);
        fits &= llvm::isInt<8>(value);
      }
    return fits;
  };
  if (zeroPoints && (rankOf(zeroPoint) == 0 || product(shapeOf(zeroPoint).drop_back()) == 1) &&
      shift({zeroPoints->getData<int32_t>(), size_t(zeroPoints->getElementCount())}))
    return Weights{shifted, {}};
  int32_t amount = isSigned ? 0 : 128;
  shift(amount);
  return Weights{shifted, graph.sub(zeroPoint, amount)};
}

HostTensor sumColumns(Operation *op, const HostTensor &weights) {
  auto [matrices, depth, columns] = getMatrixSizes(op, weights);
  SmallVector<int64_t> shape(weights.getShape());
  std::fill(isa<MatMulOp>(op) ? shape.end() - 2 : shape.begin(), shape.end() - 1, 1);
  HostTensor sums(I32, shape);
  const auto *next = weights.getData<int8_t>();
  for (int64_t row : llvm::seq(matrices * depth)) {
    uint32_t *totals = sums.getMutableData<uint32_t>() + row / depth * columns;
    for (int64_t column = 0; column < columns; ++column)
      totals[column] += uint32_t(int32_t(*next++));
  }
  return sums;
}

} // namespace tenon::narrow
