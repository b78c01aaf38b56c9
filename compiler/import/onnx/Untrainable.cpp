// Tells which exporter wrote a file, and puts what its audit finds on the module.
#include "compiler/import/onnx/ExportAudits.h"

namespace tenon::onnx {

ExportFindings ExportFindings::of(const ModelProto &proto, const Scope &scope) {
  const GraphProto &graph = proto.graph();
  bool isDynamo = llvm::any_of(graph.metadata_props(), [](const StringStringEntryProto &entry) {
    return StringRef(entry.key()).starts_with("pkg.torch.");
  });
  // Tools that optimize or quantize a file put in their own name, and keep those of the weights.
  bool isTorchScript = proto.producer_name() == "pytorch" ||
                       llvm::any_of(graph.initializer(), [](const TensorProto &tensor) {
                         return StringRef(tensor.name()).starts_with("onnx::");
                       });
  ExportFindings findings;
  if (isDynamo || isTorchScript)
    (isDynamo ? auditDynamo : auditTorchScript)(graph, DataFlow(graph, scope), findings);
  return findings;
}

void ExportFindings::blame(StringRef name, const Twine &cause) {
  if (!name.empty())
    causes.try_emplace(name.str(), cause.str());
}

void ExportFindings::blameParameter(StringRef name, const Twine &cause) {
  parameters.insert(name);
  blame(name, cause);
}

void ExportFindings::annotate(ModuleOp module) const {
  if (causes.empty() && notLearnt.empty() && stateDict.empty())
    return;
  llvm::StringSet<> present;
  module.walk([&](ConstantOp constant) {
    if (std::optional<StringRef> name = constant.getWeight()) {
      present.insert(*name);
      constant.setStatistic(constant.getStatistic() || notLearnt.contains(*name));
    }
  });
  FuncOp function = findFunction(module);
  for (unsigned position : llvm::seq(function.getNumArguments()))
    present.insert(getArgumentName(function, position));

  mlir::Builder builder(module.getContext());
  SmallVector<mlir::NamedAttribute> entries;
  for (const auto &[name, cause] : causes)
    if (present.contains(name) || parameters.contains(name))
      entries.emplace_back(name, builder.getStringAttr(cause));
  if (!entries.empty())
    module->setAttr(untrainableAttribute, builder.getDictionaryAttr(entries));
  entries.clear();
  for (StringRef name : llvm::DenseSet<StringRef>(llvm::from_range, stateDict))
    entries.emplace_back(name, builder.getStringAttr(name));
  if (!entries.empty())
    module->setAttr(tiesAttribute, builder.getDictionaryAttr(entries));
}

} // namespace tenon::onnx
