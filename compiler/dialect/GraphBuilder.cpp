// GraphBuilder's errors, run-time checks, sources, elementwise ops and views.
#include "compiler/dialect/GraphBuilder.h"

#include "compiler/dialect/Constants.h"

#include "mlir/IR/PatternMatch.h"

namespace tenon {
namespace {

/// `min(e, c)` is 1 exactly when `e` is, if the constant `c` is above 1. Exporters produce this
/// when they slice a table of positions to the length of a sequence.
bool isClampOf(const Expr &clamped, const Expr &other) {
  const Atom *atom = clamped.getAtom();
  return atom && atom->kind == Atom::Min && atom->lhs == other && provablyLess(1, atom->rhs);
}

Expr combineInPairs(ShapeRef values, Expr (*combine)(const Expr &, const Expr &)) {
  size_t half = values.size() / 2;
  return half == 0 ? values[0]
                   : combine(combineInPairs(values.take_front(half), combine),
                             combineInPairs(values.drop_front(half), combine));
}

/// What extents broadcast to, where any may be 1. 0 with 1 gives 0.
Expr join(Shape extents) {
  llvm::sort(extents, ExprOrder());
  extents.erase(llvm::unique(extents), extents.end());
  return combineInPairs(extents, max) * min(combineInPairs(extents, min), 1);
}

void collectMaximumOperands(const Expr &expr, Shape &operands) {
  const Atom *atom = expr.getAtom();
  if (!atom || atom->kind != Atom::Max)
    return operands.push_back(expr);
  collectMaximumOperands(atom->lhs, operands);
  collectMaximumOperands(atom->rhs, operands);
}

/// The extents that `extent` is the join of; else just itself. A join of joins would double the
/// expression, at every op of a model whose inputs do not name their common batch.
Shape findJoined(const Expr &extent) {
  if (extent.getTerms().size() == 1)
    for (const AtomRef &atom : extent.getTerms()[0].atoms) {
      if (atom->kind != Atom::Max)
        continue;
      Shape all;
      collectMaximumOperands(Expr(atom), all);
      for (const Shape &parts : {all, Shape{atom->lhs, atom->rhs}})
        if (join(parts) == extent)
          return parts;
    }
  return {extent};
}

/// Whether `whole` is a join that has taken in `part` already.
bool absorbs(const Expr &whole, const Expr &part) {
  if (whole == part)
    return true;
  if (Shape parts = findJoined(part); parts.size() > 1)
    return llvm::all_of(parts, [&](const Expr &each) { return absorbs(whole, each); });
  Shape wholes = findJoined(whole);
  return wholes.size() > 1 &&
         llvm::any_of(wholes, [&](const Expr &each) { return absorbs(each, part); });
}

/// Not negative exactly when `a == b`.
Expr equality(const Expr &a, const Expr &b) { return min(a - b, b - a); }

} // namespace

Value GraphBuilder::fail(llvm::Error cause) {
  std::string message = llvm::toString(std::move(cause));
  if (!error)
    error = std::move(message);
  return scalar(ElementType::F32, 0);
}

Value GraphBuilder::fold(Operation *op) {
  SmallVector<mlir::OpFoldResult> results;
  while (succeeded(op->fold(results)))
    if (!results.empty()) {
      auto replacement = llvm::cast<Value>(results[0]);
      // A rewriter that listens has been told of the op, and removes it as dead.
      if (!llvm::isa_and_present<mlir::RewriterBase::Listener>(builder.getListener()))
        op->erase();
      return replacement;
    }
  return op->getResult(0);
}

void GraphBuilder::require(ShapeRef conditions, const Twine &message, ShapeRef values) {
  Shape open;
  for (const Expr &condition : conditions) {
    if (provablyLess(condition, 0)) {
      fail("{0}", fillInValues(message.str(), values));
      return;
    }
    if (!provablyNonNegative(condition))
      open.push_back(condition);
  }
  if (open.empty())
    return;
  auto requirement = RequireOp::create(builder, location, open, message.str(), values);
  if (llvm::isa_and_present<FuncOp>(requirement->getParentOp()))
    for (const Expr &condition : open)
      lowerBounds.assume(condition);
}

void GraphBuilder::requireForRank(const Expr &condition, const Twine &message) {
  if (provablyLess(condition, 0))
    fail("{0}", message.str());
  else if (!provablyNonNegative(condition))
    RequireOp::create(builder, location, condition,
                      (message + "; fix it with --dim or --shape").str(), {}, /*full=*/false,
                      /*rank=*/true);
}

Expr GraphBuilder::shorten(const Expr &extent) const { return lowerBounds.shorten(extent); }

Expr GraphBuilder::unify(const Expr &a, const Expr &b, const Twine &message) {
  if (a != b && shorten(a) != shorten(b))
    require({a - b, b - a}, message, {a, b});
  return b.countAtoms() < a.countAtoms() ? b : a;
}

Value GraphBuilder::refine(Value input, ShapeRef shape) {
  if (shapeOf(input) == shape)
    return input;
  return slice(input, Shape(shape.size(), 0), SmallVector<int64_t>(shape.size(), 1), shape);
}

int64_t GraphBuilder::normalizeAxis(int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank)
    return axis < 0 ? axis + rank : axis;
  if (rank == 0)
    fail("axis {0} does not exist: a scalar has no axes", axis);
  else
    fail("axis {0} does not exist at rank {1}; use {2} to {3}", axis, rank, -rank, rank - 1);
  return 0;
}

SmallVector<int64_t> GraphBuilder::normalizeAxes(Axes axes, int64_t rank) {
  SmallVector<int64_t> result;
  for (int64_t axis : axes)
    result.push_back(normalizeAxis(axis, rank));
  llvm::sort(result);
  if (const auto *repeat = std::ranges::adjacent_find(result); repeat != result.end())
    fail("axis {0} is named twice", *repeat);
  return hasFailed() ? SmallVector<int64_t>() : result;
}

Expr GraphBuilder::extent(Value input, int64_t axis) {
  axis = normalizeAxis(axis, rankOf(input));
  return rankOf(input) == 0 ? 1 : shapeOf(input)[axis];
}

Value GraphBuilder::constant(const HostTensor &tensor) {
  return createConstant(builder, location, tensor);
}

Value GraphBuilder::scalar(ElementType type, double value) {
  HostTensor tensor(type, {});
  tensor.set(0, value);
  return constant(tensor);
}

Value GraphBuilder::splat(ElementType type, ShapeRef shape, double value) {
  return broadcast(scalar(type, value), shape);
}

Value GraphBuilder::dims(ShapeRef values, ArrayRef<int64_t> shape) {
  TensorType type = getType(ElementType::I64, toShape(shape));
  if (llvm::Error cause = checkType(type))
    return fail(std::move(cause));
  if (type.getElementCount() != int64_t(values.size()))
    return fail("{0} values do not fill {1}", values.size(), type.str());
  if (std::optional<SmallVector<int64_t>> numbers = getStaticShape(values))
    return constant(HostTensor::from<int64_t>(ElementType::I64, shape, *numbers));
  return create<DimsOp>(type, values);
}

Value GraphBuilder::iota(ShapeRef shape, int64_t axis) {
  axis = normalizeAxis(axis, int64_t(shape.size()));
  if (hasFailed())
    return fail("");
  return create<IotaOp>(getType(ElementType::I64, shape), axis);
}

Value GraphBuilder::map(Function function, ArrayRef<Operand> operands) {
  size_t firstPromoted = function == Function::Select;
  std::optional<ElementType> promoted;
  Shape shape;
  for (auto [position, operand] : llvm::enumerate(operands)) {
    if (!operand.value)
      continue;
    shape = broadcastShapes(shape, shapeOf(operand.value));
    if (position >= firstPromoted)
      promoted = promote(promoted.value_or(ElementType::Bool), elementTypeOf(operand.value));
  }
  ElementType type = promoted.value_or(ElementType::F32);
  SmallVector<Value> inputs;
  for (auto [position, operand] : llvm::enumerate(operands)) {
    Value input = operand.value ? operand.value : scalar(type, operand.number);
    inputs.push_back(broadcast(position >= firstPromoted ? convert(input, type) : input, shape));
  }
  return create<MapOp>(inferMap(function, inputs, type), function, inputs);
}

Value GraphBuilder::bound(Function extreme, Value input, Operand limit) {
  Value result = map(extreme, {input, limit});
  if (auto op = result.getDefiningOp<MapOp>(); op && isFloat(elementTypeOf(op)))
    op.setBound(true);
  return result;
}

Value GraphBuilder::detach(Value input) {
  bool hasGradient = getInfo(Function::Surrogate).accepts(elementTypeOf(input));
  return hasGradient ? map(Function::Surrogate, {input, 0}) : input;
}

Value GraphBuilder::convert(Value input, ElementType type) {
  return elementTypeOf(input) == type ? input : cast(input, type);
}

Value GraphBuilder::cast(Value input, ElementType type) {
  return create<MapOp>(inferMap(Function::Cast, input, type), Function::Cast, input);
}

Value GraphBuilder::bitCast(Value input, ElementType type) {
  if (elementTypeOf(input) == type)
    return input;
  return create<MapOp>(inferMap(Function::BitCast, input, type), Function::BitCast, input);
}

Value GraphBuilder::reshape(Value input, ShapeRef shape) {
  TypeOrError type = inferReshape(typeOf(input), shape);
  if (!type)
    return fail(type.takeError());
  if (llvm::Error cause = checkType(*type))
    return fail(std::move(cause));
  unify(typeOf(input).getElementCount(), product(shape),
        "cannot reshape " + toString(shapeOf(input)) + " to " + toString(shape) +
            ": they hold {0} and {1} elements");
  return create<ReshapeOp>(std::move(type), input);
}

Value GraphBuilder::unsqueeze(Value input, Axes axes) {
  Shape shape(shapeOf(input));
  for (int64_t axis : normalizeAxes(axes, int64_t(shape.size() + axes.size())))
    shape.insert(shape.begin() + axis, 1);
  return reshape(input, shape);
}

Value GraphBuilder::squeeze(Value input, Axes axes) {
  Shape shape(shapeOf(input));
  SmallVector<int64_t> sorted = normalizeAxes(axes, rankOf(input));
  for (int64_t axis : llvm::reverse(sorted))
    shape[axis] = unify(shape[axis], 1, "cannot remove axis " + Twine(axis) + " of extent {0}");
  input = refine(input, shape);
  for (int64_t axis : llvm::reverse(sorted))
    shape.erase(shape.begin() + axis);
  return reshape(input, shape);
}

Value GraphBuilder::transpose(Value input, Axes permutation) {
  return create<TransposeOp>(inferTranspose(typeOf(input), permutation), input, permutation);
}

Value GraphBuilder::moveAxis(Value input, int64_t from, int64_t to) {
  from = normalizeAxis(from, rankOf(input));
  to = normalizeAxis(to, rankOf(input));
  if (hasFailed())
    return input;
  auto permutation = llvm::to_vector(llvm::seq(rankOf(input)));
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(input, permutation);
}

Value GraphBuilder::slice(Value input, ShapeRef starts, Axes steps, ShapeRef shape) {
  return create<SliceOp>(inferSlice(typeOf(input), starts, steps, shape), input, starts, steps);
}

Value GraphBuilder::sliceAxis(Value input, int64_t axis, const Expr &start, const Expr &count,
                              int64_t step) {
  axis = normalizeAxis(axis, rankOf(input));
  if (hasFailed())
    return input;
  Shape shape(shapeOf(input)), starts(shape.size(), 0);
  SmallVector<int64_t> steps(shape.size(), 1);
  std::tie(starts[axis], steps[axis], shape[axis]) = std::tuple(start, step, count);
  return slice(input, starts, steps, shape);
}

Value GraphBuilder::broadcast(Value input, ShapeRef shape) {
  if (shapeOf(input) == shape)
    return input;
  Shape from(shapeOf(input));
  if (from.size() < shape.size()) {
    from.insert(from.begin(), shape.size() - from.size(), 1);
    input = reshape(input, from);
  }
  if (TypeOrError type = inferBroadcast(typeOf(input), shape); !type)
    return fail(type.takeError());
  for (auto [axis, have, want] : llvm::enumerate(from, shape)) {
    if (have == want || have == 1)
      continue;
    std::string message = "cannot broadcast " + toString(shapeOf(input)) + " to " +
                          toString(shape) + ": axis " + std::to_string(axis) +
                          " is {0} but must be 1 or {1}";
    if (provablyDifferent(have, 1) || want == 1 || isClampOf(have, want) || shorten(have) == want) {
      unify(have, want, message);
      have = want;
    } else {
      require(max(equality(have, want), equality(have, 1)), message, {have, want});
    }
  }
  input = refine(input, from);
  return create<BroadcastOp>(inferBroadcast(typeOf(input), shape), input);
}

Shape GraphBuilder::broadcastShapes(ShapeRef a, ShapeRef b) {
  Shape shape(a.size() >= b.size() ? a : b);
  ShapeRef shorter = a.size() >= b.size() ? b : a;
  for (auto [x, y] : llvm::zip(llvm::reverse(shape), llvm::reverse(shorter))) {
    if (y == 1 || absorbs(x, y) || isClampOf(y, x))
      continue;
    if (Expr shortest = shorten(x); shortest == shorten(y))
      x = shortest;
    else if (provablyDifferent(x, y) && provablyDifferent(x, 1) && provablyDifferent(y, 1))
      fail("cannot broadcast {0} with {1}: the extents {2} and {3} must be equal, or one of them 1",
           toString(a), toString(b), x, y);
    else if (x == 1 || provablyDifferent(y, 1) || absorbs(y, x) || isClampOf(x, y))
      x = y;
    else if (!provablyDifferent(x, 1))
      x = join(llvm::to_vector<4>(llvm::concat<Expr>(findJoined(x), findJoined(y))));
  }
  return shape;
}

} // namespace tenon
