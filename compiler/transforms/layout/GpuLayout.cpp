// A GPU's tiles read an operand through any index map, in vectors along whichever axis is
// contiguous. So nothing is packed here, and an operand is copied only if no useful axis is.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/LargeWeights.h"
#include "compiler/transforms/layout/LateChecks.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/BlockMatrix.h"
#include "compiler/transforms/narrow/Moves.h"

namespace tenon {

#define GEN_PASS_DEF_LAYOUTFORGPU
#include "compiler/transforms/Passes.h.inc"

namespace {

/// With fewer, most of a tile would be empty, and the contraction is better off as a reduction.
constexpr int64_t minRows = 3, minColumns = 8, minDepth = 8;
/// Below this many channels, a copy that interleaves them would not give vectors either.
constexpr int64_t minInterleavedChannels = 4;

/// Whether `op` needs more of f64 than the arithmetic that WGSL's shaders do in integers.
bool needsNativeDoubles(Operation *op) {
  using enum Function;
  constexpr Function emulated[] = {Cast,  BitCast, Neg, Abs, Sign, Floor, Ceil,  Round, Trunc,
                                   IsNan, IsInf,   Add, Sub, Mul,  Div,   Min,   Max,   CopySign,
                                   Eq,    Ne,      Lt,  Le,  Gt,   Ge,    Select};
  auto map = dyn_cast<MapOp>(op);
  return (isa<Normalization>(op) || (map && !llvm::is_contained(emulated, map.getFunction()))) &&
         elementTypeOf(op->getResult(0)) == ElementType::F64;
}

bool isTooLargeToIndex(Value value) {
  return countIndexedElements(value).getConstant().value_or(0) > maxNarrowCount;
}

/// Why the device cannot run `op`, if it cannot.
std::optional<StringRef> findProblem(Operation *op, Device device) {
  if (auto map = dyn_cast<MapOp>(op);
      map && llvm::is_contained({Function::MulFixed, Function::MulHigh}, map.getFunction()) &&
      getByteSize(elementTypeOf(map)) == 8)
    return "OpenCL and WebGPU have no 128-bit products; use --device cpu";
  // A constant is better blamed on the node that uses it.
  if (device != Device::WebGpu || isa<ConstantOp>(op))
    return std::nullopt;
  if (needsNativeDoubles(op))
    return "WebGPU has no f64 beyond plain arithmetic; convert the model to f32, or use --device "
           "opencl";
  if (llvm::any_of(op->getOperands(), isTooLargeToIndex) ||
      llvm::any_of(op->getResults(), isTooLargeToIndex))
    return "WebGPU cannot index a tensor of about 2^31 elements or more; split it, or use "
           "--device opencl";
  return std::nullopt;
}

LogicalResult checkSupport(FuncOp function) {
  Device device = getDevice(function);
  for (Operation *op : listOps(function))
    if (std::optional<StringRef> problem = findProblem(op, device))
      return mlir::emitError(op->getLoc(), *problem);
  return success();
}

bool suitsTiles(Operation *op) {
  ShapeRef shape = shapeOf(op->getResult(0));
  Expr rows = isa<MatMulOp>(op) ? shape[shape.size() - 2] : product(shape.drop_back());
  // Matrices of a batch that share their right-hand side are rows of one.
  if (isa<MatMulOp>(op) && llvm::all_of(ArrayRef(getStrides(op->getOperand(1))).drop_back(2),
                                        [](auto &stride) { return stride == Expr(0); }))
    rows = product(shape.drop_back());
  // An extent that is not known may be large, and tiles take small ones in their stride.
  auto isAtLeast = [](const Expr &extent, int64_t least) {
    return extent.getConstant().value_or(least) >= least;
  };
  return product(shape) != 0 && isAtLeast(rows, minRows) &&
         isAtLeast(shape.back(), minColumns * getGroupCount(op)) &&
         isAtLeast(product(getReductionExtents(op)), minDepth);
}

/// Whether the operand of a convolution has neighbours along its last axis, or along `other`.
bool isContiguous(Value operand, size_t other) {
  SmallVector<std::optional<Expr>> strides = getStrides(operand);
  return strides.back() == Expr(1) || strides[other] == Expr(1);
}

void prepareConv(ConvOp conv) {
  // In the gradient of a filter, the batch plays the channels and rows lie side by side.
  if (Value input = conv.getInput();
      !isContiguous(input, 0) && estimate(shapeOf(input).back(), conv) >= minInterleavedChannels)
    conv.getInputMutable().set(copyDensely(input));
  if (Value filter = conv.getFilter(); !isContiguous(filter, rankOf(filter) - 2))
    conv.getFilterMutable().set(copyDensely(filter));
}

/// A product widens weights of one byte as it loads them, so they need no wider copy.
void keepBytes(Operation *op) {
  mlir::OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  Value bytes = narrow::skipWidening(graph, op->getOperand(1));
  if (narrow::isByte(elementTypeOf(bytes)) && isWeight(bytes))
    op->setOperand(1, bytes);
}

void prepare(FuncOp function) {
  for (Operation *op : listOps(function))
    if (isa<MatMulOp, ConvOp>(op))
      keepBytes(op);
  eraseDeadOps(function.front());
  cutLongViewChains(function);
  foldTransposedWeights(function);
  for (Operation *op : listOps(function))
    if (isa<MatMulOp, ConvOp>(op) && suitsTiles(op)) {
      if (auto conv = dyn_cast<ConvOp>(op))
        prepareConv(conv);
      ContractOp::replace(op);
    }
  eraseDeadOps(function.front());
}

struct LayOutForGpuPass : impl::LayOutForGpuBase<LayOutForGpuPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    TargetAttr target = requireTarget(module);
    if (!target)
      return signalPassFailure();
    if (!target.getGpu())
      return;
    for (FuncOp function : module.getOps<FuncOp>())
      eraseDeadOps(function.front());
    splitLargeWeights(module, bindingBytes ? bindingBytes : target.getGpu().getBindingBytes());
    for (FuncOp function : module.getOps<FuncOp>()) {
      if (failed(checkSupport(function)))
        return signalPassFailure();
      // The passes of a gradient hand their sizes on.
      if (getRole(function) == Role::Model)
        postponeChecks(function);
      prepare(function);
    }
    releaseUnusedWeights(module);
  }
};

} // namespace
} // namespace tenon
