// Joins a module to its weights file. The result is a copy of the descriptor that points into the
// file, so that contexts, tapes and devices need not know where weights come from.
#include "runtime/core/Crc32.h"
#include "runtime/core/Firmware.h"
#include "runtime/core/Platform.h"
#include "tenon/abi.h"

#include <cstddef>
#include <cstring>
#include <new>

using namespace tenon::runtime;

namespace {

/// What tenon_weights.reserved holds while the weights are open.
struct Binding {
  tenon_module module;
  MappedFile file;
  /// Ends `file`, if that is used. A program that only attaches thus links nothing for files.
  void (*unmap)(MappedFile &file);
};
static_assert(sizeof(Binding) <= sizeof(tenon_weights::reserved));
static_assert(sizeof(tenon_weights_header) == 64);

Binding &bindingOf(tenon_weights &weights) {
  return *std::launder(reinterpret_cast<Binding *>(weights.reserved));
}

[[gnu::always_inline]] inline tenon_status fail(tenon_weights &weights, tenon_status status,
                                                const char *cause) {
  weights.error = hasMessages ? cause : tenon_status_message(status);
  return status;
}

tenon_status begin(tenon_weights *weights, const tenon_module *module, const void *source) {
  if (!weights)
    return TENON_INVALID_ARGUMENT;
  weights->module = nullptr;
  weights->error = "";
  if (!module || !source)
    return fail(*weights, TENON_INVALID_ARGUMENT, "the module, the path or the data is null");
  if (!TENON_RUNS_ABI(module->abi_version))
    return fail(*weights, TENON_ABI_MISMATCH, tenon_status_message(TENON_ABI_MISMATCH));
  if (!module->weights_header)
    return fail(*weights, TENON_WEIGHTS_MISMATCH,
                "the module has its weights embedded; it was not compiled with --weights file");
  auto *binding = new (weights->reserved) Binding{};
  memcpy(&binding->module, module,
         module->abi_version >= 2 ? sizeof(tenon_module) : offsetof(tenon_module, state_offsets));
  return TENON_OK;
}

tenon_status bind(tenon_weights &weights, std::span<const char> file) {
  constexpr const char *truncated = "the weights file is truncated";
  tenon_module &module = bindingOf(weights).module;
  const tenon_weights_header &expected = *module.weights_header;
  tenon_weights_header header;
  if (file.size() < sizeof(header.magic) ||
      memcmp(file.data(), TENON_WEIGHTS_MAGIC, sizeof(header.magic)) != 0)
    return fail(weights, TENON_BAD_WEIGHTS,
                file.empty() ? "the weights file is empty" : "this is not a Tenon weights file");
  if (file.size() < sizeof(header))
    return fail(weights, TENON_BAD_WEIGHTS, truncated);
  memcpy(&header, file.data(), sizeof(header));
  if (header.version != TENON_WEIGHTS_VERSION)
    return fail(weights, TENON_BAD_WEIGHTS,
                "the weights file has a format version that this runtime cannot read");
  if (memcmp(header.identity, expected.identity, sizeof(header.identity)) != 0)
    return fail(weights, TENON_WEIGHTS_MISMATCH,
                "the weights are of another model, or of another compilation of this one; use the "
                "file that was written with the object");
  if (header.size != expected.size || header.crc32 != expected.crc32 ||
      header.offset < sizeof(header) || header.offset % TENON_ALIGNMENT)
    return fail(weights, TENON_BAD_WEIGHTS, "the header of the weights file is damaged");
  if (header.offset > file.size() || header.size > file.size() - header.offset)
    return fail(weights, TENON_BAD_WEIGHTS, truncated);
  module.weights = file.data() + header.offset;
  weights.module = &module;
  return TENON_OK;
}

} // namespace

tenon_status tenon_weights_open(tenon_weights *weights, const tenon_module *module,
                                const char *path) {
  if (tenon_status status = begin(weights, module, path))
    return status;
  Binding &binding = bindingOf(*weights);
  if (int error = binding.file.open(path))
    return fail(*weights, TENON_SYSTEM_ERROR, strerror(error));
  binding.unmap = [](MappedFile &file) { file.close(); };
  tenon_status status = bind(*weights, binding.file.bytes());
  if (status)
    binding.file.close();
  return status;
}

tenon_status tenon_weights_attach(tenon_weights *weights, const tenon_module *module,
                                  const void *data, size_t size) {
  if (tenon_status status = begin(weights, module, data))
    return status;
  if (reinterpret_cast<uintptr_t>(data) % TENON_ALIGNMENT)
    return fail(*weights, TENON_INVALID_ARGUMENT, "the weights must be aligned to 64 bytes");
  return bind(*weights, {static_cast<const char *>(data), size});
}

tenon_status tenon_weights_verify(tenon_weights *weights) {
  if (!weights)
    return TENON_INVALID_ARGUMENT;
  if (!weights->module)
    return fail(*weights, TENON_INVALID_ARGUMENT, "the weights are not open");
  const tenon_weights_header &header = *weights->module->weights_header;
  if (Crc32()(static_cast<const char *>(weights->module->weights), header.size) != header.crc32)
    return fail(*weights, TENON_BAD_WEIGHTS, "the weights are damaged: their checksum is wrong");
  weights->error = "";
  return TENON_OK;
}

void tenon_weights_close(tenon_weights *weights) {
  if (!weights || !weights->module)
    return;
  if (Binding &binding = bindingOf(*weights); binding.unmap)
    binding.unmap(binding.file);
  weights->module = nullptr;
}
