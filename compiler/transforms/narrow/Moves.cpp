// Matching and rebuilding the operands of contractions.
#include "compiler/transforms/narrow/Moves.h"

#include "compiler/dialect/IndexMaps.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/transforms/Rewriting.h"

namespace tenon::narrow {

using enum Function;

Value getMapInput(Value value, Function function, unsigned position) {
  MapOp map = matchMap(value, function);
  return map ? map.getInputs()[position] : Value();
}

std::optional<double> getNumber(Value value) {
  value = stripViews(value);
  std::optional<HostTensor> tensor =
      typeOf(value).getElementCount() == 1 ? KnownValues().getConstant(value) : std::nullopt;
  return tensor ? std::optional(tensor->getDouble(0)) : std::nullopt;
}

Moves::Moves(Value result) : source(result) {
  while (Operation *op = source.getDefiningOp()) {
    if (auto pad = dyn_cast<PadOp>(op); pad ? getNumber(pad.getFill()) != 0 : !isa<View>(op))
      break;
    ops.push_back(op);
    source = op->getOperand(0);
  }
}

bool Moves::hasPad() const { return llvm::any_of(ops, llvm::IsaPred<PadOp>); }

Value Moves::apply(GraphBuilder &graph, Value tensor, Value fill) const {
  ElementType type = elementTypeOf(tensor);
  for (Operation *op : llvm::reverse(ops)) {
    SmallVector<Value> operands{tensor};
    if (isa<PadOp>(op))
      operands.push_back(fill ? graph.reshape(graph.convert(fill, type), {})
                              : graph.scalar(type, 0));
    tensor = cloneWith(graph.getOpBuilder(), op, operands, shapeOf(op->getResult(0)), type)
                 ->getResult(0);
  }
  return tensor;
}

Value Moves::factorOut(GraphBuilder &graph, Value parameter, Operation *contraction,
                       unsigned position) const {
  int64_t rank = rankOf(contraction->getResult(0));
  if (Value single = stripViews(parameter); typeOf(single).getElementCount() == 1)
    return graph.reshape(single, Shape(rank, 1));
  if (hasPad())
    return {};

  parameter = apply(graph, parameter);
  Shape shape(shapeOf(parameter));
  uint64_t varying = 0;
  for (const Expr &coordinate : resolveViews({parameter, makeIndices(shape)}).index)
    varying |= coordinate.getIndexMask();
  for (int64_t axis : llvm::seq(rank)) {
    bool isSummed = isa<MatMulOp>(contraction) ? axis == rank - 1 - position
                                               : axis != (position == 0 ? 0 : rank - 1);
    if (!(varying >> axis & 1))
      shape[axis] = 1;
    else if (isSummed)
      return {};
  }
  return graph.slice(parameter, Shape(rank, 0), SmallVector<int64_t>(rank, 1), shape);
}

std::optional<Centered> matchCentered(Value value) {
  if (elementTypeOf(value) == ElementType::F32)
    value = getMapInput(value, Cast);
  if (!value)
    return std::nullopt;
  if (isByte(elementTypeOf(value)))
    return Centered{value, {}};
  if (elementTypeOf(value) != ElementType::I32)
    return std::nullopt;
  Value zeroPoint = getMapInput(value, Sub, 1);
  Value bytes = getMapInput(zeroPoint ? getMapInput(value, Sub) : value, Cast);
  if (!bytes || !isByte(elementTypeOf(bytes)))
    return std::nullopt;
  return Centered{bytes, zeroPoint};
}

bool isEmptyContraction(Operation *op) {
  return llvm::any_of(op->getOperands(),
                      [](Value operand) { return typeOf(operand).getElementCount() == 0; });
}

} // namespace tenon::narrow
