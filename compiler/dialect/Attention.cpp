// Checks, builds and decomposes tenon.attention.
#include "compiler/dialect/Attention.h"

#include "compiler/dialect/Compounds.h"

namespace tenon {

using enum Function;

/// Positions are compared in 32 bits, which keeps pace with the scores.
static constexpr int64_t maxWindowedLength = 1 << 29;

/// The type of operand `position` of a change.
static ElementType getOperandType(Function function, int64_t position, Value query) {
  return function == Select && position == 0 ? ElementType::Bool
                                             : getComputeType(elementTypeOf(query));
}

Attention Attention::of(AttentionOp op, ValueRange operands) {
  Attention attention{operands[0], operands[1], operands[2]};
  ValueRange extras = operands.drop_front(3);
  for (auto [change, position] : llvm::zip(op.getChanges(), op.getPositions())) {
    Function function = cast<FunctionAttr>(change).getValue();
    // Too many or too few are left for `inferType` to refuse.
    bool isLast = attention.changes.size() + 1 == op.getPositions().size();
    ValueRange others = isLast ? extras : extras.take_front(getInfo(function).operandCount - 1);
    attention.changes.push_back({function, position, llvm::to_vector<2>(others)});
    extras = extras.drop_front(others.size());
  }
  if (op.getFirst())
    attention.first = op.getFirst()->front();
  if (op.getLast())
    attention.last = op.getLast()->front();
  attention.blind = op.getBlind();
  return attention;
}

static llvm::Error checkHeads(Value query, Value keys, Value values) {
  ShapeRef q = shapeOf(query), k = shapeOf(keys), v = shapeOf(values);
  ElementType type = elementTypeOf(query);
  if (!isFloat(type) || elementTypeOf(keys) != type || elementTypeOf(values) != type)
    return makeError("the query, keys and values must have one float type");
  if (q.size() < 3 || k.size() != q.size() || v.size() != q.size() ||
      q.drop_back(3) != k.drop_back(3) || k.drop_back() != v.drop_back() || q.back() != k.back())
    return makeError("a query of {0} does not fit keys of {1} and values of {2}", toString(q),
                     toString(k), toString(v));
  Expr heads = q.take_back(3)[0], groups = k.take_back(3)[0];
  if (heads != groups &&
      (heads.getConstant() < 1 || groups.getConstant() < 1 || !exactDiv(heads, groups)))
    return makeError("the {0} query heads must be a static multiple of the {1} key heads", heads,
                     groups);
  return llvm::Error::success();
}

TypeOrError Attention::inferType() const {
  if (llvm::Error error = checkHeads(query, keys, values))
    return error;
  for (const auto &[function, position, others] : changes) {
    const FunctionInfo &info = getInfo(function);
    ElementType type = getComputeType(elementTypeOf(query));
    if (info.result != FunctionInfo::Same || !info.accepts(type) ||
        others.size() + 1 != info.operandCount || uint64_t(position) > others.size() ||
        getOperandType(function, position, query) != type)
      return makeError("{0} cannot take the scores at {1} and {2} other operands", info.name,
                       position, others.size());
    for (auto [number, other] : llvm::enumerate(others)) {
      ElementType wanted =
          getOperandType(function, int64_t(number) + (int64_t(number) >= position), query);
      if (elementTypeOf(other) != wanted || shapeOf(other) != ShapeRef(getScoreShape()))
        return makeError("{0} takes {1}, but the scores are {2}{3}", info.name, typeOf(other).str(),
                         getName(type), toString(getScoreShape()));
    }
  }
  Shape shape(shapeOf(query));
  shape.back() = shapeOf(values).back();
  return typeOf(query).withShape(shape);
}

Value Attention::build(GraphBuilder &graph) const {
  if (llvm::Error error = checkHeads(query, keys, values))
    return graph.fail(std::move(error));
  if (first || last)
    for (const Expr &length : ShapeRef(getScoreShape()).take_back(2))
      graph.require(maxWindowedLength - length, "{0} tokens are too many for a window", length);
  mlir::OpBuilder &builder = graph.getOpBuilder();
  Attention whole = *this;
  SmallVector<Value> extras;
  SmallVector<mlir::Attribute> functions;
  SmallVector<int64_t> positions;
  for (auto &[function, position, others] : whole.changes) {
    for (auto [number, other] : llvm::enumerate(others)) {
      ElementType type =
          getOperandType(function, int64_t(number) + (int64_t(number) >= position), query);
      extras.push_back(other = graph.broadcast(graph.convert(other, type), getScoreShape()));
    }
    functions.push_back(FunctionAttr::get(builder.getContext(), function));
    positions.push_back(position);
  }
  TypeOrError type = whole.inferType();
  if (llvm::Error error = type ? checkType(type->withShape(getScoreShape())) : type.takeError())
    return graph.fail(std::move(error));
  auto store = [&](const std::optional<Expr> &end) {
    return end ? ExprsAttr::get(builder.getContext(), *end) : nullptr;
  };
  return AttentionOp::create(builder, graph.getLocation(), *type, query, keys, values, extras,
                             builder.getArrayAttr(functions), positions, store(first), store(last),
                             blind);
}

Shape Attention::getScoreShape() const {
  Shape shape(shapeOf(query));
  shape.back() = shapeOf(keys).take_back(2)[0];
  return shape;
}

int64_t Attention::getGroupSize() const {
  Expr heads = shapeOf(query).take_back(3)[0], groups = shapeOf(keys).take_back(3)[0];
  return heads == groups ? 1 : heads.getConstantTerm() / groups.getConstantTerm();
}

Value Attention::group(GraphBuilder &graph, Value x) const {
  if (getGroupSize() == 1)
    return x;
  int64_t axis = rankOf(x) - 3;
  Expr heads = shapeOf(x)[axis];
  int64_t size = heads == shapeOf(query)[axis] ? getGroupSize() : 1;
  return reshapeAxes(graph, x, axis, 1, {floorDiv(heads, size), size});
}

Value Attention::change(GraphBuilder &graph, Value scores, const Expr &row, const Expr &key,
                        llvm::function_ref<Value(Value)> getPart) const {
  for (const auto &[function, position, others] : changes) {
    auto operands = llvm::to_vector_of<GraphBuilder::Operand>(llvm::map_range(others, getPart));
    operands.insert(operands.begin() + position, scores);
    scores = graph.map(function, operands);
  }
  if (graph.hasFailed())
    return scores;
  ShapeRef grid = shapeOf(scores).take_back(2);
  auto keepIf = [&](Function comparison, const Expr &end) {
    Value distance = graph.dim(max(min(row + end - key, maxWindowedLength), -maxWindowedLength));
    Value edges = graph.add(positionsAlong(graph, grid[0], 0, 2), distance);
    Value columns = graph.convert(graph.iota(grid[1], 0), ElementType::I32);
    scores = graph.select(graph.map(comparison, {columns, graph.convert(edges, ElementType::I32)}),
                          scores, -INFINITY);
  };
  if (first && !provablyLessEqual(row + grid[0] - 1 + *first, key))
    keepIf(Ge, *first);
  if (last && !provablyLessEqual(key + grid[1] - 1, row + *last))
    keepIf(Le, *last);
  return scores;
}

Value Attention::weigh(GraphBuilder &graph, Value scores) const {
  if (blind == Blind::Zero) {
    // The softmax must not be NaN even where it is unused, or else its gradient would be.
    Value isBlind = graph.map(Eq, {graph.reduce(Max, scores, -1), -INFINITY});
    return graph.select(isBlind, 0, graph.softmax(graph.select(isBlind, 0, scores), -1));
  }
  Value weights = graph.softmax(scores, -1);
  return blind == Blind::NaN ? weights : graph.select(graph.map(IsNan, {weights}), 0, weights);
}

Value AttentionOp::decompose(GraphBuilder &graph, ValueRange operands) {
  Attention parts = Attention::of(*this, operands);
  auto read = [&](Value x) { return widen(graph, parts.group(graph, x)); };
  Value scores = graph.matmul(read(parts.query), graph.moveAxis(read(parts.keys), -1, -2));
  scores =
      parts.change(graph, scores, 0, 0, [&](Value other) { return parts.group(graph, other); });
  Value result = graph.matmul(parts.weigh(graph, scores), read(parts.values));
  return graph.reshape(graph.convert(result, getType().getElementType()), getType().getShape());
}

} // namespace tenon
