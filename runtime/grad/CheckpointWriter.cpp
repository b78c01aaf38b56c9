// Writes a checkpoint: a FlatBuffer laid out front to back, and then the data.
#include "runtime/core/Allocator.h"
#include "runtime/core/ReplacementFile.h"
#include "runtime/grad/CheckpointFormat.h"
#include "runtime/grad/Parameters.h"

#include <cstring>

using namespace tenon::runtime;

namespace {

// Every table has all its fields, so each kind has one layout and one vtable. A table starts with
// the distance back to that, and a uint32_t field is the distance on to a string or vector.

struct RootTable {
  int32_t vtable;
  uint32_t version;
  int64_t position;
  uint32_t parameters;
  uint32_t padding;
};

struct ParameterTable {
  int32_t vtable;
  uint32_t scope, name, type, shape, optimizer, moments;
  uint32_t padding;
  StoredData value;
  int64_t steps;
  StoredData master;
};

/// A vtable is its own size, its table's, and the offset of each field in the schema's order.
struct Prologue {
  uint32_t size = 0;
  uint32_t root = 0;
  char identifier[4] = {};
  uint16_t rootVtable[5] = {sizeof(rootVtable), sizeof(RootTable), offsetof(RootTable, version),
                            offsetof(RootTable, position), offsetof(RootTable, parameters)};
  uint16_t parameterVtable[11] = {
      sizeof(parameterVtable),           sizeof(ParameterTable),
      offsetof(ParameterTable, scope),   offsetof(ParameterTable, name),
      offsetof(ParameterTable, type),    offsetof(ParameterTable, shape),
      offsetof(ParameterTable, value),   offsetof(ParameterTable, optimizer),
      offsetof(ParameterTable, moments), offsetof(ParameterTable, steps),
      offsetof(ParameterTable, master)};
};

/// Writes into zeroed memory or, without any, only measures.
class Builder {
public:
  Builder(char *buffer, const Crc32 &checksum) : buffer(buffer), checksum(checksum) {}

  /// Returns the size, with its prefix.
  int64_t build(const tenon_tape &tape, int64_t position) {
    Prologue prologue;
    end = sizeof(prologue);
    RootTable root = {0, checkpointVersion, position, 0, 0};
    int64_t rootAt = append(&root, sizeof(root), 8);
    store(rootAt, rootAt - int64_t{offsetof(Prologue, rootVtable)});
    int64_t list = appendVector(rootAt + offsetof(RootTable, parameters), nullptr,
                                tape.parameters.count, sizeof(uint32_t));
    for (int32_t index = 0; index < tape.parameters.count; ++index)
      link(list + int64_t{4} * index, appendParameter(tape.parameter(index)));

    prologue.size = end - sizeof(prologue.size);
    prologue.root = rootAt - offsetof(Prologue, root);
    memcpy(prologue.identifier, checkpointIdentifier, sizeof(prologue.identifier));
    copy(0, &prologue, sizeof(prologue));
    return end;
  }

private:
  void copy(int64_t at, const void *data, int64_t size) {
    if (buffer && data)
      memcpy(buffer + at, data, size);
  }
  void store(int64_t at, uint32_t word) { copy(at, &word, sizeof(word)); }
  void link(int64_t field, int64_t target) { store(field, target - field); }

  int64_t append(const void *data, int64_t size, int64_t alignment) {
    int64_t at = (end + alignment - 1) & -alignment;
    copy(at, data, size);
    end = at + size;
    return at;
  }

  /// Points `field` at a new vector, and returns where its elements are.
  int64_t appendVector(int64_t field, const void *elements, int64_t count, int64_t elementSize) {
    end += sizeof(uint32_t);
    int64_t at = append(elements, count * elementSize, elementSize % 8 ? 4 : 8);
    store(at - 4, count);
    link(field, at - 4);
    return at;
  }

  void appendString(int64_t field, const char *text) {
    appendVector(field, text, static_cast<int64_t>(strlen(text)), 1);
    ++end;
  }

  StoredData place(const char *data, int64_t size) {
    StoredData stored = {dataEnd, static_cast<uint64_t>(size), buffer ? checksum(data, size) : 0,
                         0};
    dataEnd += alignUp(size);
    return stored;
  }

  int64_t appendParameter(const Parameter &parameter) {
    ParameterTable table = {};
    table.value = place(parameter.data(), parameter.size);
    if (parameter.master)
      table.master = place(parameter.master, masterSize(parameter));
    table.steps = parameter.steps;
    StoredData moments[2];
    int32_t count = momentCount(parameter.optimizer);
    for (int32_t index = 0; index < count; ++index)
      moments[index] = place(parameter.moments[index], momentSize(parameter));

    int64_t at = append(&table, sizeof(table), 8);
    store(at, at - int64_t{offsetof(Prologue, parameterVtable)});
    auto field = [&](size_t offset) { return at + static_cast<int64_t>(offset); };
    const tenon_tensor &value = parameter.value;
    appendString(field(offsetof(ParameterTable, scope)), parameter.info.scope);
    appendString(field(offsetof(ParameterTable, name)), parameter.info.name);
    appendString(field(offsetof(ParameterTable, type)), tenon_dtype_name(value.dtype));
    appendVector(field(offsetof(ParameterTable, shape)), value.shape, value.rank, sizeof(int64_t));
    appendString(field(offsetof(ParameterTable, optimizer)),
                 optimizerNames[static_cast<int>(parameter.optimizer)]);
    appendVector(field(offsetof(ParameterTable, moments)), moments, count, sizeof(StoredData));
    return at;
  }

  char *buffer;
  const Crc32 &checksum;
  int64_t end = 0;
  uint64_t dataEnd = 0;
};

/// Each piece starts at a multiple of 64 bytes.
void writePadded(ReplacementFile &file, const char *data, int64_t size) {
  const char zeros[TENON_ALIGNMENT] = {};
  file.write(data, size);
  file.write(zeros, alignUp(size) - size);
}

} // namespace

tenon_status tenon_checkpoint_save(tenon_tape *tape, const char *path, int64_t position) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!path)
    return tape->failNull("path");
  Scratch scratch(tape->arena);
  auto *checksum = tape->make<Crc32>();
  if (!checksum)
    return tape->failMemory();
  int64_t size = Builder(nullptr, *checksum).build(*tape, position);
  if (size >= INT32_MAX)
    return tape->fail(TENON_INVALID_ARGUMENT, "the parameters' names exceed a checkpoint's 2 GB");
  auto *header = tape->make<char>(size);
  auto *temporary = tape->make<char>(ReplacementFile::temporarySize(path));
  if (!header || !temporary)
    return tape->failMemory();
  Builder(header, *checksum).build(*tape, position);

  ReplacementFile file(path, temporary);
  writePadded(file, header, size);
  for (int32_t index = 0; index < tape->parameters.count; ++index) {
    const Parameter &parameter = tape->parameter(index);
    writePadded(file, parameter.data(), parameter.size);
    if (parameter.master)
      writePadded(file, parameter.master, masterSize(parameter));
    for (const char *moment : std::span(parameter.moments, momentCount(parameter.optimizer)))
      writePadded(file, moment, momentSize(parameter));
  }
  if (int error = file.commit())
    return tape->fail(TENON_SYSTEM_ERROR, "{0}: cannot write it: {1}", {path, strerror(error)});
  return TENON_OK;
}
