// The inputs that functions are tried on.
#pragma once

#include "test/unit/scalar/Oracle.h"

namespace tenon::test {

/// Every combination of the type's special values, and `count` cases spread over its whole range.
std::vector<Case> getCases(const Signature &signature, size_t count);

} // namespace tenon::test
