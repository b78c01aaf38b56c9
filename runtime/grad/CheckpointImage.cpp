// Lays out the bytes of a checkpoint: a FlatBuffer, front to back, and then the data.
#include "runtime/core/Allocator.h"
#include "runtime/core/ReplacementFile.h"
#include "runtime/grad/CheckpointFormat.h"
#include "runtime/grad/Parameters.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {
namespace {

// Every table has all its fields, so each kind has one layout and one vtable. A table starts with
// the distance back to that, and a uint32_t field is the distance on to a string or vector.

struct RootTable {
  int32_t vtable;
  uint32_t version;
  int64_t position;
  uint32_t parameters, stateDicts;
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
  uint16_t rootVtable[6] = {sizeof(rootVtable),
                            sizeof(RootTable),
                            offsetof(RootTable, version),
                            offsetof(RootTable, position),
                            offsetof(RootTable, parameters),
                            offsetof(RootTable, stateDicts)};
  uint16_t parameterVtable[11] = {
      sizeof(parameterVtable),           sizeof(ParameterTable),
      offsetof(ParameterTable, scope),   offsetof(ParameterTable, name),
      offsetof(ParameterTable, type),    offsetof(ParameterTable, shape),
      offsetof(ParameterTable, value),   offsetof(ParameterTable, optimizer),
      offsetof(ParameterTable, moments), offsetof(ParameterTable, steps),
      offsetof(ParameterTable, master)};
  uint16_t padding = 0;
};

/// Writes into zeroed memory or, without any, only measures.
class Builder {
public:
  Builder(char *buffer, const Crc32 *checksum) : buffer(buffer), checksum(checksum) {}

  /// Returns the size, with its prefix.
  int64_t build(std::span<const CheckpointEntry> entries, int32_t stateDictCount,
                int64_t position) {
    Prologue prologue;
    end = sizeof(prologue);
    RootTable root = {0, checkpointVersion, position, 0, 0};
    int64_t rootAt = append(&root, sizeof(root), 8);
    store(rootAt, rootAt - int64_t{offsetof(Prologue, rootVtable)});
    appendList(rootAt + offsetof(RootTable, parameters),
               entries.first(entries.size() - stateDictCount));
    appendList(rootAt + offsetof(RootTable, stateDicts), entries.last(stateDictCount));

    prologue.size = end - sizeof(prologue.size);
    prologue.root = rootAt - offsetof(Prologue, root);
    memcpy(prologue.identifier, checkpointIdentifier, sizeof(prologue.identifier));
    copy(0, &prologue, sizeof(prologue));
    return end;
  }

  int64_t getDataSize() const { return static_cast<int64_t>(dataEnd); }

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

  StoredData place(std::span<const char> bytes) {
    StoredData stored = {dataEnd, bytes.size(),
                         buffer ? (*checksum)(bytes.data(), bytes.size()) : 0, 0};
    dataEnd += alignUp(std::ssize(bytes));
    return stored;
  }

  void appendList(int64_t field, std::span<const CheckpointEntry> entries) {
    int64_t slot = appendVector(field, nullptr, std::ssize(entries), sizeof(uint32_t));
    for (const CheckpointEntry &entry : entries) {
      link(slot, appendEntry(entry));
      slot += sizeof(uint32_t);
    }
  }

  int64_t appendEntry(const CheckpointEntry &entry) {
    ParameterTable table = {};
    table.value = place(entry.value);
    if (!entry.master.empty())
      table.master = place(entry.master);
    table.steps = entry.steps;
    StoredData moments[2];
    int32_t count = momentCount(entry.optimizer);
    for (int32_t index = 0; index < count; ++index)
      moments[index] = place(entry.moments[index]);

    int64_t at = append(&table, sizeof(table), 8);
    store(at, at - int64_t{offsetof(Prologue, parameterVtable)});
    auto field = [&](size_t offset) { return at + static_cast<int64_t>(offset); };
    appendString(field(offsetof(ParameterTable, scope)), entry.scope);
    appendString(field(offsetof(ParameterTable, name)), entry.name);
    appendString(field(offsetof(ParameterTable, type)), tenon_dtype_name(entry.dtype));
    appendVector(field(offsetof(ParameterTable, shape)), entry.shape.values, entry.shape.count,
                 sizeof(int64_t));
    appendString(field(offsetof(ParameterTable, optimizer)),
                 optimizerNames[static_cast<int>(entry.optimizer)]);
    appendVector(field(offsetof(ParameterTable, moments)), moments, count, sizeof(StoredData));
    return at;
  }

  char *buffer;
  const Crc32 *checksum;
  int64_t end = 0;
  uint64_t dataEnd = 0;
};

/// Gives the data in the order in which the builder places it. Each piece starts at a multiple of
/// 64 bytes.
void forEachPiece(std::span<const CheckpointEntry> entries, auto visit) {
  for (const CheckpointEntry &entry : entries) {
    visit(entry.value);
    visit(entry.master);
    for (std::span<const char> moment : std::span(entry.moments, momentCount(entry.optimizer)))
      visit(moment);
  }
}

} // namespace

CheckpointImage::CheckpointImage(std::span<const CheckpointEntry> entries, int32_t stateDictCount,
                                 int64_t position)
    : entries(entries), stateDictCount(stateDictCount), position(position) {
  Builder measure(nullptr, nullptr);
  headerSize = alignUp(measure.build(entries, stateDictCount, position));
  totalSize = headerSize + measure.getDataSize();
}

void CheckpointImage::writeHeader(char *buffer, const Crc32 &checksum) const {
  memset(buffer, 0, headerSize);
  Builder(buffer, &checksum).build(entries, stateDictCount, position);
}

void CheckpointImage::write(char *buffer, const Crc32 &checksum) const {
  writeHeader(buffer, checksum);
  char *next = buffer + headerSize;
  forEachPiece(entries, [&](std::span<const char> piece) {
    next = std::fill_n(std::ranges::copy(piece, next).out,
                       alignUp(std::ssize(piece)) - std::ssize(piece), '\0');
  });
}

int64_t CheckpointImage::scratchSize(const char *path) const {
  return headerSize + ReplacementFile::temporarySize(path);
}

int CheckpointImage::save(const char *path, char *scratch, const Crc32 &checksum) const {
  writeHeader(scratch, checksum);
  ReplacementFile file(path, scratch + headerSize);
  file.write(scratch, headerSize);
  forEachPiece(entries, [&](std::span<const char> piece) {
    const char zeros[TENON_ALIGNMENT] = {};
    file.write(piece.data(), std::ssize(piece));
    file.write(zeros, alignUp(std::ssize(piece)) - std::ssize(piece));
  });
  return file.commit();
}

} // namespace tenon::runtime
