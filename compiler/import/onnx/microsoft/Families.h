// The families of ONNX Runtime's own domain, and what their importers share.
#pragma once

#include "compiler/import/decompose/Quantized.h"
#include "compiler/import/onnx/families/Shared.h"

namespace tenon::onnx::microsoft {

extern const Family attentionFamily, blockFamily, branchFamily, expertFamily, fusedFamily,
    groupedAttentionFamily, normalizationFamily, positionFamily, quantizedFamily, recurrentFamily,
    tensorFamily;

/// Three inputs as one tensor. A scale or zero point that is a vector lies along `axis`, and the
/// zero point may be left out.
QuantizedTensor getQuantized(GraphBuilder &graph, Node &node, size_t codes, size_t scale,
                             size_t zeroPoint, int64_t axis = -1);

/// `x` plus input `index`, if the node has that. It may not enlarge `x`.
inline Value addInput(GraphBuilder &graph, Node &node, Value x, size_t index) {
  return node.hasInput(index) ? graph.add(x, graph.broadcast(node.input(index), shapeOf(x))) : x;
}

/// The "scale" of an attention operator, where 0 asks for the default.
inline std::optional<double> getScoreScale(Node &node) {
  double scale = node.getFloat("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Refuses each of these attributes unless it is 0.
void refuseGpuAttributes(GraphBuilder &graph, Node &node, ArrayRef<StringRef> names);
/// Refuses each of these inputs.
void refuseGpuInputs(GraphBuilder &graph, Node &node, ArrayRef<size_t> indices);

} // namespace tenon::onnx::microsoft
