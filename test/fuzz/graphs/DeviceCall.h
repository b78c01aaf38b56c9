// Calls code that was compiled for a GPU, through its runtime.
#pragma once

#include "test/fuzz/graphs/GuardedCall.h"

namespace tenon::fuzz {

/// Inputs and outputs are in the device's memory, between bytes that must not change.
CallResult callOnDevice(tenon_context *context, const tenon_module &module, int32_t function,
                        ArrayRef<HostTensor> inputs, char poison);

} // namespace tenon::fuzz
