// Reads the interface off a model's function.
#include "compiler/emit/Interface.h"

#include "compiler/dialect/Sizes.h"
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
  Sizes sizes(function);
  for (auto [position, output] : llvm::enumerate(signature.outputs)) {
    if (sizes.occurIn(output.shape))
      output.realShape = std::exchange(output.shape, sizes.getLargestShape(output.shape));
    if (mlir::BlockArgument state = getStateOf(function, position))
      output.isState = signature.inputs[state.getArgNumber()].isState = true;
  }
  if (function.getName() != "main")
    (function.getName() == "backward" ? signature.inputs : signature.outputs)
        .push_back({"saved", ElementType::U8, {savedSize}});
  return signature;
}

Shape State::getLargestShape() const {
  Shape shape = port.shape;
  for (auto [extent, limit] : llvm::zip_equal(shape, limits))
    if (limit)
      extent = limit;
  return shape;
}

bool Interface::hasSizes() const {
  return llvm::any_of(outputs, [](const Port &output) { return !output.realShape.empty(); }) ||
         llvm::any_of(states, [](const State &state) {
           return !state.next.realShape.empty() || state.getLargestShape() != state.port.shape;
         });
}

Interface getInterface(FuncOp function, StringRef name) {
  auto [inputs, outputs] = getSignature(function);
  Interface interface{.name = name.str()};
  Sizes sizes(function);
  size_t stateCount = std::ranges::count(inputs, true, &Port::isState);
  interface.inputs = ArrayRef(inputs).drop_back(stateCount);
  interface.outputs = ArrayRef(outputs).drop_back(stateCount);
  for (auto [port, next] : llvm::zip_equal(ArrayRef(inputs).take_back(stateCount),
                                           ArrayRef(outputs).take_back(stateCount))) {
    State &state = interface.states.emplace_back(State{port, next});
    for (const Expr &extent : port.shape)
      state.limits.push_back(sizes.occurIn(extent) ? sizes.getUpperBound(extent).getConstantTerm()
                                                   : 0);
  }
  llvm::StringSet<> seen;
  for (const Port &port : inputs)
    for (const Expr &extent : port.shape)
      if (const Atom *atom = extent.getAtom(); atom && seen.insert(atom->name).second)
        (port.isState ? interface.stateDims : interface.dims).push_back(atom->name);
  return interface;
}

} // namespace tenon
