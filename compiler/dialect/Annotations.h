// Reads what Dialect.td declares for modules and functions: the target, the stage and the roles.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

/// The modules that a model's own may hold: the model as it was imported, and a GPU's functions.
constexpr llvm::StringLiteral sourceModuleName = "source", shaderModuleName = "shaders";

/// The most elements that a GPU indexes in 32 bits, which leaves room for threads past the end.
constexpr int64_t maxNarrowCount = INT32_MAX - (1 << 22);

/// The module that `op` is, or is in.
Operation *getOutermost(Operation *op);

/// Null before one is attached.
inline TargetAttr getTarget(Operation *op) {
  return getOutermost(op)->getAttrOfType<TargetAttr>(targetAttribute);
}
/// For a pass that cannot do without: reports that there is none.
TargetAttr requireTarget(ModuleOp module);

inline Device getDevice(Operation *op) {
  TargetAttr target = getTarget(op);
  return target ? target.getDevice() : Device::Cpu;
}
inline bool isOnGpu(Operation *op) { return getDevice(op) != Device::Cpu; }

/// The best of a CPU's micro-kernels for these types; null if it has none. One that needs runs
/// counts only with `hasRuns`.
MicroKernelAttr findMicroKernel(CpuAttr cpu, ElementType lhs, ElementType rhs, ElementType sums,
                                int64_t laneDepth, bool hasRuns);

inline Stage getStage(ModuleOp module) {
  auto stage = module->getAttrOfType<StageAttr>(stageAttribute);
  return stage ? stage.getValue() : Stage::Import;
}

inline Role getRole(FuncOp function) {
  auto role = function->getAttrOfType<RoleAttr>(roleAttribute);
  return role ? role.getValue() : Role::Model;
}
/// The public function that has `role`, or null.
FuncOp findFunction(ModuleOp module, Role role = Role::Model);

/// An attribute of a function's argument `slot`; its results follow its arguments.
template <typename Attribute>
Attribute getSlotAttribute(FuncOp function, unsigned slot, StringRef name) {
  unsigned arguments = function.getNumArguments();
  return slot < arguments ? function.getArgAttrOfType<Attribute>(slot, name)
                          : function.getResultAttrOfType<Attribute>(slot - arguments, name);
}
void setSlotAttribute(FuncOp function, unsigned slot, StringRef name, mlir::Attribute value);

} // namespace tenon
