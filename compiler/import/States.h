// Turns pairs of an input and an output into state; see stateAttribute in dialect/Sizes.h.
#pragma once

#include "compiler/import/Import.h"

namespace tenon {

/// The position of an argument, and that of the result which is its next value.
using StatePair = std::pair<unsigned, unsigned>;

/// The pairs that the options name among a model's inputs and outputs.
llvm::Expected<SmallVector<StatePair>> matchStates(ArrayRef<std::string> inputs,
                                                   ArrayRef<std::string> outputs,
                                                   const ImportOptions &options);

bool isNamedAsState(StringRef input, const ImportOptions &options);
/// The names that the options give the next values of `inputs`.
std::vector<std::string> listNextValues(ArrayRef<std::string> inputs, const ImportOptions &options);

/// Marks the pairs in a finished function, and moves them behind its other arguments and results.
/// Each result takes its argument's shape but on the axes that grow, for which `options` must give
/// limits. States of f32 take the `stateType`.
llvm::Error declareStates(FuncOp function, ArrayRef<StatePair> pairs, const ImportOptions &options);

} // namespace tenon
