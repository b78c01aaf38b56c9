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
enum class RootField : uint8_t { Version, Position, Parameters };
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

/// The one reader of checkpoints, for the runtime and the compiler. The bytes may hold anything.
class CheckpointFile {
public:
  enum Fault : uint8_t { None, OtherKind, CutShort, Newer, Damaged };

  explicit CheckpointFile(std::span<const char> bytes);

  /// False if the entry is damaged.
  bool read(int32_t index, StoredParameter &parameter) const;
  /// The bytes, not yet compared with their checksum; null if the file ends before they do.
  const char *find(const StoredData &stored) const;

  /// With any fault, only the version may be used.
  Fault fault = None;
  uint32_t version = 0;
  int64_t position = 0;
  int32_t count = 0;

private:
  std::span<const char> header, data;
  int64_t list = 0;
};

/// tenon_checkpoint_load() of a file's bytes. `path` is for messages.
tenon_status restoreCheckpoint(tenon_tape &tape, std::span<const char> bytes, const char *path,
                               int64_t *position);

} // namespace tenon::runtime

#endif
