// Which CPUID and XCR0 bits stand for LLVM's x86 features.
#pragma once

#include "compiler/codegen/Target.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

/// The bits that a CPU needs in order to run kernels compiled with `features`.
CpuidBits getCpuidBits(const llvm::StringSet<> &features);

} // namespace tenon
