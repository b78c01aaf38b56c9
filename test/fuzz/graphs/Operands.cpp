// Makes values of a demanded type and shape, in as many ways as the dialect has.
#include "test/fuzz/graphs/Generator.h"

#include "compiler/dialect/IndexMaps.h"

namespace tenon::fuzz {

Value Generator::input(ElementType type, ShapeRef shape) {
  if (shape.size() > TENON_MAX_RANK)
    return graph.fail("an input cannot have this rank");
  Shape declared(shape);
  for (Expr &extent : declared)
    if (!isPlain(extent)) {
      Expr symbol = addSymbol(
          [&](const DimValues &dims) { return std::max<int64_t>(valueOf(extent, dims), 0); });
      graph.unify(symbol, extent, "the extents {0} and {1} differ");
      extent = symbol;
    }
  return graph.refine(addInput(function, TensorType::get(function.getContext(), type, declared)),
                      shape);
}

Value Generator::constant(ElementType type, ShapeRef shape) {
  if (random.percent(15))
    return graph.splat(type, shape, random.pick({0.0, 0.5, 1.0, 1.0, 2.0, 3.0, -1.0}));
  return weights(type, shape);
}

Value Generator::weights(ElementType type, ShapeRef shape) {
  auto extents = llvm::map_to_vector(
      shape, [](const Expr &extent) { return extent.getConstant().value_or(1); });
  Value value = graph.constant(makeRandomTensor(type, extents, random));
  if (auto op = value.getDefiningOp<ConstantOp>(); op && random.percent(30))
    op.setWeight("w" + std::to_string(random.bits() >> 40));
  return graph.broadcast(value, shape);
}

Value Generator::operand(ElementType type, ShapeRef shape, int depth) {
  if (random.percent(35))
    for (int64_t position : random.permutation(std::ssize(values)))
      if (shapeOf(values[position]) == shape)
        return graph.convert(values[position], type);
  auto rank = std::ssize(shape);
  if (rank == 0 && !symbols.empty() && random.percent(15))
    return graph.convert(graph.dim(random.pick(symbols) + 1), type);
  if (rank == 0 || depth >= 2 || isElementwise || random.percent(60))
    return random.percent(35) ? constant(type, shape) : input(type, shape);

  int64_t axis = random.below(rank);
  const Expr &extent = shape[axis];
  auto resized = [&](const Expr &length) {
    Shape other(shape);
    other[axis] = length;
    return operand(type, other, depth + 1);
  };
  switch (random.below(8)) {
  case 0:
  case 1: {
    SmallVector<int64_t> order = random.permutation(rank);
    return graph.transpose(operand(type, permute(shape, invertPermutation(order)), depth + 1),
                           order);
  }
  case 2: {
    int64_t step = random.pick({1, 1, 2, -1}), start = random.between(0, 3);
    return graph.sliceAxis(resized(extent * std::abs(step) + 3), axis,
                           step > 0 ? start : extent + start - 1, extent, step);
  }
  case 3: {
    Expr part = pickPart(extent);
    return graph.refine(graph.concat({resized(part), resized(extent - part)}, axis), shape);
  }
  case 4: {
    Shape low(rank), high(rank);
    low[axis] = min(random.between(0, 2), extent);
    high[axis] = min(random.between(0, 2), extent - low[axis]);
    Value inner = resized(extent - low[axis] - high[axis]);
    return graph.refine(graph.pad(inner, operand(type, {}), low, high), shape);
  }
  case 5:
    return graph.reshape(operand(type, product(shape), depth + 1), shape);
  case 6:
    return graph.broadcast(operand(type, narrow(shape), depth + 1), shape);
  default:
    return graph.convert(graph.map(Function::Rem, {graph.iota(shape, axis), 5}), type);
  }
}

Shape Generator::narrow(ShapeRef shape) {
  Shape narrowed(shape.drop_front(random.percent(70) ? 0 : random.between(0, std::ssize(shape))));
  for (Expr &extent : narrowed)
    if (random.percent(40))
      extent = 1;
    else if (runs.size() > 1 && extent != 1 && random.percent(20))
      // Only the run says whether this axis is repeated.
      extent = addSymbol([&](const DimValues &dims) {
        return random.percent(50) ? 1 : std::max<int64_t>(valueOf(extent, dims), 0);
      });
  return narrowed;
}

Value Generator::indices(ShapeRef shape, const Expr &extent) {
  ElementType type = random.pick({ElementType::I64, ElementType::I64, ElementType::I32,
                                  ElementType::I16, ElementType::U8, ElementType::U32});
  if (getMost(extent) >= int64_t(1) << std::min(8 * getByteSize(type) - 1, 40U))
    type = ElementType::I64;
  if (random.percent(4))
    return operand(type, shape);
  // The remainder keeps a negative sign, which counts from the end.
  return graph.map(random.pick({Function::Rem, Function::Mod}),
                   {operand(type, shape), graph.convert(graph.dim(extent), type)});
}

Value Generator::toFloat(Value value) {
  return isFloat(elementTypeOf(value)) ? value : graph.cast(value, ElementType::F32);
}

Value Generator::toNumber(Value value) {
  return elementTypeOf(value) == ElementType::Bool ? graph.cast(value, ElementType::I32) : value;
}

} // namespace tenon::fuzz
