// Models spell a quantized operator as a float one between dequantizing and quantizing. This pass
// takes the scales out of contractions, which leaves sums of integers, and moves each quantizing
// step up through whatever only picks or clamps elements, until it meets those sums or cancels.
#include "compiler/transforms/narrow/RecoverIntegerOps.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/reference/Evaluator.h"
#include "compiler/reference/KnownValues.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/narrow/Moves.h"
#include "compiler/transforms/narrow/PackedWeights.h"

#include <cmath>

namespace tenon {

#define GEN_PASS_DEF_RECOVERINTEGEROPS
#include "compiler/transforms/Passes.h.inc"

namespace narrow {
namespace {

using enum Function;
using enum ElementType;

/// A longer sum of products of 9-bit numbers could overflow i32, which a float sum would not.
constexpr int64_t maxIntegerDepth = INT32_MAX / (255 * 255);
/// Bounds the search from a quantizing step.
constexpr int maxMoves = 16;

/// cast(integers) * scale, in f32. Both have one shape.
struct Scaled {
  Value integers, scale;
};

std::optional<Scaled> matchScaled(Value value) {
  Value integers = getMapInput(getMapInput(value, Mul), Cast);
  if (!integers || elementTypeOf(value) != F32 || elementTypeOf(integers) != I32)
    return std::nullopt;
  return Scaled{integers, getMapInput(value, Mul, 1)};
}

bool isOrdinaryScale(std::optional<double> scale) { return scale > 0 && scale < INFINITY; }

/// cast(round(x / scale) + zeroPoint) to a byte, where both parameters are numbers.
struct Quantizer {
  Value x;
  ElementType type;
  double scale, zeroPoint;
};

std::optional<Quantizer> matchQuantizer(Value value) {
  Value shifted = isByte(elementTypeOf(value)) ? getMapInput(value, Cast) : Value();
  Value offset = getMapInput(shifted, Add, 1);
  Value quotient = getMapInput(offset ? getMapInput(shifted, Add) : shifted, Round);
  Value x = getMapInput(quotient, Div);
  if (!x || elementTypeOf(x) != F32)
    return std::nullopt;
  std::optional<double> scale = getNumber(getMapInput(quotient, Div, 1));
  std::optional<double> zeroPoint = offset ? getNumber(offset) : 0;
  if (!isOrdinaryScale(scale) || !zeroPoint)
    return std::nullopt;
  return Quantizer{x, elementTypeOf(value), *scale, *zeroPoint};
}

class Recoverer {
public:
  Recoverer(FuncOp function, Packer &packer, bool awaitsGradient)
      : function(function), packer(packer), builder(function), graph(builder, function.getLoc()),
        awaitsGradient(awaitsGradient), unpacksWeights(getRole(function) == Role::Backward) {}

  void run() {
    for (Operation *op : listOps(function))
      if (isContraction(op) && isFloat(elementTypeOf(op->getResult(0))) && !isEmptyContraction(op))
        extractScales(op);
      else if (auto gather = dyn_cast<GatherOp>(op))
        gatherBytes(gather);
    eraseDeadOps(function.front());
    for (Operation *op : listOps(function)) {
      std::optional<Quantizer> quantizer =
          isa<MapOp>(op) ? matchQuantizer(op->getResult(0)) : std::nullopt;
      if (!quantizer || !comesFromIntegers(quantizer->x, maxMoves))
        continue;
      moveTo(op);
      op->getResult(0).replaceAllUsesWith(quantize(quantizer->x, *quantizer));
    }
    eraseDeadOps(function.front());
  }

private:
  void moveTo(Operation *op) {
    builder.setInsertionPoint(op);
    graph.setLocation(op->getLoc());
  }

  //===--- Contractions ---===//

  /// An operand's integers in its own shape, and its scale in one that broadcasts to the result.
  std::optional<Scaled> splitOperand(Operation *op, unsigned position, ElementType type) {
    Moves moves(op->getOperand(position));
    std::optional<Scaled> source = matchScaled(moves.getSource());
    if (!source || !matchCentered(source->integers))
      return std::nullopt;
    Value scale = moves.factorOut(graph, source->scale, op, position);
    if (!scale)
      return std::nullopt;
    return Scaled{moves.apply(graph, graph.convert(source->integers, type)), scale};
  }

  void extractScales(Operation *op) {
    moveTo(op);
    Value result = op->getResult(0);
    std::optional<Scaled> lhs =
        product(getReductionExtents(op)).evaluateAt(genericExtent) <= maxIntegerDepth
            ? splitOperand(op, 0, I32)
            : std::nullopt;
    ElementType type = lhs ? I32 : F32;
    std::optional<Scaled> rhs = splitOperand(op, 1, type);
    // Scales that differ along the depth cannot leave the sums, but tiles can apply them.
    if (auto matmul = dyn_cast<MatMulOp>(op);
        matmul && !(lhs && rhs) && getComputeType(elementTypeOf(result)) == F32) {
      if (awaitsGradient ? shieldCodes(graph, packer, matmul) : pack(matmul))
        return;
    }
    if (!rhs || (!lhs && !known.isConstant(stripViews(rhs->integers))))
      return;
    Value left = lhs ? lhs->integers : op->getOperand(0);
    Value sums = cloneWith(builder, op, {left, rhs->integers}, shapeOf(result), type)->getResult(0);
    Value scale = lhs ? graph.mul(lhs->scale, rhs->scale) : rhs->scale;
    if (lhs && result.hasOneUse())
      if (Value bias = findIntegerBias(result, scale)) {
        Operation *addition = *result.user_begin();
        moveTo(addition);
        sums = graph.add(sums, bias);
        result = addition->getResult(0);
      }
    Value scaled = graph.mul(sums, scale);
    if (lhs)
      products[scaled] = {sums, scale};
    result.replaceAllUsesWith(scaled);
  }

  bool pack(MatMulOp matmul) {
    Value packed = unpacksWeights ? multiplyUnpacked(graph, packer, matmul) : Value();
    if (!packed)
      packed = multiplyPacked(graph, packer, matmul);
    if (packed)
      matmul.replaceAllUsesWith(packed);
    return !!packed;
  }

  /// The integers that the only user of `result` adds to it, if they have the scale of its sums.
  Value findIntegerBias(Value result, Value scale) {
    Operation *user = *result.user_begin();
    if (!isa<MapOp>(user) || getMapInput(user->getResult(0), Add) != result)
      return {};
    Moves moves(user->getOperand(1));
    std::optional<Scaled> bias = matchScaled(moves.getSource());
    if (!bias)
      return {};
    moveTo(user);
    Value own = moves.factorOut(graph, bias->scale, result.getDefiningOp(), 1);
    std::optional<HostTensor> ratio = own ? known.getConstant(graph.div(own, scale)) : std::nullopt;
    // Tools round the product of the two scales in their own ways.
    constexpr double tolerance = 0x1p-21;
    bool agrees = ratio && llvm::all_of(llvm::seq(ratio->getElementCount()), [&](int64_t position) {
                    return std::abs(ratio->getDouble(position) - 1) <= tolerance;
                  });
    return agrees ? moves.apply(graph, bias->integers) : Value();
  }

  /// A table of bytes is dequantized after the lookup, and so stays bytes.
  void gatherBytes(GatherOp gather) {
    moveTo(gather);
    if (Value rows = gatherPacked(graph, packer, gather))
      return gather.replaceAllUsesWith(rows);
    std::optional<Scaled> scaled = matchScaled(gather.getInput());
    std::optional<Centered> table = scaled ? matchCentered(scaled->integers) : std::nullopt;
    if (!table)
      return;
    auto lookUp = [&](Value tensor) {
      Value single = stripViews(tensor);
      return typeOf(single).getElementCount() == 1
                 ? graph.reshape(single, {})
                 : graph.gather(tensor, gather.getIndices(), gather.getAxes(), shapeOf(gather));
    };
    Value values = graph.convert(graph.broadcast(lookUp(table->bytes), shapeOf(gather)), I32);
    if (table->zeroPoint)
      values = graph.sub(values, lookUp(table->zeroPoint));
    gather.replaceAllUsesWith(graph.mul(values, lookUp(scaled->scale)));
  }

  //===--- Quantizing ---===//

  /// The operands of an op that gives the same whether they or its result are quantized. That holds
  /// for picking the largest too, because quantizing keeps order.
  static ValueRange getPickedOperands(Operation *op) {
    if (!op || (!isa<View>(op) && !op->hasOneUse()))
      return {};
    auto isExtreme = [](Function function) { return function == Min || function == Max; };
    auto map = dyn_cast<MapOp>(op);
    auto pool = dyn_cast<PoolOp>(op);
    bool picks = isa<View, PadOp, ConcatOp>(op) || (map && isExtreme(map.getFunction())) ||
                 (pool && isExtreme(pool.getFunction()));
    return picks ? ValueRange(op->getOperands()) : ValueRange();
  }

  /// Whether every element is picked from scaled integers or numbers, none of which is NaN.
  bool comesFromIntegers(Value value, int budget) {
    if (std::optional<Scaled> scaled = matchScaled(value))
      return products.contains(value) || isOrdinaryScale(getNumber(scaled->scale));
    if (std::optional<double> number = getNumber(value))
      return !std::isnan(*number);
    ValueRange operands = getPickedOperands(value.getDefiningOp());
    // Sharing the budget keeps the search short where operands repeat.
    int share = operands.size() > 1 ? budget / 2 : budget - 1;
    return budget > 0 && !operands.empty() &&
           llvm::all_of(operands, [&](Value operand) { return comesFromIntegers(operand, share); });
  }

  Value quantize(Value value, const Quantizer &quantizer) {
    auto finish = [&](Value quotient) {
      return graph.convert(graph.add(graph.map(Round, {quotient}), quantizer.zeroPoint),
                           quantizer.type);
    };
    if (auto product = products.find(value); product != products.end())
      return finish(
          graph.mul(product->second.integers, graph.div(product->second.scale, quantizer.scale)));
    std::optional<Scaled> scaled = matchScaled(value);
    if (std::optional<Centered> source = scaled ? matchCentered(scaled->integers) : std::nullopt;
        source && elementTypeOf(source->bytes) == quantizer.type &&
        getNumber(scaled->scale) == quantizer.scale &&
        (source->zeroPoint ? getNumber(source->zeroPoint) : 0) == quantizer.zeroPoint)
      return source->bytes;
    if (scaled || getNumber(value))
      return finish(graph.div(value, quantizer.scale));

    Operation *op = value.getDefiningOp();
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(quantize(operand, quantizer));
    return cloneWith(builder, op, operands, shapeOf(value), quantizer.type)->getResult(0);
  }

  FuncOp function;
  Packer &packer;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  bool awaitsGradient, unpacksWeights;
  KnownValues known;
  /// The results of integer contractions. Their scales are not yet broadcast.
  llvm::DenseMap<Value, Scaled> products;
};

} // namespace

void keepWeightsNarrow(FuncOp function) {
  Packer packer;
  Recoverer(function, packer, /*awaitsGradient=*/true).run();
}

} // namespace narrow

namespace {

struct RecoverIntegerOpsPass : impl::RecoverIntegerOpsBase<RecoverIntegerOpsPass> {
  void runOnOperation() override {
    narrow::Packer packer;
    for (FuncOp function : getOperation().getOps<FuncOp>())
      narrow::Recoverer(function, packer, /*awaitsGradient=*/false).run();
  }
};

} // namespace
} // namespace tenon
