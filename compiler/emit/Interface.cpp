// Reads the interface off a model's function.
#include "compiler/emit/Interface.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

static Port getPort(mlir::StringAttr name, mlir::Type type) {
  auto tensor = cast<TensorType>(type);
  return {name ? name.str() : "", tensor.getElementType(), Shape(tensor.getShape())};
}

Interface getInterface(FuncOp function, StringRef name) {
  Interface interface{.name = name.str()};
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    interface.inputs.push_back(
        getPort(function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute), type));
  for (auto [position, type] : llvm::enumerate(function.getResultTypes()))
    interface.outputs.push_back(
        getPort(function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute), type));
  llvm::StringSet<> seen;
  for (const Port &port : interface.inputs)
    for (const Expr &extent : port.shape)
      if (const Atom *atom = extent.getAtom(); atom && seen.insert(atom->name).second)
        interface.dims.push_back(atom->name);
  return interface;
}

} // namespace tenon
