// Matches tensor files to a model's inputs.
#pragma once

#include "compiler/harness/Runner.h"
#include "compiler/harness/TensorFile.h"

#include <map>

namespace tenon {

/// Files by the name of their input.
using GivenInputs = std::map<std::string, TensorFile>;

/// Reads the values of --input, each "FILE" or "name=FILE". Unnamed files go, in order, to those of
/// `names` that have no named one.
llvm::Expected<GivenInputs> readInputs(ArrayRef<std::string> arguments,
                                       ArrayRef<std::string> names);

using DimBindings = std::map<std::string, int64_t>;

/// Checks the type and shape of each given file, and gives the dimensions that they decide.
llvm::Expected<DimBindings> checkInputs(ArrayRef<Port> ports, const GivenInputs &given);
/// A dimension that `dims` lacks counts as 0.
int64_t resolveExtent(const Expr &extent, const DimBindings &dims);

/// A tensor for each port, after checking that every port has one of its type and shape. A state
/// that has none is as in a new context.
llvm::Expected<Tensors> getAllInputs(ArrayRef<Port> ports, const GivenInputs &given);

/// "x: f32[2, 3], mask: bool[2]"
std::string describeInputs(ArrayRef<Port> ports, ArrayRef<HostTensor> inputs);

} // namespace tenon
