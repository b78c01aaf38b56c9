// The vector units of each architecture, and the bits that the runtime checks for LLVM's features.
#include "compiler/target/Features.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

struct FeatureBits {
  llvm::StringLiteral feature;
  unsigned word;
  uint32_t mask;
};

constexpr uint32_t bit(unsigned index) { return 1U << index; }

// Only what LLVM may select for ordinary IR. Hypervisors often hide features such as RDRAND, which
// must not disqualify a variant that never uses them.
constexpr FeatureBits featureBits[] = {
    {"sse3", TENON_CPUID_1_ECX, bit(0)},
    {"pclmul", TENON_CPUID_1_ECX, bit(1)},
    {"ssse3", TENON_CPUID_1_ECX, bit(9)},
    {"fma", TENON_CPUID_1_ECX, bit(12)},
    {"sse4.1", TENON_CPUID_1_ECX, bit(19)},
    {"sse4.2", TENON_CPUID_1_ECX, bit(20)},
    {"movbe", TENON_CPUID_1_ECX, bit(22)},
    {"popcnt", TENON_CPUID_1_ECX, bit(23)},
    {"avx", TENON_CPUID_1_ECX, bit(27) | bit(28)}, // OSXSAVE too
    {"f16c", TENON_CPUID_1_ECX, bit(29)},
    {"bmi", TENON_CPUID_7_EBX, bit(3)},
    {"avx2", TENON_CPUID_7_EBX, bit(5)},
    {"bmi2", TENON_CPUID_7_EBX, bit(8)},
    {"avx512f", TENON_CPUID_7_EBX, bit(16)},
    {"avx512dq", TENON_CPUID_7_EBX, bit(17)},
    {"avx512ifma", TENON_CPUID_7_EBX, bit(21)},
    {"avx512cd", TENON_CPUID_7_EBX, bit(28)},
    {"avx512bw", TENON_CPUID_7_EBX, bit(30)},
    {"avx512vl", TENON_CPUID_7_EBX, bit(31)},
    {"avx512vbmi", TENON_CPUID_7_ECX, bit(1)},
    {"avx512vbmi2", TENON_CPUID_7_ECX, bit(6)},
    {"gfni", TENON_CPUID_7_ECX, bit(8)},
    {"avx512vnni", TENON_CPUID_7_ECX, bit(11)},
    {"avx512bitalg", TENON_CPUID_7_ECX, bit(12)},
    {"avx512vpopcntdq", TENON_CPUID_7_ECX, bit(14)},
    {"avx512fp16", TENON_CPUID_7_EDX, bit(23)},
    {"avxvnni", TENON_CPUID_7_1_EAX, bit(4)},
    {"avx512bf16", TENON_CPUID_7_1_EAX, bit(5)},
    {"avxifma", TENON_CPUID_7_1_EAX, bit(23)},
    {"avxvnniint8", TENON_CPUID_7_1_EDX, bit(4)},
    {"avxneconvert", TENON_CPUID_7_1_EDX, bit(5)},
    {"avxvnniint16", TENON_CPUID_7_1_EDX, bit(10)},
    {"avx10.1", TENON_CPUID_7_1_EDX, bit(19)},
    {"egpr", TENON_CPUID_7_1_EDX, bit(21)},
    {"sahf", TENON_CPUID_80000001_ECX, bit(0)},
    {"lzcnt", TENON_CPUID_80000001_ECX, bit(5)},
    {"sse4a", TENON_CPUID_80000001_ECX, bit(6)},
    {"xop", TENON_CPUID_80000001_ECX, bit(11)},
    {"fma4", TENON_CPUID_80000001_ECX, bit(16)},
    {"tbm", TENON_CPUID_80000001_ECX, bit(21)},
    // The registers that the operating system has to save.
    {"avx", TENON_XCR0, bit(1) | bit(2)},
    {"avx512f", TENON_XCR0, bit(5) | bit(6) | bit(7)},
    {"egpr", TENON_XCR0, bit(19)},
};

// LLVM is given no other extension of AArch64. Kernels would gain nothing from them, and not every
// system tells which a CPU has.
constexpr FeatureBits aarch64Bits[] = {
    {"fullfp16", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_FP16},
    {"dotprod", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_DOTPROD},
    {"i8mm", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_I8MM},
    {"bf16", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_BF16},
    {"sve", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_SVE},
    {"sve2", TENON_AARCH64_EXTENSIONS, TENON_AARCH64_SVE2},
};

CpuidBits getRequiredBits(llvm::ArrayRef<FeatureBits> table, const llvm::StringSet<> &features) {
  CpuidBits words{};
  for (const FeatureBits &row : table)
    if (features.contains(row.feature))
      words[row.word] |= row.mask;
  return words;
}

} // namespace

bool isCheckedOnAArch64(llvm::StringRef feature) {
  return llvm::any_of(aarch64Bits, [&](const FeatureBits &row) { return row.feature == feature; });
}

void describeFeatures(Target &target, const llvm::StringSet<> &features) {
  auto has = [&](llvm::StringRef feature) { return features.contains(feature); };

  auto addIf = [&](bool isThere, Instruction instruction) {
    if (isThere)
      target.instructions.push_back(instruction);
  };
  const llvm::Triple &triple = target.triple;
  if (triple.isX86()) {
    target.vectorBytes = has("avx512f") ? 64 : has("avx") ? 32 : 16;
    target.vectorRegisters = triple.isArch32Bit() ? 8 : has("avx512f") ? 32 : 16;
    target.hasFma = has("fma") || has("fma4");
    target.hasRounding = has("sse4.1");
    // AVX has them too, but AMD's cores take dozens of cycles over each.
    target.hasFastMaskedStores = has("avx512bw");
    target.hasHalfConversion = has("f16c");
    target.integerVectorBytes = has("avx512bw") ? 64 : has("avx2") ? 32 : 16;
    addIf(has("sse2"), Instruction::Pairs);
    addIf(has("ssse3"), Instruction::BytePairs);
    addIf(has("avx512bw") ? has("avx512vnni") : has("avxvnni"), Instruction::UnsignedDots);
    addIf(has("avx512bf16"), Instruction::Bf16Dots);
    target.requiredFeatures = getRequiredBits(featureBits, features);
  } else if (triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFma = target.hasRounding = target.hasHalfConversion = true;
    addIf(has("dotprod"), Instruction::SignedDots);
    addIf(has("neon"), Instruction::WideningBytes);
    // Apple's cores and Qualcomm's take as long over a product of matrices as over two dot
    // products, and Apple's are slower in bf16 than in f32.
    bool isApple = triple.isOSDarwin() || target.tuneCpu.starts_with("apple-");
    bool isQualcomm = target.tuneCpu.starts_with("oryon") ||
                      (triple.isOSWindows() && target.tuneCpu == "generic");
    addIf(has("bf16") && !isApple, Instruction::Bf16Dots);
    addIf(has("i8mm") && !isApple && !isQualcomm, Instruction::MatrixBytes);
    target.requiredFeatures = getRequiredBits(aarch64Bits, features);
  } else if (triple.isWasm()) {
    target.hasRounding = true;
  } else if (triple.isRISCV()) {
    // Without a vector unit, each vector takes four of the 32 scalar registers.
    target.vectorRegisters = has("zve32f") ? 32 : 8;
    target.vectorBytes = has("zvl512b") ? 64 : has("zvl256b") ? 32 : 16;
    target.integerRegisters = has("zve32x") ? 0 : 28;
    target.hasFma = has(triple.isArch32Bit() ? "f" : "d");
  } else if (triple.isARM() || triple.isThumb()) {
    target.vectorRegisters = has("neon") ? 16 : 8;
    target.integerRegisters = has("neon") || has("mve") ? 0 : has("thumb2") ? 14 : 8;
    target.hasFma = has("vfp4d16sp");
    target.multipliers = has("mclass") ? 1 : 2;
    addIf(has("dsp") && has("thumb2") && triple.isThumb(), Instruction::DualProducts);
    addIf(has("mve"), Instruction::VectorSums);
  } else if (has("vsx") || has("lsx")) {
    target.vectorRegisters = 32;
    target.hasFma = true;
  }
}

} // namespace tenon
