// The scalar meaning of each op, and the cutting of a kernel into pieces.
#include "compiler/codegen/program/Lowering.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tenon {

using enum Function;

/// Reductions up to these sizes become straight-line code. Windows get more, since their vectors
/// run across results and never along the window.
static constexpr int64_t maxUnrolledTerms = 4, maxUnrolledWindow = 49;

static bool isUnrolled(Operation *op) {
  std::optional<int64_t> count = product(getReductionExtents(op)).getConstant();
  return count && *count > 0 &&
         *count <= (isa<PoolOp, ConvOp>(op) ? maxUnrolledWindow : maxUnrolledTerms);
}

Access Lowering::getResultAccess(ShapeRef index, unsigned result) {
  unsigned slot = kernel.getNumArguments() + result;
  return {slot, dot(index, getSlotStrides(kernel, slot))};
}

Store Lowering::lowerResult(ShapeRef index, unsigned result) {
  Access access = getResultAccess(index, result);
  return {access.slot, access.address, lower({getResults(kernel)[result], Shape(index)})};
}

void Lowering::define(const Element &element, const ScalarOp *node) {
  lowered[element.tensor].emplace_back(element.index, node);
}

const ScalarOp *Lowering::lower(Element element) {
  element = resolveViews(std::move(element));
  for (auto &[index, node] : lowered[element.tensor])
    if (index == element.index)
      return node;
  const ScalarOp *node = nullptr;
  ElementType type = elementTypeOf(element.tensor);
  if (missingCut) {
    node = program.constant(type, 0);
  } else if (Operation *op = element.tensor.getDefiningOp()) {
    node = lowerOp(op, element.index);
  } else {
    Access access = getAccess(kernel, element);
    node = program.get(
        {.kind = ScalarOp::Load, .type = type, .slot = access.slot, .expr = access.address});
  }
  define(element, node);
  return node;
}

const ScalarOp *Lowering::lowerOp(Operation *op, ShapeRef index) {
  ElementType type = elementTypeOf(op->getResult(0));
  return llvm::TypeSwitch<Operation *, const ScalarOp *>(op)
      .Case([&](HoleOp) { return nullptr; })
      .Case([&](ConstantOp constant) {
        HostTensor value = getTensor(constant);
        return isFloat(type) ? program.constant(type, value.getDouble(0))
                             : program.get({.kind = ScalarOp::Constant,
                                            .type = type,
                                            .bits = uint64_t(value.getInteger(0))});
      })
      .Case([&](DimsOp dims) {
        return pick(dims.getValues(), dot(index, rowMajorStrides(shapeOf(dims))));
      })
      .Case([&](IotaOp iota) { return program.index(index[iota.getAxis()]); })
      .Case([&](CopyOp copy) { return lower({copy.getInput(), Shape(index)}); })
      .Case([&](MapOp map) {
        SmallVector<const ScalarOp *> operands;
        for (Value input : map.getInputs())
          operands.push_back(lower({input, Shape(index)}));
        if (map.getFunction() == BitCast)
          return program.get({.kind = ScalarOp::Map,
                              .type = type,
                              .function = BitCast,
                              .operands = {operands[0]}});
        return map.getFunction() == Cast ? program.cast(operands[0], type)
                                         : program.map(map.getFunction(), operands);
      })
      .Case<ConcatOp, PadOp>([&](auto) { return lowerJoin(op, index); })
      .Case([&](GatherOp gather) { return lowerGather(gather, index); })
      .Case([&](SoftmaxOp softmax) { return lowerSoftmax(softmax, index); })
      .Case([&](NormalizeOp normalize) { return lowerNormalize(normalize, index); })
      .Case([&](Reducing reducing) {
        return reduce(reducing.getCombiner(), op, index, [&](ArrayRef<Element> terms) {
          auto getFactor = [&](const Element &term) {
            const ScalarOp *factor = lower(term);
            return factor->type == type ? factor : program.cast(factor, type);
          };
          return terms.size() == 1 ? lower(terms[0])
                                   : program.map(Mul, {getFactor(terms[0]), getFactor(terms[1])});
        });
      })
      .DefaultUnreachable("an op that fusion does not put in kernels");
}

const ScalarOp *Lowering::pick(ShapeRef values, const Expr &position) {
  if (values.size() <= 1)
    return program.index(values.empty() ? 0 : values[0]);
  auto half = int64_t(values.size() / 2);
  const ScalarOp *isLow =
      program.map(Lt, {program.index(position), program.constant(ElementType::I64, double(half))});
  return program.map(Select, {isLow, pick(values.take_front(half), position),
                              pick(values.drop_front(half), position - half)});
}

bool Lowering::isPast(const Expr &coordinate, const Expr &seam) {
  if (std::optional<bool> always = isPastSeam(coordinate, seam))
    return *always;
  std::optional<Cut> cut = findCut(coordinate, seam);
  if (!cut || !piece)
    llvm::reportFatalInternalError("fusion kept a seam that no loop can be cut at");
  for (const auto &[made, isAfter] : piece->cuts)
    if (made.index == cut->index && (isAfter ? provablyLessEqual(cut->position, made.position)
                                             : provablyLessEqual(made.position, cut->position)))
      return isAfter == cut->isAscending;
  missingCut = missingCut.value_or(*cut);
  return false;
}

const ScalarOp *Lowering::lowerJoin(Operation *op, ShapeRef index) {
  SmallVector<Seam> seams = getSeams(op);
  auto isPastThis = [&](const Seam &seam) { return isPast(index[seam.axis], seam.position); };
  size_t operand = 0;
  if (auto pad = dyn_cast<PadOp>(op)) {
    for (size_t start = 0; start < seams.size(); start += 2)
      if (!isPastThis(seams[start]) || isPastThis(seams[start + 1]))
        return lower({pad.getFill(), {}});
  } else {
    operand = llvm::find_if_not(seams, isPastThis) - seams.begin();
  }
  Shape source = getPieceOrigins(op)[operand];
  for (auto [start, coordinate] : llvm::zip(source, index))
    start = coordinate - start;
  return lower({op->getOperand(operand), source});
}

Shape Lowering::lowerIndices(ScalarOp &node, ShapeRef shape, ValueRange indices,
                             ArrayRef<int64_t> axes, ShapeRef index) {
  Shape coordinates;
  for (auto [axis, extent] : llvm::zip(axes, shape)) {
    if (axis >= 0) {
      coordinates.push_back(index[axis]);
      continue;
    }
    size_t position = node.loops.size();
    node.operands.push_back(lower({indices[position], Shape(index)}));
    node.loops.push_back({unsigned(firstGatherId + position), extent});
    coordinates.push_back(node.loops.back().getIndex());
  }
  return coordinates;
}

const ScalarOp *Lowering::lowerGather(GatherOp gather, ShapeRef index) {
  ScalarOp node{.kind = ScalarOp::Gather, .type = gather.getType().getElementType()};
  Value input = gather.getInput();
  Access access = getAccess(kernel, {input, lowerIndices(node, shapeOf(input), gather.getIndices(),
                                                         gather.getAxes(), index)});
  node.slot = access.slot;
  node.expr = access.address;
  return program.get(std::move(node));
}

const ScalarOp *Lowering::lowerUpdate(ScatterOp scatter, ShapeRef index) {
  ScalarOp node{.kind = ScalarOp::Scatter,
                .type = scatter.getType().getElementType(),
                .function = scatter.getFunction().value_or(Cast)};
  Access access = getResultAccess(
      lowerIndices(node, shapeOf(scatter), scatter.getIndices(), scatter.getAxes(), index));
  node.slot = access.slot;
  node.expr = access.address;
  node.operands.push_back(lower({scatter.getUpdates(), Shape(index)}));
  // Every update takes effect, even one that is the same as the last.
  node.mask = getIndexMask(index);
  return program.get(std::move(node));
}

const ScalarOp *Lowering::reduce(Function function, Operation *op, ShapeRef index,
                                 llvm::function_ref<const ScalarOp *(ArrayRef<Element>)> getTerm) {
  Shape extents = getReductionExtents(op);
  ScalarOp node{
      .kind = ScalarOp::Reduce, .type = elementTypeOf(op->getResult(0)), .function = function};
  if (product(extents) == 0)
    return program.get(std::move(node));
  if (isUnrolled(op)) {
    Expr count = product(extents);
    for (int64_t step : llvm::seq(count.getConstantTerm()))
      node.operands.push_back(
          getTerm(getReductionTerms(op, index, reshapeIndex({step}, count, extents))));
    return program.get(std::move(node));
  }
  for (auto [position, extent] : llvm::enumerate(extents))
    if (extent != 1)
      node.loops.push_back({unsigned(firstReductionId + position), extent});
  const ScalarOp *term =
      getTerm(getReductionTerms(op, index, makeIndices(extents, firstReductionId)));
  node.operands = program.substitute(term, collapseLoops(node.loops, collectExprs(term)));
  return program.get(std::move(node));
}

const ScalarOp *Lowering::lowerSoftmax(SoftmaxOp softmax, ShapeRef index) {
  const ScalarOp *largest =
      reduce(Max, softmax, index, [&](ArrayRef<Element> terms) { return lower(terms[0]); });
  auto shift = [&](const Element &x) { return program.map(Sub, {lower(x), largest}); };

  // Where the result has room, the exponentials wait there for their sum. On a GPU, computing
  // them again is quicker.
  ElementType type = softmax.getType().getElementType();
  Value result = getResults(kernel)[0];
  bool fillsResult =
      result.getType() == softmax.getType() && index == ShapeRef(getDomainIndices(result));
  bool keeps = !softmax.getLog() && fillsResult && getComputeType(type) == type &&
               !isUnrolled(softmax) && !isOnGpu(kernel);
  auto inResult = [&](ScalarOp::Kind kind, ShapeRef at, const ScalarOp *operand) {
    Access access = getResultAccess(at);
    return program.get({.kind = kind,
                        .type = type,
                        .slot = access.slot,
                        .expr = access.address,
                        .operands = {operand}});
  };
  const ScalarOp *sum = reduce(Add, softmax, index, [&](ArrayRef<Element> terms) {
    const ScalarOp *exponential = program.map(Exp, shift(terms[0]));
    return keeps ? inResult(ScalarOp::Keep, terms[0].index, exponential) : exponential;
  });

  Element self{softmax.getInput(), Shape(index)};
  if (softmax.getLog())
    return program.map(Sub, {shift(self), program.map(Log, sum)});
  return program.map(Mul,
                     {keeps ? inResult(ScalarOp::Load, index, sum) : program.map(Exp, shift(self)),
                      program.map(Div, {program.constant(type, 1), sum})});
}

const ScalarOp *Lowering::lowerNormalize(NormalizeOp normalize, ShapeRef index) {
  ElementType type = normalize.getType().getElementType();
  const ScalarOp *count =
      program.cast(program.index(product(getReductionExtents(normalize))), getComputeType(type));
  auto getMean = [&](llvm::function_ref<const ScalarOp *(const Element &)> getTerm) {
    const ScalarOp *sum =
        reduce(Add, normalize, index, [&](ArrayRef<Element> terms) { return getTerm(terms[0]); });
    return program.map(Div, {sum, count});
  };
  // Measured from the first element, the mean of equal ones is exact, and an offset costs no
  // digits.
  const ScalarOp *mean = nullptr;
  if (normalize.getCentered()) {
    Shape start(normalize.getAxes().size(), 0);
    const ScalarOp *first = lower(getReductionTerms(normalize, index, start)[0]);
    mean = program.map(Add, {first, getMean([&](const Element &x) {
                               return program.map(Sub, {lower(x), first});
                             })});
  }
  auto center = [&](const Element &x) {
    return mean ? program.map(Sub, {lower(x), mean}) : lower(x);
  };
  const ScalarOp *variance =
      getMean([&](const Element &x) { return program.map(Mul, {center(x), center(x)}); });
  const ScalarOp *epsilon = program.constant(type, normalize.getEpsilon().convertToDouble());
  const ScalarOp *deviation = program.map(Sqrt, program.map(Add, {variance, epsilon}));
  return program.map(Mul, {center({normalize.getInput(), Shape(index)}),
                           program.map(Div, {program.constant(type, 1), deviation})});
}

std::vector<Piece> lowerPieces(Program &program, FuncOp kernel, unsigned result) {
  Value root = getResults(kernel)[result];
  if (elementCountOf(root) == 0)
    return {};
  Shape shape(shapeOf(root)), index = getDomainIndices(root);
  std::vector<Piece> pieces, pending = {Piece{Shape(shape.size(), 0), shape}};
  while (!pending.empty()) {
    Piece piece = std::move(pending.back());
    pending.pop_back();
    Lowering lowering(program, kernel, &piece);
    piece.store = lowering.lowerResult(index, result);
    std::optional<Cut> cut = lowering.getMissingCut();
    if (!cut) {
      if (piece.store.value)
        pieces.push_back(std::move(piece));
      continue;
    }
    unsigned axis = cut->index;
    Expr position = min(max(cut->position, piece.begin[axis]), piece.end[axis]);
    for (bool isAfter : {true, false}) {
      Piece part = piece;
      (isAfter ? part.begin : part.end)[axis] = position;
      part.cuts.emplace_back(*cut, isAfter);
      if (!provablyLessEqual(part.end[axis], part.begin[axis]))
        pending.push_back(std::move(part));
    }
  }
  return pieces;
}

} // namespace tenon
