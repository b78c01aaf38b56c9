// What a test graph is called with. The module lists the dimensions of each run, as in
// `fuzz.runs = [{n = 3}, {n = 0}]`, and an input's elements follow from its name.
#pragma once

#include "compiler/reference/Evaluator.h"
#include "test/fuzz/graphs/Random.h"

namespace tenon::fuzz {

using Tensors = SmallVector<HostTensor>;

void setRuns(ModuleOp module, ArrayRef<DimValues> runs);
/// One run with no dimensions if the module lists none.
SmallVector<DimValues> getRuns(ModuleOp module);

int64_t valueOf(const Expr &expr, const DimValues &dims);
SmallVector<int64_t> valuesOf(ShapeRef exprs, const DimValues &dims);

/// Mostly small numbers, on which errors stay small; now and then extremes, NaN and infinities.
HostTensor makeRandomTensor(ElementType type, ArrayRef<int64_t> shape, Random &random);
Tensors makeInputs(FuncOp function, const DimValues &dims, uint64_t run);

} // namespace tenon::fuzz
