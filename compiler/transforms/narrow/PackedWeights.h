// Rewrites the users of block-quantized weights so that those stay packed. They build at the graph
// builder's position, and give the value that replaces the op, or null.
#pragma once

#include "compiler/transforms/narrow/BlockMatrix.h"

namespace tenon::narrow {

/// The one matrix that `op` multiplies all its rows by, as [columns, depth]; or null.
Value viewSharedMatrix(GraphBuilder &graph, MatMulOp op);
/// The indices of a gather of whole rows of a matrix, with one for each row; or null.
Value findRowIndices(GraphBuilder &graph, GatherOp op);

Value multiplyPacked(GraphBuilder &graph, Packer &packer, MatMulOp op);
/// For a backward pass: the transpose of such a weight is dequantized from the forward pass's
/// panels just before its product.
Value multiplyUnpacked(GraphBuilder &graph, Packer &packer, MatMulOp op);
/// A table is packed as a product with it would be, so the two are stored once.
Value gatherPacked(GraphBuilder &graph, Packer &packer, GatherOp op);

/// If `op` has weights to pack, puts a copy behind their codes and scales, so that simplifying does
/// not turn them into floats, and tells that it has.
bool shieldCodes(GraphBuilder &graph, Packer &packer, MatMulOp op);
/// Takes away those copies, and the ones that `multiplyUnpacked` makes for the same reason.
void unshieldCodes(FuncOp function);

} // namespace tenon::narrow
