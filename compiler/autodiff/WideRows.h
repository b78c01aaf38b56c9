// Takes a language model's head and its loss in bands of rows, so that the logits are never whole.
#pragma once

#include "compiler/dialect/Ops.h"

namespace tenon::autodiff {

/// Finds each product whose long rows are only ever reduced to a few numbers each, and computes it
/// in bands if it would take up much of `allowance`. `targets` will get gradients. Tells whether
/// there was any.
bool splitWideRows(FuncOp function, ValueRange targets, int64_t allowance);

} // namespace tenon::autodiff
