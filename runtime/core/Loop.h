// Runs a loop whose iterations are independent, such as one over the bands of a tensor.
#ifndef TENON_RUNTIME_CORE_LOOP_H
#define TENON_RUNTIME_CORE_LOOP_H

#include "tenon/abi.h"

namespace tenon::runtime {

/// See tenon_invocation.repeat.
tenon_status runLoop(tenon_context &context, tenon_invocation &invocation, const tenon_loop &loop);

} // namespace tenon::runtime

#endif
