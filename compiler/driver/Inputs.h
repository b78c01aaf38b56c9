// Matches tensor files to a model's inputs, and makes up the inputs that have no file.
#pragma once

#include "compiler/driver/Runner.h"
#include "compiler/driver/TensorFile.h"

#include <map>

namespace tenon {

/// Files by the name of their input.
using GivenInputs = std::map<std::string, TensorFile>;

/// Reads the values of --input, each "FILE" or "name=FILE". Unnamed files go, in order, to those of
/// `names` that have no named one.
llvm::Expected<GivenInputs> readInputs(ArrayRef<std::string> arguments,
                                       ArrayRef<std::string> names);

/// A tensor for each port, after checking that every port has one of its type and shape. A state
/// that has none is as in a new context.
llvm::Expected<Tensors> getAllInputs(ArrayRef<Port> ports, const GivenInputs &given);

/// Like `getAllInputs`, but ports without a file get seeded random values. Since only the model
/// knows which extents and indices are valid, this offers `attempt` several sets in turn, and gives
/// the first that it accepts.
llvm::Expected<Tensors> makeUpInputs(ArrayRef<Port> ports, const GivenInputs &given,
                                     llvm::function_ref<llvm::Error(const Tensors &)> attempt);

/// Seeded random values of the same type and shape.
HostTensor makeUpLike(const HostTensor &tensor, uint64_t seed);

/// "x: f32[2, 3], mask: bool[2]"
std::string describeInputs(ArrayRef<Port> ports, ArrayRef<HostTensor> inputs);

} // namespace tenon
