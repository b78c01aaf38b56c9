// The verifiers of the graph ops, which defer to the shape rules.
#include "compiler/dialect/Ops.h"

#include "compiler/dialect/Attention.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ShapeRules.h"

#include "mlir/IR/Builders.h"
#include "tenon/abi.h"

#include "compiler/dialect/Interfaces.cpp.inc"
static void printChanges(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::ArrayAttr changes,
                         mlir::DenseI64ArrayAttr positions) {
  printer << '[';
  llvm::interleaveComma(llvm::zip(changes, positions.asArrayRef()), printer, [&](auto change) {
    auto [function, position] = change;
    printer << tenon::getInfo(llvm::cast<tenon::FunctionAttr>(function).getValue()).name << ' '
            << position;
  });
  printer << ']';
}

static mlir::ParseResult parseChanges(mlir::OpAsmParser &parser, mlir::ArrayAttr &changes,
                                      mlir::DenseI64ArrayAttr &positions) {
  llvm::SmallVector<mlir::Attribute> functions;
  llvm::SmallVector<int64_t> numbers;
  if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, [&] {
        return llvm::failure(!functions.emplace_back(tenon::FunctionAttr::parse(parser, {})) ||
                             parser.parseInteger(numbers.emplace_back()));
      }))
    return llvm::failure();
  changes = parser.getBuilder().getArrayAttr(functions);
  positions = parser.getBuilder().getDenseI64ArrayAttr(numbers);
  return llvm::success();
}

#define GET_OP_CLASSES
#include "compiler/dialect/Ops.cpp.inc"

namespace tenon {

static LogicalResult verifyResult(Operation *op, TypeOrError expected) {
  TensorType actual = typeOf(op->getResult(0));
  if (llvm::Error error = expected ? checkType(actual) : expected.takeError())
    return op->emitOpError(llvm::toString(std::move(error)));
  if (*expected != actual)
    return op->emitOpError() << "gives " << expected->str() << ", not " << actual.str();
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!isa<mlir::DenseElementsAttr, mlir::DenseResourceElementsAttr>(getValue()))
    return emitOpError("needs a dense or dense_resource value");
  if (!holds(getValue(), getType()))
    return emitOpError() << "has a value that does not hold " << getType().str();
  return verifyResult(*this, getType());
}

LogicalResult DimsOp::verify() {
  if (getType().getElementCount() != int64_t(getValues().size()))
    return emitOpError() << "has " << getValues().size() << " values for " << getType().str();
  return verifyResult(*this, getType().withElementType(ElementType::I64));
}

LogicalResult IotaOp::verify() {
  if (getAxis() >= uint64_t(getType().getRank()))
    return emitOpError() << "axis " << int64_t(getAxis()) << " does not exist in "
                         << getType().str();
  return verifyResult(*this, getType().withElementType(ElementType::I64));
}

LogicalResult MapOp::verify() {
  if (getBound() && getFunction() != Function::Min && getFunction() != Function::Max)
    return emitOpError("is a bound, which only min and max can be");
  return verifyResult(*this, inferMap(getFunction(), getInputs(), getType().getElementType()));
}

LogicalResult ReshapeOp::verify() {
  return verifyResult(*this, inferReshape(getInput().getType(), getType().getShape()));
}

LogicalResult TransposeOp::verify() {
  return verifyResult(*this, inferTranspose(getInput().getType(), getPermutation()));
}

LogicalResult SliceOp::verify() {
  return verifyResult(
      *this, inferSlice(getInput().getType(), getStarts(), getSteps(), getType().getShape()));
}

LogicalResult BroadcastOp::verify() {
  return verifyResult(*this, inferBroadcast(getInput().getType(), getType().getShape()));
}

LogicalResult ConcatOp::verify() {
  return verifyResult(*this, inferConcat(getInputs(), int64_t(getAxis())));
}

LogicalResult PadOp::verify() {
  return verifyResult(*this,
                      inferPad(getInput().getType(), getFill().getType(), getLow(), getHigh()));
}

LogicalResult GatherOp::verify() {
  return verifyResult(*this, inferGather(getInput().getType(), getIndices(), getAxes()));
}

LogicalResult ScatterOp::verify() {
  return verifyResult(*this, inferScatter(getFunction(), getInput().getType(),
                                          getUpdates().getType(), getIndices(), getAxes()));
}

LogicalResult ReduceOp::verify() {
  return verifyResult(*this, inferReduce(getFunction(), getInput().getType(), getAxes()));
}

LogicalResult PoolOp::verify() {
  return verifyResult(*this, inferPool(getFunction(), getInput().getType(), getWindow(),
                                       getStrides(), getDilations()));
}

LogicalResult SoftmaxOp::verify() {
  return verifyResult(*this, inferNormalization(getInput().getType(), int64_t(getAxis())));
}

LogicalResult NormalizeOp::verify() {
  return verifyResult(*this, inferNormalization(getInput().getType(), getAxes()));
}

LogicalResult MatMulOp::verify() {
  return verifyResult(*this, inferMatMul(getFactorType(*this, 0), getFactorType(*this, 1)));
}

LogicalResult ConvOp::verify() {
  return verifyResult(*this, inferConv(getFactorType(*this, 0), getFactorType(*this, 1),
                                       getStrides(), getDilations(), int64_t(getGroups())));
}

LogicalResult AttentionOp::verify() {
  if (getChanges().size() != getPositions().size() || (getFirst() && getFirst()->size() != 1) ||
      (getLast() && getLast()->size() != 1))
    return emitOpError(
        "needs a position for each change, and one expression for each end of its window");
  return verifyResult(*this, Attention::of(*this).inferType());
}

LogicalResult IfOp::verifyRegions() {
  if (getCondition().getType() != TensorType::get(getContext(), ElementType::Bool, {}))
    return emitOpError() << "needs a scalar bool, not " << getCondition().getType().str();
  for (mlir::Region &region : (*this)->getRegions())
    if (region.front().getTerminator()->getOperandTypes() != getResultTypes())
      return emitOpError("has a region that does not yield the types of its results");
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  if (getCount().size() > 1 || (!hasCount() && !getConditional()))
    return emitOpError("needs one count");
  if (getParallel() && (!getInitial().empty() || getNumResults() > 0))
    return emitOpError("can be parallel only after fusion, and with no condition");
  if (getConditional()) {
    if (getInitial().empty() ||
        getInitial()[0].getType() != TensorType::get(getContext(), ElementType::Bool, {}))
      return emitOpError("must carry a scalar bool first");
    bool isScheduled = getInitial().size() == 1 && getNumResults() == 0 &&
                       getBody()->getNumArguments() == 0 &&
                       getBody()->getTerminator()->getNumOperands() == 0;
    if (isScheduled)
      return success();
  }
  size_t carried = getInitial().size();
  ValueRange yielded = getBody()->getTerminator()->getOperands();
  if (getBody()->getArgumentTypes() != getInitial().getTypes() ||
      yielded.take_front(carried).getTypes() != getInitial().getTypes())
    return emitOpError("must take and yield values of the initial values' types");
  if (!hasCount() && yielded.size() > carried)
    return emitOpError("needs a count to stack items");
  auto expected = llvm::to_vector(getInitial().getTypes());
  for (Value item : yielded.drop_front(carried)) {
    Shape shape{getTripCount()};
    llvm::append_range(shape, shapeOf(item));
    expected.push_back(typeOf(item).withShape(shape));
  }
  if (!llvm::equal(expected, getResultTypes()))
    return emitOpError("must give its carried values, and then its items stacked");
  return success();
}

LogicalResult SizeOp::verify() {
  if (getValue() ? bool(getFormula()) : !getFormula() || getFormula()->size() != 1)
    return emitOpError("needs a value or one formula");
  if (getValue() && getValue().getType() != TensorType::get(getContext(), ElementType::I64, {}))
    return emitOpError() << "needs a scalar i64, not " << getValue().getType().str();
  if (getLimit().size() > 1)
    return emitOpError("needs one limit, or none");
  return success();
}

std::string fillInValues(StringRef message, ShapeRef values) {
  std::string text;
  while (!message.empty()) {
    bool isMarker = message.size() >= 3 && message[0] == '{' && message[2] == '}' &&
                    size_t(message[1] - '0') < values.size();
    text += isMarker ? values[message[1] - '0'].str() : message.take_front().str();
    message = message.drop_front(isMarker ? 3 : 1);
  }
  return text;
}

LogicalResult RequireOp::verify() {
  if (getValues().size() > TENON_FAULT_VALUES)
    return emitOpError() << "can show at most " << TENON_FAULT_VALUES << " values";
  return success();
}

} // namespace tenon
