// Gives contractions the narrowest operands that hold their values, in the form that the CPUs'
// dot-product instructions take. Zero points leave the sums by
//
//   sum((a - za) * (b - zb)) = sum(a * b) - zb * sum(a) - za * (sum(b) - depth * zb)
//
// whose last term is a constant for constant weights. Integers wrap, so this is exact.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/Streams.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/StreamedProducts.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/BlockMatrix.h"
#include "compiler/transforms/narrow/ByteOperands.h"
#include "compiler/transforms/narrow/LaneAlignment.h"
#include "compiler/transforms/narrow/Moves.h"
#include "compiler/transforms/narrow/ShortSums.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/TargetParser/Triple.h"

namespace tenon {

#define GEN_PASS_DEF_NARROWCONTRACTIONS
#include "compiler/transforms/Passes.h.inc"

namespace narrow {
namespace {

using enum Function;
using enum ElementType;

class Narrower {
public:
  Narrower(FuncOp function, const NarrowContractionsOptions &options)
      : function(function), options(options), target(getTarget(function)), builder(function),
        graph(builder, function.getLoc()), operands(graph) {}

  /// Tells whether anything changed.
  bool run() {
    bool hasChanged = false;
    for (Operation *op : listOps(function)) {
      if (!isa<MatMulOp, ConvOp>(op) || hasNarrowOperands(op) || isEmptyContraction(op))
        continue;
      builder.setInsertionPoint(op);
      graph.setLocation(op->getLoc());
      ElementType type = elementTypeOf(op->getResult(0));
      // Layout reads the filter of such a convolution from the forward pass's panels.
      bool sharesBytes = isa<ConvOp>(op) && getRole(function) == Role::Backward;
      hasChanged |= (options.integers && isFloat(type) && streamHalves(op)) ||
                    (options.integers && (type == I32 || (type == F32 && !sharesBytes)) &&
                     narrowToBytes(op)) ||
                    (options.bf16 && type == F32 && narrowToBf16(op));
    }
    eraseDeadOps(function.front());
    return hasChanged;
  }

private:
  /// How the left-hand side is stored, and how many of its elements make a lane.
  struct Form {
    std::optional<ElementType> type;
    int64_t laneDepth = 1;
  };

  /// `rhs` is i8.
  Form chooseForm(Operation *op, Value rhs, bool isConstant) {
    // A stream fills up its lanes by itself.
    if (isConstant && suitsStreams(op))
      return findStreamKernel(target, I8, I8, I32).getInstruction() ==
                     findStreamKernel(target, U8, I8, I32).getInstruction()
                 ? Form()
                 : Form{I8};
    if (!suitsTiles(op))
      return {};
    if (canAlignToLanes(op, 4))
      for (ElementType type : {I8, U8})
        if (LaneSupport support(target, type, I8, I32, 4);
            support.isNative || (support.wantsRuns && isConstant && hasRuns(op, rhs)))
          return {type, 4};
    // Widened once by its producer, it need not be widened for each tile that reads it.
    if (LaneSupport(target, I16, I8, I32, 2).isNative && canAlignToLanes(op, 2))
      return {I16, 2};
    remark(op,
           canAlignToLanes(op, 2)
               ? "its bytes are widened to 32 bits, since no CPU of the target has dot products "
                 "for them"
               : "its bytes are widened to 32 bits, since a group has an odd number of channels");
    return {};
  }

  /// It depends on which weights meet in a lane, which a trial shows.
  bool hasRuns(Operation *op, Value rhs) {
    mlir::OpBuilder::InsertionGuard guard(builder);
    Operation *trial = cloneWith(builder, op, {graph.cast(op->getOperand(0), U8), rhs},
                                 shapeOf(op->getResult(0)), I32);
    alignToLanes(graph, trial, 4);
    Shape extents = getReductionExtents(trial);
    Expr laneAxis =
        *llvm::find_if(llvm::reverse(extents), [](const Expr &extent) { return extent != 1; });
    std::optional<HostTensor> weights =
        llvm::expectedToOptional(evaluateViews(getSharedMatrix(trial, trial->getOperand(1))));
    return weights && chooseRun(*weights, laneAxis.getConstantTerm() / 4, /*isBesideDots=*/false);
  }

  bool narrowToBytes(Operation *op) {
    Value result = op->getResult(0);
    ElementType type = elementTypeOf(result);
    std::optional<ByteOperands::Weights> weights = operands.findWeights(op);
    bool hasBytes = type == I32 && operands.find(op, 0);
    std::optional<ByteOperand> rhs;
    if (weights)
      rhs = {graph.broadcast(graph.constant(weights->bytes), shapeOf(op->getOperand(1))),
             weights->zeroPoint};
    else if (hasBytes)
      rhs = operands.find(op, 1, I8);
    if (!rhs) {
      if (type == I32)
        remark(op, "it is not narrowed: its operands are not both bytes with a zero point for each "
                   "row or column");
      return false;
    }
    if (!hasBytes)
      remark(op, "only its weights are narrowed: its other operand is not quantized for each row");

    Form form = hasBytes ? chooseForm(op, rhs->tensor, !!weights) : Form();
    ByteOperand lhs = hasBytes ? *operands.find(op, 0, form.type) : ByteOperand{op->getOperand(0)};
    // Depthwise filters are small, and a loop kernel would widen them again for every pixel. A
    // stream takes bytes, unless their zero point would cost it a second convolution.
    if (bool streams = suitsStreams(op);
        weights && isa<ConvOp>(op) && !suitsTiles(op) && (!streams || rhs->zeroPoint)) {
      // AArch64 multiplies halves into 32 bits at twice the rate of whole lanes.
      bool takesHalves = streams || (hasBytes && llvm::Triple(target.getTriple()).isAArch64());
      rhs = ByteOperand{subtractInConstant(*rhs, takesHalves ? I16 : type)};
      weights.reset();
    }

    Value columnSums;
    if (lhs.zeroPoint)
      columnSums =
          weights ? graph.constant(sumColumns(op, weights->bytes)) : sumOverDepth(op, rhs->tensor);
    Value rowSums = rhs->zeroPoint ? sumRows(op, lhs.tensor) : Value();
    Operation *narrow = cloneWith(builder, op, {lhs.tensor, rhs->tensor}, shapeOf(result));
    Value sums = narrow->getResult(0);
    if (rhs->zeroPoint)
      sums = graph.sub(sums, graph.mul(rowSums, rhs->zeroPoint));
    if (lhs.zeroPoint && rhs->zeroPoint) {
      Value depth = graph.convert(graph.dim(product(getReductionExtents(op))), I32);
      columnSums = graph.sub(columnSums, graph.mul(rhs->zeroPoint, depth));
    }
    if (lhs.zeroPoint)
      sums = graph.add(sums, graph.mul(graph.map(Neg, {lhs.zeroPoint}), columnSums));
    result.replaceAllUsesWith(sums);

    if (form.laneDepth > 1)
      alignToLanes(graph, narrow, form.laneDepth);
    return true;
  }

  /// A small operand's values, as one constant of `type`.
  Value subtractInConstant(const ByteOperand &operand, ElementType type) {
    Value values = graph.convert(operand.tensor, type);
    if (operand.zeroPoint)
      values = graph.sub(values, operand.zeroPoint);
    std::optional<HostTensor> tensor = KnownValues().getConstant(values);
    return tensor ? graph.constant(*tensor) : values;
  }

  Value sumOverDepth(Operation *op, Value rhs) {
    int64_t rank = rankOf(rhs);
    auto axes = llvm::to_vector(llvm::seq(isa<MatMulOp>(op) ? rank - 2 : 0, rank - 1));
    return graph.reduce(Add, graph.convert(rhs, I32), axes);
  }

  /// The sum of the left-hand side's terms, for each result.
  Value sumRows(Operation *op, Value lhs) {
    ElementType type = elementTypeOf(op->getResult(0));
    if (isa<MatMulOp>(op))
      return graph.reduce(Add, graph.convert(lhs, type), rankOf(lhs) - 1);
    int64_t groups = getGroupCount(op);
    ShapeRef whole = shapeOf(op->getResult(0));
    Shape filter(shapeOf(op->getOperand(1))), shape(whole);
    filter.back() = shape.back() = groups;
    Value sums = cloneWith(builder, op, {lhs, graph.splat(type, filter, 1)}, shape)->getResult(0);
    if (groups == 1)
      return sums;
    shape.push_back(floorDiv(whole.back(), groups));
    return graph.reshape(graph.broadcast(graph.unsqueeze(sums, -1), shape), whole);
  }

  /// A tile widens a vector of f16 or bf16 in one step as it loads it, but would take one more for
  /// each element of a row that it repeats. So only the right-hand side stays narrow.
  bool streamHalves(Operation *op) {
    Value result = op->getResult(0), rhs = op->getOperand(1);
    if (isa<MatMulOp>(op))
      rhs = skipWidening(graph, rhs);
    if (!llvm::is_contained({F16, BF16}, elementTypeOf(rhs)) ||
        (isa<ConvOp>(op) && !suitsTiles(op)))
      return false;
    Moves moves(op->getOperand(0));
    // A weight on the left would take twice the room.
    if (elementTypeOf(result) != F32 && getViewedConstant(moves.getSource()))
      return false;
    auto widenSource = [&] {
      BesideProducer beside(graph, moves.getSource());
      return graph.convert(moves.getSource(), F32);
    };
    Value lhs = moves.apply(graph, widenSource());
    Value sums = cloneWith(builder, op, {lhs, rhs}, shapeOf(result), F32)->getResult(0);
    result.replaceAllUsesWith(graph.convert(sums, elementTypeOf(result)));
    return true;
  }

  /// As in a shallow convolution that has become its weights times patches.
  bool narrowLeftToBf16(Operation *op) {
    Value matrix = peelBroadcast(op->getOperand(0)), result = op->getResult(0);
    if (!isa<MatMulOp>(op) || !suitsTiles(op) || !isWeight(matrix))
      return false;
    std::optional<HostTensor> weights = KnownValues().getConstant(graph.cast(matrix, BF16));
    if (!weights)
      return false;
    // A tile would widen each weight again for every few columns, which nearly doubles its time.
    constexpr int64_t manyColumns = 64;
    ElementType type = estimate(shapeOf(result).back(), op) >= manyColumns ? F32 : BF16;
    Moves moves(op->getOperand(1));
    auto roundSource = [&] {
      BesideProducer beside(graph, moves.getSource());
      return graph.convert(graph.cast(moves.getSource(), BF16), type);
    };
    Value rhs = moves.apply(graph, roundSource());
    Value lhs =
        graph.broadcast(graph.convert(graph.constant(*weights), type), shapeOf(op->getOperand(0)));
    result.replaceAllUsesWith(cloneWith(builder, op, {lhs, rhs}, shapeOf(result))->getResult(0));
    return true;
  }

  bool narrowToBf16(Operation *op) {
    Value matrix = getSharedMatrix(op, op->getOperand(1)), result = op->getResult(0);
    std::optional<HostTensor> weights = suitsTiles(op) && isWeight(matrix)
                                            ? KnownValues().getConstant(graph.cast(matrix, BF16))
                                            : std::nullopt;
    if (!weights) {
      if (narrowLeftToBf16(op))
        return true;
      remark(op, "it is not narrowed to bf16: that takes a constant weight, and several columns");
      return false;
    }
    bool hasPairs = LaneSupport(target, BF16, BF16, F32, 2).isNative && canAlignToLanes(op, 2);
    // Without an instruction for pairs, it is quicker to read rounded values that are f32 already.
    Moves moves(op->getOperand(0));
    auto round = [&](Value x) {
      BesideProducer beside(graph, x);
      return graph.convert(graph.cast(x, BF16), hasPairs ? BF16 : F32);
    };
    Value lhs = moves.apply(graph, round(moves.getSource()));
    Value rhs = graph.broadcast(graph.constant(*weights), shapeOf(op->getOperand(1)));
    Operation *narrow = cloneWith(builder, op, {lhs, rhs}, shapeOf(result));
    result.replaceAllUsesWith(narrow->getResult(0));
    if (hasPairs)
      alignToLanes(graph, narrow, 2);
    return true;
  }

  FuncOp function;
  const NarrowContractionsOptions &options;
  TargetAttr target;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  ByteOperands operands;
};

} // namespace
} // namespace narrow

namespace {

struct NarrowContractionsPass : impl::NarrowContractionsBase<NarrowContractionsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (!requireTarget(getOperation()))
      return signalPassFailure();
    if (isOnGpu(getOperation()))
      return;
    NarrowContractionsOptions options{integers, bf16};
    bool hasChanged = false;
    for (FuncOp function : getOperation().getOps<FuncOp>())
      hasChanged |= narrow::Narrower(function, options).run();
    if (!hasChanged || !integers)
      return;
    // This folds the zero points' terms into the biases.
    mlir::OpPassManager passes(ModuleOp::getOperationName());
    passes.addPass(createSimplify());
    if (failed(runPipeline(passes, getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace tenon
