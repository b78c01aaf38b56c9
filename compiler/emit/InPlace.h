// Decides which states a call may overwrite where they are.
#pragma once

#include "compiler/emit/Model.h"

namespace tenon {

/// Whether the scheduled model gives the same results if the next value of state `number` has the
/// memory of its current one, and leaves that whole whenever it fails.
bool canUpdateInPlace(const Model &model, unsigned number);

} // namespace tenon
