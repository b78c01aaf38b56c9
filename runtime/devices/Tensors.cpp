// After the arenas and the weights, the regions are a function's operands, the values of its
// states, and their next values.
#include "runtime/devices/Tensors.h"

namespace tenon::runtime {

Tensors::~Tensors() {
  device.driver->release(emptyInput);
  device.driver->release(emptyOutputs);
}

tenon_status Tensors::open(Region &moduleWeights) {
  weights = &moduleWeights;
  tenon_status status = operandSets.resize(context.module->function_count);
  return status ? status : device.driver->allocate(emptyInput, 1);
}

tenon_status Tensors::enter(const tenon_function &callee) {
  function = &callee;
  operands = &operandSets[&callee - context.module->functions];
  if (tenon_status status = device.driver->checkAlive())
    return status;
  return arena.resize(device, context.workspaceSize);
}

tenon_status Tensors::reserve(const tenon_function &callee) {
  tenon_status status = enter(callee);
  status = status ? status : operands->reserve(device, context, callee);
  return status ? status : states.bringIn(device, /*isForCall=*/false);
}

tenon_status Tensors::bringIn(const tenon_function &callee) {
  hasSeed = false;
  tenon_status status = enter(callee);
  status = status ? status : operands->bringIn(device, context, callee);
  return status ? status : states.bringIn(device, /*isForCall=*/true);
}

tenon_status Tensors::takeOut() { return operands->takeOut(*device.driver, context, *function); }

//===--- Arenas that wait for a size ---===//

bool Tensors::hasRoomFor(int64_t region, int64_t size) const {
  int64_t index = TENON_REGION_LATE - region;
  return index < lateArenas.size() && lateArenas[index].hasRoomFor(size);
}

tenon_status Tensors::reserveLate(int64_t region, int64_t size, int64_t largest) {
  // Data may ask for any size, and must not get all of the device's memory only to fail.
  if (largest > device.info.limits.binding_size)
    return failDevice(TENON_DEVICE_ERROR,
                      "its size gives a tensor of {0} bytes, but \"{1}\" binds at most {2}",
                      {largest, device.info.name, device.info.limits.binding_size});
  int64_t index = TENON_REGION_LATE - region;
  if (index >= lateArenas.size())
    if (tenon_status status = lateArenas.resize(index + 1))
      return status;
  return lateArenas[index].resize(device, size);
}

//===--- Bindings ---===//

tenon_status Tensors::find(const tenon_binding &tensor, const char *node, Slice &slice) {
  if (tensor.size > device.info.limits.binding_size)
    return failTooLarge(tensor, node);
  if (tensor.region == TENON_REGION_ARENA)
    return arena.find(tensor.offset, tensor.size, slice);
  if (tensor.region <= TENON_REGION_LATE)
    return lateArenas[TENON_REGION_LATE - tensor.region].find(tensor.offset, tensor.size, slice);
  if (tensor.region == TENON_REGION_WEIGHTS)
    return weights->find(tensor.offset, tensor.size, slice);
  if (tensor.region == TENON_REGION_SEED)
    return findSeed(slice);
  if (int64_t position = tensor.region - operandCount(*function); position >= 0)
    return states.find(position).find(tensor.offset, tensor.size, slice);
  return operands->find(tensor, slice);
}

/// It is copied when a kernel first wants it, so that other models pay nothing.
tenon_status Tensors::findSeed(Slice &slice) {
  tenon_status status = TENON_OK;
  if (!hasSeed) {
    status = seed.resize(device, sizeof(context.seed));
    status = status ? status : seed.upload(&context.seed);
    hasSeed = !status;
  }
  return status ? status : seed.find(0, sizeof(context.seed), slice);
}

/// Weights were checked when the context was made.
tenon_status Tensors::failTooLarge(const tenon_binding &tensor, const char *node) const {
  Message name;
  bool canShrink = function->dim_count > 0;
  if (int64_t position = tensor.region - operandCount(*function); position >= 0) {
    name.format("state \"{0}\"", {function->states[position % function->state_count].info.name});
  } else if (tensor.region >= 0 && tensor.size == context.operands[tensor.region].size) {
    name.format("{0}", {TensorName{function, static_cast<int32_t>(tensor.region)}});
    const tenon_tensor_info &info = function->tensors[tensor.region];
    canShrink = std::any_of(info.shape, info.shape + info.rank, [](int64_t n) { return n < 0; });
  } else {
    name.format(*node ? "an intermediate tensor at {0}" : "an intermediate tensor", {node});
  }
  return failDevice(TENON_DEVICE_ERROR,
                    "{0} has {1} bytes, but \"{2}\" binds at most {3}; use {4}a device with larger "
                    "bindings",
                    {&name, tensor.size, device.info.name, device.info.limits.binding_size,
                     canShrink ? "smaller dimensions, or " : ""});
}

/// No binding may be empty, so an empty tensor gets a few bytes, which if writable are its own.
tenon_status Tensors::findStandIn(size_t position, bool isWritable, Slice &slice) {
  constexpr int64_t spacing = TENON_DEVICE_ALIGNMENT, count = TENON_WEBGPU_BINDINGS;
  if (isWritable && !emptyOutputs.handle)
    if (tenon_status status = device.driver->allocate(emptyOutputs, count * spacing))
      return status;
  slice = isWritable ? Slice{emptyOutputs, static_cast<int64_t>(position) % count * spacing, 1}
                     : Slice{emptyInput, 0, 1};
  return TENON_OK;
}

tenon_status Tensors::bind(std::span<const tenon_binding> tensors, const char *node,
                           std::span<Slice> slices) {
  for (size_t position = 0; position < tensors.size(); ++position) {
    const tenon_binding &tensor = tensors[position];
    Slice &slice = slices[position];
    bool isWritable = tensor.region == TENON_REGION_ARENA || tensor.region <= TENON_REGION_LATE ||
                      tensor.region >= function->input_count;
    if (tenon_status status =
            tensor.size > 0 ? find(tensor, node, slice) : findStandIn(position, isWritable, slice))
      return status;
    slice.size = roundUp(slice.size, TENON_DEVICE_PADDING);
    slice.isWritable = isWritable;
  }
  return device.driver->allowsAliasing() ? TENON_OK : separateStates(tensors, slices);
}

//===--- States that are updated in place ---===//

int64_t Tensors::findOverwrittenState(const tenon_binding &tensor) const {
  int64_t index = tensor.region - operandCount(*function) - function->state_count;
  return index >= 0 && function->states[index].is_in_place ? index : -1;
}

bool Tensors::overwritesState(std::span<const tenon_binding> tensors) const {
  return std::ranges::any_of(
      tensors, [&](const tenon_binding &tensor) { return findOverwrittenState(tensor) >= 0; });
}

/// A kernel that has both a state's value and its next one reads a copy of the former.
tenon_status Tensors::separateStates(std::span<const tenon_binding> tensors,
                                     std::span<Slice> slices) {
  for (const tenon_binding &next : tensors) {
    int64_t index = findOverwrittenState(next);
    if (index < 0)
      continue;
    auto value =
        std::ranges::find(tensors, operandCount(*function) + index, &tenon_binding::region);
    if (value != tensors.end())
      if (tenon_status status = states.setAside(device, index, slices[value - tensors.begin()]))
        return status;
  }
  return TENON_OK;
}

} // namespace tenon::runtime
