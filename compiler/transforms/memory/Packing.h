// Finds offsets at which buffers that are live together do not overlap, in as few bytes as it can.
#pragma once

#include "compiler/transforms/memory/Arena.h"

namespace tenon {

/// An offset for each of the arena's buffers.
std::vector<int64_t> packBuffers(const Arena &arena);

} // namespace tenon
