// An op becomes the concat of several, each with some of the weight's columns. No sum changes its
// order and no index its range, and the parts are written straight to their places in the result.
#include "compiler/transforms/layout/LargeWeights.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {
namespace {

/// Parts start at a multiple of this where they can, which keeps vectors and tiles whole.
constexpr uint64_t partAlignment = 64;

/// Whether `value` is a weight, or a few views and maps of weights, as a dequantized one is.
bool comesFromWeights(Value value, int depth = 8) {
  if (isWeight(value))
    return true;
  Operation *op = value.getDefiningOp();
  return depth > 0 && llvm::isa_and_present<View, MapOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return comesFromWeights(operand, depth - 1); });
}

/// The axis of its input that a reshape keeps as `axis`, if any.
std::optional<int64_t> findSourceAxis(ReshapeOp reshape, int64_t axis) {
  if (auto groups = groupReshapedAxes(shapeOf(reshape.getInput()), shapeOf(reshape)))
    for (const auto &[from, to] : *groups)
      if (from.size() == 1 && to.size() == 1 && *to.begin() == axis)
        return *from.begin();
  return std::nullopt;
}

/// A slice of a value that comes from weights, computed from slices of those.
Value takePart(GraphBuilder &builder, Value value, int64_t axis, int64_t start, int64_t count) {
  auto partOf = [&](Value operand, int64_t operandAxis) {
    return takePart(builder, operand, operandAxis, start, count);
  };
  Shape shape(shapeOf(value));
  shape[axis] = count;
  Operation *op = isWeight(value) ? nullptr : value.getDefiningOp();
  if (llvm::isa_and_present<MapOp>(op)) {
    SmallVector<Value> parts;
    for (Value operand : op->getOperands())
      parts.push_back(partOf(operand, axis));
    return cloneWith(builder.getOpBuilder(), op, parts, shape)->getResult(0);
  }
  if (auto broadcast = llvm::dyn_cast_if_present<BroadcastOp>(op)) {
    Value input = broadcast.getInput();
    return builder.broadcast(shapeOf(input)[axis] == 1 ? input : partOf(input, axis), shape);
  }
  if (auto transpose = llvm::dyn_cast_if_present<TransposeOp>(op))
    return builder.transpose(partOf(transpose.getInput(), transpose.getPermutation()[axis]),
                             transpose.getPermutation());
  if (auto reshape = llvm::dyn_cast_if_present<ReshapeOp>(op))
    if (std::optional<int64_t> source = findSourceAxis(reshape, axis))
      return builder.reshape(partOf(reshape.getInput(), *source), shape);
  return builder.sliceAxis(value, axis, start, count);
}

/// An axis of an operand, each element along which serves one along an axis of the result.
struct SharedAxis {
  unsigned operand;
  int64_t axis, resultAxis;
};

SmallVector<SharedAxis> findSharedAxes(Operation *op) {
  SmallVector<SharedAxis> shared;
  if (auto gather = dyn_cast<GatherOp>(op)) {
    for (auto [axis, resultAxis] : llvm::enumerate(gather.getAxes()))
      if (resultAxis >= 0 && llvm::count(gather.getAxes(), resultAxis) == 1)
        shared.push_back({0, int64_t(axis), resultAxis});
  } else if (auto matmul = dyn_cast<MatMulOp>(op)) {
    int64_t last = rankOf(matmul) - 1;
    shared = {{1, last, last}, {0, last - 1, last - 1}};
  } else if (auto conv = dyn_cast<ConvOp>(op); conv && conv.getGroups() == 1) {
    shared = {{1, rankOf(conv.getFilter()) - 1, rankOf(conv) - 1}};
  }
  return shared;
}

class Splitter {
public:
  explicit Splitter(int64_t limit) : limit(limit) {}

  void run(FuncOp function) {
    for (Operation *op : listOps(function))
      split(op);
    eraseDeadOps(function.front());
    for (Operation *op : listOps(function))
      if (isa<View>(op))
        foldPart(op->getResult(0));
    eraseDeadOps(function.front());
  }

private:
  static int64_t countStaticBytes(Value value) {
    return byteCountOf(value).getConstant().value_or(0);
  }

  /// The extent of parts that fit and are about equal, or nothing if there should be no parts.
  std::optional<int64_t> choosePartExtent(Operation *op, const SharedAxis &shared) const {
    Value stored = peelBroadcast(op->getOperand(shared.operand));
    const Expr &extent = shapeOf(stored)[shared.axis];
    int64_t bytes = countStaticBytes(stored);
    if (bytes <= limit || extent != shapeOf(op->getResult(0))[shared.resultAxis] ||
        !comesFromWeights(stored))
      return std::nullopt;
    uint64_t whole = extent.getConstantTerm(), most = uint64_t(limit) / (bytes / whole);
    if (most == 0)
      return std::nullopt;
    uint64_t step = std::min(partAlignment, llvm::bit_floor(most));
    uint64_t parts = llvm::divideCeil(whole, llvm::alignDown(most, step));
    return llvm::alignTo(llvm::divideCeil(whole, parts), step);
  }

  void split(Operation *op) {
    for (const SharedAxis &shared : findSharedAxes(op))
      if (std::optional<int64_t> partExtent = choosePartExtent(op, shared))
        return split(op, shared, *partExtent);
  }

  void split(Operation *op, const SharedAxis &shared, int64_t partExtent) {
    mlir::OpBuilder opBuilder(op);
    GraphBuilder builder(opBuilder, op->getLoc());
    Shape shape(shapeOf(op->getResult(0)));
    int64_t whole = shape[shared.resultAxis].getConstantTerm();
    SmallVector<Value> parts;
    for (int64_t start = 0; start < whole; start += partExtent) {
      int64_t count = std::min(partExtent, whole - start);
      SmallVector<Value> operands = op->getOperands();
      operands[shared.operand] =
          takePart(builder, operands[shared.operand], shared.axis, start, count);
      if (isa<GatherOp>(op))
        for (Value &indices : llvm::drop_begin(operands))
          indices = builder.sliceAxis(indices, shared.resultAxis, start, count);
      shape[shared.resultAxis] = count;
      parts.push_back(cloneWith(opBuilder, op, operands, shape)->getResult(0));
    }
    op->getResult(0).replaceAllUsesWith(builder.concat(parts, shared.resultAxis));
    // The other operand may be too large as well.
    for (Value part : parts)
      split(part.getDefiningOp());
  }

  /// Makes a view a constant of its own, if it fits and what it views does not.
  void foldPart(Value view) {
    if (countStaticBytes(stripViews(view)) <= limit || countStaticBytes(view) > limit ||
        !isWeight(view))
      return;
    mlir::OpBuilder builder(view.getDefiningOp());
    auto [source, index] = resolveViews({view, makeIndices(shapeOf(view))});
    Part part{source.getDefiningOp<ConstantOp>().getValue(), typeOf(view), index};
    auto known = llvm::find_if(folded, [&](const auto &entry) { return entry.first == part; });
    if (known != folded.end())
      return view.replaceAllUsesWith(
          ConstantOp::create(builder, view.getLoc(), part.type, known->second, mlir::StringAttr()));
    if (std::optional<HostTensor> tensor = llvm::expectedToOptional(evaluateViews(view))) {
      ConstantOp constant = createConstant(builder, view.getLoc(), *tensor);
      folded.emplace_back(part, constant.getValue());
      view.replaceAllUsesWith(constant);
    }
  }

  struct Part {
    mlir::ElementsAttr whole;
    TensorType type;
    Shape index;

    bool operator==(const Part &) const = default;
  };

  int64_t limit;
  /// So that equal parts share their bytes, as those of a model and of its gradient do.
  SmallVector<std::pair<Part, mlir::ElementsAttr>, 0> folded;
};

} // namespace

void splitLargeWeights(ModuleOp module, int64_t limit) {
  Splitter splitter(limit);
  for (FuncOp function : module.getOps<FuncOp>())
    splitter.run(function);
}

} // namespace tenon
