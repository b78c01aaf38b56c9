// Vector code for reductions. One whose result varies across the lanes of an open vector loop runs
// in each lane on its own. Any other has vectors along its own innermost loop, and combines their
// lanes at the end.
#include "compiler/codegen/ScalarConstants.h"
#include "compiler/codegen/cpu/LoopCost.h"
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

using Values = LoopBuilder::Values;

/// The additions in a row that a lane makes.
static constexpr int64_t sumBlockSteps = 128;

static bool isFloatSum(const ScalarOp &node) {
  return node.function == Function::Add && isFloat(node.type);
}

Value NodeEmitter::getIdentity(Function function, ElementType type, unsigned count) {
  return emitConstant(type, getIdentityBits(function, type), count);
}

Value NodeEmitter::multiplyAdd(ElementType type, Value a, Value b, Value sum) {
  if (isFloat(type))
    return mlir::vector::FMAOp::create(builder, a, b, sum);
  Value product = emitFunction(builder, target, Function::Mul, {a, b}, type, type);
  return emitFunction(builder, target, Function::Add, {sum, product}, type, type);
}

Value NodeEmitter::combine(const ScalarOp &node, Value a, Value b) {
  return emitFunction(builder, target, node.function, {a, b}, node.type, node.type);
}

Value NodeEmitter::addTerm(const ScalarOp &node, const ScalarOp *term, Value accumulator,
                           unsigned count) {
  if (!accumulator)
    return emit(term, count);
  if (node.function != Function::Add || term->kind != ScalarOp::Map ||
      term->function != Function::Mul)
    return combine(node, accumulator, emit(term, count));
  Value factor = emit(term->operands[0], count);
  return multiplyAdd(node.type, factor, emit(term->operands[1], count), accumulator);
}

Value NodeEmitter::accumulate(const ScalarOp &node, Value accumulator, unsigned count) {
  for (const ScalarOp *term : node.operands)
    accumulator = addTerm(node, term, accumulator, count);
  return accumulator;
}

void NodeEmitter::emitWindows(ArrayRef<Store> stores) {
  SmallVector<const ScalarOp *> windows = collectNodes(stores);
  uint64_t mask = stores[0].address.getIndexMask();
  llvm::erase_if(windows, [&](const ScalarOp *node) {
    return !isUnrolledReduction(node) || node->mask != mask;
  });
  if (windows.size() != stores.size() || llvm::any_of(windows, [&](const ScalarOp *window) {
        return window->operands.size() != windows[0]->operands.size();
      }))
    return;
  Values sums(windows.size());
  for (size_t term : llvm::seq(windows[0]->operands.size()))
    for (auto [window, sum] : llvm::zip(windows, sums))
      sum = addTerm(*window, window->operands[term], sum, loops.getLanes(mask).count);
  for (auto [window, sum] : llvm::zip(windows, sums))
    loops.getOrEmit(window, [value = sum] { return value; });
}

Value NodeEmitter::emitReduce(const ScalarOp &node) {
  unsigned count = loops.getLanes(node.mask).count;
  if (node.loops.empty())
    return node.operands.empty() ? getIdentity(node.function, node.type, count)
                                 : accumulate(node, Value(), count);
  if (count == 1)
    return emitHorizontalReduce(node);
  Value identity = getIdentity(node.function, node.type, count);
  auto body = [&](ValueRange sums) { return Values{accumulate(node, sums[0], count)}; };
  return (isFloatSum(node) ? loops.sumInBlocks(node.loops, 1, sumBlockSteps, identity, body)
                           : loops.nest(node.loops, 1, identity, body))[0];
}

Value NodeEmitter::narrow(const ScalarOp &node, Value vector, int64_t count) {
  for (int64_t half = getLaneCount(vector) / 2; half >= count; half /= 2) {
    Value low = memory.extract(vector, 0, half);
    vector = combine(node, low, memory.extract(vector, half, half));
  }
  return vector;
}

Value NodeEmitter::emitHorizontalReduce(const ScalarOp &node) {
  const Loop &inner = node.loops.back();
  SmallVector<const ScalarOp *> nodes = collectNodes(&node);
  unsigned lanes = getNaturalLanes(nodes, inner.id, target);

  // Several accumulators hide the latency of combining, unless the terms do so themselves.
  unsigned cost = 0;
  for (const ScalarOp *other : nodes)
    if (other->mask & maskOf(inner.id))
      cost += other->kind == ScalarOp::Map                 ? getInfo(other->function).cost
              : other->expr.getStride(inner.id) == Expr(1) ? 1
                                                           : lanes;
  unsigned step = lanes * (cost <= 8 ? 4 : cost <= 32 ? 2 : 1);
  while (step > lanes && provablyLess(inner.extent, step))
    step /= 2;
  Expr mainEnd = floorDiv(inner.extent, step) * step;
  Expr wholeEnd = floorDiv(inner.extent, lanes) * lanes;

  // Terms that take long have constants to keep in registers, and a second accumulator would be
  // spilled. Their vectors are combined with each other first.
  unsigned width = cost > 16 ? lanes : step;
  auto addStep = [&](Value sum, unsigned count) {
    if (count <= width)
      return accumulate(node, sum, count);
    return combine(node, sum, narrow(node, accumulate(node, Value(), count), width));
  };
  auto sweep = [&](const Expr &begin, const Expr &end, unsigned count, Value sum) {
    auto body = [&](ValueRange sums) { return Values{addStep(sums[0], count)}; };
    return loops.loop(inner.id, begin, end, count, sum, body, count)[0];
  };
  Values identities{getIdentity(node.function, node.type, width),
                    getIdentity(node.function, node.type, lanes)};
  auto sweepMain = [&](Value sum) {
    if (!isFloatSum(node) || provablyLessEqual(mainEnd, 4 * int64_t(step)))
      return sweep(0, mainEnd, step, sum);
    auto body = [&](ValueRange sums) { return Values{addStep(sums[0], step)}; };
    Value row =
        loops.sumInBlocks({{inner.id, mainEnd}}, step, sumBlockSteps, identities[0], body, step)[0];
    return sum == identities[0] ? row : combine(node, sum, row);
  };
  auto addRest = [&](Value sum) {
    loops.bindPartial(inner.id, wholeEnd, inner.extent, lanes, [&] {
      LaneSpan rest = loops.getLanes(maskOf(inner.id));
      Value updated = accumulate(node, memory.extract(sum, 0, rest.count), rest.count);
      if (rest.mask) {
        sum = mlir::arith::SelectOp::create(builder, rest.mask, updated, sum);
        return;
      }
      sum = mlir::vector::InsertStridedSliceOp::create(builder, updated, sum, ArrayRef<int64_t>{0},
                                                       ArrayRef<int64_t>{1});
    });
    return sum;
  };
  auto reduceRow = [&](ValueRange sums) {
    Value wide = sweepMain(sums[0]), sum = sweep(mainEnd, wholeEnd, lanes, sums[1]);
    Expr rest = inner.extent - wholeEnd;
    if (!rest.isConstant())
      sum = loops.branch(
          loops.emitNonNegative(rest - 1), [&] { return Values{addRest(sum)}; },
          [&] { return Values{sum}; })[0];
    else if (rest != 0)
      sum = addRest(sum);
    return Values{wide, sum};
  };
  ArrayRef<Loop> outer = ArrayRef(node.loops).drop_back();
  Values sums = isFloatSum(node) ? loops.sumInBlocks(outer, 1, sumBlockSteps, identities, reduceRow)
                                 : loops.nest(outer, 1, identities, reduceRow);
  Value total = mainEnd == 0 ? sums[1] : narrow(node, sums[0], lanes);
  if (mainEnd != 0 && mainEnd != inner.extent)
    total = combine(node, total, sums[1]);
  return narrow(node, total, 1);
}

} // namespace tenon
