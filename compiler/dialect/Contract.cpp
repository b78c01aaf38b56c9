// What tenon.contract reads, which shapes fit its encodings, and how its axes make up matrices.
#include "compiler/dialect/Contract.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ShapeRules.h"

namespace tenon {

/// The axes of a right-hand side in panels, after those of the batch.
static constexpr size_t panelRank = 5;

ContractOp ContractOp::replace(Operation *product) {
  mlir::OpBuilder builder(product);
  auto conv = dyn_cast<ConvOp>(product);
  auto contraction =
      create(builder, product->getLoc(), product->getResult(0).getType(), product->getOperand(0),
             product->getOperand(1), Value(), ValueRange(), getReductionExtents(product),
             EncodingAttr::get(builder.getContext(), 0, 1, 0, 0), conv ? conv.getStrides() : Axes(),
             conv ? conv.getDilations() : Axes(), tenon::getGroupCount(product), StorageAttr(),
             mlir::ArrayAttr());
  product->replaceAllUsesWith(contraction);
  product->erase();
  return contraction;
}

size_t ContractOp::getBatchRank() {
  return rankOf(getRhs()) - (getEncoding().getPanel() ? panelRank : getDepth().size() + 1);
}

size_t ContractOp::getLaneAxis() {
  size_t axis = getDepth().size() - 1;
  while (axis > 0 && getDepth()[axis] == 1)
    --axis;
  return axis;
}

Shape ContractOp::getLaneSteps() {
  Shape steps(getDepth());
  steps[getLaneAxis()] = floorDiv(steps[getLaneAxis()], getEncoding().getLaneDepth());
  return steps;
}

int64_t ContractOp::getGroupCount() { return int64_t(getGroups()); }
Shape ContractOp::getStepExtents() { return Shape(getDepth()); }

SmallVector<Element, 2> ContractOp::getTerms(ShapeRef index, ShapeRef step) {
  const Expr &allColumns = getType().getShape().back();
  Element lhs{getLhs(), getWindowIndex(index, step, getStrides(), getDilations(), getGroupCount(),
                                       getDepth().back(), allColumns)};
  Element rhs{getRhs(), Shape(index.take_front(getBatchRank()))};
  int64_t panel = getEncoding().getPanel(), laneDepth = getEncoding().getLaneDepth();
  if (panel == 0) {
    llvm::append_range(rhs.index, step);
    rhs.index.push_back(index.back());
    return {lhs, rhs};
  }
  Expr columns = floorDiv(allColumns, getGroupCount());
  Expr group = getGroupCount() == 1 ? 0 : floorDiv(index.back(), columns);
  Expr column = index.back() - group * columns, position = dot(step, rowMajorStrides(getDepth()));
  rhs.index.append({group, floorDiv(column, panel), floorDiv(position, laneDepth),
                    floorMod(column, panel), floorMod(position, laneDepth)});
  return {lhs, rhs};
}

static LogicalResult checkOperand(ContractOp op, StringRef name, Value operand, TensorType wanted) {
  if (typeOf(operand) == wanted)
    return success();
  return op.emitOpError() << "has " << name << " of " << typeOf(operand).str() << ", but must have "
                          << wanted.str();
}

static LogicalResult verifyFactors(ContractOp op) {
  ShapeRef shape = op.getType().getShape(), lhs = shapeOf(op.getLhs()), depth = op.getDepth();
  size_t first = shape.size() - depth.size(), batchRank = op.getBatchRank();
  int64_t groups = op.getGroupCount();
  bool fits =
      lhs.take_front(first) == shape.take_front(first) && lhs.back() == depth.back() * groups;
  for (auto [axis, stride, dilation] : llvm::enumerate(op.getStrides(), op.getDilations()))
    fits &= stride > 0 && dilation > 0 &&
            shape[first + axis] == countWindows(lhs[first + axis], depth[axis], stride, dilation);
  if (!fits)
    return op.emitOpError() << "cannot take " << toString(lhs) << " to " << toString(shape)
                            << " over a depth of " << toString(depth);
  for (unsigned position : {0, 1})
    if (getFactorType(op, position).getElementType() != op.getType().getElementType())
      return op.emitOpError() << "cannot convert " << typeOf(op->getOperand(position)).str()
                              << " to the type of its sums";

  int64_t panel = op.getEncoding().getPanel(), laneDepth = op.getEncoding().getLaneDepth();
  if (!exactDiv(depth[op.getLaneAxis()], laneDepth))
    return op.emitOpError() << "has a depth of " << toString(depth) << ", which is not whole lanes";
  Shape rhs(shape.take_front(batchRank));
  if (panel) {
    rhs.append({groups, ceilDiv(floorDiv(shape.back(), groups), panel), product(op.getLaneSteps()),
                panel, laneDepth});
  } else {
    llvm::append_range(rhs, depth);
    rhs.push_back(shape.back());
  }
  return checkOperand(op, "a right-hand side", op.getRhs(), op.getRhs().getType().withShape(rhs));
}

static LogicalResult verifyExtras(ContractOp op) {
  EncodingAttr encoding = op.getEncoding();
  TensorType type = op.getType();
  if (bool(op.getScales()) != (encoding.getBlock() != 0))
    return op.emitOpError("has scales just if its encoding has blocks");
  if (op.getScales()) {
    std::optional<Expr> blocks = exactDiv(op.getDepth()[0], encoding.getBlock());
    if (op.hasWindow() || !blocks || !isFloat(type.getElementType()))
      return op.emitOpError("can scale only whole blocks of a matmul of floats");
    Shape shape(type.getShape().take_front(op.getBatchRank()));
    shape.append({*blocks, type.getShape().back()});
    if (failed(checkOperand(op, "scales", op.getScales(), type.withShape(shape))))
      return failure();
  }
  ValueRange spilled = op.getSpilled();
  if (encoding.getRun() && !op.getLaneSteps()[op.getLaneAxis()].isConstant())
    return op.emitOpError("has runs over a depth that is not static");
  if (spilled.empty())
    return success();
  if (spilled.size() != 3 || !encoding.getRun() || rankOf(spilled[1]) != 1 ||
      rankOf(spilled[2]) != 1 || !getStaticShape(shapeOf(spilled[1])) ||
      elementTypeOf(spilled[1]) != ElementType::I32 ||
      elementTypeOf(spilled[2]) != ElementType::I32)
    return op.emitOpError("can spill only from runs, as weights and two lists of i32");
  Shape shape{shapeOf(spilled[1])[0], encoding.getPanel(), encoding.getLaneDepth()};
  return checkOperand(op, "spilled weights", spilled[0], op.getRhs().getType().withShape(shape));
}

static LogicalResult verifySchedule(ContractOp op, mlir::ArrayAttr schedule) {
  EncodingAttr encoding = op.getEncoding();
  if (!schedule.empty() && llvm::all_of(schedule, llvm::IsaPred<WorkgroupAttr>))
    return encoding.getBlock() || encoding.getLaneDepth() > 1
               ? op.emitOpError("has an encoding that a GPU cannot read")
               : success();
  if (schedule.empty() || !llvm::all_of(schedule, llvm::IsaPred<TilesAttr>))
    return op.emitOpError("needs a schedule of tiles or of workgroups");
  for (TilesAttr tiles : schedule.getAsRange<TilesAttr>()) {
    MicroKernelAttr kernel = tiles.getKernel();
    if (!kernel.takes(elementTypeOf(op.getLhs()), elementTypeOf(op.getRhs()),
                      op.getType().getElementType(), encoding.getLaneDepth()) ||
        encoding.getPanel() % kernel.getLanes() != 0 ||
        (kernel.getPacking().getRun() && !encoding.getRun()))
      return op.emitOpError() << "has operands that the micro-kernel of \"" << tiles.getVariant()
                              << "\" does not take";
    if (tiles.getDepthBlock() && (encoding.getBlock() || encoding.getRun() || op.hasWindow()))
      return op.emitOpError("cannot block a depth that its encoding or its window divides");
  }
  return success();
}

LogicalResult ContractOp::verify() {
  size_t rank = getType().getRank(), axes = getDepth().size();
  size_t ownRank = getEncoding().getPanel() ? panelRank : axes + 1, rhsRank = rankOf(getRhs());
  if (axes == 0 || getStrides().size() != axes - 1 || getDilations().size() != axes - 1 ||
      size_t(rankOf(getLhs())) != rank || rhsRank < ownRank || rhsRank - ownRank + axes > rank ||
      (getStorage() && size_t(getStorage()->getOrder().size()) != rank))
    return emitOpError("has operands or attributes whose ranks do not fit");
  if (getGroupCount() < 1 || !exactDiv(getType().getShape().back(), getGroupCount()))
    return emitOpError() << "cannot divide its columns into " << getGroupCount() << " groups";
  return failure(failed(verifyFactors(*this)) || failed(verifyExtras(*this)) ||
                 (getSchedule() && failed(verifySchedule(*this, *getSchedule()))));
}

Matrices::Matrices(ContractOp contraction)
    : contraction(contraction), kernel(contraction->getParentOfType<FuncOp>()) {
  // Axes along which the right-hand side stays the same are all rows of one matrix.
  ShapeRef shape = shapeOf(contraction);
  Shape index = makeIndices(shape), step = makeIndices(contraction.getDepth(), shape.size());
  uint64_t varying = getFactors(index, step)[1].address.getIndexMask();
  if (Value scales = contraction.getScales()) {
    Shape first(ShapeRef(index).take_front(contraction.getBatchRank()));
    first.append(2, 0);
    varying |= getAccess(kernel, {scales, first}).address.getIndexMask();
  }
  for (auto [axis, extent] : llvm::enumerate(shape.drop_back())) {
    isBatchAxis.push_back(varying >> axis & 1);
    (isBatchAxis.back() ? batchExtents : rowExtents).push_back(extent);
  }
  batchExtents.push_back(contraction.getGroupCount());
  batches = product(batchExtents);
  rows = product(rowExtents);
  columns = floorDiv(shape.back(), batchExtents.back());
  depth = product(contraction.getLaneSteps());
}

Shape Matrices::getIndex(const Expr &batch, const Expr &row, const Expr &column) const {
  std::array parts{reshapeIndex(row, rows, rowExtents), reshapeIndex(batch, batches, batchExtents)};
  std::array<size_t, 2> taken{};
  Shape index;
  for (bool isBatch : isBatchAxis)
    index.push_back(parts[isBatch][taken[isBatch]++]);
  index.push_back(parts[1].back() * columns + column);
  return index;
}

std::array<Access, 2> Matrices::getFactors(ShapeRef index, ShapeRef step) const {
  SmallVector<Element, 2> terms = contraction.getTerms(index, step);
  return {getAccess(kernel, terms[0]), getAccess(kernel, terms[1])};
}

std::array<bool, 2> Matrices::findRunsAlongDepth() const {
  // How far apart the elements are along the last of `indices` that varies. An extent that is not
  // known is a long way.
  auto getDistance = [](const Access &access, ShapeRef indices) {
    for (const Expr &coordinate : llvm::reverse(indices))
      if (const Atom *atom = coordinate.getAtom())
        return std::abs(access.address.getStride(atom->id).value_or(2).evaluateAt(genericExtent));
    return INT64_MAX;
  };
  Shape index = makeIndices(shapeOf(contraction));
  Shape step = makeIndices(contraction.getDepth(), index.size());
  auto [lhs, rhs] = getFactors(index, step);
  return {getDistance(lhs, step) <= getDistance(lhs, ShapeRef(index).drop_back()),
          getDistance(rhs, step) < getDistance(rhs, index.back())};
}

} // namespace tenon
