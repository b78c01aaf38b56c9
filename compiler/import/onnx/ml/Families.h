// The families of the domain ai.onnx.ml.
#pragma once

#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {

/// The domain counts its opsets on its own.
constexpr Interval mlSince(int64_t opset) { return {opset, 5}; }

extern const Family treeFamily, linearFamily, supportVectorFamily, preprocessingFamily,
    encoderFamily;

} // namespace tenon::onnx
