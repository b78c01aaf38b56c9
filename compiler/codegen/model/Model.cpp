// Gives each weight, port, kernel, step and symbol its place.
#include "compiler/codegen/model/Model.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/codegen/model/Dims.h"
#include "compiler/codegen/model/InPlace.h"
#include "compiler/codegen/model/WeightsFile.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Seed.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/target/Description.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/device_abi.h"

namespace tenon {

/// A cache line; but flash is dear, and there only the widest load has to be aligned.
static uint64_t chooseMaxAlignment(ModuleOp module) {
  Target target = getVariants(getTarget(module)).front();
  if (isOnGpu(module) || !isFirmware(target.triple))
    return TENON_ALIGNMENT;
  return target.has(Instruction::VectorSums) ? 16 : 8;
}

Weights::Weights(ModuleOp module, const Interface &interface)
    : minAlignment(isOnGpu(module) ? TENON_DEVICE_ALIGNMENT : 1),
      maxAlignment(chooseMaxAlignment(module)) {
  // Equal bytes are stored once, whichever branch, pass or operator they were packed for.
  llvm::DenseMap<StringRef, int64_t> stored;
  auto getBytes = [](const HostTensor &tensor) {
    return StringRef(tensor.getData(), tensor.getBytes().size());
  };
  auto addOnce = [&](const HostTensor &tensor) {
    auto [entry, isNew] = stored.try_emplace(getBytes(tensor));
    if (isNew)
      entry->second = add(tensor);
    return entry->second;
  };
  if (interface.gradient) {
    for (const HostTensor &parameter : interface.gradient->layout.parameters)
      stored.try_emplace(getBytes(parameter), add(parameter));
    for (const std::optional<HostTensor> &first : interface.gradient->layout.states)
      gradientStateOffsets.push_back(first ? addOnce(*first) : TENON_NO_OFFSET);
  }
  for (const State &state : interface.states) {
    const std::optional<HostTensor> &first = state.port.initial;
    bool isZero = !first || getBytes(*first).find_first_not_of('\0') == StringRef::npos;
    stateOffsets.push_back(isZero ? TENON_NO_OFFSET : addOnce(*first));
  }
  for (FuncOp function : module.getOps<FuncOp>())
    if (function.isPublic())
      function.walk([&](ConstantOp constant) {
        if (!offsets.contains(constant.getValue()))
          offsets[constant.getValue()] = addOnce(getTensor(constant));
      });
}

int64_t Weights::add(const HostTensor &tensor) {
  uint64_t bytes = tensor.getBytes().size();
  uint64_t alignment = std::max(std::min(llvm::bit_ceil(bytes), maxAlignment), minAlignment);
  auto offset = int64_t(llvm::alignTo(size, alignment));
  size = offset + int64_t(bytes);
  tensors.emplace_back(tensor, offset);
  return offset;
}

void Weights::write(llvm::raw_ostream &stream) const {
  int64_t position = 0;
  for (const auto &[tensor, offset] : tensors) {
    stream.write_zeros(offset - position).write(tensor.getData(), tensor.getBytes().size());
    position = offset + int64_t(tensor.getBytes().size());
  }
}

ArrayRef<State> Entry::getStates(const Interface &interface) const {
  return getRole(function) == Role::Model ? ArrayRef(interface.states) : ArrayRef<State>();
}

bool Entry::hasSizes(const Interface &interface) const {
  if (getRole(function) == Role::Model)
    return interface.hasSizes();
  return llvm::any_of(signature.outputs, [](const Port &port) { return !port.realShape.empty(); });
}

PortPlaces Entry::getPortPlaces() const {
  FuncOp source = function;
  size_t states = llvm::count_if(llvm::seq(source.getNumResults()),
                                 [&](unsigned result) { return getStateOf(source, result); });
  PortPlaces places;
  unsigned nextState = signature.inputs.size() + signature.outputs.size();
  Expr savedSize;
  Value seed = findSeed(source);
  auto add = [&](ValueRange values, unsigned firstSlot, unsigned next) {
    for (auto [index, value] : llvm::enumerate(values.drop_back(states)))
      if (value == seed) {
        places[value] = {TENON_REGION_SEED, 0};
      } else if (isSaved(source, firstSlot + index)) {
        places[value] = {next, savedSize};
        savedSize += getAllocatedSize(typeOf(value), source);
      } else if (offsets.starts.contains(value.getDefiningOp())) {
        ++next; // It lives in an arena.
      } else {
        places[value] = {next++, 0};
      }
    // A state that is its own next value keeps its first place.
    for (Value state : values.take_back(states))
      places.try_emplace(state, PortPlace{nextState++, 0});
  };
  add(source.getArguments(), 0, 0);
  add(source.front().getTerminator()->getOperands(), source.getNumArguments(),
      signature.inputs.size());
  return places;
}

Model::Model(ModuleOp module, StringRef name, bool hasWeightsFile)
    : module(module), interface(getInterface(module, name)), symbols(interface.dims),
      targets(getVariants(getTarget(module))), isOnGpu(tenon::isOnGpu(module)),
      weights(module, interface),
      allowsInPlace(findFunction(module)->hasAttr(elementwiseAttribute) &&
                    interface.states.empty()) {
  interface.hasWeightsFile = hasWeightsFile;
  entries.push_back({findFunction(module), {interface.inputs, interface.outputs}});
  if (interface.gradient) {
    auto forward = findFunction(module, Role::Forward);
    entries.push_back({forward, interface.gradient->forward});
    entries.push_back(
        {findFunction(module, Role::Backward), interface.gradient->backward, forward});
    if (interface.gradient->evaluate)
      entries.push_back({findFunction(module, Role::Evaluate), *interface.gradient->evaluate});
    symbols = listDims(interface, interface.gradient->backward);
  }
  for (FuncOp kernel : module.getOps<FuncOp>())
    if (kernel.isPrivate()) {
      kernelNumbers[kernel.getName()] = kernels.size();
      kernels.push_back(kernel);
      kernelCycles.push_back(estimateCycles(kernel));
    }
  for (Entry &entry : entries) {
    entry.offsets = findOffsets(entry.function);
    entry.scratch = findScratch(entry.function);
    entry.function.walk([&](LaunchOp launch) { stepNumbers.insert({launch, stepNumbers.size()}); });
  }
  // A GPU is sent the parameters anew for each call.
  if (interface.gradient && !isOnGpu)
    for (Entry &entry : llvm::drop_begin(entries)) {
      size_t count = interface.gradient->layout.parameters.size();
      entry.prepared = findPrepared(*this, entry.function,
                                    entry.function.getArguments()
                                        .take_front(interface.gradient->forward.inputs.size())
                                        .take_back(count));
    }
  for (auto [number, state] : llvm::enumerate(interface.states))
    state.isInPlace = canUpdateInPlace(*this, number);
  llvm::SetVector<StringRef> others(llvm::from_range, interface.stateDims);
  for (NamedExtentAttr extent : interface.namedExtents)
    others.insert(extent.getName());
  module.walk([&](Operation *op) {
    if (auto size = dyn_cast<SizeOp>(op))
      others.insert(size.getSymbol());
    if (auto loop = dyn_cast<LoopOp>(op))
      others.insert(loop.getCounter());
    if (auto launch = dyn_cast<LaunchOp>(op); launch && launch.getParametersAttr())
      for (mlir::NamedAttribute parameter : launch.getParametersAttr())
        others.insert(parameter.getName());
  });
  symbols.insert(symbols.end(), others.begin(), others.end());
  if (FuncOp function = entries[0].function; interface.dims.empty())
    interface.workspaceSize = Arena(function, divideIntoArenas(function)[nullptr]).size;
  interface.allocates =
      llvm::any_of(entries, [](const Entry &entry) { return entry.offsets.arenas.size() > 1; });
  if (interface.hasWeightsFile)
    weightsHeader = describeWeights(weights);
}

int32_t Model::getInputDim(const Expr &extent) const {
  // A cotangent may have a named extent.
  if (StringRef symbol = extent.getSymbol();
      !symbol.empty() && llvm::none_of(interface.namedExtents, [&](NamedExtentAttr named) {
        return named.getName() == symbol;
      }))
    return getSymbolNumber(symbol);
  return extent.isConstant() ? -1 : TENON_DERIVED_EXTENT;
}

std::string Model::getKernelSymbol(unsigned kernel, unsigned variant) const {
  // The dots keep these apart from anything that another model or a C program can define.
  return interface.name + ".kernel" + std::to_string(kernel) + "." + targets[variant].name;
}

std::vector<uint8_t> Model::getInPlaceRules() const {
  // The table has an entry for each pair of an output and an input.
  constexpr size_t maxRules = 1 << 16;
  if (!allowsInPlace || interface.inputs.size() * interface.outputs.size() > maxRules)
    return {};
  return findInPlaceRules(*this);
}

} // namespace tenon
