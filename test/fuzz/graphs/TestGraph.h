// The text of a test graph: a module whose inputs are x1, x2, ... and whose dimensions are d0, d1,
// ...
//
// States are only marked in it, so that it stays a plain function, to edit or to differentiate. A
// result's `fuzz.next_of` names the input whose next value it is, and the module's `fuzz.limits`
// has the dimensions that grow.
#pragma once

#include "compiler/dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace tenon::fuzz {

constexpr llvm::StringLiteral nextOfAttribute = "fuzz.next_of", growthAttribute = "fuzz.limits";

struct GraphContext : mlir::MLIRContext {
  GraphContext() : MLIRContext(Threading::DISABLED) { loadDialect<TenonDialect>(); }
};

/// Whether an input can have this extent: a number or a dimension, but not a size.
bool isPlain(const Expr &extent);

Value addInput(FuncOp function, TensorType type);
/// Null if it has none.
mlir::StringAttr getInputName(FuncOp function, unsigned position);

/// Replaces the function's outputs, and their marks.
void setOutputs(FuncOp function, ValueRange outputs);

/// First removes what is unused, and names the outputs.
std::string tidyAndPrint(ModuleOp module);

/// With `hasStates`, the marked pairs become states, as they would by --state.
llvm::Expected<mlir::OwningOpRef<ModuleOp>> loadGraph(StringRef text, mlir::MLIRContext &context,
                                                      bool hasStates);

} // namespace tenon::fuzz
