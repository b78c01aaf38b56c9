// Reads the interface off a model's function.
#include "compiler/codegen/model/Interface.h"

#include "compiler/autodiff/States.h"
#include "compiler/codegen/model/Dims.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/dialect/Seed.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/dialect/Twins.h"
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
    if (auto labels = getSlotAttribute<mlir::ArrayAttr>(function, position, labelsAttribute))
      for (StringRef label : labels.getAsValueRange<mlir::StringAttr>())
        port.labels.push_back(label.str());
  }
  for (auto [position, output] : llvm::enumerate(signature.outputs)) {
    if (mlir::BlockArgument state = getStateOf(function, position)) {
      Port &input = signature.inputs[state.getArgNumber()];
      output.isState = input.isState = true;
      input.initial = autodiff::getFirstValue(function, state.getArgNumber());
    }
  }
  if (mlir::BlockArgument seed = findSeed(function))
    signature.inputs.erase(signature.inputs.begin() + seed.getArgNumber());
  if (Role role = getRole(function); role == Role::Forward || role == Role::Backward)
    (role == Role::Backward ? signature.inputs : signature.outputs)
        .push_back({"saved", ElementType::U8, {savedSize}});
  return signature;
}

void markStates(Signature &signature, const Gradient &layout, size_t firstState) {
  for (auto [port, initial] :
       llvm::zip(llvm::drop_begin(signature.inputs, std::min(firstState, signature.inputs.size())),
                 layout.states)) {
    port.isState = true;
    port.initial = initial;
  }
}

Shape State::getLargestShape() const {
  Shape shape = port.shape;
  for (auto [extent, limit] : llvm::zip_equal(shape, limits))
    if (limit)
      extent = limit;
  return shape;
}

Interface Interface::withoutTwins() const {
  Interface plain = *this;
  if (origins.empty())
    return plain;
  llvm::StringMap<Expr> replacements;
  for (auto [twin, origin] : llvm::zip(ArrayRef(dims).take_back(origins.size()), origins))
    replacements[twin] = Expr::symbol(dims[origin]);
  auto replace = [&](const Expr &extent) {
    return extent.substitute([&](const Atom &atom) {
      auto found = replacements.find(atom.name);
      return found == replacements.end() ? std::nullopt : std::optional(found->second);
    });
  };
  SmallVector<std::vector<Port> *> lists{&plain.inputs, &plain.outputs};
  if (plain.gradient)
    for (Signature *signature : {&plain.gradient->forward, &plain.gradient->backward})
      lists.append({&signature->inputs, &signature->outputs});
  if (plain.gradient && plain.gradient->evaluate)
    lists.append({&plain.gradient->evaluate->inputs, &plain.gradient->evaluate->outputs});
  for (std::vector<Port> *ports : lists)
    for (Port &port : *ports)
      for (Expr &extent : llvm::concat<Expr>(port.shape, port.realShape))
        extent = replace(extent);
  for (NamedExtentAttr &extent : plain.namedExtents)
    extent = NamedExtentAttr::get(
        extent.getContext(), extent.getName(),
        ExprsAttr::get(extent.getContext(), replace(extent.getFormula().getValue()[0])));
  // The context still has room for the twins.
  plain.stateDims.insert(plain.stateDims.end(), dims.end() - std::ssize(origins), dims.end());
  plain.dims = getCallerDims();
  plain.origins.clear();
  return plain;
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
  // The real extents of forward's outputs have room beside the extents of backward's operands.
  for (const Port &output : gradient ? ArrayRef(gradient->forward.outputs) : ArrayRef<Port>())
    axes += output.shape.size();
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
  llvm::StringMap<size_t> positions;
  std::vector<std::string> twins;
  for (const std::string &dim : std::exchange(interface.dims, {})) {
    StringRef origin = findOrigin(dim, [&](StringRef other) { return positions.contains(other); });
    if (origin == dim) {
      positions[dim] = interface.dims.size();
      interface.dims.push_back(dim);
    } else {
      interface.origins.push_back(positions[origin]);
      twins.push_back(dim);
    }
  }
  llvm::append_range(interface.dims, twins);
  if (FuncOp forward = findFunction(module, Role::Forward)) {
    Gradient layout = readGradient(forward);
    auto describe = [&](Role role) {
      Signature signature = getSignature(findFunction(module, role));
      markStates(signature, layout, interface.inputs.size() + layout.hasLoss);
      return signature;
    };
    interface.gradient = {describe(Role::Forward), describe(Role::Backward), layout};
    if (findFunction(module, Role::Evaluate))
      interface.gradient->evaluate = describe(Role::Evaluate);
  }
  module.walk([&](ExternOp call) {
    auto keys = call.getKeys().getAsValueRange<mlir::StringAttr>();
    interface.externs.try_emplace(call.getFunction().str(), keys.begin(), keys.end());
  });
  return interface;
}

} // namespace tenon
