// Chooses which of a module's CPU variants to run.
#ifndef TENON_RUNTIME_CORE_CPU_H
#define TENON_RUNTIME_CORE_CPU_H

#include "tenon/abi.h"

namespace tenon::runtime {

/// Whether this CPU has all that `variant` needs.
bool canRun(const tenon_variant &variant);

/// Finds the variant called `name`, or if that is null the first that this CPU can run.
tenon_status chooseVariant(const tenon_module &module, const char *name, int32_t &variant);

} // namespace tenon::runtime

#endif
