// Finds where in a model compiled code and the reference evaluator part ways.
#pragma once

#include "compiler/tools/Session.h"

namespace tenon {

/// Compiles the model again with the value of every node as an output, and describes the first one
/// that differs from the evaluator's. Those outputs break up fusion, so there may be none.
llvm::Expected<std::optional<std::string>> findDeparture(const Options &options, InputReader read,
                                                         ArrayRef<HostTensor> inputs);

} // namespace tenon
