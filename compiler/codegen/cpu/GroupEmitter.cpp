// Loads that spread each group's input over its lanes, and the epilogue of spilled sums.
#include "compiler/codegen/cpu/GroupEmitter.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/program/Lowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace LLVM = mlir::LLVM;

GroupEmitter::GroupEmitter(LoopBuilder &loops, ContractOp op, TilesAttr tiles, const Target &target)
    : loops(loops), builder(loops.builder), op(op), matrices(op), target(target),
      nodes(loops, target), type(elementTypeOf(op)), shape(shapeOf(op)),
      lanes(tiles.getKernel().getLanes()), channels(op.getDepth().back().getConstantTerm()),
      features(matrices.columns.getConstantTerm()),
      spill(loops.allocate(std::max<int64_t>(tiles.getRows(), target.vectorRegisters) *
                           target.vectorBytes)) {}

void GroupEmitter::forEachVector(const Expr &begin, const Expr &end, LoopBuilder::Body body) {
  auto emitFrom = [&](const Expr &first, int64_t count) {
    firstChannel = first, laneCount = count;
    loops.bindPartial(LaneId, 0, count, lanes, body);
  };
  int64_t all = shape.back().getConstantTerm(), whole = all / lanes;
  if (whole > 0)
    loops.loop(VectorId, begin, min(end, whole),
               [&] { emitFrom(Expr::index(VectorId, whole) * lanes, lanes); });
  if (all % lanes)
    loops.when(end - whole - 1, [&] { emitFrom(whole * lanes, all % lanes); });
}

Value GroupEmitter::loadInput(const Access &own, const Access &first, int64_t channel) {
  if (laneCount <= features)
    return nodes.memory.decode(
        own.slot, nodes.memory.splat(nodes.memory.loadScalar(own.slot, own.address), laneCount));
  auto getGroupStart = [&](int64_t group) {
    return substitute(first.address, {{LaneId, Expr(group * features)}});
  };
  if (own.address != first.address + channel || getGroupStart(1) != getGroupStart(0) + channels)
    return nodes.memory.load(own.slot, own.address);
  ElementType stored = loops.getElementType(own.slot);
  auto groups = mlir::VectorType::get(laneCount / features * channels,
                                      getMemoryType(builder.getContext(), stored));
  Value all = nodes.memory.decode(
      own.slot, LLVM::LoadOp::create(builder, groups, loops.getPointer(own.slot, getGroupStart(0)),
                                     getByteSize(stored)));
  SmallVector<int64_t> picks;
  for (int64_t lane : llvm::seq(laneCount))
    picks.push_back(lane / features * channels + channel);
  return builder.createOrFold<mlir::vector::ShuffleOp>(all, all, picks);
}

Value GroupEmitter::getSpillCell(const Expr &position) {
  mlir::Type element = getRegisterType(builder.getContext(), type);
  return loops.getCell(spill, mlir::VectorType::get(lanes, element), position);
}

void GroupEmitter::spillSums(ValueRange sums) {
  for (auto [position, sum] : llvm::enumerate(sums))
    LLVM::StoreOp::create(builder, sum, getSpillCell(int64_t(position)));
}

void GroupEmitter::emitEpilogue(ShapeRef index, int64_t positions) {
  const ScalarOp *node = program.get(
      {.kind = ScalarOp::Accumulator, .type = type, .mask = maskOf(PositionId) | maskOf(LaneId)});
  loops.getOrEmit(node, [&] {
    mlir::Type element = getRegisterType(builder.getContext(), type);
    return LLVM::LoadOp::create(builder, mlir::VectorType::get(laneCount, element),
                                getSpillCell(Expr::index(PositionId, positions)));
  });
  Lowering lowering(program, op->getParentOfType<FuncOp>());
  lowering.define({op, Shape(index)}, node);
  nodes.emitStores(lowering.lowerResult(index));
}

} // namespace tenon
