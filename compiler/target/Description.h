// The one description of what a module is compiled for: #tenon.target.
#pragma once

#include "compiler/target/Target.h"

namespace tenon {

struct TargetOptions {
  std::string triple; ///< empty for the host
  std::vector<std::string> cpus = {"portable"};
  /// With a GPU, the triple is that of its host, and `cpus` do not matter.
  Device device = Device::Cpu;
  /// Weights, and what matmuls and convolutions multiply them by, are rounded to bf16.
  bool usesBf16 = false;
  /// For tests: generates code for this vector width, whatever the CPU's own.
  unsigned vectorBytes = 0;
  /// For tests: uses the dot products of VNNI, bf16 or Arm, spelled out in plain instructions.
  bool emulatesDots = false;
  /// For tests: cuts bands of this size, which small models have too.
  int64_t bandBytes = 0;
};

llvm::Expected<TargetAttr> describeTarget(mlir::MLIRContext *context, const TargetOptions &options);

/// The variants, in the form that emitters and LLVM's back end take.
std::vector<Target> getVariants(TargetAttr target);

} // namespace tenon
