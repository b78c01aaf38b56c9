// Checks a module against a device, and puts it there once.
#include "runtime/devices/Resident.h"

namespace tenon::runtime {
namespace {

tenon_status checkFit(const tenon_device &device, const tenon_device_program &program) {
  const tenon_device_limits &limits = device.info.limits;
  if (program.uses_doubles && !device.hasDoubles)
    return failDevice(TENON_DEVICE_ERROR,
                      "the model computes in f64, which \"{0}\" lacks; convert it to f32",
                      {device.info.name});
  if (program.largest_weight_size > limits.binding_size)
    return failDevice(TENON_DEVICE_ERROR,
                      "{0} has {1} bytes, but \"{2}\" binds at most {3}; use a device with larger "
                      "bindings",
                      {program.largest_weight, program.largest_weight_size, device.info.name,
                       limits.binding_size});
  for (const tenon_device_kernel &kernel : std::span(program.kernels, program.kernel_count)) {
    struct Need {
      const char *what;
      int64_t amount, limit;
    };
    for (Need need :
         {Need{"bindings", kernel.binding_count + kernel.can_fault, limits.binding_count},
          Need{"invocations a workgroup", canTakeTurns(kernel) ? 1 : kernel.workgroup_size,
               limits.workgroup_size},
          Need{"bytes of workgroup memory", kernel.workgroup_memory, limits.workgroup_memory}})
      if (need.amount > need.limit)
        return failDevice(TENON_DEVICE_ERROR,
                          "kernel {0} needs {1} {2}, but \"{3}\" allows {4}; use another device",
                          {kernel.name, need.amount, need.what, device.info.name, need.limit});
  }
  return TENON_OK;
}

} // namespace

tenon_status Resident::acquire(tenon_device &device, const tenon_module &module,
                               Resident *&resident) {
  if (tenon_status status = device.driver->checkAlive())
    return status;
  for (resident = device.residents; resident; resident = resident->next)
    if (resident->source == module.device && resident->hostWeights == module.weights) {
      ++resident->users;
      return TENON_OK;
    }
  resident = new Resident;
  if (!resident)
    return failHostMemory();
  if (tenon_status status = device.driver->conclude(resident->load(device, module))) {
    delete std::exchange(resident, nullptr);
    return status;
  }
  resident->next = std::exchange(device.residents, resident);
  return TENON_OK;
}

tenon_status Resident::load(tenon_device &device, const tenon_module &module) {
  source = module.device;
  hostWeights = module.weights;
  if (tenon_status status = checkFit(device, *source))
    return status;
  if (source->kernel_count)
    if (tenon_status status =
            device.driver->build(*source, {device.cache.begin(), device.cacheSize}, program))
      return status;
  if (tenon_status status = weights.resize(device, module.weights_size))
    return status;
  return weights.upload(hostWeights);
}

void Resident::release(tenon_device &device) {
  if (--users)
    return;
  Resident **link = &device.residents;
  while (*link != this)
    link = &(*link)->next;
  *link = next;
  delete this;
}

} // namespace tenon::runtime
