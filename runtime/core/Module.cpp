// Reads a module's descriptor for callers, who cannot depend on its layout.
#include "runtime/core/Shapes.h"

static bool isReadable(const tenon_module *module) {
  return module && TENON_RUNS_ABI(module->abi_version);
}

static bool isBelow(int32_t index, int32_t count) { return index >= 0 && index < count; }

const char *tenon_module_name(const tenon_module *module) {
  return isReadable(module) ? module->name : nullptr;
}

int32_t tenon_module_input_count(const tenon_module *module) {
  return isReadable(module) ? module->functions->input_count : 0;
}

int32_t tenon_module_output_count(const tenon_module *module) {
  return isReadable(module) ? module->functions->output_count : 0;
}

int32_t tenon_module_state_count(const tenon_module *module) {
  return isReadable(module) ? module->functions->state_count : 0;
}

int32_t tenon_module_dim_count(const tenon_module *module) {
  return isReadable(module) ? tenon::runtime::countCallerDims(*module->functions) : 0;
}

int32_t tenon_module_variant_count(const tenon_module *module) {
  return isReadable(module) ? module->variant_count : 0;
}

const tenon_tensor_info *tenon_module_input(const tenon_module *module, int32_t index) {
  if (!isBelow(index, tenon_module_input_count(module)))
    return nullptr;
  return &module->functions->tensors[index];
}

const tenon_tensor_info *tenon_module_output(const tenon_module *module, int32_t index) {
  if (!isBelow(index, tenon_module_output_count(module)))
    return nullptr;
  return &module->functions->tensors[module->functions->input_count + index];
}

const tenon_tensor_info *tenon_module_state(const tenon_module *module, int32_t index) {
  if (!isBelow(index, tenon_module_state_count(module)))
    return nullptr;
  return &module->functions->states[index].info;
}

const char *tenon_module_dim_name(const tenon_module *module, int32_t index) {
  if (!isBelow(index, tenon_module_dim_count(module)))
    return nullptr;
  return module->functions->dim_names[index];
}

const char *tenon_module_variant_name(const tenon_module *module, int32_t index) {
  if (!isBelow(index, tenon_module_variant_count(module)))
    return nullptr;
  return module->variants[index].name;
}

const uint8_t *tenon_module_metadata(const tenon_module *module, size_t *size) {
  if (size)
    *size = isReadable(module) ? module->metadata_size : 0;
  return isReadable(module) ? module->metadata : nullptr;
}
