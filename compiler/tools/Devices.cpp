// `tenon devices`: the GPUs that compiled models can run on.
#include "compiler/tools/Commands.h"
#include "compiler/tools/Terminal.h"

#include "tenon/device.h"
#include "llvm/Support/JSON.h"

namespace tenon {
namespace {

struct Device {
  std::string name, driver;
  bool isGpu;
  tenon_device_limits limits;
};

struct Listing {
  StringRef backend; ///< as --device spells it
  std::vector<Device> devices;
  std::string error;
};

Listing list(StringRef name, const tenon_device_backend *backend) {
  Listing listing{.backend = name};
  auto add = [](void *self, const tenon_device_info *info) {
    static_cast<Listing *>(self)->devices.push_back({llvm::json::fixUTF8(info->name),
                                                     llvm::json::fixUTF8(info->driver),
                                                     info->is_gpu != 0, info->limits});
  };
  if (tenon_device_list(backend, nullptr, add, &listing))
    listing.error = llvm::json::fixUTF8(tenon_device_error());
  return listing;
}

void printText(const Listing &listing) {
  llvm::outs() << "--device " << listing.backend << '\n';
  if (!listing.error.empty())
    llvm::outs() << "  " << printable(listing.error) << '\n';
  for (auto [position, device] : llvm::enumerate(listing.devices))
    llvm::outs() << llvm::formatv(
        "  {0}  {1}{2}\n     {3}; tensors up to {4} MiB, workgroups up to {5} and {6} KiB\n",
        position, printable(device.name), device.isGpu ? "" : ", which runs on the CPU",
        printable(device.driver), device.limits.binding_size >> 20, device.limits.workgroup_size,
        device.limits.workgroup_memory >> 10);
}

llvm::json::Object toJson(const Listing &listing) {
  llvm::json::Array devices;
  for (const auto &[name, driver, isGpu, limits] : listing.devices)
    devices.push_back(llvm::json::Object{{"name", name},
                                         {"driver", driver},
                                         {"is_gpu", isGpu},
                                         {"buffer_size", limits.buffer_size},
                                         {"binding_size", limits.binding_size},
                                         {"binding_count", limits.binding_count},
                                         {"group_count", limits.group_count},
                                         {"workgroup_size", limits.workgroup_size},
                                         {"workgroup_memory", limits.workgroup_memory}});
  return llvm::json::Object{{"devices", std::move(devices)}, {"error", listing.error}};
}

} // namespace

llvm::Error devicesCommand(const Options &options) {
  llvm::json::Object json;
  for (const Listing &listing :
       {list("opencl", tenon_opencl_backend()), list("webgpu", tenon_webgpu_backend())})
    if (options.json)
      json[listing.backend] = toJson(listing);
    else
      printText(listing);
  if (options.json)
    llvm::outs() << llvm::formatv("{0:2}\n", llvm::json::Value(std::move(json)));
  return llvm::Error::success();
}

} // namespace tenon
