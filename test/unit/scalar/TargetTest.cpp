// Checks which variants --target and --cpu select, and what each requires.
#include "test/unit/Catch.h"
#include "test/unit/scalar/Kernels.h"

#include "tenon/abi.h"

namespace tenon::test {
namespace {

using Catch::Matchers::EndsWith;
using Catch::Matchers::StartsWith;

constexpr const char *x86 = "x86_64-linux-gnu", *arm = "aarch64-linux-gnu";

/// The variants' names, or the error.
std::string select(llvm::StringRef triple, llvm::ArrayRef<std::string> cpus) {
  llvm::Expected<std::vector<Target>> targets = getTargets(triple, cpus);
  if (!targets)
    return llvm::toString(targets.takeError());
  return llvm::join(llvm::map_range(*targets, [](const Target &target) { return target.name; }),
                    " ");
}

} // namespace

TEST_CASE("variants come most capable first, each once") {
  CHECK(select(x86, {"portable"}) == "avx512 avx2 baseline");
  CHECK(select(x86, {"x86-64", "znver3", "portable", "x86-64-v3", "znver3"}) ==
        "avx512 znver3 avx2 baseline");
  CHECK(select(x86, {"haswell", "core-avx2"}) == "haswell");
  CHECK(select(arm, {"portable"}) == "baseline");
  CHECK(select(arm, {"cortex-a53", "neoverse-v1", "cortex-a76", "neoverse-n1"}) ==
        "neoverse-v1 cortex-a76 cortex-a53");
}

TEST_CASE("a variant describes its vectors") {
  Target baseline = getTarget(x86, "baseline"), avx2 = getTarget(x86, "avx2");
  CHECK(baseline.vectorBytes == 16);
  CHECK_FALSE((baseline.hasFma || baseline.hasRounding || baseline.hasHalfConversion));
  CHECK(avx2.vectorBytes == 32);
  CHECK((avx2.hasFma && avx2.hasRounding && avx2.hasHalfConversion));
  CHECK(getTarget(x86, "znver4").vectorBytes == 64);
  CHECK(getTarget(x86, "znver4").vectorRegisters == 32);
  CHECK(getTarget(arm, "neoverse-n1").vectorRegisters == 32);
}

TEST_CASE("a variant requires the instructions and the saved registers that it uses") {
  CHECK(getTarget(x86, "baseline").requiredFeatures == Target().requiredFeatures);
  CHECK(getTarget(x86, "avx2").requiredFeatures[TENON_XCR0] == 0x06);
  CHECK(getTarget(x86, "avx512").requiredFeatures[TENON_XCR0] == 0xe6);
  CHECK(getTarget(x86, "avx512").requiredFeatures[TENON_CPUID_7_EBX] == 0xd0030128);
  constexpr uint32_t rdrand = 1U << 30;
  CHECK((getTarget(x86, "znver3").requiredFeatures[TENON_CPUID_1_ECX] & rdrand) == 0);
}

TEST_CASE("a CPU of AArch64 keeps only the extensions that the runtime checks") {
  Target server = getTarget(arm, "neoverse-v2");
  CHECK(getTarget(arm, "grace").features == server.features);
  CHECK(server.cpu == "generic");
  CHECK(server.tuneCpu == "neoverse-v2");
  CHECK(server.features == "+neon,+bf16,+dotprod,+fullfp16,+i8mm,+sve,+sve2");
  CHECK(server.requiredFeatures[TENON_AARCH64_EXTENSIONS] == 63);
  CHECK(getTarget(arm, "baseline+sha3+mops+strict-align").features == "+neon,+strict-align");
  CHECK(getTarget(arm, "baseline+v8.4a").requiredFeatures[TENON_AARCH64_EXTENSIONS] ==
        TENON_AARCH64_DOTPROD);
  CHECK(getTarget(arm, "cortex-a72").requiredFeatures == Target().requiredFeatures);
}

TEST_CASE("an unusable target or CPU is an error that gives the cure") {
  CHECK_THAT(select("z80-linux", {"portable"}), StartsWith("cannot compile for the target"));
  CHECK_THAT(select("nvptx64", {"portable"}), StartsWith("cannot compile for the target"));
  CHECK_THAT(select("s390x-linux-gnu", {"portable"}),
             EndsWith("only little-endian targets are supported"));
  CHECK_THAT(select(x86, {"skylak"}), EndsWith("did you mean \"skylake\"?"));
  CHECK_THAT(select(x86, {"i386"}), StartsWith("\"i386\" is not a CPU of x86_64"));
  CHECK_THAT(select("riscv64-linux-gnu", {"sifive-e31"}), StartsWith("\"sifive-e31\" is not"));
  CHECK_THAT(select("wasm32", {"native"}), EndsWith("use \"portable\" or name a CPU"));
  CHECK_THAT(select("arm-none-eabi", {"cortex-m0", "cortex-m4"}),
             StartsWith("the runtime chooses among"));
}

TEST_CASE("AVX-512 kernels use whole registers, even where LLVM would prefer halves") {
  for (const char *cpu : {"avx512", "icelake-server"}) {
    std::string text = compileKernels(Signature{Function::Exp, ElementType::F32},
                                      getTarget(x86, cpu), 0, /*asText=*/true);
    CHECK(llvm::StringRef(text).contains("zmm"));
    CHECK_FALSE(llvm::StringRef(text).contains("ymm"));
  }
}

TEST_CASE("other architectures and object formats compile") {
  const char *triple =
      GENERATE("riscv64-linux-gnu", "wasm32-wasi", "thumbv7em-none-eabihf", "armv7-linux-gnueabihf",
               "i686-linux-gnu", "arm64-apple-macos", "x86_64-windows-msvc");
  INFO(triple);
  Signature signatures[] = {{Function::Sin, ElementType::F32}, {Function::Max, ElementType::F16}};
  std::string object = compileKernels(signatures, getTarget(triple, "portable"));
  CHECK(llvm::StringRef(object).contains("sin_f32"));
}

} // namespace tenon::test
