// Reads the interface off a model's function.
#include "compiler/emit/Interface.h"

#include "compiler/transforms/memory/Arena.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

bool isSaved(FuncOp function, unsigned position) {
  unsigned arguments = function.getNumArguments();
  return position < arguments ? bool(function.getArgAttr(position, savedAttribute))
                              : bool(function.getResultAttr(position - arguments, savedAttribute));
}

Signature getSignature(FuncOp function) {
  Signature signature;
  Expr savedSize;
  unsigned arguments = function.getNumArguments();
  for (unsigned position : llvm::seq(arguments + function.getNumResults())) {
    TensorType type = getSlotType(function, position);
    if (isSaved(function, position)) {
      savedSize += getAllocatedSize(type, function);
      continue;
    }
    auto name =
        position < arguments
            ? function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute)
            : function.getResultAttrOfType<mlir::StringAttr>(position - arguments, nameAttribute);
    (position < arguments ? signature.inputs : signature.outputs)
        .push_back({name ? name.str() : "", type.getElementType(), Shape(type.getShape())});
  }
  if (function.getName() != "main")
    (function.getName() == "backward" ? signature.inputs : signature.outputs)
        .push_back({"saved", ElementType::U8, {savedSize}});
  return signature;
}

Interface getInterface(FuncOp function, StringRef name) {
  auto [inputs, outputs] = getSignature(function);
  Interface interface{.name = name.str(), .inputs = inputs, .outputs = outputs};
  llvm::StringSet<> seen;
  for (const Port &port : interface.inputs)
    for (const Expr &extent : port.shape)
      if (const Atom *atom = extent.getAtom(); atom && seen.insert(atom->name).second)
        interface.dims.push_back(atom->name);
  return interface;
}

} // namespace tenon
