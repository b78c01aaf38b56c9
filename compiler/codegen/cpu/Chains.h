// A chain is a run of gathers in which each gives the index of the next, as in a walk down a tree.
#pragma once

#include "compiler/codegen/program/Program.h"
#include "compiler/target/Target.h"

namespace tenon {

/// Whether `nodes`, each after its operands, have a chain whose indices depend on a loop of `mask`.
bool hasChain(ArrayRef<const ScalarOp *> nodes, uint64_t mask = ~uint64_t(0));

/// How many chains run side by side: enough to hide the latency of a load, while each still has a
/// register.
inline unsigned getChainLanes(const Target &target) { return target.triple.isArch32Bit() ? 4 : 8; }

} // namespace tenon
