// Goes through the records in reverse: once to check that it can, and once to do it.
#include "runtime/grad/Backward.h"

#include "runtime/core/Launch.h"
#include "runtime/core/Tensor.h"
#include "runtime/grad/Loops.h"
#include "runtime/grad/Variables.h"

#include <cstring>

namespace tenon::runtime {

// The steps of a loop ask for the same sizes over and over, and so work in the same few blocks,
// which stay in cache. The search is bounded, to stay cheap where sizes never repeat.
char *Backward::take(int64_t size) {
  constexpr int32_t maxSearch = 64;
  FreeBlock **link = &freeBlocks;
  for (int32_t tried = 0; *link && tried < maxSearch; ++tried, link = &(*link)->next) {
    FreeBlock *block = *link;
    if (block->size == size) {
      *link = block->next;
      return reinterpret_cast<char *>(block);
    }
  }
  return tape.arena.take(std::max<int64_t>(size, sizeof(FreeBlock)));
}

void Backward::recycle(char *memory, int64_t size) {
  freeBlocks = new (memory) FreeBlock{freeBlocks, size};
}

char *Backward::beginPart(Variable &variable) {
  if (variable.hasGradient || !variable.needsGradient)
    return take(variable.size);
  if (!variable.isLeaf)
    variable.gradient = take(variable.size);
  variable.hasGradient = variable.gradient;
  return variable.gradient;
}

void Backward::endPart(Variable &variable, char *part) {
  if (part == variable.gradient)
    return;
  if (variable.needsGradient)
    add(variable.value.dtype, {variable.gradient, 0}, {part, 0}, 1, variable.size);
  recycle(part, variable.size);
}

bool Backward::materialize(Variable &variable) {
  if (variable.hasGradient)
    return true;
  char *gradient = beginPart(variable);
  if (gradient)
    memset(gradient, 0, variable.size);
  return gradient;
}

void Backward::finish(Variable &variable) {
  if (variable.hasGradient)
    recycle(variable.gradient, variable.size);
  variable.hasGradient = false;
  variable.gradient = nullptr;
}

void Backward::add(tenon_dtype dtype, Rows to, Rows from, int64_t count, int64_t size) {
  struct Frame {
    const Loops &loops;
    Rows to, from;
    int64_t size, total;
  };
  Frame frame = {loopsFor(tape, dtype), to, from, size, count * size};
  auto addShare = [](void *data, int32_t part, int32_t parts) {
    const auto &[loops, to, from, size, total] = *static_cast<Frame *>(data);
    auto [begin, end] = shareOf((total + TENON_ALIGNMENT - 1) / TENON_ALIGNMENT, part, parts);
    begin *= TENON_ALIGNMENT;
    end = std::min(end * TENON_ALIGNMENT, total);
    for (int64_t row = begin / size, column = begin % size; begin < end; ++row, column = 0) {
      int64_t length = std::min(size - column, end - begin);
      loops.add(to.data + row * to.stride + column, from.data + row * from.stride + column,
                length >> loops.sizeLog2);
      begin += length;
    }
  };
  constexpr int64_t bytesPerCycle = 16;
  if (frame.total)
    launch(tape.options.executor, addShare, &frame, frame.total / bytesPerCycle);
}

namespace {

bool isReached(const Record &record, uint64_t pass) {
  return std::ranges::any_of(record.outputs,
                             [&](const Variable &output) { return output.visitedAt == pass; });
}

/// Marks each variable that the pass reaches, given that the results are marked.
tenon_status checkRecords(tenon_tape &tape, uint64_t pass) {
  for (const Record *record = tape.lastRecord; record; record = record->previous) {
    if (!isReached(*record, pass))
      continue;
    if (record->isUsedUp)
      return tape.fail(TENON_STALE,
                       "backward has already gone through this call of \"{0}\"; repeat the call, "
                       "or give all the results to one backward",
                       {record->name});
    if (record->rules->check)
      if (tenon_status status = record->rules->check(tape, *record, pass))
        return status;
    for (Variable *input : record->inputs)
      if (input->needsGradient)
        input->visitedAt = pass;
  }
  return TENON_OK;
}

void fillWithOnes(tenon_dtype dtype, char *data, int64_t size) {
  constexpr uint64_t ones[] = {0x3C00, 0x3F80, 0x3F800000, 0x3FF0000000000000};
  tenon_dtype scalar = scalarOf(dtype);
  memset(data, 0, size);
  for (int64_t offset = 0; offset < size; offset += elementTypes[dtype].size)
    memcpy(data + offset, &ones[scalar - TENON_F16], elementTypes[scalar].size);
}

tenon_status sow(Backward &backward, Variable &result, const tenon_tensor *seed) {
  char *part = backward.beginPart(result);
  if (!part)
    return backward.tape.failMemory();
  if (seed)
    copyView(backward.tape, *seed, part);
  else
    fillWithOnes(result.value.dtype, part, result.size);
  backward.endPart(result, part);
  return TENON_OK;
}

} // namespace
} // namespace tenon::runtime

using namespace tenon::runtime;

tenon_status tenon_tape_backward(tenon_tape *tape, const tenon_variable *results,
                                 const tenon_tensor *seeds, int32_t count) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!results || count < 1)
    return tape->fail(TENON_INVALID_ARGUMENT, "backward needs at least one result");
  Backward backward(*tape);
  auto *roots = tape->make<Variable *>(count);
  if (!roots)
    return tape->failMemory();
  uint64_t pass = ++tape->clock;
  for (int32_t index = 0; index < count; ++index) {
    if (tenon_status status = tape->find(results[index], "result", index, roots[index]))
      return status;
    if (!roots[index]->needsGradient)
      return tape->fail(TENON_NO_GRADIENT,
                        "result {0} has no gradient: it is not a float, depends on no parameter "
                        "or TENON_NEEDS_GRADIENT variable, or was computed with recording off",
                        {index});
    if (seeds)
      if (tenon_status status = checkViewFor(*tape, &seeds[index], "seed", *roots[index]))
        return status;
    roots[index]->visitedAt = pass;
  }
  if (tenon_status status = checkRecords(*tape, pass))
    return status;

  tenon_status status = TENON_OK;
  for (int32_t index = 0; index < count && !status; ++index)
    status = sow(backward, *roots[index], seeds ? &seeds[index] : nullptr);
  // After a failure the rest are still used up, so that none keeps a gradient in scratch memory.
  for (Record *record = tape->lastRecord; record; record = record->previous) {
    if (!isReached(*record, pass))
      continue;
    record->isUsedUp = true;
    if (!status)
      status = record->rules->propagate(backward, *record);
    for (Variable &output : record->outputs)
      backward.finish(output);
  }
  // A gradient that was begun may never have been written.
  if (status)
    tenon_tape_zero_gradients(tape);
  return status;
}
