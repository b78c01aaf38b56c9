// The operands of quantized contractions: bytes, less a zero point, and perhaps times a scale.
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum ElementType;

Value Generator::fromBytes(Value bytes, ElementType type) {
  ShapeRef shape = shapeOf(bytes);
  // Most parameters lie along an axis that lets them leave the sums, and some do not.
  auto parameter = [&](ElementType own) {
    Shape extents(shape.size(), 1);
    if (random.percent(35)) {
      int64_t axis = random.percent(70) ? std::ssize(shape) - 1 : random.below(std::ssize(shape));
      extents[axis] = shape[axis];
    }
    return random.percent(70) ? constant(own, extents) : input(own, extents);
  };
  Value x = graph.convert(bytes, I32);
  if (random.percent(70))
    x = graph.sub(x, graph.convert(parameter(elementTypeOf(bytes)), I32));
  return type == I32 ? x : graph.mul(x, parameter(F32));
}

Value Generator::quantized(Value x) {
  x = graph.convert(toNumber(x), random.pick({I8, U8}));
  return fromBytes(x, random.percent(70) ? I32 : F32);
}

Value Generator::quantizedOperand(ElementType type, ShapeRef shape) {
  ElementType own = random.pick({I8, I8, U8});
  Value bytes =
      random.percent(70) && getRoom(shape) > 0 ? constant(own, shape) : operand(own, shape);
  // Small weights are summed in 16 bits.
  if (own == I8 && random.percent(50))
    return graph.convert(graph.map(Function::Shr, {bytes, double(random.between(0, 3))}), type);
  return fromBytes(bytes, type);
}

} // namespace tenon::fuzz
