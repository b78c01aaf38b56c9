// Decides which inputs and states a call may overwrite where they are.
#pragma once

#include "compiler/codegen/model/Model.h"

namespace tenon {

/// The table of tenon_function.in_place, for a model that was elementwise as imported.
std::vector<uint8_t> findInPlaceRules(const Model &model);

/// Whether the scheduled model gives the same results if the next value of state `number` has the
/// memory of its current one, and leaves that whole whenever it fails.
bool canUpdateInPlace(const Model &model, unsigned number);

/// Whether `launch` appends to a state anywhere but past the end of what that holds.
bool mayRestartState(const Model &model, LaunchOp launch);

} // namespace tenon
