// What code generation needs to know about a CPU.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"
#include "llvm/TargetParser/Triple.h"

#include <array>
#include <string>
#include <vector>

namespace tenon {

/// The words of tenon_variant.features.
using CpuidBits = std::array<uint32_t, 8>;

/// One variant of an object's kernels.
struct Target {
  std::string name; ///< the variant's name, such as "baseline", "avx2", "avx512" or "znver3"
  llvm::Triple triple;
  std::string cpu, tuneCpu, features; ///< as LLVM spells them

  unsigned vectorBytes = 16;
  unsigned vectorRegisters = 16;
  bool hasFma = false;
  bool hasRounding = false; ///< floor, ceil, round and trunc of vectors
  bool hasFastMaskedStores = false;
  bool hasHalfConversion = false; ///< between vectors of f16 and f32
  /// General registers, if there is no vector unit for integers.
  unsigned integerRegisters = 0;

  /// The widest vectors that instructions for narrow products take.
  unsigned integerVectorBytes = 16;
  /// The vector multiply-adds that it can start in one cycle.
  unsigned multipliers = 2;
  /// Those that it has beside a multiply-add. See MicroKernels.cpp.
  llvm::SmallVector<Instruction> instructions;
  /// For tests: dot products are spelled out in plain instructions.
  bool emulatesDots = false;
  /// Whether only some models gain from this variant.
  bool isOptional = false;
  /// What the runtime checks before it picks this variant.
  CpuidBits requiredFeatures{};
  /// Whether it is a microcontroller with no vector unit. Known once it is part of a description.
  bool isScalar = false;
  /// Null until the variant is part of a description.
  CachesAttr caches;

  bool has(Instruction instruction) const { return llvm::is_contained(instructions, instruction); }
};

/// The variants for `cpus`, each "portable", "native" or one of LLVM's names, most capable first.
/// An empty `triple` is the host's.
llvm::Expected<std::vector<Target>> getTargets(llvm::StringRef triple,
                                               llvm::ArrayRef<std::string> cpus);

/// Adds the variants of "portable" that only models with products of bytes, or of bf16, gain from.
void addDotTargets(std::vector<Target> &targets, bool forBf16);

/// A system with no more than on-chip memory.
bool isFirmware(const llvm::Triple &triple);

/// The instructions of the Cortex-M0 and M23.
inline bool isThumb1(const llvm::Triple &triple) {
  return llvm::is_contained({llvm::Triple::ARMSubArch_v6m, llvm::Triple::ARMSubArch_v8m_baseline},
                            triple.getSubArch());
}

/// The least capable CPU of a triple: the code that picks and calls kernels must run on it.
Target getBaselineTarget(const llvm::Triple &triple);

} // namespace tenon
