// Vector code for stores. Where the fields of a record all get the same treatment, as the channels
// of a pixel often do, they are computed interleaved instead of being pulled apart and rejoined.
#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/LoopSchedule.h"
#include "compiler/codegen/cpu/NodeEmitter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

using Values = LoopBuilder::Values;

namespace {

using Fields = SmallVector<const ScalarOp *>;

/// Each operand across `fields`, if they all apply one function to different things. Sums and
/// differences count as one, as in a butterfly or a complex product: doing both is cheap.
std::optional<SmallVector<Fields>> getCommonOperands(ArrayRef<const ScalarOp *> fields,
                                                     const LaneSpan &lanes) {
  const ScalarOp &first = *fields[0];
  auto getFamily = [](const ScalarOp &node) {
    return node.function == Function::Sub ? Function::Add : node.function;
  };
  if (llvm::all_equal(fields) || !llvm::all_of(fields, [&](const ScalarOp *field) {
        return field->kind == ScalarOp::Map && field->mask & maskOf(lanes.id) &&
               getFamily(*field) == getFamily(first) && field->type == first.type &&
               field->operands.back()->type == first.operands.back()->type;
      }))
    return std::nullopt;
  SmallVector<Fields> operands(first.operands.size());
  for (const ScalarOp *field : fields)
    for (auto [operand, across] : llvm::zip(field->operands, operands))
      across.push_back(operand);
  return operands;
}

/// Where each field is from the first, if they are all loaded from one record.
std::optional<SmallVector<int64_t>> getRecordOffsets(ArrayRef<const ScalarOp *> fields,
                                                     const LaneSpan &lanes) {
  const ScalarOp &first = *fields[0];
  int64_t stride = first.expr.getStride(lanes.id).value_or(0).getConstant().value_or(0);
  if (lanes.mask || stride < 1 || stride > maxShuffledStride)
    return std::nullopt;
  SmallVector<int64_t> offsets;
  for (const ScalarOp *field : fields) {
    std::optional<int64_t> offset = (field->expr - first.expr).getConstant();
    if (field->kind != ScalarOp::Load || !field->operands.empty() || field->slot != first.slot ||
        !offset || std::abs(*offset) >= stride)
      return std::nullopt;
    offsets.push_back(*offset);
  }
  return offsets;
}

/// Whether computing on whole records takes no more interleaving than computing field by field
/// does, which is once.
bool isWorthKeepingRecords(ArrayRef<const ScalarOp *> fields, const LaneSpan &lanes) {
  constexpr int maxVisits = 64;
  int interleavings = 0, visits = 0;
  for (SmallVector<Fields> pending{Fields(fields)}; !pending.empty() && visits < maxVisits;
       ++visits) {
    Fields next = pending.pop_back_val();
    if (auto operands = getCommonOperands(next, lanes))
      llvm::append_range(pending, *operands);
    else if (!getRecordOffsets(next, lanes))
      interleavings +=
          llvm::any_of(next, [&](const ScalarOp *field) { return field->mask & maskOf(lanes.id); });
  }
  return interleavings <= 1 && visits < maxVisits;
}

} // namespace

Value NodeEmitter::emitRecords(ArrayRef<const ScalarOp *> fields, const LaneSpan &lanes) {
  const ScalarOp &first = *fields[0];
  if (llvm::all_equal(fields) && first.kind == ScalarOp::Constant)
    return emit(&first, lanes.count * fields.size());
  if (fields.size() > 1 && lanes.count > 1 && isWorthKeepingRecords(fields, lanes)) {
    if (auto offsets = getRecordOffsets(fields, lanes))
      return memory.loadRecords(first.slot, first.expr, *offsets);
    if (auto operands = getCommonOperands(fields, lanes)) {
      Values values = llvm::map_to_vector(
          *operands, [&](const Fields &across) { return emitRecords(across, lanes); });
      auto apply = [&](const ScalarOp &node) {
        return emitFunction(builder, target, node.function, values, node.operands.back()->type,
                            node.type);
      };
      Value result = apply(first);
      const auto *other = llvm::find_if(
          fields, [&](const ScalarOp *field) { return field->function != first.function; });
      if (other == fields.end())
        return result;
      SmallVector<int64_t> picks;
      for (int64_t count = getLaneCount(result), position = 0; position < count; ++position)
        picks.push_back(position +
                        (fields[position % fields.size()]->function == first.function ? 0 : count));
      return mlir::vector::ShuffleOp::create(builder, result, apply(**other), picks);
    }
  }
  return memory.interleave(
      llvm::map_to_vector(fields, [&](const ScalarOp *field) { return emit(field, lanes.count); }));
}

void NodeEmitter::emitStores(ArrayRef<Store> stores, bool areWindows) {
  loads = collectNodes(stores);
  llvm::erase_if(loads, [](const ScalarOp *node) { return node->kind != ScalarOp::Load; });
  if (areWindows)
    emitWindows(stores);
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

} // namespace tenon
