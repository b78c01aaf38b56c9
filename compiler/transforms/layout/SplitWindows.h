// The rewrites of the pass that takes windows apart, where their parts are less work.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The result of `pool` as a chain of pools over smaller windows, or null if that gains nothing.
Value separatePool(GraphBuilder &graph, PoolOp pool);

/// The result of a `pool` between channels-first tensors, computed in that layout. Null if it has
/// other neighbours or short rows.
Value poolPlanes(GraphBuilder &graph, PoolOp pool);
/// The result of a shallow `conv` between such tensors, as its weights times a matrix of patches.
/// Null if that gains nothing.
Value multiplyPlanes(GraphBuilder &graph, ConvOp conv);

/// Whether products of `value` and zeros are known to be zeros.
bool isFiniteWeight(Value value);

/// The result of `conv` without the taps that read only padding, or null if it has none.
Value dropPaddedTaps(GraphBuilder &graph, ConvOp conv);
/// The result of a dilated `conv` as a product for each tap, over just the positions at which that
/// reads no padding. Null if that gains nothing.
Value multiplyTapsApart(GraphBuilder &graph, ConvOp conv);

} // namespace tenon
