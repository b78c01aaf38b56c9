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
enum class ParameterField : uint8_t { Scope, Name, Type, Shape, Value, Optimizer, Moments, Steps };

struct StoredData {
  uint64_t offset;
  uint64_t size;
  uint32_t crc32;
  uint32_t padding;
};

/// tenon_checkpoint_load() of a file's bytes. `path` is for messages.
tenon_status restoreCheckpoint(tenon_tape &tape, std::span<const char> bytes, const char *path,
                               int64_t *position);

} // namespace tenon::runtime

#endif
