// Checks derived gradients against finite differences, which know nothing of how they were derived.
#pragma once

#include "test/fuzz/graphs/ExpectedCalls.h"

namespace tenon::fuzz {

/// Gives the floats values that lie at no kink or tie, except by a rare chance.
void makeGeneric(Tensors &inputs);

/// Tells whether there was a verdict. There is none unless the bounds show the graph to be well
/// conditioned at these inputs, which must be generic.
llvm::Expected<bool> checkSlopes(ModuleOp module, const GradientOptions &options,
                                 const ExpectedCall &forward, const ExpectedCall &backward);

} // namespace tenon::fuzz
