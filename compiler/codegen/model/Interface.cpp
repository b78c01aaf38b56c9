// Reads the interface off a model's function.
#include "compiler/codegen/model/Interface.h"

#include "compiler/codegen/model/Dims.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/abi.h"
#include "llvm/ADT/StringSet.h"

namespace tenon {

bool isSaved(FuncOp function, unsigned position) {
  return bool(getSlotAttribute<mlir::UnitAttr>(function, position, savedAttribute));
}

Signature getSignature(FuncOp function) {
  Signature signature;
  Sizes sizes(function);
  Expr savedSize;
  unsigned arguments = function.getNumArguments();
  for (unsigned position : llvm::seq(arguments + function.getNumResults())) {
    auto declared = getSlotAttribute<PortAttr>(function, position, portAttribute);
    TensorType type = declared ? declared.getType() : getSlotType(function, position);
    if (isSaved(function, position)) {
      bool hasLargest = declared && declared.getLargest();
      savedSize += getAllocatedSize(hasLargest ? type.withShape(declared.getLargest().getValue())
                                               : sizes.getLargestType(type),
                                    function);
      continue;
    }
    auto name = getSlotAttribute<mlir::StringAttr>(function, position, nameAttribute);
    Port &port = (position < arguments ? signature.inputs : signature.outputs)
                     .emplace_back(Port{name ? name.str() : "", type.getElementType(),
                                        Shape(type.getShape())});
    if (position >= arguments &&
        (declared ? bool(declared.getLargest()) : sizes.occurIn(port.shape)))
      port.realShape = std::exchange(port.shape, declared ? Shape(declared.getLargest().getValue())
                                                          : sizes.getLargestShape(port.shape));
    if (declared && declared.getUnbounded())
      port.unboundedAxes.assign(declared.getUnbounded().asArrayRef());
  }
  for (auto [position, output] : llvm::enumerate(signature.outputs)) {
    if (mlir::BlockArgument state = getStateOf(function, position))
      output.isState = signature.inputs[state.getArgNumber()].isState = true;
  }
  if (Role role = getRole(function); role != Role::Model)
    (role == Role::Backward ? signature.inputs : signature.outputs)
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

int64_t Interface::getContextSize() const {
  SmallVector<Signature> functions = {{inputs, outputs}};
  if (gradient)
    functions.append({gradient->forward, gradient->backward});
  size_t axes = 0, operands = 0, dimCount = listDims(*this, functions.back()).size();
  for (const Signature &function : functions) {
    size_t ranks = 0;
    for (const Port &port : llvm::concat<const Port>(function.inputs, function.outputs))
      ranks += port.shape.size();
    axes = std::max(axes, ranks);
    operands = std::max(operands, function.inputs.size() + function.outputs.size());
  }
  uint64_t stateBytes = 0;
  for (const State &state : states) {
    // Such a context cannot allocate, so it has only the states whose sizes need no dimensions.
    int64_t count = product(state.getLargestShape()).getConstant().value_or(0);
    stateBytes += llvm::alignTo(count * getByteSize(state.port.type), TENON_ALIGNMENT) *
                  (state.isInPlace ? 1 : 2);
    axes += state.port.shape.size();
    operands += 2;
  }
  return int64_t(TENON_CONTEXT_BYTES(dimCount + stateDims.size(), axes, operands) + stateBytes);
}

Interface getInterface(ModuleOp module, StringRef name) {
  FuncOp function = findFunction(module);
  auto [inputs, outputs] = getSignature(function);
  Interface interface{.name = name.str(), .namedExtents = getNamedExtents(function)};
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
  if (FuncOp forward = findFunction(module, Role::Forward))
    interface.gradient = {getSignature(forward), getSignature(findFunction(module, Role::Backward)),
                          readGradient(forward)};
  return interface;
}

} // namespace tenon
