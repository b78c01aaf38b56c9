// Evaluates a function before and after passes, and requires the same results.
#pragma once

#include "compiler/transforms/Passes.h"
#include "test/unit/TestGraph.h"

#include <random>

namespace tenon::test {

using PassFactory = std::unique_ptr<mlir::Pass> (*)();
/// The passes over graphs, as the compiler orders them.
ArrayRef<PassFactory> getGraphPasses();
void runPass(ModuleOp module, PassFactory create);

/// Small numbers of both signs. `withSpecials` mixes in zeros, infinities and NaN.
HostTensor makeRandomTensor(ElementType type, Axes shape, std::mt19937 &random,
                            bool withSpecials = false);

/// Checks after each pass, on several sizes and values. Where evaluation fails it must still fail.
void checkPassesKeepResults(ModuleOp module, bool withSpecials);

} // namespace tenon::test
