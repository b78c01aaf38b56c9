// The files that the tool carries for the web: those of runtime/web, and "runtime.a".
#pragma once

#include <string_view>

namespace tenon {

/// Empty if the tool was built without it.
std::string_view findWebFile(std::string_view name);

} // namespace tenon
