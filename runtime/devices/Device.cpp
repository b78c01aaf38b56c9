// Lists devices, chooses and opens one, and keeps the default of each backend.
#include "runtime/devices/Device.h"

#include <cctype>

using namespace tenon::runtime;

namespace {

constinit Mutex defaultsMutex;
constinit tenon_device *defaults = nullptr;

struct LimitField {
  const char *name;
  int64_t tenon_device_limits::*value;
};

constexpr LimitField limitFields[] = {{"buffer_size", &tenon_device_limits::buffer_size},
                                      {"binding_size", &tenon_device_limits::binding_size},
                                      {"binding_count", &tenon_device_limits::binding_count},
                                      {"group_count", &tenon_device_limits::group_count},
                                      {"workgroup_size", &tenon_device_limits::workgroup_size},
                                      {"workgroup_memory", &tenon_device_limits::workgroup_memory}};

/// Reads "NAME=NUMBER,..." into the limits that are still zero.
tenon_status parseLimits(const char *text, tenon_device_limits &limits) {
  for (const char *next = text; next && *next;) {
    size_t length = strcspn(next, "=");
    const LimitField *field = std::ranges::find_if(limitFields, [&](const LimitField &field) {
      return strlen(field.name) == length && strncmp(field.name, next, length) == 0;
    });
    char *end = nullptr;
    int64_t value = next[length] ? strtoll(next + length + 1, &end, 10) : 0;
    if (field == std::end(limitFields) || value <= 0 || (*end && *end != ','))
      return failDevice(TENON_INVALID_ARGUMENT,
                        "TENON_GPU_LIMITS is \"{0}\"; write it as buffer_size=65536,group_count=64",
                        {text});
    if (!(limits.*field->value))
      limits.*field->value = value;
    next = *end ? end + 1 : end;
  }
  return TENON_OK;
}

/// Settles a size that is still zero.
tenon_status readCacheSize(int64_t &size) {
  if (size < 0)
    return failDevice(TENON_INVALID_ARGUMENT, "the cache's size is negative");
  if (size)
    return TENON_OK;
  const char *text = readEnvironment("TENON_GPU_CACHE_SIZE");
  char *end = nullptr;
  size = text ? strtoll(text, &end, 10) : int64_t{256} << 20;
  if (text && (size <= 0 || *end))
    return failDevice(TENON_INVALID_ARGUMENT,
                      "TENON_GPU_CACHE_SIZE is \"{0}\"; write it as a positive number of bytes",
                      {text});
  return TENON_OK;
}

/// A caller built with another header is fine as long as it sets nothing that this version lacks.
tenon_status readOptions(const Backend &backend, const tenon_device_options *given,
                         tenon_device_options &options) {
  if (given) {
    const auto *bytes = reinterpret_cast<const char *>(given);
    size_t known = std::min(given->size, sizeof(options));
    if (known < offsetof(tenon_device_options, cache_size) ||
        std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte; }))
      return failDevice(TENON_INVALID_ARGUMENT,
                        "the options are invalid; start from TENON_DEVICE_OPTIONS_INIT");
    memcpy(&options, given, known);
  }
  for (auto [field, variable] : {std::pair(&options.device, "TENON_GPU"),
                                 std::pair(&options.library, backend.libraryVariable),
                                 std::pair(&options.cache, "TENON_GPU_CACHE")})
    if (!*field)
      *field = readEnvironment(variable);
  for (const LimitField &field : limitFields)
    if (options.limits.*field.value < 0)
      return failDevice(TENON_INVALID_ARGUMENT, "the limit {0} is negative", {field.name});
  if (tenon_status status = readCacheSize(options.cache_size))
    return status;
  return parseLimits(readEnvironment("TENON_GPU_LIMITS"), options.limits);
}

/// A buffer ends where a tensor may start, and a tensor with its padding fits a binding.
void lowerLimits(tenon_device_limits &limits, const tenon_device_limits &wanted) {
  for (const LimitField &field : limitFields)
    if (int64_t value = wanted.*field.value)
      limits.*field.value = std::min(limits.*field.value, value);
  limits.buffer_size =
      std::max<int64_t>(limits.buffer_size & -TENON_DEVICE_ALIGNMENT, TENON_DEVICE_ALIGNMENT);
  limits.binding_size = std::clamp<int64_t>(limits.binding_size & -TENON_DEVICE_PADDING,
                                            TENON_DEVICE_PADDING, limits.buffer_size);
}

/// Gives `device` its driver, with at least one adapter.
tenon_status loadDriver(const tenon_device_backend *backend, const tenon_device_options *given,
                        tenon_device_options &options, tenon_device &device) {
  lastDeviceError().clear();
  if (!backend)
    return failDevice(TENON_INVALID_ARGUMENT, "the backend is null");
  device.backend = static_cast<const Backend *>(backend);
  if (tenon_status status = readOptions(*device.backend, given, options))
    return status;
  device.driver = device.backend->createDriver();
  if (!device.driver)
    return failHostMemory();
  if (tenon_status status = device.driver->load(options.library))
    return failDevice(status, "{0}: {1}", {device.backend->name, &lastDeviceError()});
  if (device.driver->adapters.empty())
    return failDevice(TENON_NO_DEVICE, "{0} finds no device; install the driver for your GPU",
                      {device.backend->name});
  for (Adapter &adapter : device.driver->adapters)
    lowerLimits(adapter.limits, options.limits);
  return TENON_OK;
}

tenon_device_info describe(const Adapter &adapter) {
  return {adapter.name, adapter.driver, adapter.isGpu, adapter.limits};
}

bool isNamed(const Adapter &adapter, int64_t position, const char *choice) {
  if (strspn(choice, "0123456789") == strlen(choice) && strlen(choice) < 3)
    return strtol(choice, nullptr, 10) == position;
  std::span<const char> name(adapter.name, strlen(adapter.name)), part(choice, strlen(choice));
  return !std::ranges::search(name, part, [](unsigned char a, unsigned char b) {
            return tolower(a) == tolower(b);
          }).empty();
}

tenon_status choose(const tenon_device &device, const char *choice, const Adapter *&chosen) {
  auto rank = [](const Adapter &adapter) { return 2 * !adapter.shortcoming + adapter.isGpu; };
  Message names;
  int64_t position = 0;
  for (const Adapter &adapter : device.driver->adapters) {
    if ((!choice || isNamed(adapter, position, choice)) &&
        (!chosen || rank(adapter) > rank(*chosen)))
      chosen = &adapter;
    Message earlier = names;
    names.format("{0}{1}{2} \"{3}\"", {&earlier, position ? ", " : "", position, adapter.name});
    ++position;
  }
  if (!chosen)
    return failDevice(TENON_NO_DEVICE, "there is no {0} device \"{1}\"; there is {2}",
                      {device.backend->name, choice, &names});
  if (chosen->shortcoming)
    return failDevice(TENON_NO_DEVICE, "the {0} device \"{1}\" lacks {2}; choose another",
                      {device.backend->name, chosen->name, chosen->shortcoming});
  return TENON_OK;
}

tenon_status open(const tenon_device_backend *backend, const tenon_device_options *given,
                  tenon_device &device) {
  tenon_device_options options = {};
  if (tenon_status status = loadDriver(backend, given, options, device))
    return status;
  const Adapter *adapter = nullptr;
  if (tenon_status status = choose(device, options.device, adapter))
    return status;
  device.info = describe(*adapter);
  device.hasDoubles = adapter->hasDoubles;
  device.cacheSize = options.cache_size;
  if (tenon_status status = device.driver->open(*adapter))
    return failDevice(status, "cannot open the {0} device \"{1}\": {2}",
                      {device.backend->name, adapter->name, &lastDeviceError()});
  return options.cache && *options.cache ? join(device.cache, {options.cache}) : TENON_OK;
}

} // namespace

tenon_status tenon_device_list(const tenon_device_backend *backend,
                               const tenon_device_options *given,
                               void (*visit)(void *self, const tenon_device_info *info),
                               void *self) {
  if (!visit)
    return failDevice(TENON_INVALID_ARGUMENT, "the function to call for each device is null");
  tenon_device device;
  tenon_device_options options = {};
  if (tenon_status status = loadDriver(backend, given, options, device))
    return status;
  for (const Adapter &adapter : device.driver->adapters) {
    tenon_device_info info = describe(adapter);
    visit(self, &info);
  }
  return TENON_OK;
}

tenon_status tenon_device_open(const tenon_device_backend *backend,
                               const tenon_device_options *options, tenon_device **device) {
  if (!device)
    return failDevice(TENON_INVALID_ARGUMENT, "the place for the device is null");
  *device = new tenon_device;
  tenon_status status = *device ? open(backend, options, **device) : failHostMemory();
  if (status)
    delete std::exchange(*device, nullptr);
  return status;
}

void tenon_device::retain() {
  Lock lock(defaultsMutex);
  ++users;
}

void tenon_device_close(tenon_device *device) {
  if (!device)
    return;
  Lock lock(defaultsMutex);
  if (--device->users)
    return;
  for (tenon_device **link = &defaults; *link; link = &(*link)->nextDefault)
    if (*link == device) {
      *link = device->nextDefault;
      break;
    }
  delete device;
}

const tenon_device_info *tenon_device_describe(const tenon_device *device) {
  return device ? &device->info : nullptr;
}

const tenon_device_backend *tenon_module_backend(const tenon_module *module) {
  return tenon_module_name(module) && module->device ? module->device->get_backend() : nullptr;
}

tenon_status tenon::runtime::openDefaultDevice(const tenon_device_backend *backend,
                                               tenon_device *&device) {
  Lock lock(defaultsMutex);
  for (device = defaults; device; device = device->nextDefault) {
    Lock deviceLock(device->mutex);
    if (device->backend == backend && !device->driver->checkAlive()) {
      ++device->users;
      return TENON_OK;
    }
  }
  if (tenon_status status = tenon_device_open(backend, nullptr, &device))
    return status;
  device->nextDefault = std::exchange(defaults, device);
  return TENON_OK;
}
