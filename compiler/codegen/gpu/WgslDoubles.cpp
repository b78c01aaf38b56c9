// IEEE 754 doubles in integer arithmetic, each a vec2u of its bits. Importers use them for the few
// numbers that must round exactly, such as the coordinates of a resize or a quantized layer's
// scale.
#include "compiler/codegen/gpu/WgslLibrary.h"

namespace tenon::gpu {

/// Each calls only those after it, and those for integers.
static constexpr llvm::StringLiteral functions[] = {
    R"(fn floor_f64(a: vec2u) -> vec2u {
  let whole = trunc_f64(a);
  return select(whole, add_f64(whole, vec2u(0u, 0xbff00000u)), less_f64(a, whole));
})",
    R"(fn trunc_f64(a: vec2u) -> vec2u {
  return select(pack_f64(a.y, 0i, whole_of(a)), a, scale_of(a) >= 0i);
})",
    R"(fn roundeven_f64(a: vec2u) -> vec2u {
  return select(pack_f64(a.y, 0i, shift_rounding(digits_of(a), -scale_of(a))), a, scale_of(a) >= 0i);
})",
    R"(fn add_f64(a: vec2u, b: vec2u) -> vec2u {
  let swaps = ult64(abs_f64(a), abs_f64(b));
  let large = select(a, b, swaps);
  let small = select(b, a, swaps);
  let differ = i32(a.y ^ b.y) < 0;
  if (is_special(large)) { return select(large, vec2u(0u, 0x7ff80000u), differ && is_special(small)); }
  let x = shli64(digits_of(large), vec2u(10u, 0u));
  let y = shift_sticky(shli64(digits_of(small), vec2u(10u, 0u)), scale_of(large) - scale_of(small));
  let sum = select(addi64(x, y), subi64(x, y), differ);
  return pack_f64(select(large.y, a.y & b.y, all(sum == vec2u())), scale_of(large) - 10i, sum);
})",
    R"(fn multiply_f64(a: vec2u, b: vec2u) -> vec2u {
  if (is_special(a) || is_special(b)) {
    let invalid = unordered(a, b) || is_zero(a) || is_zero(b);
    return vec2u(0u, select(0x7ff00000u | ((a.y ^ b.y) & 0x80000000u), 0x7ff80000u, invalid));
  }
  let x = normalize_f64(a);
  let y = normalize_f64(b);
  let low = muli64(vec2u(x.x, 0u), vec2u(y.x, 0u));
  let crossed = addi64(muli64(vec2u(x.x, 0u), vec2u(y.y, 0u)), muli64(vec2u(x.y, 0u), vec2u(y.x, 0u)));
  let middle = addi64(crossed, vec2u(low.y, 0u));
  let high = addi64(muli64(vec2u(x.y, 0u), vec2u(y.y, 0u)), vec2u(middle.y, 0u));
  let lost = vec2u(u32((low.x | middle.x) != 0u), 0u);
  return pack_f64(a.y ^ b.y, i32(x.z + y.z) + 64i, high | lost);
})",
    R"(fn divide_f64(a: vec2u, b: vec2u) -> vec2u {
  let sign_bit = (a.y ^ b.y) & 0x80000000u;
  if (unordered(a, b) || (is_special(a) && is_special(b)) || (is_zero(a) && is_zero(b))) {
    return vec2u(0u, 0x7ff80000u);
  }
  if (is_special(a) || is_zero(b)) { return vec2u(0u, 0x7ff00000u | sign_bit); }
  if (is_special(b)) { return vec2u(0u, sign_bit); }
  let x = normalize_f64(a);
  let y = normalize_f64(b);
  var rest = x.xy;
  var quotient = vec2u();
  for (var bit = 0u; bit < 58u; bit++) {
    let fits = !ult64(rest, y.xy);
    quotient = addi64(quotient, quotient) | vec2u(u32(fits), 0u);
    rest = select(rest, subi64(rest, y.xy), fits);
    rest = addi64(rest, rest);
  }
  return pack_f64(sign_bit, i32(x.z - y.z) - 57i, quotient | vec2u(u32(any(rest != vec2u())), 0u));
})",
    R"(fn widen_to_f64(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  let field = (bits >> 23u) & 0xffu;
  let fraction = bits & 0x7fffffu;
  if (field == 0xffu) { return vec2u(fraction << 29u, (bits & 0x80000000u) | 0x7ff00000u | (fraction >> 3u)); }
  return pack_f64(bits, i32(max(field, 1u)) - 150i, vec2u(fraction | (min(field, 1u) << 23u), 0u));
})",
    R"(fn narrow_f64(a: vec2u) -> f32 {
  let last = max(scale_of(a) + count_digits(digits_of(a)) - 24i, -149i);
  let finite = shift_rounding(digits_of(a), last - scale_of(a)).x + (u32(last + 149i) << 23u);
  let bits = select(finite, select(0x7f800000u, 0x7fc00000u, unordered(a, a)), last > 104i);
  return bitcast<f32>(bits | (a.y & 0x80000000u));
})",
    "fn signed_to_f64(a: vec2u) -> vec2u { return pack_f64(a.y, 0i, absi64(a)); }",
    R"(fn signed_of(a: vec2u) -> vec2u {
  return select(whole_of(a), subi64(vec2u(), whole_of(a)), i32(a.y) < 0);
})",
    R"(fn whole_of(a: vec2u) -> vec2u {
  let count = vec2u(u32(min(abs(scale_of(a)), 63i)), 0u);
  return select(shli64(digits_of(a), count), shrui64(digits_of(a), count), scale_of(a) < 0i);
})",
    R"(fn less_f64(a: vec2u, b: vec2u) -> bool {
  return !unordered(a, b) && slt64(rank_of(a), rank_of(b));
})",
    R"(fn equal_f64(a: vec2u, b: vec2u) -> bool {
  return !unordered(a, b) && all(rank_of(a) == rank_of(b));
})",
    R"(fn rank_of(a: vec2u) -> vec2u {
  return select(abs_f64(a), subi64(vec2u(), abs_f64(a)), i32(a.y) < 0);
})",
    // The nearest to digits * 2^scale, with the top bit of `high` for its sign. The leading digit,
    // and a carry out of it, add to the exponent field.
    R"(fn pack_f64(high: u32, scale: i32, digits: vec2u) -> vec2u {
  let last = select(max(scale + count_digits(digits) - 53i, -1074i), -1074i, all(digits == vec2u()));
  let finite = addi64(shift_rounding(digits, last - scale), vec2u(0u, u32(last + 1074i) << 20u));
  return select(finite, vec2u(0u, 0x7ff00000u), last > 971i) | vec2u(0u, high & 0x80000000u);
})",
    // 63 digits, and their scale.
    R"(fn normalize_f64(a: vec2u) -> vec3u {
  let count = 63i - count_digits(digits_of(a));
  return vec3u(shli64(digits_of(a), vec2u(u32(count), 0u)), u32(scale_of(a) - count));
})",
    // To the right, to nearest even.
    R"(fn shift_rounding(a: vec2u, count: i32) -> vec2u {
  let longer = select(shift_sticky(a, count - 2i), shli64(a, vec2u(u32(2i - count), 0u)), count < 2i);
  return shrui64(addi64(longer, vec2u(1u + ((longer.x >> 2u) & 1u), 0u)), vec2u(2u, 0u));
})",
    // To the right, with the lowest bit set if any are lost.
    R"(fn shift_sticky(a: vec2u, count: i32) -> vec2u {
  let n = vec2u(u32(min(count, 63i)), 0u);
  return shrui64(a, n) | vec2u(u32(any(shli64(shrui64(a, n), n) != a)), 0u);
})",
    R"(fn count_digits(a: vec2u) -> i32 {
  return i32(select(64u - countLeadingZeros(a.y), 32u - countLeadingZeros(a.x), a.y == 0u));
})",
    R"(fn digits_of(a: vec2u) -> vec2u {
  return vec2u(a.x, (a.y & 0xfffffu) | (min(a.y & 0x7ff00000u, 1u) << 20u));
})",
    "fn scale_of(a: vec2u) -> i32 { return i32(max((a.y >> 20u) & 0x7ffu, 1u)) - 1075i; }",
    R"(fn unordered(a: vec2u, b: vec2u) -> bool {
  return ult64(vec2u(0u, 0x7ff00000u), maxui64(abs_f64(a), abs_f64(b)));
})",
    "fn is_special(a: vec2u) -> bool { return (a.y & 0x7ff00000u) == 0x7ff00000u; }",
    "fn is_zero(a: vec2u) -> bool { return all(abs_f64(a) == vec2u()); }",
    "fn negate_f64(a: vec2u) -> vec2u { return a ^ vec2u(0u, 0x80000000u); }",
    "fn abs_f64(a: vec2u) -> vec2u { return vec2u(a.x, a.y & 0x7fffffffu); }",
};

const llvm::ArrayRef<llvm::StringLiteral> doubleFunctions = functions;

} // namespace tenon::gpu
