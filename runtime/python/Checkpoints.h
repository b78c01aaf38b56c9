// The training library's reader and writer of checkpoints, for tenon/_checkpoint.py.
#pragma once

#include "runtime/python/Errors.h"

namespace tenon::python {

/// Adds read_checkpoint, write_checkpoint and copy_dlpack.
void bindCheckpoints(nb::module_ &module);

} // namespace tenon::python
