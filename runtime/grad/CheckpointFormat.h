// What the writer and the reader of schemas/checkpoint.fbs share. They use no generated code, which
// would bring the C++ library and flatc into every product's build; the tests compare them with it.
#ifndef TENON_RUNTIME_GRAD_CHECKPOINTFORMAT_H
#define TENON_RUNTIME_GRAD_CHECKPOINTFORMAT_H

#include "runtime/core/Crc32.h"
#include "runtime/grad/Tape.h"

#include <bit>

namespace tenon::runtime {

static_assert(std::endian::native == std::endian::little);

constexpr char checkpointIdentifier[4] = {'T', 'N', 'C', 'K'};
constexpr uint32_t checkpointVersion = 1;

/// Indexed by Optimizer.
constexpr char optimizerNames[][6] = {"", "sgd", "adamw"};

// The fields of each table, in the schema's order.
enum class RootField : uint8_t { Version, Position, Parameters, StateDicts };
enum class ParameterField : uint8_t {
  Scope,
  Name,
  Type,
  Shape,
  Value,
  Optimizer,
  Moments,
  Steps,
  Master
};

struct StoredData {
  uint64_t offset;
  uint64_t size;
  uint32_t crc32;
  uint32_t padding;
};

/// An entry of the file's list. Its strings lie in the file.
struct StoredParameter {
  const char *scope, *name, *type, *optimizer;
  int32_t rank, momentCount;
  int64_t shape[TENON_MAX_RANK], steps;
  StoredData value, master, moments[2];
};

/// An entry whose data is at hand, to be written or after it was found to be sound.
struct CheckpointEntry {
  const char *scope, *name;
  tenon_dtype dtype;
  Extents shape;
  Optimizer optimizer;
  int64_t steps;
  std::span<const char> value, master, moments[2];
};

/// The one reader of checkpoints, for the runtime, the compiler and Python. The bytes may hold
/// anything.
class CheckpointFile {
public:
  enum Fault : uint8_t { None, OtherKind, CutShort, Newer, Damaged };

  explicit CheckpointFile(std::span<const char> bytes);

  /// False if the entry is damaged. The state dicts are numbered after the parameters.
  bool read(int32_t index, StoredParameter &parameter) const;
  /// The bytes, not yet compared with their checksum; null if the file ends before they do.
  const char *find(const StoredData &stored) const;
  /// For readers without a tape to compare with: checks that an entry has the data that its type,
  /// shape and optimizer call for, and that this is whole. `entry` refers to `stored`.
  bool decode(const StoredParameter &stored, const Crc32 &checksum, CheckpointEntry &entry) const;

  /// With any fault, only the version may be used.
  Fault fault = None;
  uint32_t version = 0;
  int64_t position = 0;
  int32_t count = 0, stateDictCount = 0;

private:
  std::span<const char> header, data;
  int64_t list = 0, stateDictList = 0;
};

/// The one writer of checkpoints. What it is given must outlive it.
class CheckpointImage {
public:
  /// The last `stateDictCount` entries are state dicts, and the others parameters.
  CheckpointImage(std::span<const CheckpointEntry> entries, int32_t stateDictCount,
                  int64_t position);

  /// False if the names exceed a FlatBuffer's 2 GB. Nothing else may be used then.
  bool isPossible() const { return headerSize < INT32_MAX; }
  int64_t size() const { return totalSize; }
  /// `buffer` has size() bytes, and any alignment.
  void write(char *buffer, const Crc32 &checksum) const;

  int64_t scratchSize(const char *path) const;
  /// Replaces a file all at once, and returns an errno value.
  int save(const char *path, char *scratch, const Crc32 &checksum) const;

private:
  void writeHeader(char *buffer, const Crc32 &checksum) const;

  std::span<const CheckpointEntry> entries;
  int32_t stateDictCount;
  int64_t position, headerSize, totalSize;
};

/// tenon_checkpoint_load() of a file's bytes. `path` is for messages.
tenon_status restoreCheckpoint(tenon_tape &tape, std::span<const char> bytes, const char *path,
                               int64_t *position);

} // namespace tenon::runtime

#endif
