// Takes a checkpoint's bytes apart, and trusts none of them.
#include "runtime/core/Allocator.h"
#include "runtime/grad/CheckpointFormat.h"

#include <algorithm>
#include <cstring>

namespace tenon::runtime {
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

  bool has(int64_t table, auto field) { return locate(table, static_cast<int>(field)); }

  int64_t required(int64_t table, auto field) {
    int64_t at = locate(table, static_cast<int>(field));
    damaged |= !at;
    return at;
  }

  Vector vector(int64_t table, auto field, int64_t elementSize) {
    int64_t at = follow(required(table, field)) + 4;
    int64_t count = read<uint32_t>(at - 4);
    return {at, holds(at, count * elementSize) ? count : 0};
  }

  const char *string(int64_t table, auto field) {
    auto [at, count] = vector(table, field, 1);
    damaged |= read<char>(at + count) != '\0';
    return damaged ? "" : bytes.data() + at;
  }

private:
  bool holds(int64_t at, int64_t size) {
    damaged |= at < 0 || at + size > std::ssize(bytes);
    return !damaged;
  }

  /// Zero if the table lacks the field.
  int64_t locate(int64_t table, int field) {
    int64_t vtable = table - read<int32_t>(table), slot = 4 + 2 * int64_t{field};
    int64_t offset = slot < read<uint16_t>(vtable) ? read<uint16_t>(vtable + slot) : 0;
    return offset ? table + offset : 0;
  }

  std::span<const char> bytes;
  bool damaged = false;
};

} // namespace

CheckpointFile::CheckpointFile(std::span<const char> bytes) {
  constexpr size_t identifierAt = 8;
  if (bytes.size() < identifierAt + sizeof(checkpointIdentifier) ||
      memcmp(&bytes[identifierAt], checkpointIdentifier, sizeof(checkpointIdentifier)) != 0) {
    fault = OtherKind;
    return;
  }
  int64_t headerSize = FlatReader(bytes).follow(0) + 4;
  if (headerSize > std::ssize(bytes)) {
    fault = CutShort;
    return;
  }
  header = bytes.first(headerSize);
  data = bytes.subspan(std::min<int64_t>(alignUp(headerSize), std::ssize(bytes)));
  FlatReader reader(header);
  int64_t root = reader.follow(4);
  version = reader.scalar<uint32_t>(root, RootField::Version);
  position = reader.scalar<int64_t>(root, RootField::Position);
  FlatReader::Vector parameters = reader.vector(root, RootField::Parameters, 4);
  list = parameters.at;
  count = static_cast<int32_t>(parameters.count);
  if (reader.has(root, RootField::StateDicts)) {
    FlatReader::Vector stateDicts = reader.vector(root, RootField::StateDicts, 4);
    stateDictList = stateDicts.at;
    stateDictCount = static_cast<int32_t>(stateDicts.count);
  }
  fault = version > checkpointVersion ? Newer : reader.isDamaged() || version == 0 ? Damaged : None;
}

bool CheckpointFile::read(int32_t index, StoredParameter &parameter) const {
  using enum ParameterField;
  FlatReader reader(header);
  int64_t table = reader.follow(index < count ? list + int64_t{4} * index
                                              : stateDictList + int64_t{4} * (index - count));
  parameter.scope = reader.string(table, Scope);
  parameter.name = reader.string(table, Name);
  parameter.type = reader.string(table, Type);
  parameter.optimizer = reader.string(table, Optimizer);
  parameter.steps = reader.scalar<int64_t>(table, Steps);
  parameter.value = reader.read<StoredData>(reader.required(table, Value));
  parameter.master = reader.scalar<StoredData>(table, Master);
  auto [extents, rank] = reader.vector(table, Shape, sizeof(int64_t));
  auto [moments, momentCount] = reader.vector(table, Moments, sizeof(StoredData));
  if (rank > TENON_MAX_RANK || momentCount > std::ssize(parameter.moments) || parameter.steps < 0)
    return false;
  parameter.rank = static_cast<int32_t>(rank);
  parameter.momentCount = static_cast<int32_t>(momentCount);
  for (int64_t axis = 0; axis < rank; ++axis)
    parameter.shape[axis] = reader.read<int64_t>(extents + 8 * axis);
  for (int64_t moment = 0; moment < momentCount; ++moment)
    parameter.moments[moment] =
        reader.read<StoredData>(moments + moment * int64_t{sizeof(StoredData)});
  return !reader.isDamaged();
}

const char *CheckpointFile::find(const StoredData &stored) const {
  bool isInside = stored.offset <= data.size() && stored.size <= data.size() - stored.offset;
  return isInside ? data.data() + stored.offset : nullptr;
}

bool CheckpointFile::decode(const StoredParameter &stored, const Crc32 &checksum,
                            CheckpointEntry &entry) const {
  entry = {stored.scope, stored.name, 0, {stored.shape, stored.rank}, {}, stored.steps, {}, {}, {}};
  while (entry.dtype <= TENON_COMPLEX128 && strcmp(tenon_dtype_name(entry.dtype), stored.type) != 0)
    ++entry.dtype;
  tenon_tensor view = tenon_tensor_view(nullptr, entry.dtype, stored.rank, stored.shape);
  int64_t size = tenon_tensor_size(&view);
  if (size < 0 || stored.momentCount >= std::ssize(optimizerNames) ||
      strcmp(optimizerNames[stored.momentCount], stored.optimizer) != 0)
    return false;
  entry.optimizer = static_cast<Optimizer>(stored.momentCount);

  auto take = [&](const StoredData &piece, uint64_t expected, std::span<const char> &bytes) {
    const char *found = find(piece);
    if (!found || piece.size != expected || checksum(found, piece.size) != piece.crc32)
      return false;
    bytes = {found, static_cast<size_t>(piece.size)};
    return true;
  };
  bool isShort = entry.dtype == TENON_F16 || entry.dtype == TENON_BF16;
  int64_t stateSize = isShort ? 2 * size : size;
  bool isSound = take(stored.value, size, entry.value) &&
                 (!stored.master.size || (isShort && take(stored.master, stateSize, entry.master)));
  for (int32_t moment = 0; moment < stored.momentCount; ++moment)
    isSound = isSound && take(stored.moments[moment], stateSize, entry.moments[moment]);
  return isSound;
}

} // namespace tenon::runtime
