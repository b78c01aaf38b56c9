// Modules with gradients, written by hand, so that the tape is tested apart from the compiler.
#ifndef TENON_TEST_UNIT_TAPE_MODULES_H
#define TENON_TEST_UNIT_TAPE_MODULES_H

#include "tenon/abi.h"

namespace tenon::test {

// Each computes y = tanh(x * w + h), where x, h and y are f32[rows, 2] and the weight w starts as
// [0.5, -1.5]. Backward needs 100 bytes of workspace a row, and faults on a cotangent of 666.

/// Has gradients for x, h and w.
extern const tenon_module cellModule;
/// Has a gradient for w alone.
extern const tenon_module weightsModule;
/// The same, with the loss sum((y - target)^2).
extern const tenon_module lossModule;
/// Has no gradients.
extern const tenon_module frozenModule;

} // namespace tenon::test

#endif
