// A 64-bit integer is a vec2u of its low and high words. Functions are named for their MLIR ops.
#include "compiler/codegen/gpu/WgslLibrary.h"

namespace tenon::gpu {

/// Each calls only those after it.
static constexpr llvm::StringLiteral functions[] = {
    R"(fn report(low: u32, high: u32, extent: u32) {
  if (atomicMax(&fault[0], parameters.tag) == 0) {
    atomicStore(&fault[1], i32(low));
    atomicStore(&fault[2], i32(high));
    atomicStore(&fault[3], i32(extent));
  }
})",
    // A constant expression may not be infinite or NaN.
    "fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }",
    "fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }",
    R"(fn copysign(x: f32, y: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(x) & 0x7fffffffu) | (bitcast<u32>(y) & 0x80000000u));
})",
    R"(fn sitofp64(a: vec2u) -> f32 {
  let magnitude = uitofp64(absi64(a));
  return select(magnitude, -magnitude, i32(a.y) < 0);
})",
    // The lowest bit stands for all that are dropped, so that the result rounds once.
    R"(fn uitofp64(a: vec2u) -> f32 {
  let dropped = 32u - countLeadingZeros(a.y);
  let kept = shrui64(a, vec2u(dropped, 0u)).x;
  let inexact = any(shli64(vec2u(kept, 0u), vec2u(dropped, 0u)) != a);
  return f32(kept | u32(inexact)) * bitcast<f32>((127u + dropped) << 23u);
})",
    R"(fn fptosi64(x: f32) -> vec2u {
  let magnitude = fptoui64(abs(x));
  return select(magnitude, subi64(vec2u(), magnitude), x < 0.0);
})",
    R"(fn fptoui64(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  let shifted = shli64(vec2u((bits & 0x7fffffu) | 0x800000u, 0u), vec2u((bits >> 23u) - 150u, 0u));
  return select(shifted, vec2u(u32(x), 0u), x < 16777216.0);
})",
    R"(fn divsi64(a: vec2u, b: vec2u) -> vec2u {
  let magnitude = divui64(absi64(a), absi64(b));
  return select(magnitude, subi64(vec2u(), magnitude), i32(a.y ^ b.y) < 0);
})",
    R"(fn divui64(a: vec2u, b: vec2u) -> vec2u {
  if ((a.y | b.y) == 0u) { return vec2u(a.x / b.x, 0u); }
  var quotient = vec2u();
  var rest = a;
  for (var bit = 63i; bit >= 0i; bit--) {
    let count = vec2u(u32(bit), 0u);
    if (!ult64(shrui64(rest, count), b)) {
      rest = subi64(rest, shli64(b, count));
      quotient |= shli64(vec2u(1u, 0u), count);
    }
  }
  return quotient;
})",
    R"(fn muli64(a: vec2u, b: vec2u) -> vec2u {
  let x = vec2u(a.x & 0xffffu, a.x >> 16u);
  let y = vec2u(b.x & 0xffffu, b.x >> 16u);
  let first = x.y * y.x + ((x.x * y.x) >> 16u);
  let second = x.x * y.y + (first & 0xffffu);
  return vec2u(a.x * b.x, x.y * y.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);
})",
    "fn absi64(a: vec2u) -> vec2u { return select(a, subi64(vec2u(), a), i32(a.y) < 0); }",
    "fn minsi64(a: vec2u, b: vec2u) -> vec2u { return select(b, a, slt64(a, b)); }",
    "fn maxsi64(a: vec2u, b: vec2u) -> vec2u { return select(a, b, slt64(a, b)); }",
    "fn minui64(a: vec2u, b: vec2u) -> vec2u { return select(b, a, ult64(a, b)); }",
    "fn maxui64(a: vec2u, b: vec2u) -> vec2u { return select(a, b, ult64(a, b)); }",
    R"(fn addi64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
})",
    R"(fn subi64(a: vec2u, b: vec2u) -> vec2u {
  return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x));
})",
    R"(fn shrsi64(a: vec2u, count: vec2u) -> vec2u {
  let flip = vec2u(u32(i32(a.y) >> 31u));
  return shrui64(a ^ flip, count) ^ flip;
})",
    R"(fn shrui64(a: vec2u, count: vec2u) -> vec2u {
  let n = count.x & 31u;
  let near = vec2u((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
  return select(near, vec2u(near.y, 0u), (count.x & 32u) != 0u);
})",
    R"(fn shli64(a: vec2u, count: vec2u) -> vec2u {
  let n = count.x & 31u;
  let near = vec2u(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
  return select(near, vec2u(0u, near.x), (count.x & 32u) != 0u);
})",
    "fn extsi64(a: i32) -> vec2u { return vec2u(u32(a), u32(a >> 31u)); }",
    R"(fn slt64(a: vec2u, b: vec2u) -> bool {
  return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
})",
    "fn ult64(a: vec2u, b: vec2u) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }",
};

std::string getWgslFunctions(llvm::StringRef source) {
  std::string definitions;
  for (llvm::StringRef function :
       llvm::concat<const llvm::StringLiteral>(floatFunctions, doubleFunctions, functions)) {
    llvm::StringRef call = function.slice(sizeof("fn"), function.find('(') + 1);
    if (source.contains(call) || llvm::StringRef(definitions).contains(call))
      definitions += function.str() + "\n";
  }
  return definitions;
}

} // namespace tenon::gpu
