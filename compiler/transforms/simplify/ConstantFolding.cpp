// Computes at compile time what does not depend on inputs, where that makes the model no larger.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Limits.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/reference/Work.h"
#include "compiler/transforms/simplify/Rules.h"

#include <cstring>

namespace tenon::simplify {
namespace {

/// Views of larger constants stay views: kernels and weight packing read through them.
constexpr int64_t maxViewedElements = 1 << 13;
/// A result this small is folded even if it is larger than what it is computed from.
constexpr int64_t maxGrownElements = 1 << 10;
/// A few seconds of the evaluator's time.
constexpr double maxWork = 0x1p31;
/// Looking for unused weights walks the module, so it waits until folding has made this many bytes.
constexpr size_t bytesBetweenReleases = 16 << 20;

/// Whether `value` goes into a contraction with no more than its zero point taken off.
bool becomesFactor(Value value, int budget = 16) {
  return budget > 0 && llvm::any_of(value.getUsers(), [&](Operation *user) {
           Value result = user->getNumResults() == 1 ? user->getResult(0) : Value();
           bool passesOn = isa<View>(user) || matchMap(result, Function::Cast) ||
                           matchMap(result, Function::Sub);
           return isa<MatMulOp, ConvOp>(user) || (passesOn && becomesFactor(result, budget - 1));
         });
}

/// Whether all that reads `value` is a matmul's right-hand side.
bool isOnlyStreamed(Value value, int budget = 8) {
  return budget > 0 && llvm::all_of(value.getUses(), [&](mlir::OpOperand &use) {
           Operation *user = use.getOwner();
           return isa<MatMulOp>(user)
                      ? use.getOperandNumber() == 1
                      : isa<View>(user) && isOnlyStreamed(user->getResult(0), budget - 1);
         });
}

/// Kernels multiply 8-bit weights as they are, and a CPU's matmuls those of f16 and bf16.
bool widensFactor(Operation *op) {
  Value result = op->getResult(0);
  if (!matchMap(result, Function::Cast) || getByteSize(elementTypeOf(result)) != 4 ||
      countElements(result) <= 1)
    return false;
  ElementType from = elementTypeOf(op->getOperand(0));
  if (isFloat(from))
    return from != ElementType::F32 && getComputeType(from) == elementTypeOf(result) &&
           !isOnGpu(op) && isOnlyStreamed(result);
  return isInteger(from) && getByteSize(from) == 1 && becomesFactor(result);
}

/// A copy is how other passes keep a weight narrow until run time.
bool isWorthFolding(Operation *op) {
  std::optional<int64_t> count = countElements(op->getResult(0));
  if (!count || isa<ConstantOp, View, CopyOp>(op) ||
      !llvm::all_of(op->getOperands(), isConstantView) || widensFactor(op))
    return false;
  int64_t stored = 0, largest = *count;
  for (Value operand : op->getOperands()) {
    std::optional<int64_t> seen = countElements(operand);
    if (!seen)
      return false;
    stored += std::min(*seen, *countElements(stripViews(operand)));
    largest = std::max(largest, *seen);
  }
  return largest <= std::max(stored, maxGrownElements) && estimateWork(op) <= maxWork;
}

/// An op that the evaluator refuses, such as a gather out of range, stays to fail at run time.
std::optional<HostTensor> evaluateOnConstants(Operation *op) {
  SmallVector<HostTensor> operands;
  for (Value operand : op->getOperands()) {
    // Each has bytes of its own, so the result cannot share those of a weight that is released.
    std::optional<HostTensor> tensor = llvm::expectedToOptional(evaluateViews(operand));
    if (!tensor)
      return std::nullopt;
    operands.push_back(*tensor);
  }
  auto results = llvm::expectedToOptional(evaluateOp(op, operands, {}));
  return results ? std::optional(results->front()) : std::nullopt;
}

int64_t countConstantElements(ModuleOp module) {
  int64_t count = 0;
  module.walk(
      [&](ConstantOp constant) { count += constant->use_empty() ? 0 : *countElements(constant); });
  return count;
}

/// No fold is larger than its operands, but those may repeat or have other users. So constants can
/// still double with each op, unless their total is watched.
class FoldOp {
public:
  Value operator()(Operation *op, GraphBuilder &graph) {
    if (!isWorthFolding(op) || !makeRoom(op))
      return {};
    std::optional<HostTensor> result = evaluateOnConstants(op);
    if (!result)
      return {};
    newBytes += result->getBytes().size();
    newElements += result->getElementCount();
    return graph.constant(*result);
  }

private:
  bool makeRoom(Operation *op) {
    auto module = op->getParentOfType<ModuleOp>();
    if (!limit)
      limit = getMaxFoldedElements(elements = countConstantElements(module));
    int64_t needed = *countElements(op->getResult(0));
    auto fits = [&] { return elements + newElements + needed <= *limit; };
    if (newBytes >= bytesBetweenReleases || (newElements > maxGrownElements && !fits())) {
      releaseUnusedWeights(module);
      elements = countConstantElements(module);
      newBytes = newElements = 0;
    }
    return needed <= maxGrownElements || fits();
  }

  std::optional<int64_t> limit;
  int64_t elements = 0; ///< of all constants, when unused ones were last released
  int64_t newElements = 0;
  size_t newBytes = 0;
};

Value foldSmallView(View view, GraphBuilder &graph) {
  Value input = view->getOperand(0);
  if (isa<BroadcastOp>(view) || !input.getDefiningOp<ConstantOp>() ||
      countElements(input) > maxViewedElements)
    return {};
  std::optional<HostTensor> tensor = llvm::expectedToOptional(evaluateViews(view->getResult(0)));
  return tensor ? graph.constant(*tensor) : Value();
}

/// Exporters store masks and initial states in full. As broadcasts they take no room, and the other
/// rules can see their value.
Value compressUniformConstant(ConstantOp constant, GraphBuilder &graph) {
  if (countElements(constant) <= 1)
    return {};
  std::optional<HostTensor> splat = getSplat(constant);
  ArrayRef<char> bytes = (splat ? *splat : getTensor(constant)).getBytes();
  size_t size = getByteSize(elementTypeOf(constant));
  if (std::memcmp(bytes.data(), bytes.data() + size, bytes.size() - size) != 0)
    return {};
  HostTensor element = HostTensor::from(elementTypeOf(constant), {}, bytes.take_front(size));
  return graph.broadcast(graph.constant(element), shapeOf(constant));
}

} // namespace

void addConstantFolding(Rules &rules) {
  rules.add(compressUniformConstant, foldSmallView);
  rules.add(Rules::Rule(FoldOp()));
}

void foldShapeArithmetic(FuncOp function) {
  constexpr int64_t maxElements = 64;
  KnownValues known;
  mlir::OpBuilder builder(function.getContext());
  for (Operation *op : listOps(function)) {
    // A branch that is decided will be inlined, after its own ops have had their turn.
    if (isa<ConstantOp, DimsOp, BroadcastOp, IfOp>(op))
      continue;
    for (Value result : op->getResults()) {
      bool isSmall = countElements(result).value_or(maxElements + 1) <= maxElements;
      std::optional<Shape> values = isSmall ? known.getExprs(result) : std::nullopt;
      if (!values)
        continue;
      builder.setInsertionPoint(op);
      GraphBuilder graph(builder, op->getLoc());
      Value dims = graph.dims(*values, *getStaticShape(shapeOf(result)));
      result.replaceAllUsesWith(graph.convert(dims, elementTypeOf(result)));
    }
  }
}

} // namespace tenon::simplify
