// Arranges the pieces of a kernel into loop nests for a CPU: which loops exist, in what order, and
// which one runs across the lanes of vectors.
#pragma once

#include "compiler/codegen/cpu/Nest.h"
#include "compiler/codegen/program/Program.h"
#include "compiler/target/Target.h"

namespace tenon {

std::vector<Nest> scheduleLoops(Program &program, FuncOp kernel, const Target &target);

} // namespace tenon
