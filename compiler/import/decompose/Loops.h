// Conveniences for building the bodies of tenon.loop.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon {

using LoopBody = llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)>;

/// GraphBuilder::loop, except that a single iteration is built in line, where it can fuse.
SmallVector<Value> iterate(GraphBuilder &graph, const Expr &count, ValueRange initial,
                           LoopBody body);

/// `input` at one position of an axis, which goes.
Value pick(GraphBuilder &graph, Value input, int64_t axis, const Expr &position);

/// Whether `expr` has the counter of a loop that is being built.
bool dependsOnIteration(GraphBuilder &graph, const Expr &expr);

} // namespace tenon
