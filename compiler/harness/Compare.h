// Measures how far a result is from the expected one.
#pragma once

#include "compiler/dialect/HostTensor.h"

#include <string>

namespace tenon {

struct Comparison {
  bool matches;
  /// The size and place of the worst error, or what else differs.
  std::string summary;
};

/// Integers and bools must be equal, and NaN and infinities in the same places. Other numbers have
/// a tolerance that depends on their type; docs/cli.md has the table. With `usesBf16`, all have
/// that of bf16.
Comparison compareTensors(const HostTensor &actual, const HostTensor &expected,
                          bool usesBf16 = false);

/// "f32[2, 3]"
std::string describeType(const HostTensor &tensor);

} // namespace tenon
