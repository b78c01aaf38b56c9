// A sentence for each status, or where there are no messages its name.
#include "runtime/core/Firmware.h"
#include "tenon/tenon.h"

#define TENON_DESCRIBE(status, sentence)                                                           \
  case status:                                                                                     \
    return tenon::runtime::hasMessages ? (sentence) : #status

const char *tenon_status_message(tenon_status status) {
  switch (status) {
    TENON_DESCRIBE(TENON_OK, "success");
    TENON_DESCRIBE(TENON_INVALID_ARGUMENT, "an argument is null, out of range or unknown");
    TENON_DESCRIBE(TENON_TYPE_MISMATCH, "a tensor's element type is not the model's");
    TENON_DESCRIBE(TENON_SHAPE_MISMATCH, "a tensor's shape does not fit the model");
    TENON_DESCRIBE(TENON_OVERLAP, "an output shares memory with another tensor or with itself");
    TENON_DESCRIBE(TENON_INDEX_OUT_OF_RANGE, "an index is out of range");
    TENON_DESCRIBE(TENON_OUT_OF_MEMORY, "out of memory");
    TENON_DESCRIBE(TENON_UNSUPPORTED_CPU,
                   "the code needs instructions that this CPU lacks; compile with --cpu portable");
    TENON_DESCRIBE(TENON_ABI_MISMATCH,
                   "the module was compiled for another version of the runtime; compile it again");
    TENON_DESCRIBE(TENON_SYSTEM_ERROR, "the operating system refused a request");
    TENON_DESCRIBE(TENON_NO_GRADIENT, "a gradient was not compiled, or was not recorded");
    TENON_DESCRIBE(TENON_STALE,
                   "a variable or a recorded value has been used up, changed or forgotten");
    TENON_DESCRIBE(TENON_BAD_CHECKPOINT, "the file is not a checkpoint, or is damaged");
    TENON_DESCRIBE(TENON_CHECKPOINT_MISMATCH, "the checkpoint is of another model");
    TENON_DESCRIBE(TENON_NO_WEIGHTS,
                   "the module's weights are in a file; open it with tenon_weights_open");
    TENON_DESCRIBE(TENON_BAD_WEIGHTS, "the file is not a weights file, or is damaged");
    TENON_DESCRIBE(TENON_WEIGHTS_MISMATCH, "the weights were not compiled with this module");
    TENON_DESCRIBE(TENON_PENDING, "the call is not done yet");
    TENON_DESCRIBE(
        TENON_NO_DEVICE,
        "no driver or device of the kind that the module needs was found; tenon_device_error() "
        "says more");
    TENON_DESCRIBE(TENON_DEVICE_LOST, "the device stopped working");
    TENON_DESCRIBE(TENON_DEVICE_ERROR,
                   "the device refused the work, or it exceeds the device's limits");
    TENON_DESCRIBE(TENON_STATE_FULL, "a state would grow past its limit");
    TENON_DESCRIBE(TENON_OPERATOR_FAILED,
                   "a C function that the program defines for an operator has failed");
  default:
    return "unknown status";
  }
}
