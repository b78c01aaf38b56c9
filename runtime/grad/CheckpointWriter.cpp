// Saves a tape's parameters, in a file or in memory.
#include "runtime/core/FlatObject.h"
#include "runtime/grad/CheckpointFormat.h"
#include "runtime/grad/Model.h"
#include "runtime/grad/Parameters.h"

#include <cstring>

using namespace tenon::runtime;

namespace {

/// The number of that field in schemas/module.fbs.
constexpr int moduleStateDict = 12;

CheckpointEntry describe(const Parameter &parameter) {
  auto bytes = [](const char *data, int64_t size) {
    return std::span(data, data ? static_cast<size_t>(size) : 0);
  };
  return {parameter.info.scope,
          parameter.info.name,
          parameter.value.dtype,
          parameter.shape(),
          parameter.optimizer,
          parameter.steps,
          bytes(parameter.data(), parameter.size),
          bytes(parameter.master, masterSize(parameter)),
          {bytes(parameter.moments[0], momentSize(parameter)),
           bytes(parameter.moments[1], momentSize(parameter))}};
}

std::span<const char> findStateDict(const tenon_model &model) {
  if (model.parameters.empty() || !model.module->metadata)
    return {};
  FlatObject root = FlatObject::at(model.module->metadata);
  if (!root.has(moduleStateDict))
    return {};
  FlatObject bytes = root.field(moduleStateDict);
  return {bytes.text(), static_cast<size_t>(bytes.size())};
}

/// Calls `use` with the tape's checkpoint. What that takes from the arena is given back.
tenon_status withImage(tenon_tape &tape, int64_t position, auto use) {
  Scratch scratch(tape.arena);
  int32_t count = tape.parameters.count, most = 0;
  for (const tenon_model *model = tape.lastModel; model; model = model->previous)
    ++most;
  auto *entries = tape.make<CheckpointEntry>(int64_t{count} + most);
  auto *sizes = tape.make<int64_t>(most);
  if (!entries || !sizes)
    return tape.failMemory();
  for (int32_t index = 0; index < count; ++index)
    entries[index] = describe(tape.parameter(index));

  int32_t added = 0;
  for (const tenon_model *model = tape.lastModel; model; model = model->previous) {
    std::span<const char> bytes = findStateDict(*model);
    if (bytes.empty())
      continue;
    sizes[added] = std::ssize(bytes);
    entries[count + added] = {
        model->parameters[0]->info.scope, "", TENON_U8, {&sizes[added], 1}, {}, 0, bytes, {}, {}};
    ++added;
  }
  CheckpointImage image({entries, static_cast<size_t>(count + added)}, added, position);
  if (!image.isPossible())
    return tape.fail(TENON_INVALID_ARGUMENT, "the parameters' names exceed a checkpoint's 2 GB");
  return use(image);
}

} // namespace

tenon_status tenon_checkpoint_save(tenon_tape *tape, const char *path, int64_t position) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!path)
    return tape->failNull("path");
  return withImage(*tape, position, [&](const CheckpointImage &image) -> tenon_status {
    auto *checksum = tape->make<Crc32>();
    char *scratch = tape->arena.take(image.scratchSize(path));
    if (!checksum || !scratch)
      return tape->failMemory();
    if (int error = image.save(path, scratch, *checksum))
      return tape->fail(TENON_SYSTEM_ERROR, "{0}: cannot write it: {1}", {path, strerror(error)});
    return TENON_OK;
  });
}

tenon_status tenon_checkpoint_size(tenon_tape *tape, size_t *size) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!size)
    return tape->failNull("size");
  return withImage(*tape, 0, [&](const CheckpointImage &image) -> tenon_status {
    *size = static_cast<size_t>(image.size());
    return TENON_OK;
  });
}

tenon_status tenon_checkpoint_save_memory(tenon_tape *tape, void *buffer, size_t capacity,
                                          int64_t position) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!buffer)
    return tape->failNull("buffer");
  return withImage(*tape, position, [&](const CheckpointImage &image) -> tenon_status {
    if (capacity < static_cast<uint64_t>(image.size()))
      return tape->fail(TENON_INVALID_ARGUMENT,
                        "the checkpoint takes {0} bytes, but the buffer has {1}",
                        {image.size(), static_cast<int64_t>(capacity)});
    auto *checksum = tape->make<Crc32>();
    if (!checksum)
      return tape->failMemory();
    image.write(static_cast<char *>(buffer), *checksum);
    return TENON_OK;
  });
}
