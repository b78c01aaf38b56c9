// The families of ONNX Runtime's own domain, com.microsoft, in the order of the manual.
#include "compiler/import/onnx/microsoft/Families.h"

namespace tenon::onnx {

ArrayRef<const Family *> getMicrosoftFamilies() {
  static const Family *const families[] = {
      &microsoft::fusedFamily,     &microsoft::normalizationFamily,
      &microsoft::attentionFamily, &microsoft::groupedAttentionFamily,
      &microsoft::positionFamily,  &microsoft::recurrentFamily,
      &microsoft::branchFamily,    &microsoft::expertFamily,
      &microsoft::quantizedFamily, &microsoft::blockFamily,
      &microsoft::tensorFamily};
  return families;
}

static constexpr const char *cure = "is for ONNX Runtime's GPU kernels; export the model for a CPU";

void microsoft::refuseGpuAttributes(GraphBuilder &graph, Node &node, ArrayRef<StringRef> names) {
  for (StringRef name : names)
    if (node.getFlag(name))
      graph.fail("the attribute \"{0}\" {1}", name, cure);
}

void microsoft::refuseGpuInputs(GraphBuilder &graph, Node &node, ArrayRef<size_t> indices) {
  for (size_t index : indices)
    if (node.hasInput(index))
      graph.fail("input {0} {1}", index, cure);
}

} // namespace tenon::onnx
