// The table of configurations. ../README.md says what each is for.
#include "test/fuzz/graphs/Configurations.h"

#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

namespace tenon::fuzz {

static std::vector<Configuration> listConfigurations() {
  constexpr int64_t smallBands = 16 << 10, tinyBands = 1 << 10;
  const std::vector<std::string> native = {"native"};
  const GradientOptions everything = {.targets = {"*"}};
  std::vector<Configuration> optimized = {
      {"native", 16, {.target = {.cpus = native}}},
      {"portable", 4, {}},
      // The loops and tiles that AVX-512 gets, which LLVM splits to fit this machine's registers.
      {"wide", 12, {.target = {.cpus = native, .vectorBytes = 64, .bandBytes = smallBands}}},
      {"dots", 8, {.target = {.cpus = native, .vectorBytes = 64, .emulatesDots = true}}},
      {"bf16", 4, {.target = {.cpus = native, .usesBf16 = true, .bandBytes = smallBands}}},
      {"bf16-dots",
       4,
       {.target = {.cpus = native, .usesBf16 = true, .vectorBytes = 64, .emulatesDots = true}}},
      {"gradient",
       12,
       {.target = {.cpus = native, .bandBytes = tinyBands}, .gradient = everything}}};
  if (llvm::Triple(llvm::sys::getProcessTriple()).isX86()) {
    optimized.push_back({"baseline", 16, {.target = {.cpus = {"x86-64"}, .bandBytes = tinyBands}}});
    if (llvm::sys::getHostCPUFeatures().lookup("avx2"))
      optimized.push_back(
          {"avx2", 12, {.target = {.cpus = {"x86-64-v3"}, .bandBytes = smallBands}}});
  }
  optimized.push_back({"second-order",
                       0,
                       {.target = {.cpus = native}, .gradient = everything},
                       /*hasDerivatives=*/true});
  // These need a driver, and are slow.
  for (Device device : {Device::OpenCl, Device::WebGpu}) {
    std::string name = stringifyDevice(device).str();
    TargetOptions target{.cpus = native, .device = device, .bandBytes = smallBands};
    optimized.push_back({name, 0, {.target = target}});
    optimized.push_back({name + "-gradient", 0, {.target = target, .gradient = everything}});
  }

  std::vector<Configuration> all;
  for (Configuration &configuration : optimized) {
    configuration.options.verify = true;
    all.push_back(configuration);
    configuration.name += "-O0";
    configuration.weight /= 8;
    configuration.options.optimize = false;
    all.push_back(configuration);
  }
  return all;
}

ArrayRef<Configuration> getConfigurations() {
  static const std::vector<Configuration> all = listConfigurations();
  return all;
}

} // namespace tenon::fuzz
