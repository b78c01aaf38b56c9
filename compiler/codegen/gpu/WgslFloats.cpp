// Arithmetic on the bits of f32, which gives IEEE 754's infinities and NaN on a device that has
// none. Comparisons are named for their MLIR predicates.
#include "compiler/codegen/gpu/WgslLibrary.h"

namespace tenon::gpu {

static constexpr llvm::StringLiteral functions[] = {
    "fn sub_f32(a: u32, b: u32) -> u32 { return add_f32(a, b ^ 0x80000000u); }",
    // A sum or a product that might overflow is computed at half its size.
    R"(fn add_f32(a: u32, b: u32) -> u32 {
  let x = a & 0x7fffffffu;
  let y = b & 0x7fffffffu;
  let top = max(x, y);
  let step = select(0u, 0x800000u, top >= 0x7f000000u);
  let sum = bitcast<u32>(bitcast<f32>(a - min(x, step)) + bitcast<f32>(b - min(y, step)));
  let usual = select(double_f32(sum, step), sum, (sum << 1u) == 0u);
  let special = select(select(b, a, x > y), 0x7fc00000u, (a ^ b) == 0x80000000u);
  return select(usual, special, top >= 0x7f800000u);
})",
    R"(fn mul_f32(a: u32, b: u32) -> u32 {
  let x = a & 0x7fffffffu;
  let y = b & 0x7fffffffu;
  let exponents = (x >> 23u) + (y >> 23u);
  let step = select(0u, 0x800000u, exponents == 381u);
  let usual = double_f32(bitcast<u32>(bitcast<f32>(a - step) * bitcast<f32>(b)), step);
  let top = max(x, y);
  let special = select(0x7f800000u | ((a ^ b) & 0x80000000u), 0x7fc00000u,
                       (top > 0x7f800000u) | (min(x, y) == 0u));
  return select(usual, special, (top >= 0x7f800000u) | (exponents > 381u));
})",
    R"(fn double_f32(a: u32, step: u32) -> u32 {
  return min(a + step, (a & 0x80000000u) | 0x7f800000u);
})",
    R"(fn div_f32(a: u32, b: u32) -> u32 {
  let x = a & 0x7fffffffu;
  let y = b & 0x7fffffffu;
  let top = max(x, y);
  let special = select(select(0u, 0x7f800000u, x > y) | ((a ^ b) & 0x80000000u), 0x7fc00000u,
                       (top > 0x7f800000u) | (x == y));
  return select(bitcast<u32>(bitcast<f32>(a) / bitcast<f32>(b)), special,
                (top >= 0x7f800000u) | (y == 0u));
})",
    R"(fn min_f32(a: u32, b: u32) -> u32 {
  return select(b, a, nan_f32(a) | ((rank_f32(a) < rank_f32(b)) & !nan_f32(b)));
})",
    R"(fn max_f32(a: u32, b: u32) -> u32 {
  return select(b, a, nan_f32(a) | ((rank_f32(a) > rank_f32(b)) & !nan_f32(b)));
})",
    R"(fn limit_f32(x: u32, usual: u32, low: u32, below: u32, high: u32, above: u32) -> u32 {
  let rank = rank_f32(x);
  let number = select(select(usual, below, rank <= rank_f32(low)), above, rank >= rank_f32(high));
  return select(number, x, nan_f32(x));
})",
    "fn une_f32(a: u32, b: u32) -> bool { return !oeq_f32(a, b); }",
    "fn oeq_f32(a: u32, b: u32) -> bool { return (rank_f32(a) == rank_f32(b)) & !nan_f32(a); }",
    R"(fn olt_f32(a: u32, b: u32) -> bool {
  return (rank_f32(a) < rank_f32(b)) & !(nan_f32(a) | nan_f32(b));
})",
    R"(fn ole_f32(a: u32, b: u32) -> bool {
  return (rank_f32(a) <= rank_f32(b)) & !(nan_f32(a) | nan_f32(b));
})",
    "fn rank_f32(a: u32) -> i32 { return i32(select(a, 0x80000000u - a, a >= 0x80000000u)); }",
    "fn nan_f32(a: u32) -> bool { return (a & 0x7fffffffu) > 0x7f800000u; }",
};

const llvm::ArrayRef<llvm::StringLiteral> floatFunctions = functions;

} // namespace tenon::gpu
