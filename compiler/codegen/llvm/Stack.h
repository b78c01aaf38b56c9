// The most stack that machine code can take, from the frames that LLVM has laid out.
#pragma once

#include "llvm/TargetParser/Triple.h"

#include <map>
#include <optional>
#include <set>

namespace llvm {
class Pass;
}

namespace tenon {

struct StackFrame {
  int64_t bytes = 0;
  /// False if it grows as the function runs.
  bool isFixed = true;
  /// The symbols that it calls. The empty one stands for a call through a pointer.
  std::set<std::string> callees;
};
using StackFrames = std::map<std::string, StackFrame>;

/// A pass that follows all others on machine code, and adds each function to `frames`.
llvm::Pass *createFrameReader(StackFrames &frames);

/// The stack of a call of any typed entry point, given all functions of a model. It includes the
/// runtime and the toolchain's libraries, and so is known only for firmware on Arm and RISC-V.
std::optional<int64_t> findStackSize(const StackFrames &frames, const llvm::Triple &triple,
                                     bool hasStates);

} // namespace tenon
