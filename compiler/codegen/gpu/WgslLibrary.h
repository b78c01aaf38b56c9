// The functions that WGSL shaders call for what the language lacks.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tenon::gpu {

extern const llvm::ArrayRef<llvm::StringLiteral> doubleFunctions;

/// The definitions of those that `source` calls, directly or not.
std::string getWgslFunctions(llvm::StringRef source);
/// Those that keep the infinities of f32, which call no others.
extern const llvm::ArrayRef<llvm::StringLiteral> floatFunctions;

} // namespace tenon::gpu
