// What each of PyTorch's two exporters is known to lose.
#pragma once

#include "compiler/import/onnx/DataFlow.h"
#include "compiler/import/onnx/Untrainable.h"

namespace tenon::onnx {

/// torch.onnx.export(dynamo=True) notes on each node the call that it came from.
void auditDynamo(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings);
/// With dynamo=False there are only names to go by.
void auditTorchScript(const GraphProto &graph, const DataFlow &flow, ExportFindings &findings);

/// Whether a node's input is a batch norm's mean or variance. It then gets a copy of the weight
/// that training leaves alone, so that it does no harm if it has been merged with a parameter.
inline bool isStatisticInput(const NodeProto &node, size_t position) {
  return node.op_type() == "BatchNormalization" && position >= 3;
}

inline std::string describeMerge(StringRef lost, StringRef kept) {
  return (changedWeightPrefix + "merged \"" + lost + "\" with \"" + kept +
          "\", which had the same values")
      .str();
}

} // namespace tenon::onnx
