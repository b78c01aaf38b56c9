// Finds the causal or sliding window that a mask spells out.
#pragma once

#include "compiler/dialect/Attention.h"

namespace tenon::simplify {

/// Replaces the changes that only hide keys by their distance from the query with `first` and
/// `last`.
void recoverWindow(Attention &attention);

} // namespace tenon::simplify
