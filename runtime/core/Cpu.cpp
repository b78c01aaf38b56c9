// Compares what a variant needs with what the CPU has and the operating system has enabled.
#include "runtime/core/Cpu.h"

#include "runtime/core/CpuAArch64.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

namespace tenon::runtime {
namespace {

struct Features {
  uint32_t words[TENON_FEATURE_WORDS] = {};
  /// Otherwise the CPU may have more, and there is no way to ask.
  bool areAll = true;

  bool cover(const tenon_variant &variant) const {
    for (int word = 0; word < TENON_FEATURE_WORDS; ++word)
      if (variant.features[word] & ~words[word])
        return false;
    return true;
  }
};

#if defined(__x86_64__) || defined(__i386__)
struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// All zero if the CPU has no such leaf.
Leaf readLeaf(uint32_t number, uint32_t subleaf) {
  Leaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

Features readFeatures() {
  Leaf basic = readLeaf(1, 0);
  Leaf structured = readLeaf(7, 0);
  Leaf more = structured.eax >= 1 ? readLeaf(7, 1) : Leaf();
  Features features;
  features.words[TENON_CPUID_1_ECX] = basic.ecx;
  features.words[TENON_CPUID_7_EBX] = structured.ebx;
  features.words[TENON_CPUID_7_ECX] = structured.ecx;
  features.words[TENON_CPUID_7_EDX] = structured.edx;
  features.words[TENON_CPUID_7_1_EAX] = more.eax;
  features.words[TENON_CPUID_7_1_EDX] = more.edx;
  features.words[TENON_CPUID_80000001_ECX] = readLeaf(0x80000001, 0).ecx;
  // XCR0 says which registers the system saves. Reading it faults unless the system enabled that.
  if (basic.ecx & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(features.words[TENON_XCR0]) : "c"(0) : "edx");
  return features;
}
#elif defined(__aarch64__)
Features readFeatures() {
  Features features;
  features.areAll = readAArch64Extensions(features.words[TENON_AARCH64_EXTENSIONS]);
  return features;
}
#else
Features readFeatures() { return {}; }
#endif

/// A C library's strcmp is tuned for long texts, and would be a tenth of the runtime in firmware.
bool isSameName(const char *first, const char *second) {
  for (; *first == *second; ++first, ++second)
    if (!*first)
      return true;
  return false;
}

} // namespace

bool canRun(const tenon_variant &variant) { return readFeatures().cover(variant); }

tenon_status chooseVariant(const tenon_module &module, const char *name, int32_t &variant) {
  Features features = readFeatures();
  bool known = !name;
  for (variant = 0; variant < module.variant_count; ++variant) {
    if (name && !isSameName(name, module.variants[variant].name))
      continue;
    // Where nothing can be checked, whoever named a variant, or the least CPU, is believed.
    bool isTrusted = !features.areAll && (name || variant == module.variant_count - 1);
    if (isTrusted || features.cover(module.variants[variant]))
      return TENON_OK;
    known = true;
  }
  return known ? TENON_UNSUPPORTED_CPU : TENON_INVALID_ARGUMENT;
}

} // namespace tenon::runtime
