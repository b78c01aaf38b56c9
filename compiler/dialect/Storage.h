// Where the elements of a value lie in a buffer of its own; see #tenon.storage.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon {

Shape getStorageStrides(Value value);
/// The type of a buffer that has room for `value`.
TensorType getBufferType(Value value);

} // namespace tenon
