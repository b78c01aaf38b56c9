// The cost model of loop nests.
#pragma once

#include "compiler/codegen/cpu/Nest.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/target/Target.h"

namespace tenon {

/// Roughly the instructions that a nest without inner nests runs.
double estimateCost(const Nest &nest, const Target &target, Estimator estimate);

/// How many elements fill a register, for the widest type that varies with loop `id`.
unsigned getNaturalLanes(ArrayRef<const ScalarOp *> nodes, unsigned id, const Target &target);

/// How many vectors a step takes: several hide latency, and the overhead of short bodies.
unsigned chooseUnroll(const Nest &nest);

} // namespace tenon
