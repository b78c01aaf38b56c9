// Vector code for gathers and scatters. Memory is touched only once every index has been checked.
#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using Values = LoopBuilder::Values;

void NodeEmitter::reportBadIndex(Value indices, Value isBad, const Expr &extent) {
  Value anyBad = vector::ReductionOp::create(builder, vector::CombiningKind::OR, isBad);
  auto report = [&] {
    Value zeros = emitConstant(ElementType::I64, 0, getLaneCount(indices));
    Value index =
        vector::ReductionOp::create(builder, vector::CombiningKind::MAXUI,
                                    arith::SelectOp::create(builder, isBad, indices, zeros));
    for (auto [cell, value] :
         {std::pair(FaultCell, loops.constant(1)), std::pair(FaultIndexCell, index),
          std::pair(FaultExtentCell, loops.emit(extent))})
      mlir::LLVM::StoreOp::create(builder, value, loops.getFrameCell(cell));
    return Values();
  };
  loops.branch(anyBad, report, [] { return Values(); });
}

Value NodeEmitter::emitIndexed(const ScalarOp &node) {
  uint64_t indexMask = 0;
  for (const ScalarOp *operand : ArrayRef(node.operands).take_front(node.loops.size()))
    indexMask |= operand->mask;
  LaneSpan lanes = loops.getLanes(indexMask);
  Values indices;
  for (const ScalarOp *operand : ArrayRef(node.operands).take_front(node.loops.size()))
    indices.push_back(emit(operand, lanes.count));
  return emitIndexed(node, indices, lanes, loops.getLanes(node.mask).count, [&](unsigned lane) {
    return VectorMemory::getLaneAddress(node.expr, lanes, lane);
  });
}

Value NodeEmitter::emitIndexed(const ScalarOp &node, ValueRange indices, const LaneSpan &lanes,
                               unsigned count, llvm::function_ref<Expr(unsigned)> getAddress) {
  Values given, coordinates, faults;
  Value zeros = emitConstant(ElementType::I64, 0, lanes.count);
  Value isBad = emitConstant(ElementType::Bool, 0, lanes.count);
  for (auto [operand, axis, value] : llvm::zip(node.operands, node.loops, indices)) {
    Value index = value;
    if (getByteSize(operand->type) < 8)
      index = emitFunction(builder, target, Function::Cast, index, operand->type, ElementType::I64);
    if (lanes.mask)
      index = arith::SelectOp::create(builder, lanes.mask, index, zeros);
    given.push_back(index);
    Value extent = memory.splat(loops.emit(axis.extent), lanes.count);
    if (isSigned(operand->type)) {
      Value isNegative = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, index, zeros);
      index = arith::AddIOp::create(builder, index,
                                    arith::SelectOp::create(builder, isNegative, extent, zeros));
    }
    coordinates.push_back(index);
    faults.push_back(arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, index, extent));
    isBad = arith::OrIOp::create(builder, isBad, faults.back());
  }

  auto withCoordinates = [&](auto &self, size_t axis, unsigned lane,
                             LoopBuilder::Body body) -> void {
    if (axis == coordinates.size())
      return body();
    loops.bind(node.loops[axis].id, vector::ExtractOp::create(builder, coordinates[axis], lane),
               [&] { self(self, axis + 1, lane, body); });
  };
  auto write = [&] {
    Value update = emit(node.operands.back(), count);
    withCoordinates(withCoordinates, 0, 0, [&] {
      if (node.function != Function::Cast)
        update = combine(node, memory.load(node.slot, node.expr), update);
      memory.store(node.slot, node.expr, update);
    });
    return Values{update};
  };
  auto read = [&] {
    if (node.kind == ScalarOp::Scatter)
      return write();
    Value value;
    if (lanes.count == 1 && count > 1) {
      withCoordinates(withCoordinates, 0, 0, [&] { value = memory.load(node.slot, node.expr); });
      return Values{memory.splat(value, count)};
    }
    Value elements = memory.assemble(count, [&](unsigned lane) {
      withCoordinates(withCoordinates, 0, lane,
                      [&] { value = memory.loadScalar(node.slot, getAddress(lane)); });
      return value;
    });
    return Values{memory.decode(node.slot, elements)};
  };
  auto refuse = [&] {
    for (auto [index, fault, axis] : llvm::zip(given, faults, node.loops))
      reportBadIndex(index, fault, axis.extent);
    return Values{emitConstant(node.type, 0, count)};
  };
  // With the report out of line, a loop over good indices takes one branch for each, and not two.
  Value anyBad = mlir::LLVM::ExpectOp::create(
      builder, vector::ReductionOp::create(builder, vector::CombiningKind::OR, isBad),
      arith::ConstantIntOp::create(builder, 0, 1));
  return loops.branch(anyBad, refuse, read)[0];
}

} // namespace tenon
