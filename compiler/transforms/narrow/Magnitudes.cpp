// Bounds from types, constants and depths, carried forwards through maps.
#include "compiler/transforms/narrow/Magnitudes.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon::narrow {

using enum Function;

/// `magnitude`, unless the type of `value` says more, or cannot hold it.
static double limit(Value value, double magnitude) {
  ElementType type = elementTypeOf(value);
  if (isInteger(type))
    return std::fmin(magnitude, std::ldexp(1, 8 * int(getByteSize(type)) - isSigned(type)));
  return type == ElementType::F32 && magnitude < 0x1p100 ? magnitude : INFINITY;
}

Magnitudes::Magnitudes(FuncOp function) {
  for (Operation *op : listOps(function))
    if (auto map = dyn_cast<MapOp>(op);
        map && llvm::is_contained({ElementType::I32, ElementType::F32}, elementTypeOf(map))) {
      double magnitude = limit(map, boundMap(map));
      known[map] = magnitude;
    }
}

double Magnitudes::operator()(Value value) const {
  value = stripViews(value);
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (getByteSize(elementTypeOf(value)) != 4)
    return limit(value, INFINITY);
  if (std::optional<HostTensor> table = readWeight(value)) {
    double most = 0;
    for (int64_t position : llvm::seq(table->getElementCount())) {
      double number = table->getDouble(position);
      most = std::isnan(number) ? INFINITY : std::max(most, std::abs(number));
    }
    return most;
  }
  Operation *op = value.getDefiningOp();
  if (!llvm::isa_and_present<ConvOp, MatMulOp>(op) || elementTypeOf(value) != ElementType::I32)
    return limit(value, INFINITY);
  auto depth = double(product(getReductionExtents(op)).getConstant().value_or(INT32_MAX));
  return limit(value,
               depth * limit(op->getOperand(0), INFINITY) * limit(op->getOperand(1), INFINITY));
}

double Magnitudes::boundMap(MapOp map) const {
  auto of = [&](unsigned position) { return (*this)(map.getInputs()[position]); };
  auto getNumber = [&] { return matchNumber(map.getInputs()[1]).value_or(0); };
  switch (map.getFunction()) {
  case Cast:
    return of(0);
  case Add:
  case Sub:
    return of(0) + of(1);
  case Mul:
    return of(0) * of(1);
  case Div:
    return of(0) / std::abs(getNumber());
  case Min:
  case Max:
    return std::max(of(0), of(1));
  case And:
    return 2 * std::max(of(0), of(1));
  case Shl:
    return std::ldexp(of(0), int(std::min(of(1), 32.0)));
  case Shr:
    return std::ceil(std::ldexp(of(0), -int(std::clamp(getNumber(), 0.0, 31.0))));
  case Round:
  case MulFixed:
    return of(0) + 1;
  default:
    return INFINITY;
  }
}

} // namespace tenon::narrow
