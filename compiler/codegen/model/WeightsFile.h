// Weights in a file of their own, whose format docs/weights.md describes.
#pragma once

#include "compiler/codegen/model/Model.h"

namespace tenon {

/// The file's tenon_weights_header, which the object holds too. This reads all the weights.
std::array<uint64_t, 8> describeWeights(const Weights &weights);

/// For a model that has a `weightsHeader`.
void writeWeightsFile(const Model &model, llvm::raw_ostream &stream);

/// Refuses weights that a linker could not fit into a program.
llvm::Error checkEmbeddable(const Weights &weights);

} // namespace tenon
