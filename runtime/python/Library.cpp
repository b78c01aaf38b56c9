// Loads a library, and reads its descriptor for the Python side.
#include "runtime/python/Library.h"

#include "runtime/core/FlatObject.h"

#include <dlfcn.h>
#include <span>
#include <string>

namespace tenon::python {
namespace {

/// A model's library leaves the runtime's functions to whoever loads it, and Python loaded this
/// extension for itself alone. It stays so where possible: the process may have another Tenon.
void shareRuntime() {
  Dl_info self = {};
  if (dladdr(reinterpret_cast<void *>(&shareRuntime), &self))
    dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

nb::list toList(std::ranges::range auto items, auto convert) {
  nb::list list;
  for (const auto &item : items)
    list.append(convert(item));
  return list;
}

/// A dynamic extent is None.
nb::tuple describeTensor(const tenon_tensor_info &info) {
  nb::list shape = toList(std::span(info.shape, info.rank), [](int64_t extent) {
    return extent < 0 ? nb::none() : nb::cast(extent);
  });
  return nb::make_tuple(info.name, getNumpyType(info.dtype), nb::tuple(shape), info.text);
}

} // namespace

Library::Library(const nb::bytes &path, const char *symbol, const nb::bytes &weightsPath) {
  void *opened = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!opened) { // It may have been linked to bind every symbol at once.
    shareRuntime();
    opened = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  }
  if (!opened)
    raise(PyExc_OSError, "%s", dlerror());
  handle.reset(opened, dlclose);
  module = static_cast<const tenon_module *>(dlsym(opened, symbol));
  if (!tenon_module_name(module))
    raise(PyExc_ValueError, "%s was not made by this version of Tenon; compile it again", symbol);
  if (module->device)
    shareRuntime();
  if (!module->weights_header)
    return;
  if (tenon_status status = tenon_weights_open(&weights, module, weightsPath.c_str()))
    raiseStatus(status, (std::string(weightsPath.c_str()) + ": " + weights.error).c_str());
  module = weights.module;
}

const tenon_function &Library::getFunction(int32_t index) const {
  if (index < 0 || index >= module->function_count)
    raise(PyExc_ValueError, "module \"%s\" has no function %d", module->name, index);
  return module->functions[index];
}

nb::tuple Library::describeFunction(int32_t index) const {
  const tenon_function &function = getFunction(index);
  std::span inputs(function.tensors, function.input_count);
  std::span outputs(function.tensors + function.input_count, function.output_count);
  return nb::make_tuple(toList(inputs, describeTensor), toList(outputs, describeTensor));
}

nb::list Library::describeStates() const {
  return toList(std::span(module->functions->states, module->functions->state_count),
                [](const tenon_state &state) { return describeTensor(state.info); });
}

nb::list Library::describeLabels() const {
  constexpr int moduleOutputs = 6, tensorLabels = 5; // fields of schemas/module.fbs
  nb::list all;
  for (int32_t index = 0; index < module->functions->output_count; ++index) {
    nb::list names;
    all.append(names);
    if (!module->metadata)
      continue;
    runtime::FlatObject output =
        runtime::FlatObject::at(module->metadata).field(moduleOutputs)[index];
    if (!output.has(tensorLabels))
      continue;
    runtime::FlatObject labels = output.field(tensorLabels);
    for (int32_t position = 0; position < labels.size(); ++position)
      names.append(nb::str(labels[position].text(), labels[position].size()));
  }
  return all;
}

nb::object Library::describeGradient() const {
  const tenon_gradient *gradient = module->gradient;
  if (!gradient)
    return nb::none();
  const tenon_function &forward = getFunction(TENON_FUNCTION_FORWARD);
  const tenon_function &backward = getFunction(TENON_FUNCTION_BACKWARD);
  const tenon_tensor_info *next =
      forward.tensors + module->functions->input_count + gradient->has_loss;
  auto wrapNext = [&](int64_t offset) -> nb::object {
    const tenon_tensor_info &info = *next++;
    if (offset == TENON_NO_OFFSET)
      return nb::none();
    const char *data = static_cast<const char *>(module->weights) + offset;
    return wrapArray(tenon_tensor_view(data, info.dtype, info.rank, info.shape), nb::find(this));
  };
  nb::list states = toList(std::span(TENON_SINCE_ABI_2(module, gradient->state_offsets),
                                     TENON_SINCE_ABI_2(module, gradient->state_count)),
                           wrapNext);
  nb::list parameters =
      toList(std::span(gradient->parameter_offsets, gradient->parameter_count), wrapNext);
  std::span targets(gradient->targets, backward.output_count);
  std::span sources(gradient->sources, backward.input_count - forward.input_count - 1);
  return nb::make_tuple(parameters, toList(targets, std::identity()),
                        toList(sources, std::identity()), gradient->has_torch_scale != 0, states,
                        module->function_count > TENON_FUNCTION_EVALUATE);
}

} // namespace tenon::python
