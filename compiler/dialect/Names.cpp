// The names that a model gave its inputs, outputs and nodes, as the IR keeps them.
#include "compiler/dialect/Ops.h"

namespace tenon {

std::string getArgumentName(FuncOp function, unsigned position) {
  auto name = function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute);
  return name ? name.str() : "input_" + std::to_string(position);
}

std::string getResultName(FuncOp function, unsigned position) {
  auto name = function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute);
  return name ? name.str() : "output_" + std::to_string(position);
}

Location getNodeLocation(mlir::MLIRContext *context, StringRef name, StringRef kind) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, name),
                            mlir::NameLoc::get(mlir::StringAttr::get(context, kind)));
}

StringRef getNodeName(Location location) {
  auto node = location->findInstanceOf<mlir::NameLoc>();
  return node ? node.getName().getValue() : "";
}

StringRef getNodeKind(Location location) {
  auto node = location->findInstanceOf<mlir::NameLoc>();
  auto kind = node ? dyn_cast<mlir::NameLoc>(node.getChildLoc()) : nullptr;
  return kind ? kind.getName().getValue() : "";
}

/// Any of these may be at fault. The runtime's messages have room for only a few names.
static std::string describeAnyOf(mlir::ArrayAttr locations) {
  constexpr size_t mostNames = 3;
  SmallVector<std::string> nodes;
  for (mlir::Attribute location : locations.getValue().take_front(mostNames))
    nodes.push_back(describeNode(cast<mlir::LocationAttr>(location)));
  if (locations.size() > mostNames)
    nodes.emplace_back("another");
  llvm::erase(nodes, "");
  return llvm::join(nodes, " or ");
}

std::string describeNode(Location location) {
  if (auto several = dyn_cast<mlir::FusedLocWith<mlir::ArrayAttr>>(location))
    return describeAnyOf(several.getMetadata());
  auto node = location->findInstanceOf<mlir::NameLoc>();
  if (!node)
    return "";
  std::string text = ("node \"" + node.getName().getValue() + "\"").str();
  if (StringRef kind = getNodeKind(location); !kind.empty())
    text += (" (" + kind + ")").str();
  return text;
}

std::string blameNode(Location location, const Twine &message) {
  std::string node = describeNode(location);
  return (node + (node.empty() ? "" : ": ") + message).str();
}

void remark(Operation *op, const Twine &reason) {
  if (op->getContext()->getLoadedDialect<TenonDialect>()->givesRemarks)
    mlir::emitRemark(op->getLoc(), reason);
}

} // namespace tenon
