// Makes a failing graph smaller while it keeps failing.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace tenon::fuzz {

/// Takes and gives the text of a module. Calls `stillFails` at most `attempts` times.
std::string shrinkGraph(std::string graph, int attempts,
                        llvm::function_ref<bool(llvm::StringRef)> stillFails);

} // namespace tenon::fuzz
