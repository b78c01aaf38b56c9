// Makes up the inputs that have no file, the same on every run.
#pragma once

#include "compiler/harness/Inputs.h"

namespace tenon {

/// Like `getAllInputs`, but ports without a file get seeded random values. Since only the model
/// knows which extents and indices are valid, this offers `attempt` several sets in turn, and gives
/// the first that it accepts. Unless a file says otherwise, all have the dimensions `fixed`, and
/// the first few have those `preferred`.
llvm::Expected<Tensors> makeUpInputs(ArrayRef<Port> ports, const GivenInputs &given,
                                     const DimBindings &fixed, const DimBindings &preferred,
                                     llvm::function_ref<llvm::Error(const Tensors &)> attempt);

/// Seeded random values of the same type and shape.
HostTensor makeUpLike(const HostTensor &tensor, uint64_t seed);

} // namespace tenon
