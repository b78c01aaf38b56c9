// The shape and type rules of the graph ops.
#include "compiler/dialect/ShapeRules.h"

#include "compiler/dialect/HostTensor.h"

namespace tenon {
namespace {

std::string toString(Axes axes) { return tenon::toString(toShape(axes)); }

/// Arithmetic wraps, but not the sum of a few numbers that are no larger than this allows.
bool isTooLarge(const Expr &amount) {
  return llvm::AbsoluteValue(amount.getConstantTerm()) > maxTensorBytes;
}

/// An extent itself if it is constant, and otherwise the most by which one of its terms multiplies.
int64_t getKnownFactor(const Expr &extent) {
  uint64_t factor = 0;
  for (const Term &term : extent.getTerms())
    factor = std::max(factor, llvm::AbsoluteValue(term.coefficient));
  return extent.getConstant().value_or(int64_t(std::min<uint64_t>(factor, INT64_MAX)));
}

/// Work on expressions recurses into them, and the element count multiplies all extents out.
bool isTooIntricate(ShapeRef shape) {
  constexpr uint64_t maxAtoms = 1 << 16, maxDepth = 128;
  uint64_t terms = 1;
  for (const Expr &extent : shape) {
    if (extent.getDepth() > maxDepth)
      return true;
    if (!extent.isConstant())
      terms = llvm::SaturatingMultiply<uint64_t>(terms, extent.getTerms().size() +
                                                            (extent.getConstantTerm() != 0));
  }
  return terms > maxAtoms || countAtoms(shape) > maxAtoms;
}

llvm::Error checkAxes(TensorType input, Axes axes) {
  for (auto [position, axis] : llvm::enumerate(axes)) {
    if (axis < 0 || axis >= input.getRank())
      return makeError("axis {0} does not exist in {1}", axis, input.str());
    if (position > 0 && axis <= axes[position - 1])
      return makeError("the axes {0} must ascend without repeats", toString(axes));
  }
  return llvm::Error::success();
}

llvm::Error checkReduction(Function function, TensorType input) {
  if (!isReduction(function))
    return makeError("cannot reduce with {0}; use add, mul, min or max", getInfo(function).name);
  if (!getInfo(function).accepts(input.getElementType()))
    return makeError("{0} is not defined on {1}", getInfo(function).name,
                     getName(input.getElementType()));
  return llvm::Error::success();
}

llvm::Error checkContractionTypes(TensorType lhs, TensorType rhs) {
  if (lhs.getElementType() != rhs.getElementType() || lhs.getElementType() == ElementType::Bool)
    return makeError("the operands are {0} and {1}; they need one numeric type", lhs.str(),
                     rhs.str());
  return llvm::Error::success();
}

/// The number of windows along each of `extents`.
llvm::Expected<Shape> slideWindow(ShapeRef extents, ShapeRef window, Axes strides, Axes dilations) {
  for (Axes steps : {strides, dilations})
    if (steps.size() != extents.size() ||
        llvm::any_of(steps, [](int64_t step) { return step < 1 || step > INT32_MAX; }))
      return makeError("strides {0} and dilations {1} each need {2} positive values",
                       toString(strides), toString(dilations), extents.size());
  if (window.size() != extents.size() || llvm::any_of(window, [](const Expr &size) {
        return provablyLess(size, 1) || provablyLess(INT32_MAX, size);
      }))
    return makeError("the window {0} needs {1} positive extents", tenon::toString(window),
                     extents.size());
  Shape positions;
  for (auto [extent, size, stride, dilation] : llvm::zip(extents, window, strides, dilations))
    if (provablyLess(positions.emplace_back(countWindows(extent, size, stride, dilation)), 0))
      return makeError("the window {0} with dilations {1} does not fit in {2}",
                       tenon::toString(window), toString(dilations), tenon::toString(extents));
  return positions;
}

} // namespace

llvm::Error checkType(TensorType type) {
  if (type.getRank() > maxInternalRank)
    return makeError("a tensor has rank {0}; the limit is {1}", type.getRank(), maxInternalRank);
  if (isTooIntricate(type.getShape()))
    return makeError("the formula for a tensor's size has grown too long; fix the dynamic "
                     "dimensions with --dim or --shape, or give equal ones the same name");
  auto known = llvm::map_to_vector(type.getShape(), getKnownFactor);
  if (llvm::any_of(known, [](int64_t extent) { return extent < 0; }))
    return makeError("{0} has a negative extent", type.str());
  if (!countBytes(type.getElementType(), known) || llvm::any_of(type.getShape(), isTooLarge))
    return makeError("{0} is too large to address", type.str());
  return llvm::Error::success();
}

Expr countWindows(const Expr &extent, const Expr &window, int64_t stride, int64_t dilation) {
  return floorDiv(extent - (window - 1) * dilation - 1, stride) + 1;
}

TypeOrError inferMap(Function function, ValueRange inputs, ElementType given) {
  const FunctionInfo &info = getInfo(function);
  if (inputs.size() != info.operandCount)
    return makeError("{0} takes {1} operands, not {2}", info.name, info.operandCount,
                     inputs.size());
  TensorType last = typeOf(inputs.back());
  ElementType type = last.getElementType();
  for (auto [position, input] : llvm::enumerate(inputs)) {
    bool isCondition = function == Function::Select && position == 0;
    TensorType expected = isCondition ? last.withElementType(ElementType::Bool) : last;
    if (typeOf(input) != expected)
      return makeError("input {0} of {1} is {2} but must be {3}", position, info.name,
                       typeOf(input).str(), expected.str());
  }
  if (!info.accepts(type))
    return makeError("{0} is not defined on {1}", info.name, getName(type));
  switch (info.result) {
  case FunctionInfo::Same:
    break;
  case FunctionInfo::Bool:
    return last.withElementType(ElementType::Bool);
  case FunctionInfo::Real:
    return last.withElementType(getRealType(type));
  case FunctionInfo::Complex:
    return last.withElementType(promote(type, ElementType::Complex64));
  case FunctionInfo::Given:
    if (function == Function::BitCast &&
        (!info.accepts(given) || getByteSize(given) != getByteSize(type)))
      return makeError("the bits of {0} cannot be read as {1}; it takes a real type of the same "
                       "width",
                       getName(type), getName(given));
    return last.withElementType(given);
  }
  return last;
}

TypeOrError inferReshape(TensorType input, ShapeRef shape) {
  if (provablyDifferent(input.getElementCount(), product(shape)))
    return makeError("cannot reshape {0} to {1}: they hold {2} and {3} elements",
                     toString(input.getShape()), toString(shape), input.getElementCount(),
                     product(shape));
  return input.withShape(shape);
}

TypeOrError inferTranspose(TensorType input, Axes permutation) {
  auto axes = llvm::seq(input.getRank());
  if (!std::is_permutation(permutation.begin(), permutation.end(), axes.begin(), axes.end()))
    return makeError("{0} is not a permutation of the {1} axes of {2}", toString(permutation),
                     input.getRank(), input.str());
  Shape shape;
  for (int64_t axis : permutation)
    shape.push_back(input.getShape()[axis]);
  return input.withShape(shape);
}

TypeOrError inferSlice(TensorType input, ShapeRef starts, Axes steps, ShapeRef shape) {
  size_t rank = input.getRank();
  if (starts.size() != rank || steps.size() != rank || shape.size() != rank)
    return makeError("a slice of {0} needs {1} starts, steps and extents", input.str(), rank);
  if (llvm::is_contained(steps, 0))
    return makeError("a slice cannot have a step of 0");
  for (auto [axis, extent] : llvm::enumerate(input.getShape())) {
    if (!provablyLess(0, shape[axis]))
      continue;
    double reach = double(steps[axis]) * (double(shape[axis].getConstantTerm()) - 1);
    bool wraps = std::abs(reach) > 0x1p60;
    for (const Expr &reached : {starts[axis], starts[axis] + (shape[axis] - 1) * steps[axis]})
      if (wraps || provablyLess(reached, 0) || provablyLessEqual(extent, reached))
        return makeError("the slice reaches outside axis {0} of {1}", axis, input.str());
  }
  return input.withShape(shape);
}

TypeOrError inferBroadcast(TensorType input, ShapeRef shape) {
  if (size_t(input.getRank()) != shape.size())
    return makeError("cannot broadcast {0} to {1}: the ranks differ", toString(input.getShape()),
                     toString(shape));
  for (auto [axis, from, to] : llvm::enumerate(input.getShape(), shape))
    if (provablyDifferent(from, to) && provablyDifferent(from, 1))
      return makeError("cannot broadcast {0} to {1}: axis {2} must be 1 or {3}",
                       toString(input.getShape()), toString(shape), axis, to);
  return input.withShape(shape);
}

TypeOrError inferConcat(ValueRange inputs, int64_t axis) {
  if (inputs.empty())
    return makeError("there must be at least one input to join");
  TensorType first = typeOf(inputs[0]);
  if (llvm::Error error = checkAxes(first, axis))
    return error;
  Shape shape(first.getShape());
  Expr length;
  for (auto [position, input] : llvm::enumerate(inputs)) {
    if (rankOf(input) == first.getRank())
      length += shape[axis] = shapeOf(input)[axis];
    if (typeOf(input) != first.withShape(shape))
      return makeError("input {0} is {1} but input 0 is {2}; they may differ only on axis {3}",
                       position, typeOf(input).str(), first.str(), axis);
    if (isTooLarge(length))
      return makeError("together the inputs are too large to address");
  }
  shape[axis] = length;
  return first.withShape(shape);
}

TypeOrError inferPad(TensorType input, TensorType fill, ShapeRef low, ShapeRef high) {
  if (fill != input.withShape({}))
    return makeError("the fill is {0} but must be a scalar {1}", fill.str(),
                     getName(input.getElementType()));
  Shape shape(input.getShape());
  if (low.size() != shape.size() || high.size() != shape.size())
    return makeError("padding {0} needs {1} low and high amounts", input.str(), shape.size());
  for (auto [extent, before, after] : llvm::zip(shape, low, high)) {
    if (provablyLess(before, 0) || provablyLess(after, 0))
      return makeError("the amounts {0} and {1} must not be negative", toString(low),
                       toString(high));
    if (isTooLarge(before) || isTooLarge(after))
      return makeError("with the amounts {0} and {1}, the result is too large to address",
                       toString(low), toString(high));
    extent += before + after;
  }
  return input.withShape(shape);
}

TypeOrError inferGather(TensorType input, ValueRange indices, Axes axes) {
  if (axes.size() != size_t(input.getRank()) || indices.empty() ||
      size_t(llvm::count(axes, -1)) != indices.size())
    return makeError("the axes {0} need an entry for each axis of {1}, and a -1 for each of the "
                     "{2} index tensors, of which there must be one or more",
                     toString(axes), input.str(), indices.size());
  TensorType result = input.withShape(shapeOf(indices[0]));
  for (Value index : indices)
    if (!isInteger(elementTypeOf(index)) || shapeOf(index) != result.getShape())
      return makeError("the indices are {0} but must be integers of shape {1}", typeOf(index).str(),
                       toString(result.getShape()));
  for (auto [position, axis] : llvm::enumerate(axes)) {
    if (axis == -1)
      continue;
    if (llvm::Error error = checkAxes(result, axis))
      return error;
    if (provablyLess(input.getShape()[position], result.getShape()[axis]))
      return makeError("axis {0} of the indices {1} is longer than axis {2} of the data {3}", axis,
                       toString(result.getShape()), position, toString(input.getShape()));
  }
  return result;
}

TypeOrError inferScatter(std::optional<Function> function, TensorType input, TensorType updates,
                         ValueRange indices, Axes axes) {
  if (llvm::Error error = function ? checkReduction(*function, input) : llvm::Error::success())
    return error;
  TypeOrError gathered = inferGather(input, indices, axes);
  if (!gathered)
    return gathered;
  if (*gathered != updates)
    return makeError("the updates are {0} but must be {1}", updates.str(), gathered->str());
  return input;
}

TypeOrError inferReduce(Function function, TensorType input, Axes axes) {
  if (llvm::Error error = checkReduction(function, input))
    return error;
  if (llvm::Error error = checkAxes(input, axes))
    return error;
  Shape shape(input.getShape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return input.withShape(shape);
}

TypeOrError inferPool(Function function, TensorType input, Axes window, Axes strides,
                      Axes dilations) {
  if (llvm::Error error = checkReduction(function, input))
    return error;
  llvm::Expected<Shape> shape = slideWindow(input.getShape(), toShape(window), strides, dilations);
  if (!shape)
    return shape.takeError();
  return input.withShape(*shape);
}

TypeOrError inferNormalization(TensorType input, Axes axes) {
  if (!isFloat(input.getElementType()))
    return makeError("the input is {0} but must have a float type", input.str());
  if (llvm::Error error = checkAxes(input, axes))
    return error;
  return input;
}

TensorType getFactorType(Operation *product, unsigned position) {
  using enum ElementType;
  TensorType type = typeOf(product->getOperand(position));
  ElementType own = type.getElementType(), sum = elementTypeOf(product->getResult(0));
  bool isNarrow = (sum == I32 && (own == I8 || own == U8 || own == I16)) ||
                  (sum == F32 && (own == I8 || own == F16 || own == BF16));
  return isNarrow ? type.withElementType(sum) : type;
}

TypeOrError inferMatMul(TensorType lhs, TensorType rhs) {
  if (llvm::Error error = checkContractionTypes(lhs, rhs))
    return error;
  ShapeRef a = lhs.getShape(), b = rhs.getShape();
  if (a.size() < 2 || a.size() != b.size() || a.drop_back(2) != b.drop_back(2) ||
      a.back() != b[b.size() - 2])
    return makeError("cannot multiply {0} by {1}; they must be [batch..., M, K] and "
                     "[batch..., K, N]",
                     toString(a), toString(b));
  Shape shape(a);
  shape.back() = b.back();
  return lhs.withShape(shape);
}

TypeOrError inferConv(TensorType input, TensorType filter, Axes strides, Axes dilations,
                      int64_t groups) {
  if (llvm::Error error = checkContractionTypes(input, filter))
    return error;
  ShapeRef x = input.getShape(), w = filter.getShape();
  if (x.size() < 3 || x.size() != w.size())
    return makeError("the input has rank {0} and the filter rank {1}; they need one rank of 3 or "
                     "more",
                     x.size(), w.size());
  if (groups < 1 || groups > INT32_MAX || !exactDiv(w.back(), groups))
    return makeError("{0} filters cannot be divided into {1} groups", w.back(), groups);
  if (x.back() != w[w.size() - 2] * groups)
    return makeError("the input has {0} channels but the filter takes {1} in each of {2} groups",
                     x.back(), w[w.size() - 2], groups);
  llvm::Expected<Shape> shape =
      slideWindow(x.drop_front().drop_back(), w.drop_back(2), strides, dilations);
  if (!shape)
    return shape.takeError();
  shape->insert(shape->begin(), x.front());
  shape->push_back(w.back());
  return input.withShape(*shape);
}

} // namespace tenon
