// Compiles loops that apply one elementwise function, and loads them into this process.
#pragma once

#include "compiler/dialect/Functions.h"
#include "compiler/target/Target.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace tenon::test {

struct Signature {
  Function function;
  ElementType operandType, resultType = operandType;
  std::optional<double> lastOperand; ///< a broadcast constant, instead of one from memory

  unsigned getOperandCount() const { return getInfo(function).operandCount; }
  ElementType getOperandType(unsigned index) const {
    return function == Function::Select && index == 0 ? ElementType::Bool : operandType;
  }
  /// Such as "cast_f32_i8". It is also the kernel's symbol.
  std::string getName() const;
};

/// Every function on every real type that it accepts, and every cast between real types.
std::vector<Signature> getAllSignatures();

/// One variant, by its name on the command line.
Target getTarget(llvm::StringRef triple, llvm::StringRef cpu);
/// The host's portable variants that it can run.
std::vector<Target> getRunnableTargets();

/// An object, or assembly text. Zero `lanes` means one register of f32.
std::string compileKernels(llvm::ArrayRef<Signature> signatures, const Target &target,
                           unsigned lanes = 0, bool asText = false);

/// `count` must be a multiple of the number of lanes.
using Kernel = void (*)(int64_t count, void *result, const void *, const void *, const void *);

class LoadedKernels {
public:
  LoadedKernels(llvm::ArrayRef<Signature> signatures, const Target &target, unsigned lanes = 0);
  ~LoadedKernels();

  Kernel get(const Signature &signature) const;

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace tenon::test
