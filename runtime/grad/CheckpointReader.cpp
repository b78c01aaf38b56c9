// Loads a checkpoint: checks all of it against itself and the tape, and only then copies.
#include "runtime/core/Allocator.h"
#include "runtime/core/Platform.h"
#include "runtime/grad/CheckpointFormat.h"
#include "runtime/grad/Parameters.h"

#include <algorithm>
#include <cstring>

using namespace tenon::runtime;

namespace {

/// Reads a FlatBuffer that may hold anything. A read that would leave it, or a required field that
/// is missing, gives zeros and marks it as damaged. Positions count from the size prefix.
class FlatReader {
public:
  struct Vector {
    int64_t at;
    int64_t count;
  };

  explicit FlatReader(std::span<const char> bytes) : bytes(bytes) {}

  bool isDamaged() const { return damaged; }

  template <typename T>
  T read(int64_t at) {
    T value = {};
    if (holds(at, sizeof(T)))
      memcpy(&value, bytes.data() + at, sizeof(T));
    return value;
  }

  int64_t follow(int64_t at) { return at + read<uint32_t>(at); }

  /// Zero is the default of every scalar in the schema.
  template <typename T>
  T scalar(int64_t table, auto field) {
    int64_t at = locate(table, static_cast<int>(field));
    return at ? read<T>(at) : T{};
  }

  int64_t required(int64_t table, auto field) {
    int64_t at = locate(table, static_cast<int>(field));
    damaged |= !at;
    return at;
  }

  [[gnu::noinline]] Vector vector(int64_t table, auto field, int64_t elementSize) {
    int64_t at = follow(required(table, field)) + 4;
    int64_t count = read<uint32_t>(at - 4);
    return {at, holds(at, count * elementSize) ? count : 0};
  }

  [[gnu::noinline]] const char *string(int64_t table, auto field) {
    auto [at, count] = vector(table, field, 1);
    damaged |= read<char>(at + count) != '\0';
    return damaged ? "" : bytes.data() + at;
  }

private:
  [[gnu::noinline]] bool holds(int64_t at, int64_t size) {
    damaged |= at < 0 || at + size > std::ssize(bytes);
    return !damaged;
  }

  /// Zero if the table lacks the field.
  [[gnu::noinline]] int64_t locate(int64_t table, int field) {
    int64_t vtable = table - read<int32_t>(table), slot = 4 + 2 * int64_t{field};
    int64_t offset = slot < read<uint16_t>(vtable) ? read<uint16_t>(vtable + slot) : 0;
    return offset ? table + offset : 0;
  }

  std::span<const char> bytes;
  bool damaged = false;
};

/// One parameter of the file, found to be sound.
struct Entry {
  Parameter *parameter;
  Optimizer optimizer;
  int64_t steps;
  const char *value;
  const char *moments[2];
};

class Loader {
public:
  Loader(tenon_tape &tape, std::span<const char> file, int64_t headerSize, const char *path)
      : tape(tape), path(path), reader(file.first(headerSize)),
        data(file.subspan(std::min<int64_t>(alignUp(headerSize), std::ssize(file)))),
        pass(++tape.clock), scratch(tape.arena) {}

  tenon_status load(int64_t *position) {
    int64_t root = reader.follow(4);
    auto version = reader.scalar<uint32_t>(root, RootField::Version);
    if (version > checkpointVersion)
      return tape.fail(TENON_BAD_CHECKPOINT,
                       "{0}: it has version {1}, and this runtime reads {2}; use a newer Tenon",
                       {path, version, checkpointVersion});
    auto stored = reader.scalar<int64_t>(root, RootField::Position);
    auto [list, count] = reader.vector(root, RootField::Parameters, 4);
    if (reader.isDamaged() || version == 0)
      return failDamaged();
    checksum = tape.make<Crc32>();
    auto *entries = tape.make<Entry>(tape.parameters.count);
    if (!checksum || !entries)
      return tape.failMemory();
    // Each entry is of another parameter, so one too many fails before it is stored.
    for (int32_t index = 0; index < count; ++index) {
      Entry entry = {};
      if (tenon_status status = readEntry(reader.follow(list + int64_t{4} * index), index, entry))
        return status;
      entries[index] = entry;
    }
    for (int32_t index = 0; index < tape.parameters.count; ++index)
      if (const Parameter &parameter = tape.parameter(index); parameter.visitedAt != pass)
        return tape.fail(TENON_CHECKPOINT_MISMATCH,
                         "{0}: it lacks parameter \"{1}\" of scope \"{2}\"",
                         {path, parameter.info.name, parameter.info.scope});

    for (const Entry &entry : std::span(entries, count))
      apply(entry);
    if (position)
      *position = stored;
    return TENON_OK;
  }

private:
  tenon_status failDamaged() {
    return tape.fail(TENON_BAD_CHECKPOINT, "{0}: its list of parameters is damaged", {path});
  }

  tenon_status readEntry(int64_t table, int32_t index, Entry &entry) {
    if (tenon_status status = match(table, index, entry.parameter))
      return status;
    Parameter &parameter = *entry.parameter;
    const char *optimizer = reader.string(table, ParameterField::Optimizer);
    const auto *known = std::ranges::find_if(
        optimizerNames, [&](const char *name) { return strcmp(name, optimizer) == 0; });
    if (known == std::end(optimizerNames))
      return tape.fail(TENON_BAD_CHECKPOINT,
                       "{0}: parameter \"{1}\" has the state of an unknown optimizer \"{2}\"",
                       {path, parameter.info.name, optimizer});
    entry.optimizer = static_cast<Optimizer>(known - std::begin(optimizerNames));
    entry.steps = reader.scalar<int64_t>(table, ParameterField::Steps);
    auto [moments, count] = reader.vector(table, ParameterField::Moments, sizeof(StoredData));
    if (count != momentCount(entry.optimizer) || entry.steps < 0)
      return failDamaged();
    if (tenon_status status = findData(reader.required(table, ParameterField::Value), parameter,
                                       parameter.size, entry.value))
      return status;
    for (int64_t moment = 0; moment < count; ++moment)
      if (tenon_status status = findData(moments + moment * int64_t{sizeof(StoredData)}, parameter,
                                         momentSize(parameter), entry.moments[moment]))
        return status;
    return reserveMoments(tape, parameter, entry.optimizer);
  }

  /// Finds the tape's parameter for a table, and compares their types and shapes.
  tenon_status match(int64_t table, int32_t index, Parameter *&parameter) {
    const char *scope = reader.string(table, ParameterField::Scope);
    const char *name = reader.string(table, ParameterField::Name);
    const char *type = reader.string(table, ParameterField::Type);
    auto [extents, rank] = reader.vector(table, ParameterField::Shape, sizeof(int64_t));
    if (reader.isDamaged() || rank > TENON_MAX_RANK)
      return failDamaged();
    int64_t values[TENON_MAX_RANK];
    for (int64_t axis = 0; axis < rank; ++axis)
      values[axis] = reader.read<int64_t>(extents + 8 * axis);
    Extents shape = {values, static_cast<int32_t>(rank)};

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

  tenon_status findData(int64_t at, const Parameter &parameter, uint64_t size, const char *&found) {
    auto stored = reader.read<StoredData>(at);
    if (reader.isDamaged() || stored.size != size)
      return failDamaged();
    if (stored.offset > data.size() || size > data.size() - stored.offset)
      return tape.fail(TENON_BAD_CHECKPOINT, "{0}: it is cut short, within parameter \"{1}\"",
                       {path, parameter.info.name});
    found = data.data() + stored.offset;
    if ((*checksum)(found, size) != stored.crc32)
      return tape.fail(TENON_BAD_CHECKPOINT, "{0}: the data of parameter \"{1}\" is damaged",
                       {path, parameter.info.name});
    return TENON_OK;
  }

  void apply(const Entry &entry) const {
    Parameter &parameter = *entry.parameter;
    memcpy(parameter.data(), entry.value, parameter.size);
    for (int32_t index = 0; index < momentCount(entry.optimizer); ++index)
      memcpy(parameter.moments[index], entry.moments[index], momentSize(parameter));
    parameter.optimizer = entry.optimizer;
    parameter.steps = entry.steps;
    parameter.changedAt = pass;
  }

  tenon_tape &tape;
  const char *path;
  FlatReader reader;
  std::span<const char> data;
  uint64_t pass;
  Scratch scratch;
  const Crc32 *checksum = nullptr;
};

} // namespace

tenon_status tenon::runtime::restoreCheckpoint(tenon_tape &tape, std::span<const char> bytes,
                                               const char *path, int64_t *position) {
  constexpr size_t identifierAt = 8;
  if (bytes.size() < identifierAt + sizeof(checkpointIdentifier) ||
      memcmp(&bytes[identifierAt], checkpointIdentifier, sizeof(checkpointIdentifier)) != 0)
    return tape.fail(TENON_BAD_CHECKPOINT, "{0}: it is not a Tenon checkpoint", {path});
  int64_t headerSize = FlatReader(bytes).follow(0) + 4;
  if (headerSize > std::ssize(bytes))
    return tape.fail(TENON_BAD_CHECKPOINT, "{0}: it is cut short, within its list of parameters",
                     {path});
  return Loader(tape, bytes, headerSize, path).load(position);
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
