// Each system has its own way to tell a CPU's extensions. The registers that hold them trap in
// unprivileged code, and that cannot even ask whether it is privileged.
#include "runtime/core/CpuAArch64.h"

#ifdef __aarch64__

#include "tenon/abi.h"

#if defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(_WIN32)
#include <windows.h>
#endif

namespace tenon::runtime {
namespace {

/// A program that is compiled for an extension already cannot run without it.
constexpr uint32_t compiledFor =
#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
    TENON_AARCH64_FP16 |
#endif
#ifdef __ARM_FEATURE_DOTPROD
    TENON_AARCH64_DOTPROD |
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
    TENON_AARCH64_I8MM |
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
    TENON_AARCH64_BF16 |
#endif
#ifdef __ARM_FEATURE_SVE
    TENON_AARCH64_SVE |
#endif
#ifdef __ARM_FEATURE_SVE2
    TENON_AARCH64_SVE2 |
#endif
    0;

} // namespace

// The numbers are spelled out, since the headers of older systems lack their names.
bool readAArch64Extensions(uint32_t &extensions) {
  extensions = compiledFor;
  [[maybe_unused]] auto addIf = [&](bool isThere, uint32_t bit) {
    extensions |= isThere ? bit : 0;
  };
#if defined(__linux__)
  // What the kernel says counts alone, as it may have turned SVE off.
  extensions = 0;
  unsigned long first = getauxval(AT_HWCAP), second = getauxval(/*AT_HWCAP2*/ 26);
  addIf(first >> 9 & first >> 10 & 1, TENON_AARCH64_FP16);
  addIf(first >> 20 & 1, TENON_AARCH64_DOTPROD);
  addIf(first >> 22 & 1, TENON_AARCH64_SVE);
  addIf(second >> 1 & 1, TENON_AARCH64_SVE2);
  addIf(second >> 13 & 1, TENON_AARCH64_I8MM);
  addIf(second >> 14 & 1, TENON_AARCH64_BF16);
  return true;
#elif defined(__APPLE__)
  // macOS 11 has none of these names, but its compilers assume an M1.
  auto has = [](const char *name) {
    int value = 0;
    size_t size = sizeof(value);
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  addIf(has("hw.optional.arm.FEAT_FP16"), TENON_AARCH64_FP16);
  addIf(has("hw.optional.arm.FEAT_DotProd"), TENON_AARCH64_DOTPROD);
  addIf(has("hw.optional.arm.FEAT_I8MM"), TENON_AARCH64_I8MM);
  addIf(has("hw.optional.arm.FEAT_BF16"), TENON_AARCH64_BF16);
  return true;
#elif defined(_WIN32)
  // Only recent releases report f16, which all of Windows's CPUs with dot products have.
  addIf(IsProcessorFeaturePresent(43), TENON_AARCH64_DOTPROD | TENON_AARCH64_FP16);
  addIf(IsProcessorFeaturePresent(46), TENON_AARCH64_SVE);
  addIf(IsProcessorFeaturePresent(47), TENON_AARCH64_SVE2);
  addIf(IsProcessorFeaturePresent(66), TENON_AARCH64_I8MM);
  addIf(IsProcessorFeaturePresent(67), TENON_AARCH64_FP16);
  addIf(IsProcessorFeaturePresent(68), TENON_AARCH64_BF16);
  return true;
#else
  return false;
#endif
}

} // namespace tenon::runtime

#endif
