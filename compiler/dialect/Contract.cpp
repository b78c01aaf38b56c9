// What tenon.contract reads, which shapes fit its encodings, and how its axes make up matrices.
#include "compiler/dialect/Contract.h"

#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Streams.h"

namespace tenon {

/// The axes of a right-hand side in panels, after those of the batch.
static constexpr size_t panelRank = 5;

ContractOp ContractOp::replace(Operation *product) {
  mlir::OpBuilder builder(product);
  auto conv = dyn_cast<ConvOp>(product);
  auto contraction = create(
      builder, product->getLoc(), product->getResult(0).getType(), product->getOperand(0),
      product->getOperand(1), Value(), Value(), Value(), ValueRange(), ValueRange(),
      getReductionExtents(product), EncodingAttr::get(builder.getContext(), 0, 1, 0, 0, 8, 0),
      conv ? conv.getStrides() : Axes(), conv ? conv.getDilations() : Axes(),
      tenon::getGroupCount(product), StorageAttr(), nullptr, mlir::ArrayAttr(), StreamAttr());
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

/// The groups that have panels of their own.
static int64_t countPanelGroups(ContractOp op) {
  return op.getStream() && isDepthwise(op) ? 1 : op.getGroupCount();
}

/// What a stream adds before and after a spatial axis of the left-hand side.
static std::pair<int64_t, int64_t> getPadding(ContractOp op, size_t axis) {
  ArrayRef<int64_t> amounts = op.getStream() ? op.getStream()->getPadding() : ArrayRef<int64_t>();
  return amounts.empty() ? std::pair<int64_t, int64_t>()
                         : std::pair(amounts[axis], amounts[amounts.size() / 2 + axis]);
}

int64_t ContractOp::getGroupCount() { return int64_t(getGroups()); }
Shape ContractOp::getStepExtents() { return Shape(getDepth()); }

SmallVector<Element, 2> ContractOp::getTerms(ShapeRef index, ShapeRef step) {
  const Expr &allColumns = getType().getShape().back();
  Element lhs{getLhs(), getWindowIndex(index, step, getStrides(), getDilations(), getGroupCount(),
                                       getDepth().back(), allColumns)};
  for (size_t axis : llvm::seq(getStrides().size()))
    lhs.index[index.size() - step.size() + axis] += -getPadding(*this, axis).first;
  Element rhs{getRhs(), Shape(index.take_front(getBatchRank()))};
  int64_t panel = getEncoding().getPanel(), laneDepth = getEncoding().getLaneDepth();
  if (panel == 0) {
    llvm::append_range(rhs.index, step);
    rhs.index.push_back(index.back());
    return {lhs, rhs};
  }
  int64_t groups = countPanelGroups(*this);
  Expr columns = floorDiv(allColumns, groups);
  Expr group = groups == 1 ? 0 : floorDiv(index.back(), columns);
  Expr column = index.back() - group * columns, position = dot(step, rowMajorStrides(getDepth()));
  rhs.index.append({group, floorDiv(column, panel),
                    floorDiv(position, getEncoding().getStoredDepth()), floorMod(column, panel),
                    floorMod(position, laneDepth)});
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
  for (auto [axis, stride, dilation] : llvm::enumerate(op.getStrides(), op.getDilations())) {
    auto [before, after] = getPadding(op, axis);
    fits &= stride > 0 && dilation > 0 && before >= 0 && after >= 0 &&
            shape[first + axis] ==
                countWindows(lhs[first + axis] + before + after, depth[axis], stride, dilation);
  }
  if (!fits)
    return op.emitOpError() << "cannot take " << toString(lhs) << " to " << toString(shape)
                            << " over a depth of " << toString(depth);
  for (unsigned position : {0, 1})
    if (!op.getEncoding().getBlock() &&
        getFactorType(op, position).getElementType() != op.getType().getElementType())
      return op.emitOpError() << "cannot convert " << typeOf(op->getOperand(position)).str()
                              << " to the type of its sums";

  int64_t panel = op.getEncoding().getPanel(), laneDepth = op.getEncoding().getLaneDepth();
  if (!op.getStream() && !exactDiv(depth[op.getLaneAxis()], laneDepth))
    return op.emitOpError() << "has a depth of " << toString(depth) << ", which is not whole lanes";
  Shape rhs(shape.take_front(batchRank));
  if (panel) {
    Expr stored = op.getEncoding().getStoredDepth();
    groups = countPanelGroups(op);
    rhs.append({groups, ceilDiv(floorDiv(shape.back(), groups), panel),
                op.getStream() ? ceilDiv(product(depth), stored) : floorDiv(product(depth), stored),
                panel, laneDepth});
  } else {
    llvm::append_range(rhs, depth);
    rhs.push_back(shape.back());
  }
  return checkOperand(op, "a right-hand side", op.getRhs(), op.getRhs().getType().withShape(rhs));
}

static LogicalResult verifyBlocks(ContractOp op) {
  using enum ElementType;
  EncodingAttr encoding = op.getEncoding();
  ValueRange rows = op.getRows();
  if (bool(op.getScales()) != (encoding.getBlock() != 0) ||
      (!op.getScales() && (op.getZeroPoints() || op.getTable() || !rows.empty())))
    return op.emitOpError("has scales just if its encoding has blocks");
  if (!op.getScales())
    return success();
  TensorType type = op.getType();
  std::optional<Expr> blocks = exactDiv(op.getDepth()[0], encoding.getBlock());
  if (op.hasWindow() || op.getBatchRank() != 0 || op.getGroupCount() != 1 || !blocks ||
      type.getElementType() != F32 || elementTypeOf(op.getRhs()) != U8 ||
      !getStaticShape({*blocks, type.getShape().back()}))
    return op.emitOpError("can scale only whole blocks of one static matrix of u8, into f32");
  Shape shape{shapeOf(op.getRhs())[1], *blocks, encoding.getPanel()};
  for (auto [name, operand] :
       {std::pair<StringRef, Value>{"scales", op.getScales()}, {"zero points", op.getZeroPoints()}})
    if (operand && failed(checkOperand(op, name, operand, typeOf(operand).withShape(shape))))
      return failure();
  if (int(encoding.getZero() != 0) + int(!!op.getZeroPoints()) + int(!!op.getTable()) > 1)
    return op.emitOpError("can have only one of a zero, zero points and a table");
  if (op.getTable() && failed(checkOperand(op, "a table", op.getTable(), type.withShape(Expr(16)))))
    return failure();
  if (op.getTable() && (encoding.getBits() != 4 || !rows.empty()))
    return op.emitOpError("can look up only codes of 4 bits, for a left-hand side of f32");
  if (elementTypeOf(op.getLhs()) == F32 && rows.empty())
    return success();
  if (elementTypeOf(op.getLhs()) != I8 || rows.size() != 2)
    return op.emitOpError("needs a left-hand side of f32, or one of i8 with its scales and sums");
  shape.assign(type.getShape());
  shape.back() = *blocks;
  type = type.withShape(shape);
  return failure(failed(checkOperand(op, "scales of rows", rows[0], type)) ||
                 failed(checkOperand(op, "sums of rows", rows[1], type.withElementType(I32))));
}

static LogicalResult verifyRuns(ContractOp op) {
  EncodingAttr encoding = op.getEncoding();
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

static LogicalResult verifyStream(ContractOp op) {
  EncodingAttr encoding = op.getEncoding();
  std::optional<int64_t> weights = (product(op.getDepth()) * shapeOf(op).back()).getConstant();
  if (op.getStream() && (weights.value_or(0) <= 0 || !encoding.getPanel() || encoding.getBlock() ||
                         encoding.getRun() || op.getBatchRank() != 0 ||
                         op.getStream()->getPadding().size() != 2 * std::ssize(op.getStrides())))
    return op.emitOpError(
        "can stream only one static matrix in plain panels, with padding for each axis");
  return success();
}

bool multipliesCodes(MicroKernelAttr kernel, int64_t bits) {
  using enum ElementType;
  // Two lanes of a row's bytes must fit a register.
  if (kernel.getInstruction() == Instruction::MatrixBytes && bits < 4)
    return false;
  // The codes take the place of the unsigned side. Pairs of whole bytes could saturate.
  return (kernel.takes(U8, I8, I32, 4) && (bits < 8 || !kernel.getPacking().getRun())) ||
         kernel.takes(I8, I8, I32, 4);
}

bool canCompute(MicroKernelAttr kernel, ContractOp op) {
  EncodingAttr encoding = op.getEncoding();
  ElementType sums = elementTypeOf(op);
  if (kernel.getStreams() != op.getStream().has_value())
    return false;
  if (kernel.getStreams()) {
    EncodingAttr own = kernel.getPacking();
    bool fits = isDepthwise(op) ? encoding.getPanel() == getDepthwisePanel(kernel) &&
                                      encoding.getLaneDepth() == 1
                                : encoding == own;
    return fits && kernel.takes(elementTypeOf(op.getLhs()), elementTypeOf(op.getRhs()), sums,
                                own.getLaneDepth());
  }
  // A product of matrices takes 8 bytes of each column at a time.
  if (kernel.getInstruction() == Instruction::MatrixBytes &&
      !(encoding.getBlock() ? exactDiv(encoding.getBlock(), 2 * encoding.getStoredDepth())
                            : exactDiv(op.getDepth()[op.getLaneAxis()],
                                       8 / getByteSize(kernel.getRhs().getElementType()))))
    return false;
  if (encoding.getBlock())
    return op.getRows().empty() ? kernel.takes(sums, sums, sums, 1)
                                : multipliesCodes(kernel, encoding.getBits());
  // The one for lanes of 8 bytes can make those out of lanes of 4, on the stack.
  int64_t laneDepth = encoding.getLaneDepth();
  if (kernel.getInstruction() == Instruction::MatrixBytes && getStaticShape(op.getDepth()) &&
      kernel.getPacking().getLaneDepth() == 2 * laneDepth &&
      laneDepth * getByteSize(elementTypeOf(op.getRhs())) == 4)
    laneDepth *= 2;
  return kernel.takes(elementTypeOf(op.getLhs()), elementTypeOf(op.getRhs()), sums, laneDepth) &&
         (encoding.getRun() || !kernel.getPacking().getRun());
}

MicroKernelAttr findMicroKernel(CpuAttr cpu, ContractOp op) {
  for (MicroKernelAttr kernel : cpu.getKernels().getAsRange<MicroKernelAttr>())
    if (canCompute(kernel, op))
      return kernel;
  return {};
}

static LogicalResult verifySchedule(ContractOp op, mlir::ArrayAttr schedule) {
  EncodingAttr encoding = op.getEncoding();
  if (!schedule.empty() && llvm::all_of(schedule, llvm::IsaPred<WorkgroupAttr>))
    return encoding.getLaneDepth() != (encoding.getBlock() ? 4 : 1) || !op.getRows().empty()
               ? op.emitOpError("has an encoding that a GPU cannot read")
               : success();
  if (schedule.empty() || !llvm::all_of(schedule, llvm::IsaPred<TilesAttr>))
    return op.emitOpError("needs a schedule of tiles or of workgroups");
  for (TilesAttr tiles : schedule.getAsRange<TilesAttr>()) {
    MicroKernelAttr kernel = tiles.getKernel();
    if (!canCompute(kernel, op) || encoding.getPanel() % kernel.getLanes() != 0)
      return op.emitOpError() << "has operands that the micro-kernel of \"" << tiles.getVariant()
                              << "\" does not take";
    if (int64_t columns = tiles.getVectors() * kernel.getLanes();
        op.getStream() && (tiles.getRows() > kernel.getMaxRows() ||
                           (columns != encoding.getPanel() &&
                            (columns != 2 * encoding.getPanel() || tiles.getRows() > 1 ||
                             isDepthwise(op) || !exactDiv(shapeOf(op.getRhs())[1], 2)))))
      return op.emitOpError("streams tiles of one panel, or of two if they have one row");
    if (kernel.getInstruction() == Instruction::MatrixBytes &&
        (tiles.getDepthBlock() % 2 != 0 ||
         (tiles.getDepthBlock() && kernel.getPacking().getLaneDepth() != encoding.getLaneDepth())))
      return op.emitOpError(
          "can block a product of matrices only by an even depth of its own lanes");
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
      (getStorage() && size_t(getStorage()->getOrder().size()) != rank) ||
      (getMargins() && getMargins()->size() != 2 * (axes - 1)))
    return emitOpError("has operands or attributes whose ranks do not fit");
  if (getGroupCount() < 1 || !exactDiv(getType().getShape().back(), getGroupCount()))
    return emitOpError() << "cannot divide its columns into " << getGroupCount() << " groups";
  return failure(failed(verifyStream(*this)) || failed(verifyFactors(*this)) ||
                 failed(verifyBlocks(*this)) || failed(verifyRuns(*this)) ||
                 (getSchedule() && failed(verifySchedule(*this, *getSchedule()))));
}

Matrices::Matrices(ContractOp contraction)
    : contraction(contraction), kernel(contraction->getParentOfType<FuncOp>()) {
  // Axes along which the right-hand side stays the same are all rows of one matrix.
  ShapeRef shape = shapeOf(contraction);
  Shape index = makeIndices(shape), step = makeIndices(contraction.getDepth(), shape.size());
  uint64_t varying = getFactors(index, step)[1].address.getIndexMask();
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
