// A sentence for each status.
#include "tenon/tenon.h"

const char *tenon_status_message(tenon_status status) {
  switch (status) {
  case TENON_OK:
    return "success";
  case TENON_INVALID_ARGUMENT:
    return "an argument is null, out of range or unknown";
  case TENON_TYPE_MISMATCH:
    return "a tensor's element type is not the model's";
  case TENON_SHAPE_MISMATCH:
    return "a tensor's shape does not fit the model";
  case TENON_OVERLAP:
    return "an output shares memory with another tensor or with itself";
  case TENON_INDEX_OUT_OF_RANGE:
    return "an index is out of range";
  case TENON_OUT_OF_MEMORY:
    return "out of memory";
  case TENON_UNSUPPORTED_CPU:
    return "the code needs instructions that this CPU lacks; compile with --cpu portable";
  case TENON_ABI_MISMATCH:
    return "the module was compiled for another version of the runtime; compile it again";
  case TENON_SYSTEM_ERROR:
    return "the operating system refused a request";
  case TENON_NO_GRADIENT:
    return "a gradient was not compiled, or was not recorded";
  case TENON_STALE:
    return "a variable or a recorded value has been used up, changed or forgotten";
  case TENON_BAD_CHECKPOINT:
    return "the file is not a checkpoint, or is damaged";
  case TENON_CHECKPOINT_MISMATCH:
    return "the checkpoint is of another model";
  case TENON_NO_WEIGHTS:
    return "the module's weights are in a file; open it with tenon_weights_open";
  case TENON_BAD_WEIGHTS:
    return "the file is not a weights file, or is damaged";
  case TENON_WEIGHTS_MISMATCH:
    return "the weights were not compiled with this module";
  case TENON_PENDING:
    return "the call is not done yet";
  case TENON_NO_DEVICE:
    return "no driver or device of the kind that the module needs was found; tenon_device_error() "
           "says more";
  case TENON_DEVICE_LOST:
    return "the device stopped working";
  case TENON_DEVICE_ERROR:
    return "the device refused the work, or it exceeds the device's limits";
  case TENON_STATE_FULL:
    return "a state would grow past its limit";
  case TENON_OPERATOR_FAILED:
    return "a C function that the program defines for an operator has failed";
  default:
    return "unknown status";
  }
}
