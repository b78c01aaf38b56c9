// The descriptors and code of the modules. They throw when the runtime breaks the contract.
#include "test/unit/tape/Modules.h"

#include <cmath>
#include <cstring>
#include <stdexcept>

namespace tenon::test {
namespace {

const float initialWeight[] = {0.5F, -1.5F};

/// Hands out a call's buffers in order.
struct Operands {
  void *const *buffer;
  float *next() { return static_cast<float *>(*buffer++); }
  float *nextSaved() {
    if (reinterpret_cast<uintptr_t>(*buffer) % TENON_WORKSPACE_ALIGNMENT)
      throw std::logic_error("the saved values are not aligned");
    return next();
  }
};

/// Writes the extents of `Matrices` tensors of [rows, 2], and then of the saved values if `Saves`.
template <int Matrices, bool Saves>
tenon_status measureForward(const int64_t *dims, int64_t *extents, int64_t *workspaceSize,
                            tenon_fault *) {
  for (int matrix = 0; matrix < Matrices; ++matrix) {
    *extents++ = dims[0];
    *extents++ = 2;
  }
  if (Saves)
    *extents = 8 * dims[0];
  *workspaceSize = 0;
  return TENON_OK;
}

/// The target's rows count as derived.
tenon_status measureLoss(const int64_t *dims, int64_t *extents, int64_t *workspaceSize,
                         tenon_fault *fault) {
  extents[3] = dims[0];
  return measureForward<1, true>(dims, extents, workspaceSize, fault);
}

template <bool ForInputs>
tenon_status measureBackward(const int64_t *dims, int64_t *extents, int64_t *workspaceSize,
                             tenon_fault *fault) {
  measureForward<ForInputs ? 2 : 0, false>(dims, extents, workspaceSize, fault);
  extents += ForInputs ? 4 : 0;
  extents[0] = 2;
  extents[1] = dims[0]; // Of the target or of the cotangent, whichever there is.
  extents[2] = 8 * dims[0];
  *workspaceSize = 100 * dims[0];
  return TENON_OK;
}

tenon_status runModel(tenon_invocation *call) {
  Operands operands = {call->buffers};
  float *x = operands.next(), *h = operands.next(), *y = operands.next();
  for (int64_t index = 0; index < 2 * call->dims[0]; ++index)
    y[index] = std::tanh(x[index] * initialWeight[index % 2] + h[index]);
  return TENON_OK;
}

template <bool HasLoss>
tenon_status runForward(tenon_invocation *call) {
  Operands operands = {call->buffers};
  float *x = operands.next(), *h = operands.next(), *target = HasLoss ? operands.next() : nullptr;
  float *w = operands.next(), *y = operands.next(), *loss = HasLoss ? operands.next() : nullptr;
  float *saved = operands.nextSaved();
  if (HasLoss)
    *loss = 0;
  for (int64_t index = 0; index < 2 * call->dims[0]; ++index) {
    saved[index] = y[index] = std::tanh(x[index] * w[index % 2] + h[index]);
    if (HasLoss)
      *loss += (y[index] - target[index]) * (y[index] - target[index]);
  }
  return TENON_OK;
}

template <bool ForInputs, bool HasLoss>
tenon_status runBackward(tenon_invocation *call) {
  Operands operands = {call->buffers};
  float *x = operands.next();
  operands.next();
  float *target = HasLoss ? operands.next() : nullptr, *w = operands.next();
  float *cotangent = operands.next(), *y = operands.nextSaved();
  float *forX = ForInputs ? operands.next() : nullptr,
        *forH = ForInputs ? operands.next() : nullptr;
  float *forW = operands.next();
  if (call->dims[0])
    memset(call->workspace, 1, 100 * call->dims[0]);
  forW[0] = forW[1] = 0;
  for (int64_t index = 0; index < 2 * call->dims[0]; ++index) {
    float forY = HasLoss ? *cotangent * 2 * (y[index] - target[index]) : cotangent[index];
    if (forY == 666) {
      *call->fault = {"element {0} is unlucky", {index}};
      return TENON_INDEX_OUT_OF_RANGE;
    }
    float inner = forY * (1 - y[index] * y[index]);
    forW[index % 2] += inner * x[index];
    if (ForInputs) {
      forX[index] = inner * w[index % 2];
      forH[index] = inner;
    }
  }
  return TENON_OK;
}

const int64_t rowsByTwo[] = {-1, 2};
tenon_tensor_info matrix(const char *name) {
  return {name, TENON_F32, 2, rowsByTwo, "f32[rows, 2]"};
}
const tenon_tensor_info x = matrix("x"), h = matrix("h"), y = matrix("y"),
                        target = matrix("target");
const tenon_tensor_info w = {"w", TENON_F32, 1, rowsByTwo + 1, "f32[2]"};
const tenon_tensor_info loss = {"loss", TENON_F32, 0, nullptr, "f32[]"};
const tenon_tensor_info saved = {"saved", TENON_U8, 1, rowsByTwo, "u8[8*rows]"};

const tenon_tensor_info modelTensors[] = {x, h, y};
const tenon_tensor_info forwardTensors[] = {x, h, w, y, saved};
const tenon_tensor_info cellBackwardTensors[] = {x, h, w, y, saved, x, h, w};
const tenon_tensor_info weightsBackwardTensors[] = {x, h, w, y, saved, w};
const tenon_tensor_info lossForwardTensors[] = {x, h, target, w, y, loss, saved};
const tenon_tensor_info lossBackwardTensors[] = {x, h, target, w, loss, saved, w};

const char *const dimNames[] = {"rows"};
constexpr int32_t derived = TENON_DERIVED_EXTENT;
const int32_t inputDims[] = {0, -1, 0, -1, -1, derived, -1, derived};
const int32_t lossInputDims[] = {0, -1, 0, -1, derived, -1, -1, derived};

const tenon_function model = {
    2, 1, 1, modelTensors, dimNames, inputDims, nullptr, measureForward<1, false>, runModel};
const tenon_function forward = {3,
                                2,
                                1,
                                forwardTensors,
                                dimNames,
                                inputDims,
                                nullptr,
                                measureForward<1, true>,
                                runForward<false>};
const tenon_function cellFunctions[] = {model,
                                        forward,
                                        {5, 3, 1, cellBackwardTensors, dimNames, inputDims, nullptr,
                                         measureBackward<true>, runBackward<true, false>}};
const tenon_function weightsFunctions[] = {model,
                                           forward,
                                           {5, 1, 1, weightsBackwardTensors, dimNames, inputDims,
                                            nullptr, measureBackward<false>,
                                            runBackward<false, false>}};
const tenon_function lossFunctions[] = {
    model,
    {4, 3, 1, lossForwardTensors, dimNames, lossInputDims, nullptr, measureLoss, runForward<true>},
    {6, 1, 1, lossBackwardTensors, dimNames, lossInputDims, nullptr, measureBackward<false>,
     runBackward<false, true>}};

const int64_t parameters[] = {0};
const int32_t positions[] = {0, 1, 2, 3};
const tenon_gradient cellGradient = {1, 0, parameters, positions, positions};
const tenon_gradient weightsGradient = {1, 0, parameters, positions + 2, positions};
const tenon_gradient lossGradient = {1, 1, parameters, positions + 3, positions + 1};
const tenon_variant baseline = {"baseline", {}};

tenon_module describe(const char *name, const tenon_function *functions,
                      const tenon_gradient *gradient) {
  return {TENON_ABI_VERSION,
          gradient ? 3 : 1,
          1,
          0,
          name,
          functions,
          &baseline,
          nullptr,
          gradient,
          initialWeight,
          nullptr,
          sizeof(initialWeight)};
}

} // namespace

const tenon_module cellModule = describe("cell", cellFunctions, &cellGradient);
const tenon_module weightsModule = describe("weights", weightsFunctions, &weightsGradient);
const tenon_module lossModule = describe("loss", lossFunctions, &lossGradient);
const tenon_module frozenModule = describe("frozen", &model, nullptr);

} // namespace tenon::test
