// GPU code generation: the launches of a scheduled model become dispatches of shaders.
#pragma once

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon::gpu {

/// The functions for the device, in the form of ShaderOps.td, in the order that dispatches count
/// them.
SmallVector<FuncOp> getShaders(ModuleOp module);

inline ShaderAttr getSignature(FuncOp shader) {
  return shader->getAttrOfType<ShaderAttr>(shaderAttribute);
}

/// The bytes that a tensor of a dispatch is bound with: for a state, all that it may grow to.
Expr getBoundBytes(Value tensor);

/// Adds the module @shaders, and gives each launch its dispatches and any scratch that they need.
void planShaders(ModuleOp module);

/// In OpenCL C or WGSL, with the signature that tenon/device_abi.h describes.
struct Sources {
  std::string prelude;
  std::vector<std::string> kernels;
};
Sources printSources(ModuleOp module);

} // namespace tenon::gpu
