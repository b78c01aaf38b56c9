// Vector code for the leaves and functions of a scalar program.
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "compiler/codegen/ScalarConstants.h"
#include "compiler/codegen/cpu/LoopSchedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace tenon {

namespace arith = mlir::arith;
using Values = LoopBuilder::Values;

void NodeEmitter::vectorLoop(const Loop &loop, const Expr &begin, const Expr &end, unsigned lanes,
                             unsigned unroll, LoopBuilder::Body body) {
  auto run = [&](const Expr &from, const Expr &to, unsigned count) {
    loops.loop(
        loop.id, from, to, count, {},
        [&](ValueRange) {
          body();
          return Values();
        },
        count);
  };
  int64_t step = int64_t(lanes) * unroll;
  Expr mainEnd = floorDiv(loop.extent, step) * step,
       wholeEnd = floorDiv(loop.extent, lanes) * lanes;
  run(begin, min(end, mainEnd), step);
  if (mainEnd == loop.extent)
    return;
  loops.when({end - mainEnd - 1, mainEnd - begin}, [&] {
    run(mainEnd, wholeEnd, lanes);
    loops.when(loop.extent - wholeEnd - 1,
               [&] { loops.bindPartial(loop.id, wholeEnd, loop.extent, lanes, body); });
  });
}

Value NodeEmitter::emit(const ScalarOp *node) {
  return loops.getOrEmit(node, [&] { return emitUncached(*node); });
}

Value NodeEmitter::emit(const ScalarOp *node, unsigned count) {
  if (node->kind == ScalarOp::Constant)
    return emitConstant(node->type, node->bits, count);
  return memory.splat(emit(node), count);
}

Value NodeEmitter::emitUncached(const ScalarOp &node) {
  unsigned count = loops.getLanes(node.mask).count;
  switch (node.kind) {
  case ScalarOp::Constant:
    return emitConstant(node.type, node.bits, 1);
  case ScalarOp::Index:
    return emitIndex(node);
  case ScalarOp::Load:
    return emitLoad(node);
  case ScalarOp::Gather:
    if (Value chain = emitChain(node))
      return chain;
    [[fallthrough]];
  case ScalarOp::Scatter:
    return emitIndexed(node);
  case ScalarOp::Reduce:
    return emitReduce(node);
  case ScalarOp::Map: {
    Values operands = llvm::map_to_vector(
        node.operands, [&](const ScalarOp *operand) { return emit(operand, count); });
    return emitFunction(builder, target, node.function, operands, node.operands.back()->type,
                        node.type);
  }
  case ScalarOp::Keep: {
    Value value = emit(node.operands[0], count);
    memory.store(node.slot, node.expr, value);
    return value;
  }
  case ScalarOp::Accumulator:
    break;
  }
  llvm_unreachable("the tile emitter defines accumulators before they are used");
}

Value NodeEmitter::emitConstant(ElementType type, uint64_t bits, unsigned count) {
  mlir::TypedAttr value = getRegisterConstant(builder.getContext(), type, bits);
  return arith::ConstantOp::create(
      builder, mlir::DenseElementsAttr::get(mlir::VectorType::get(count, value.getType()), value));
}

Value NodeEmitter::emitIndex(const ScalarOp &node) {
  LaneSpan lanes = loops.getLanes(node.mask);
  std::optional<Expr> stride = lanes.count > 1 ? node.expr.getStride(lanes.id) : std::nullopt;
  if (!stride || !stride->isConstant())
    return memory.assemble(lanes.count, [&](unsigned lane) {
      return loops.emit(VectorMemory::getLaneAddress(node.expr, lanes, lane));
    });
  SmallVector<int64_t> offsets;
  for (int64_t lane : llvm::seq<int64_t>(lanes.count))
    offsets.push_back((*stride * lane).getConstantTerm());
  Value first = memory.splat(loops.emit(node.expr), lanes.count);
  return arith::AddIOp::create(
      builder, first, arith::ConstantOp::create(builder, builder.getI64VectorAttr(offsets)));
}

Value NodeEmitter::emitLoad(const ScalarOp &node) {
  for (const ScalarOp *earlier : node.operands)
    emit(earlier);
  // Loads of the fields of one record, such as x and y, share their wide loads.
  LaneSpan lanes = loops.getLanes(node.mask);
  int64_t stride = node.expr.getStride(lanes.id).value_or(0).getConstant().value_or(0);
  int64_t before = 0, after = 0;
  if (lanes.count > 1 && stride > 1 && stride <= maxShuffledStride) {
    auto getRecord = [&](const ScalarOp &load) {
      return llvm::divideFloorSigned(load.expr.getConstantTerm(), stride);
    };
    for (const ScalarOp *other : loads)
      if (std::optional<int64_t> distance = (other->expr - node.expr).getConstant();
          distance && other->slot == node.slot && getRecord(*other) == getRecord(node)) {
        before = std::max(before, -*distance);
        after = std::max(after, *distance);
      }
  }
  return memory.load(node.slot, node.expr, before, after);
}

} // namespace tenon
