// GraphBuilder's ops that bring many elements together: joins, gathers, reductions, contractions.
#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

Value GraphBuilder::concat(ValueRange inputs, int64_t axis) {
  if (inputs.empty())
    return fail("there must be at least one input to join");
  Shape shape(shapeOf(inputs[0]));
  ElementType type = elementTypeOf(inputs[0]);
  for (auto [position, input] : llvm::enumerate(inputs)) {
    if (rankOf(input) == 0)
      return fail("input {0} is a scalar, which has no axis {1} to join; reshape it to [1]",
                  position, axis);
    if (size_t(rankOf(input)) != shape.size())
      return fail("input {0} is {1} but input 0 is {2}; to join on axis {3} they need one rank",
                  position, toString(shapeOf(input)), toString(shapeOf(inputs[0])), axis);
    type = promote(type, elementTypeOf(input));
  }
  axis = normalizeAxis(axis, int64_t(shape.size()));
  for (auto [position, input] : llvm::enumerate(inputs))
    for (auto [other, extent] : llvm::enumerate(shapeOf(input))) {
      if (int64_t(other) == axis || extent == shape[other])
        continue;
      if (provablyDifferent(extent, shape[other]))
        return fail("input {0} is {1} but input 0 is {2}: they differ on axis {3}, and may differ "
                    "only on axis {4}",
                    position, toString(shapeOf(input)), toString(shapeOf(inputs[0])), other, axis);
      shape[other] = unify(shape[other], extent,
                           "input " + Twine(position) + " has extent {1} on axis " + Twine(other) +
                               " but input 0 has {0}; they may differ only on axis " + Twine(axis));
    }
  SmallVector<Value> pieces;
  for (Value input : inputs) {
    shape[axis] = shapeOf(input)[axis];
    pieces.push_back(refine(convert(input, type), shape));
  }
  Value result = create<ConcatOp>(inferConcat(pieces, axis), pieces, axis);
  if (hasFailed())
    return result;
  shape[axis] = shorten(shapeOf(result)[axis]);
  return refine(result, shape);
}

SmallVector<Value> GraphBuilder::split(Value input, int64_t axis, ShapeRef sizes) {
  Expr length = extent(input, axis), total;
  for (auto [position, size] : llvm::enumerate(sizes)) {
    require(size, "part " + Twine(position) + " has the negative size {0}", size);
    total += size;
  }
  unify(total, length, "the parts add up to {0} but axis " + Twine(axis) + " has extent {1}");
  SmallVector<Value> parts;
  Expr start;
  for (const Expr &size : sizes) {
    parts.push_back(sliceAxis(input, axis, start, size));
    start += size;
  }
  return parts;
}

Value GraphBuilder::pad(Value input, Value fill, ShapeRef low, ShapeRef high) {
  size_t rank = rankOf(input);
  if (low.size() != rank || high.size() != rank)
    return fail("padding {0} needs {1} low and high amounts", typeOf(input).str(), rank);
  // Growing first and cropping second is right even where a crop reaches into the other side.
  Shape before, after, starts, shape;
  for (auto [axis, length] : llvm::enumerate(shapeOf(input))) {
    before.push_back(max(low[axis], 0));
    after.push_back(max(high[axis], 0));
    starts.push_back(before.back() - low[axis]);
    shape.push_back(length + low[axis] + high[axis]);
    require(shape.back(), "padding leaves axis " + Twine(axis) + " with extent {0}", shape.back());
  }
  fill = reshape(convert(fill, elementTypeOf(input)), {});
  Value grown = create<PadOp>(inferPad(typeOf(input), typeOf(fill), before, after), input, fill,
                              before, after);
  return slice(grown, starts, SmallVector<int64_t>(rank, 1), shape);
}

Value GraphBuilder::gather(Value input, ValueRange indices, Axes axes, ShapeRef shape) {
  SmallVector<Value> expanded;
  for (Value index : indices)
    expanded.push_back(broadcast(index, shape));
  Value result =
      create<GatherOp>(inferGather(typeOf(input), expanded, axes), input, expanded, axes);
  requireSharedAxes(input, axes, shape);
  return result;
}

Value GraphBuilder::scatter(std::optional<Function> function, Value input, Value updates,
                            ValueRange indices, Axes axes) {
  SmallVector<Value> expanded;
  for (Value index : indices)
    expanded.push_back(broadcast(index, shapeOf(updates)));
  updates = convert(updates, elementTypeOf(input));
  auto combiner = function ? FunctionAttr::get(builder.getContext(), *function) : FunctionAttr();
  Value result =
      create<ScatterOp>(inferScatter(function, typeOf(input), typeOf(updates), expanded, axes),
                        combiner, input, updates, expanded, axes);
  requireSharedAxes(input, axes, shapeOf(updates));
  return result;
}

void GraphBuilder::requireSharedAxes(Value input, Axes axes, ShapeRef shape) {
  if (hasFailed())
    return;
  for (auto [length, axis] : llvm::zip(shapeOf(input), axes))
    if (axis >= 0)
      require(length - shape[axis],
              "axis " + Twine(axis) + " of the indices has extent {0} but the data only {1}",
              {shape[axis], length});
}

Value GraphBuilder::take(Value input, Value indices, int64_t axis) {
  int64_t rank = rankOf(input), indexRank = rankOf(indices);
  axis = normalizeAxis(axis, rank);
  if (hasFailed())
    return input;
  Shape shape(shapeOf(input).take_front(axis)), indexShape(shapeOf(indices));
  llvm::append_range(shape, shapeOf(indices));
  llvm::append_range(shape, shapeOf(input).drop_front(axis + 1));
  indexShape.append(rank - axis - 1, 1);
  SmallVector<int64_t> axes;
  for (int64_t other : llvm::seq(rank))
    axes.push_back(other < axis ? other : other == axis ? -1 : other + indexRank - 1);
  return gather(input, reshape(indices, indexShape), axes, shape);
}

Value GraphBuilder::reduce(Function function, Value input, Axes axes) {
  SmallVector<int64_t> sorted = normalizeAxes(axes, rankOf(input));
  return create<ReduceOp>(inferReduce(function, typeOf(input), sorted), function, input, sorted);
}

Value GraphBuilder::requireWindowsFit(Value result) {
  require(shapeOf(result), "the input is smaller than the window");
  return result;
}

Value GraphBuilder::pool(Function function, Value input, Axes window, Axes strides,
                         Axes dilations) {
  return requireWindowsFit(
      create<PoolOp>(inferPool(function, typeOf(input), window, strides, dilations), function,
                     input, window, strides, dilations));
}

Value GraphBuilder::softmax(Value input, int64_t axis, bool log) {
  axis = normalizeAxis(axis, rankOf(input));
  return create<SoftmaxOp>(inferNormalization(typeOf(input), axis), input, axis, log);
}

Value GraphBuilder::normalize(Value input, Axes axes, double epsilon, bool centered) {
  SmallVector<int64_t> sorted = normalizeAxes(axes, rankOf(input));
  return create<NormalizeOp>(inferNormalization(typeOf(input), sorted), input, sorted,
                             llvm::APFloat(epsilon), centered);
}

Value GraphBuilder::matmul(Value lhs, Value rhs) {
  std::string operands = toString(shapeOf(lhs)) + " by " + toString(shapeOf(rhs));
  if (rankOf(lhs) == 0 || rankOf(rhs) == 0)
    return fail("cannot multiply {0}: a scalar is not a matrix", operands);
  if (hasFailed()) // and then a vector would not become a matrix below
    return lhs;
  if (rankOf(rhs) == 1)
    return squeeze(matmul(lhs, unsqueeze(rhs, 1)), -1);
  if (rankOf(lhs) == 1)
    return squeeze(matmul(unsqueeze(lhs, 0), rhs), -2);

  ElementType type = promote(elementTypeOf(lhs), elementTypeOf(rhs));
  Shape batch = broadcastShapes(shapeOf(lhs).drop_back(2), shapeOf(rhs).drop_back(2));
  Expr depth = unify(extent(lhs, -1), extent(rhs, -2),
                     "cannot multiply " + operands + ": the inner extents {0} and {1} differ");
  auto expand = [&](Value matrix, const Expr &rows, const Expr &columns) {
    Shape own(shapeOf(matrix).drop_back(2)), full(batch);
    own.append({rows, columns});
    full.append({rows, columns});
    return broadcast(refine(convert(matrix, type), own), full);
  };
  Value a = expand(lhs, extent(lhs, -2), depth), b = expand(rhs, depth, extent(rhs, -1));
  return create<MatMulOp>(inferMatMul(typeOf(a), typeOf(b)), a, b);
}

Value GraphBuilder::conv(Value input, Value filter, Axes strides, Axes dilations, int64_t groups) {
  ElementType type = promote(elementTypeOf(input), elementTypeOf(filter));
  if (rankOf(input) > 0 && rankOf(filter) > 1 && groups > 0) {
    Shape shape(shapeOf(input));
    Expr channels = extent(filter, -2) * groups;
    unify(shape.back(), channels, "the input has {0} channels but the filter takes {1}");
    shape.back() = channels;
    input = refine(input, shape);
  }
  input = convert(input, type);
  filter = convert(filter, type);
  return requireWindowsFit(
      create<ConvOp>(inferConv(typeOf(input), typeOf(filter), strides, dilations, groups), input,
                     filter, strides, dilations, groups));
}

} // namespace tenon
