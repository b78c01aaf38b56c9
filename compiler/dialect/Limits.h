// How much a model may ask of the compiler, so that a few bytes of a file cannot take all of its
// memory. docs/limits.md lists these, along with what `checkType` allows of one tensor.
#pragma once

#include <cstdint>

namespace tenon {

/// Of a model's inputs and outputs, as the runtime has room for.
constexpr int64_t maxInterfaceRank = 8;

/// Of subgraphs and calls of functions within each other. Passes recurse into them.
constexpr int64_t maxNesting = 64;

/// With every call inlined and every loop unrolled that has to be. Functions that call each other
/// can describe an exponential number.
constexpr int64_t maxNodeCount = 1'000'000;

/// Of the ops and names that the nodes become. One node can become a hundred thousand ops.
constexpr int64_t maxGraphBytes = int64_t(512) << 20;

/// An import ends after this many faults.
constexpr int64_t maxFaultCount = 1000;

/// Of what is read from `storedBytes` of a file, which may be packed, sparse or used many times.
constexpr int64_t getMaxUnpackedBytes(int64_t storedBytes) {
  return 16 * storedBytes + (int64_t(256) << 20);
}

/// Of all the steps by which a value is worked out from `storedElements` of constants.
constexpr int64_t getMaxEvaluatedElements(int64_t storedElements) {
  return 16 * storedElements + (1 << 24);
}

/// Of all constants while they are folded, if they had `storedElements`. Calls compute the rest.
constexpr int64_t getMaxFoldedElements(int64_t storedElements) {
  return 2 * storedElements + (1 << 24);
}

} // namespace tenon
