// The numbers of the JSON form, read and written without loss.
#pragma once

#include "compiler/dialect/HostTensor.h"
#include "compiler/import/graph/Json.h"

namespace tenon::graph {

/// Stores `value` as element `position` of a tensor of a real type. False if the type has no such
/// value; floats are rounded, but not to infinity.
bool readScalar(Json value, HostTensor &tensor, int64_t position);

/// The shortest text that reads back as element `position` of a tensor of a real type.
std::string formatScalar(const HostTensor &tensor, int64_t position);

} // namespace tenon::graph
