// Runs a kernel on the caller or across an executor's threads, according to its cost.
#ifndef TENON_RUNTIME_CORE_LAUNCH_H
#define TENON_RUNTIME_CORE_LAUNCH_H

#include "tenon/abi.h"

namespace tenon::runtime {

/// `cost` estimates one thread's cycles.
void launch(const tenon_executor &executor, tenon_kernel kernel, void *frame, int64_t cost);

} // namespace tenon::runtime

#endif
