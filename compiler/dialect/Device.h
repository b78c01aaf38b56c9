// The kind of device that a module is compiled for, and what passes assume of each kind.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace tenon {

enum class Device : uint8_t { Cpu, OpenCl, WebGpu };

/// As `--device` spells them.
constexpr llvm::StringRef deviceNames[] = {"cpu", "opencl", "webgpu"};
inline llvm::StringRef getName(Device device) { return deviceNames[unsigned(device)]; }

/// Layouts and prefetches count on this. A CPU with other lines is only a little slower.
constexpr int64_t cacheLineBytes = 64;

/// The most elements that a GPU indexes in 32 bits, which leaves room for threads past the end.
constexpr int64_t maxNarrowCount = INT32_MAX - (1 << 22);

/// The attribute of a module that names its device. One for a CPU has none.
constexpr llvm::StringLiteral deviceAttribute = "tenon.device";

inline void setDevice(mlir::ModuleOp module, Device device) {
  if (device != Device::Cpu)
    module->setAttr(deviceAttribute, mlir::StringAttr::get(module.getContext(), getName(device)));
}

/// The device of the module that `op` is, or is in.
inline Device getDevice(mlir::Operation *op) {
  while (op->getParentOp())
    op = op->getParentOp();
  auto name = op->getAttrOfType<mlir::StringAttr>(deviceAttribute);
  const auto *found = llvm::find(deviceNames, name ? name.getValue() : "");
  return found == std::end(deviceNames) ? Device::Cpu : Device(found - deviceNames);
}

inline bool isOnGpu(mlir::Operation *op) { return getDevice(op) != Device::Cpu; }

} // namespace tenon
