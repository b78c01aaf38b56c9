// Finds the inputs and weights that --grad names, and turns those weights into parameters.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon::autodiff {

struct Target {
  std::string name;
  /// An argument, or the constants that hold a weight: a region may have its own copy.
  SmallVector<Value, 1> values;
  /// As opposed to matched by a glob.
  bool isNamed = false;
};

/// In the order of `patterns`, each once. A glob gives inputs and then weights, in the model's
/// order, and passes over integers and statistics.
llvm::Expected<std::vector<Target>> findTargets(FuncOp function, ArrayRef<std::string> patterns);

/// Refuses `patterns` if they select what the module lists as `tenon.untrainable`, or would have
/// selected a parameter that is listed there and that `function` no longer has.
llvm::Error refuseUntrainable(ModuleOp module, FuncOp function, ArrayRef<std::string> patterns);

/// Makes each weight among `targets` a further argument, and fills in the gradient's `parameters`
/// and `targets`.
void liftWeights(FuncOp function, ArrayRef<Target> targets, Gradient &gradient);

/// Refuses a target that reaches none of `sources`, and is on its way to `ends` made an integer or
/// a bool.
llvm::Error checkReaches(FuncOp function, StringRef name, Value target, ValueRange sources,
                         ValueRange ends);

/// Refuses a named target that reaches the results `sources` only by way of integers or bools.
llvm::Error checkReachesSources(FuncOp function, ArrayRef<Target> targets,
                                const Gradient &gradient);

} // namespace tenon::autodiff
