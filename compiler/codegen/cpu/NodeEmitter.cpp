// Vector code for the leaves, functions and stores of a scalar program.
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/LoopSchedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using Values = LoopBuilder::Values;

namespace {

using Fields = SmallVector<const Node *>;

/// Each operand across `fields`, if they all apply one function to different things.
std::optional<SmallVector<Fields>> getCommonOperands(ArrayRef<const Node *> fields,
                                                     const Lanes &lanes) {
  const Node &first = *fields[0];
  if (llvm::all_equal(fields) || !llvm::all_of(fields, [&](const Node *field) {
        return field->kind == Node::Map && field->mask & maskOf(lanes.id) &&
               field->function == first.function && field->type == first.type &&
               field->operands.back()->type == first.operands.back()->type;
      }))
    return std::nullopt;
  SmallVector<Fields> operands(first.operands.size());
  for (const Node *field : fields)
    for (auto [operand, across] : llvm::zip(field->operands, operands))
      across.push_back(operand);
  return operands;
}

/// Where each field is from the first, if they are all loaded from one record.
std::optional<SmallVector<int64_t>> getRecordOffsets(ArrayRef<const Node *> fields,
                                                     const Lanes &lanes) {
  const Node &first = *fields[0];
  int64_t stride = first.expr.getStride(lanes.id).value_or(0).getConstant().value_or(0);
  if (lanes.mask || stride < 1 || stride > maxShuffledStride)
    return std::nullopt;
  SmallVector<int64_t> offsets;
  for (const Node *field : fields) {
    std::optional<int64_t> offset = (field->expr - first.expr).getConstant();
    if (field->kind != Node::Load || !field->operands.empty() || field->slot != first.slot ||
        !offset || std::abs(*offset) >= stride)
      return std::nullopt;
    offsets.push_back(*offset);
  }
  return offsets;
}

/// Whether computing on whole records takes no more interleaving than computing field by field
/// does, which is once.
bool isWorthKeepingRecords(ArrayRef<const Node *> fields, const Lanes &lanes) {
  constexpr int maxVisits = 64;
  int interleavings = 0, visits = 0;
  for (SmallVector<Fields> pending{Fields(fields)}; !pending.empty() && visits < maxVisits;
       ++visits) {
    Fields next = pending.pop_back_val();
    if (auto operands = getCommonOperands(next, lanes))
      llvm::append_range(pending, *operands);
    else if (!getRecordOffsets(next, lanes))
      interleavings +=
          llvm::any_of(next, [&](const Node *field) { return field->mask & maskOf(lanes.id); });
  }
  return interleavings <= 1 && visits < maxVisits;
}

} // namespace

Value NodeEmitter::emitRecords(ArrayRef<const Node *> fields, const Lanes &lanes) {
  const Node &first = *fields[0];
  if (llvm::all_equal(fields) && first.kind == Node::Constant)
    return emit(&first, lanes.count * fields.size());
  if (fields.size() > 1 && lanes.count > 1 && isWorthKeepingRecords(fields, lanes)) {
    if (auto offsets = getRecordOffsets(fields, lanes))
      return memory.loadRecords(first.slot, first.expr, *offsets);
    if (auto operands = getCommonOperands(fields, lanes)) {
      Values values = llvm::map_to_vector(
          *operands, [&](const Fields &across) { return emitRecords(across, lanes); });
      return emitFunction(builder, target, first.function, values, first.operands.back()->type,
                          first.type);
    }
  }
  return memory.interleave(
      llvm::map_to_vector(fields, [&](const Node *field) { return emit(field, lanes.count); }));
}

void NodeEmitter::emitStores(ArrayRef<Store> stores) {
  loads = collectNodes(stores);
  llvm::erase_if(loads, [](const Node *node) { return node->kind != Node::Load; });
  // Stores to neighbouring elements are one store of records.
  SmallVector<std::tuple<const Store *, Value, int64_t>> runs;
  while (!stores.empty()) {
    const Store &first = stores.front();
    Fields fields;
    while (!stores.empty() && stores.front().slot == first.slot &&
           stores.front().address == first.address + int64_t(fields.size()))
      fields.push_back(stores.consume_front().value);
    runs.emplace_back(&first, emitRecords(fields, loops.getLanes(first.address.getIndexMask())),
                      fields.size());
  }
  for (auto [first, value, length] : runs)
    memory.store(first->slot, first->address, value, length);
}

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

Value NodeEmitter::emit(const Node *node) {
  return loops.getOrEmit(node, [&] { return emitUncached(*node); });
}

Value NodeEmitter::emit(const Node *node, unsigned count) {
  if (node->kind == Node::Constant)
    return emitConstant(node->type, node->bits, count);
  return memory.splat(emit(node), count);
}

Value NodeEmitter::emitUncached(const Node &node) {
  unsigned count = loops.getLanes(node.mask).count;
  switch (node.kind) {
  case Node::Constant:
    return emitConstant(node.type, node.bits, 1);
  case Node::Index:
    return emitIndex(node);
  case Node::Load:
    return emitLoad(node);
  case Node::Gather:
  case Node::Scatter:
    return emitIndexed(node);
  case Node::Reduce:
    return emitReduce(node);
  case Node::Map: {
    Values operands = llvm::map_to_vector(
        node.operands, [&](const Node *operand) { return emit(operand, count); });
    return emitFunction(builder, target, node.function, operands, node.operands.back()->type,
                        node.type);
  }
  case Node::Keep: {
    Value value = emit(node.operands[0], count);
    memory.store(node.slot, node.expr, value);
    return value;
  }
  case Node::Accumulator:
    break;
  }
  llvm_unreachable("the tile emitter defines accumulators before they are used");
}

Value NodeEmitter::emitConstant(ElementType type, uint64_t bits, unsigned count) {
  mlir::Type scalar = getRegisterType(builder.getContext(), type);
  mlir::Attribute value;
  if (isFloat(type))
    value = builder.getFloatAttr(scalar, llvm::bit_cast<double>(bits));
  else
    value =
        builder.getIntegerAttr(scalar, llvm::APInt(64, bits).trunc(scalar.getIntOrFloatBitWidth()));
  return arith::ConstantOp::create(
      builder, mlir::DenseElementsAttr::get(mlir::VectorType::get(count, scalar), value));
}

Value NodeEmitter::emitIndex(const Node &node) {
  Lanes lanes = loops.getLanes(node.mask);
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

Value NodeEmitter::emitLoad(const Node &node) {
  for (const Node *earlier : node.operands)
    emit(earlier);
  // Loads of the fields of one record, such as x and y, share their wide loads.
  Lanes lanes = loops.getLanes(node.mask);
  int64_t stride = node.expr.getStride(lanes.id).value_or(0).getConstant().value_or(0);
  int64_t before = 0, after = 0;
  if (lanes.count > 1 && stride > 1 && stride <= maxShuffledStride) {
    auto getRecord = [&](const Node &load) {
      return llvm::divideFloorSigned(load.expr.getConstantTerm(), stride);
    };
    for (const Node *other : loads)
      if (std::optional<int64_t> distance = (other->expr - node.expr).getConstant();
          distance && other->slot == node.slot && getRecord(*other) == getRecord(node)) {
        before = std::max(before, -*distance);
        after = std::max(after, *distance);
      }
  }
  return memory.load(node.slot, node.expr, before, after);
}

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

Value NodeEmitter::emitIndexed(const Node &node) {
  uint64_t indexMask = 0;
  for (const Node *operand : ArrayRef(node.operands).take_front(node.loops.size()))
    indexMask |= operand->mask;
  Lanes lanes = loops.getLanes(indexMask);
  unsigned count = loops.getLanes(node.mask).count;

  Values given, coordinates, faults;
  Value zeros = emitConstant(ElementType::I64, 0, lanes.count);
  Value isBad = emitConstant(ElementType::Bool, 0, lanes.count);
  for (auto [operand, axis] : llvm::zip(node.operands, node.loops)) {
    Value index = emit(operand, lanes.count);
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
    if (node.kind == Node::Scatter)
      return write();
    Value value;
    if (lanes.count == 1) {
      withCoordinates(withCoordinates, 0, 0, [&] { value = memory.load(node.slot, node.expr); });
      return Values{memory.splat(value, count)};
    }
    Value elements = memory.assemble(count, [&](unsigned lane) {
      withCoordinates(withCoordinates, 0, lane, [&] {
        value = memory.loadScalar(node.slot, VectorMemory::getLaneAddress(node.expr, lanes, lane));
      });
      return value;
    });
    return Values{memory.decode(node.slot, elements)};
  };
  auto refuse = [&] {
    for (auto [indices, fault, axis] : llvm::zip(given, faults, node.loops))
      reportBadIndex(indices, fault, axis.extent);
    return Values{emitConstant(node.type, 0, count)};
  };
  return loops.branch(vector::ReductionOp::create(builder, vector::CombiningKind::OR, isBad),
                      refuse, read)[0];
}

} // namespace tenon
