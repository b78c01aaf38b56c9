// The calls that a compiled graph gets, and what the reference evaluator says that they give.
#pragma once

#include "compiler/autodiff/Differentiate.h"
#include "test/fuzz/graphs/ErrorBounds.h"

#include "tenon/abi.h"

namespace tenon::fuzz {

struct ExpectedCall {
  int32_t function;
  DimValues dims;
  /// States come last in both. Saved values are opaque, so neither has them: backward gets those
  /// that forward has just given.
  Tensors inputs;
  Prediction outputs;
  /// If the dimensions break requirements of the graph, the status for each.
  SmallVector<tenon_status> refusals;
};

/// One call of @main for each run. With gradient targets, @forward and @backward follow each, and
/// are added to `module`; the inputs of the first run are then generic, as Slopes.h needs them.
llvm::Expected<std::vector<ExpectedCall>>
listExpectedCalls(ModuleOp module, const GradientOptions &gradient, Liberties liberties);

/// The inputs that have a gradient, and the weights if those do.
std::vector<std::string> findGradientTargets(ModuleOp module);

} // namespace tenon::fuzz
