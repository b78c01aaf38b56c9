// Matmuls and convolutions of any shape and type, and their operands that come from bytes.
#include "compiler/dialect/Reducing.h"
#include "test/fuzz/graphs/Generator.h"

namespace tenon::fuzz {

using enum Function;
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

Value Generator::epilogue(Value x) {
  if (graph.hasFailed() || rankOf(x) == 0 || getRoom(shapeOf(x)) == 0)
    return x;
  ElementType type = elementTypeOf(x);
  for (Function function : {Add, Mul})
    if (random.percent(35))
      x = graph.map(function, {x, constant(type, shapeOf(x).back())});
  if (random.percent(25))
    x = graph.add(x, operand(type, shapeOf(x)));
  return !isComplex(type) && random.percent(30) ? graph.map(Max, {x, 0.0}) : x;
}

Value Generator::matmul(Value x) {
  if (rankOf(x) == 0)
    return nullptr;
  bool isQuantized = random.percent(30);
  x = isQuantized ? quantized(x) : toNumber(x);
  ShapeRef shape = shapeOf(x);
  bool isLeft = rankOf(x) < 2 || random.percent(75);
  Expr depth = shape[shape.size() - (isLeft ? 1 : 2)];
  ShapeRef batch = shape.drop_back(std::min<size_t>(shape.size(), 2));
  Shape kept(shape);
  kept[shape.size() - (isLeft ? 1 : 2)] = 1;
  Shape other = random.percent(50) ? Shape() : random.percent(50) ? Shape(batch) : narrow(batch);
  Expr length = pickExtent(std::min(getRoom(kept), 4 * getRoom(product(other) * depth)));
  other.append(isLeft ? Shape{depth, length} : Shape{length, depth});
  ElementType type = mix(elementTypeOf(x));
  Value y = isQuantized                                ? quantizedOperand(elementTypeOf(x), other)
            : random.percent(35) && getRoom(other) > 0 ? constant(type, other)
                                                       : operand(type, other);
  return epilogue(isLeft ? graph.matmul(x, y) : graph.matmul(y, x));
}

Value Generator::conv(Value x) {
  if (rankOf(x) < 2 || rankOf(x) > 5)
    return nullptr;
  x = toNumber(rankOf(x) == 2 ? graph.unsqueeze(x, 0) : x);
  bool isQuantized = random.percent(30);
  if (isQuantized)
    x = quantized(x);
  // Importers put the channels last and back again.
  bool isChannelsFirst = random.percent(35);
  if (isChannelsFirst)
    x = graph.moveAxis(x, 1, -1);
  int64_t rank = rankOf(x);
  Expr channels = graph.extent(x, -1);
  int64_t groups = random.pick<int64_t>({1, 1, 2, 3, 4, channels.getConstant().value_or(1)});
  if (groups == 0 || !exactDiv(channels, groups))
    groups = 1;
  SmallVector<int64_t> strides, dilations;
  Shape filter, low(rank), high(rank);
  for (int64_t axis : llvm::seq<int64_t>(1, rank - 1)) {
    int64_t size = random.pick<int64_t>({1, 1, 2, 3, 3, 3, rank == 5 ? 2 : 5});
    filter.push_back(size);
    strides.push_back(random.pick({1, 1, 1, 2, 2, 3}));
    dilations.push_back(random.pick({1, 1, 1, 2}));
    int64_t reach = (size - 1) * dilations.back();
    if (getLeast(shapeOf(x)[axis]) <= reach || random.percent(50))
      std::tie(low[axis], high[axis]) = std::pair(reach - reach / 2, reach / 2);
  }
  filter.push_back(*exactDiv(channels, groups));
  int64_t room = std::min(getRoom(shapeOf(x).drop_back()), 4 * getRoom(filter)) / groups;
  filter.push_back(groups * (filter.back() == 1 && random.percent(60) ? 1 : pickExtent(room)));
  ElementType type = elementTypeOf(x);
  Value weights = isQuantized          ? quantizedOperand(type, filter)
                  : random.percent(65) ? constant(mix(type), filter)
                                       : operand(type, filter);
  Value y = epilogue(graph.conv(graph.pad(x, graph.scalar(type, 0), low, high), weights, strides,
                                dilations, groups));
  return isChannelsFirst ? graph.moveAxis(y, -1, 1) : y;
}

/// Repeats one of the ops behind `x` with another operand, so that weights and kernels are shared.
Value Generator::again(Value x) {
  Operation *op = x.getDefiningOp();
  while (op && op->getNumOperands() > 0 && !isContraction(op) && random.percent(65))
    op = op->getOperand(0).getDefiningOp();
  if (!op || op->getNumOperands() == 0 || op->getNumRegions() > 0)
    return nullptr;
  auto position = isa<GatherOp, ScatterOp>(op) ? 0 : random.below(op->getNumOperands());
  Value other = operand(elementTypeOf(op->getOperand(position)), shapeOf(op->getOperand(position)));
  Operation *copy = builder.clone(*op);
  copy->setOperand(position, other);
  return random.percent(50) ? copy->getResult(0) : graph.add(copy->getResult(0), op->getResult(0));
}

} // namespace tenon::fuzz
