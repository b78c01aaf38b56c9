// A hash table from all that a step was prepared with. Buffers go by their serial numbers, so the
// steps of a buffer that has been freed are never found again.
#include "runtime/devices/StepCache.h"

namespace tenon::runtime {

void StepCache::clear() {
  for (Entry &entry : slots)
    delete std::exchange(entry.step, nullptr);
  keys.truncate(0);
  count = 0;
}

tenon_status StepCache::makeKey(const StepArguments &arguments) {
  if (tenon_status status =
          key.resize(1 + 3 * std::ssize(arguments.bindings) + std::ssize(arguments.parameters)))
    return status;
  int64_t *next = key.begin();
  *next++ = arguments.kernel;
  for (const Slice &slice : arguments.bindings)
    for (int64_t word : {slice.buffer.serial, slice.offset, slice.size})
      *next++ = word;
  std::ranges::copy(arguments.parameters, next);
  return TENON_OK;
}

StepCache::Entry &StepCache::findSlot() {
  uint64_t hash = 0;
  for (int64_t word : key)
    hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
  for (uint64_t slot = hash >> 32;; ++slot) {
    Entry &entry = slots[static_cast<int64_t>(slot % slotCount)];
    if (!entry.step ||
        (entry.keySize == key.size() && std::equal(key.begin(), key.end(), &keys[entry.keyStart])))
      return entry;
  }
}

tenon_status StepCache::get(Driver &driver, Program &program, const StepArguments &arguments,
                            Step *&step) {
  if (tenon_status status = slots.resize(slotCount))
    return status;
  if (tenon_status status = makeKey(arguments))
    return status;
  step = findSlot().step;
  if (step)
    return TENON_OK;
  if (count == capacity) {
    if (tenon_status status = driver.finish())
      return status;
    clear();
  }
  int64_t keyStart = keys.size();
  if (tenon_status status = keys.append(key.begin(), key.size()))
    return status;
  if (tenon_status status = driver.prepare(program, arguments, step)) {
    delete std::exchange(step, nullptr);
    keys.truncate(keyStart);
    return status;
  }
  findSlot() = {step, keyStart, key.size()};
  ++count;
  return TENON_OK;
}

} // namespace tenon::runtime
