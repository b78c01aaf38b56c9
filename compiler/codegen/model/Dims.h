// The dimensions that the caller of one function of a model gives.
#pragma once

#include "compiler/codegen/model/Interface.h"

namespace tenon {

/// The model's, and then those that only `signature` has: of its states, and in a backward pass one
/// for each extent of its cotangents that depends on data.
std::vector<std::string> listDims(const Interface &interface, const Signature &signature);

} // namespace tenon
