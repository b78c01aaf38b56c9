// What ONNX's convolutions and pools share: their attributes, and the layout [N, C, spatial...].
#pragma once

#include "compiler/import/decompose/Windows.h"
#include "compiler/import/onnx/Node.h"

namespace tenon::onnx {

inline Value toChannelsLast(GraphBuilder &graph, Value x) { return graph.moveAxis(x, 1, -1); }
inline Value toChannelsFirst(GraphBuilder &graph, Value x) { return graph.moveAxis(x, -1, 1); }

enum class AutoPad : uint8_t { Explicit, Valid, SameUpper, SameLower };
AutoPad readAutoPad(Node &node);

/// The window that the attributes give, but for auto_pad and ceil_mode; nothing after an error.
/// `sizes` is the default for kernel_shape.
std::optional<Window> readExplicitWindow(GraphBuilder &graph, Node &node, int64_t spatialRank,
                                         Axes sizes);
/// The whole window over a channels-last input.
std::optional<Window> readWindow(GraphBuilder &graph, Node &node, Value input, Axes sizes = {});
/// The spatial extents of a filter, which must be constant and agree with kernel_shape.
SmallVector<int64_t> readFilterSizes(GraphBuilder &graph, Node &node, Value filter);

/// The convolution that the attributes describe, of operands in ONNX's layouts; but the result is
/// channels last.
Value convolveAsNode(GraphBuilder &graph, Node &node, Value input, Value filter);

} // namespace tenon::onnx
