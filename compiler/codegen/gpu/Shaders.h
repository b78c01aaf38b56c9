// GPU code generation: the launches of a planned model become dispatches of shaders.
#pragma once

#include "compiler/dialect/Device.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon::gpu {

/// One function for the device, in the form of ShaderOps.td.
struct Shader {
  mlir::OwningOpRef<FuncOp> function;
  /// For each binding, whether it is in the arena, an output or a state, which other shaders write.
  SmallVector<bool> isMutable;
  size_t parameterCount = 0;
  /// The width of indices and parameters: 32, or 64 where a tensor needs it.
  unsigned indexBits = 32;
  int64_t threads = 0, sharedBytes = 0;
  bool canFault = false, usesDoubles = false;
};

/// One run of a shader, in terms of the model's symbols.
struct Dispatch {
  size_t shader;
  Expr groups;
  /// The buffer, constant or argument of each binding.
  SmallVector<Value> tensors;
  Shape parameters;
};

struct ShaderPlan {
  Device device;
  std::vector<Shader> shaders;
  /// By launch, in order.
  llvm::DenseMap<Operation *, std::vector<Dispatch>> dispatches;
};

/// The bytes that a tensor of a dispatch is bound with: for a state, all that it may grow to.
Expr getBoundBytes(Value tensor);

/// `module` has been planned for a GPU. Where shaders need scratch memory, its function gets one
/// more buffer for it.
ShaderPlan planShaders(ModuleOp module);

/// In OpenCL C or WGSL, with the signature that tenon/device_abi.h describes.
struct Sources {
  std::string prelude;
  std::vector<std::string> kernels;
};
Sources printSources(const ShaderPlan &plan);

} // namespace tenon::gpu
