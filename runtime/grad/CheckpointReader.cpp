// Loads a checkpoint: checks all of it against itself and the tape, and only then copies.
#include "runtime/core/Allocator.h"
#include "runtime/core/Platform.h"
#include "runtime/grad/CheckpointFormat.h"
#include "runtime/grad/Parameters.h"

#include <algorithm>
#include <cstring>

using namespace tenon::runtime;

namespace {

/// One parameter of the file, found to be sound.
struct Entry {
  Parameter *parameter;
  Optimizer optimizer;
  int64_t steps;
  const char *value, *master;
  const char *moments[2];
};

class Loader {
public:
  Loader(tenon_tape &tape, std::span<const char> bytes, const char *path)
      : tape(tape), path(path), file(bytes), pass(++tape.clock), scratch(tape.arena) {}

  tenon_status load(int64_t *position) {
    if (file.fault)
      return refuse(file.fault);
    checksum = tape.make<Crc32>();
    auto *entries = tape.make<Entry>(tape.parameters.count);
    if (!checksum || !entries)
      return tape.failMemory();
    // Each entry is of another parameter, so one too many fails before it is stored.
    for (int32_t index = 0; index < file.count; ++index) {
      Entry entry = {};
      if (tenon_status status = readEntry(index, entry))
        return status;
      entries[index] = entry;
    }
    for (int32_t index = 0; index < tape.parameters.count; ++index)
      if (const Parameter &parameter = tape.parameter(index); parameter.visitedAt != pass)
        return tape.fail(TENON_CHECKPOINT_MISMATCH,
                         "{0}: it lacks parameter \"{1}\" of scope \"{2}\"",
                         {path, parameter.info.name, parameter.info.scope});
    for (int32_t index = file.count; index < file.count + file.stateDictCount; ++index) {
      StoredParameter stored;
      if (CheckpointEntry entry;
          !file.read(index, stored) || !file.decode(stored, *checksum, entry))
        return tape.fail(TENON_BAD_CHECKPOINT,
                         "{0}: it is damaged or cut short, after its parameters", {path});
    }

    for (const Entry &entry : std::span(entries, file.count))
      apply(entry);
    if (position)
      *position = file.position;
    return TENON_OK;
  }

private:
  tenon_status refuse(CheckpointFile::Fault fault) {
    constexpr const char *patterns[] = {
        "", "{0}: it is not a Tenon checkpoint",
        "{0}: it is cut short, within its list of parameters",
        "{0}: it has version {1}, and this runtime reads {2}; use a newer Tenon",
        "{0}: its list of parameters is damaged"};
    return tape.fail(TENON_BAD_CHECKPOINT, patterns[fault],
                     {path, file.version, checkpointVersion});
  }
  tenon_status failDamaged() { return refuse(CheckpointFile::Damaged); }

  tenon_status readEntry(int32_t index, Entry &entry) {
    StoredParameter stored;
    if (!file.read(index, stored))
      return failDamaged();
    if (tenon_status status = match(stored, index, entry.parameter))
      return status;
    Parameter &parameter = *entry.parameter;
    const auto *known = std::ranges::find_if(
        optimizerNames, [&](const char *name) { return strcmp(name, stored.optimizer) == 0; });
    if (known == std::end(optimizerNames))
      return tape.fail(TENON_BAD_CHECKPOINT,
                       "{0}: parameter \"{1}\" has the state of an unknown optimizer \"{2}\"",
                       {path, parameter.info.name, stored.optimizer});
    entry.optimizer = static_cast<Optimizer>(known - std::begin(optimizerNames));
    entry.steps = stored.steps;
    if (stored.momentCount != momentCount(entry.optimizer))
      return failDamaged();
    if (tenon_status status = findData(stored.value, parameter, parameter.size, entry.value))
      return status;
    if (stored.master.size)
      if (tenon_status status =
              findData(stored.master, parameter, masterSize(parameter), entry.master))
        return status;
    for (int32_t moment = 0; moment < stored.momentCount; ++moment)
      if (tenon_status status = findData(stored.moments[moment], parameter, momentSize(parameter),
                                         entry.moments[moment]))
        return status;
    return entry.master || stored.momentCount ? reserveState(tape, parameter, entry.optimizer)
                                              : tenon_status{TENON_OK};
  }

  /// Finds the tape's parameter for an entry, and compares their types and shapes.
  tenon_status match(const StoredParameter &stored, int32_t index, Parameter *&parameter) {
    const char *scope = stored.scope, *name = stored.name, *type = stored.type;
    Extents shape = {stored.shape, stored.rank};
    parameter = lookUpParameter(tape, scope, name, index);
    if (!parameter)
      return tape.fail(TENON_CHECKPOINT_MISMATCH,
                       "{0}: it has parameter \"{1}\" of scope \"{2}\", which the tape lacks; "
                       "create the same models, in the same scopes, before loading",
                       {path, name, scope});
    if (parameter->visitedAt == pass)
      return failDamaged();
    parameter->visitedAt = pass;
    const char *expected = tenon_dtype_name(parameter->value.dtype);
    if (strcmp(type, expected) != 0 || shape != parameter->shape())
      return tape.fail(
          TENON_CHECKPOINT_MISMATCH,
          "{0}: parameter \"{1}\" of scope \"{2}\" is {3}{4}, but on the tape it is {5}{6}",
          {path, name, scope, type, shape, expected, parameter->shape()});
    return TENON_OK;
  }

  tenon_status findData(const StoredData &stored, const Parameter &parameter, uint64_t size,
                        const char *&found) {
    if (stored.size != size)
      return failDamaged();
    found = file.find(stored);
    if (!found)
      return tape.fail(TENON_BAD_CHECKPOINT, "{0}: it is cut short, within parameter \"{1}\"",
                       {path, parameter.info.name});
    if ((*checksum)(found, size) != stored.crc32)
      return tape.fail(TENON_BAD_CHECKPOINT, "{0}: the data of parameter \"{1}\" is damaged",
                       {path, parameter.info.name});
    return TENON_OK;
  }

  void apply(const Entry &entry) const {
    Parameter &parameter = *entry.parameter;
    memcpy(parameter.data(), entry.value, parameter.size);
    if (entry.master)
      memcpy(parameter.master, entry.master, masterSize(parameter));
    else
      forgetMaster(parameter);
    for (int32_t index = 0; index < momentCount(entry.optimizer); ++index)
      memcpy(parameter.moments[index], entry.moments[index], momentSize(parameter));
    parameter.optimizer = entry.optimizer;
    parameter.steps = entry.steps;
    parameter.changedAt = pass;
  }

  tenon_tape &tape;
  const char *path;
  CheckpointFile file;
  uint64_t pass;
  Scratch scratch;
  const Crc32 *checksum = nullptr;
};

} // namespace

tenon_status tenon::runtime::restoreCheckpoint(tenon_tape &tape, std::span<const char> bytes,
                                               const char *path, int64_t *position) {
  return Loader(tape, bytes, path).load(position);
}

tenon_status tenon_checkpoint_load(tenon_tape *tape, const char *path, int64_t *position) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!path)
    return tape->failNull("path");
  MappedFile file;
  if (int error = file.open(path))
    return tape->fail(TENON_SYSTEM_ERROR, "{0}: cannot read it: {1}", {path, strerror(error)});
  return restoreCheckpoint(*tape, file.bytes(), path, position);
}

tenon_status tenon_checkpoint_load_memory(tenon_tape *tape, const void *data, size_t size,
                                          int64_t *position) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!data)
    return tape->failNull("data");
  return restoreCheckpoint(*tape, {static_cast<const char *>(data), size}, "the checkpoint",
                           position);
}
