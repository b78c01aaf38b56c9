// The rounded high half of a doubled product, with which quantized models rescale their sums.
#include "compiler/codegen/math/Math.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon::scalar {
namespace {

namespace vector = mlir::vector;

/// x86 multiplies the even lanes of a vector into 64 bits where they lie, so two such products and
/// a blend take no shuffles across lanes.
Lanes multiplyEvenAndOdd(Lanes x, Lanes y, mlir::VectorType type) {
  mlir::ImplicitLocOpBuilder &builder = *x.builder;
  int64_t count = type.getNumElements();
  auto pairs = mlir::VectorType::get(count / 2, builder.getI64Type());
  auto multiply = [&](int64_t parity) {
    llvm::SmallVector<int64_t> picks;
    for (int64_t lane : llvm::seq(count))
      picks.push_back(lane - lane % 2 + parity);
    auto widen = [&](Lanes factor) {
      mlir::Value moved =
          parity == 0 ? factor.value
                      : vector::ShuffleOp::create(builder, factor.value, factor.value, picks);
      return (x.emit<vector::BitCastOp>(pairs, moved) << 32) >> 32;
    };
    Lanes left = widen(x);
    return left * widen(y) + (int64_t(1) << 30);
  };
  Lanes even = x.emit<vector::BitCastOp>(type, (multiply(0).asUnsigned() >> 31).value);
  Lanes odd = x.emit<vector::BitCastOp>(type, (multiply(1) << 1).value);
  llvm::SmallVector<int64_t> picks;
  for (int64_t lane : llvm::seq(count))
    picks.push_back(lane + lane % 2 * count);
  return x.with(vector::ShuffleOp::create(builder, even.value, odd.value, picks));
}

} // namespace

Lanes multiplyFixed(Lanes x, Lanes y) {
  unsigned width = x.getWidth();
  if (auto type = llvm::dyn_cast<mlir::VectorType>(x.value.getType());
      type && type.getNumElements() % 4 == 0 && width == 32 && !x.isUnsigned &&
      x.target->triple.isX86())
    return multiplyEvenAndOdd(x, y, type);
  Lanes left = x.toInteger(2 * width, x.isUnsigned);
  Lanes exact = left * y.toInteger(2 * width, x.isUnsigned);
  return ((exact + (int64_t(1) << (width - 2))) >> (width - 1)).toInteger(width, x.isUnsigned);
}

} // namespace tenon::scalar
