// Turns launches into dispatches. Launches of one kernel share its shaders if their tensors stand
// in the same relation: which slots have the same one, and how their offsets are aligned.
#include "compiler/codegen/gpu/Shaders.h"

#include "compiler/codegen/gpu/Scope.h"
#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Reductions.h"
#include "compiler/dialect/Sizes.h"

#include "tenon/device_abi.h"

namespace tenon::gpu {
namespace {

/// With two arguments each, these leave room for parameters in the 1024 bytes that OpenCL promises.
constexpr size_t openClBindings = 32;

/// What differs between the launches of a shader is symbols of these kinds. No dimension has an id.
enum Placeholder : uint8_t { SlotOffset = 1, MemoryBytes, LargestCount };

Expr getPlaceholder(Placeholder kind, size_t number = 0) {
  return Expr(Atom(Atom::Symbol, kind, std::to_string(number)));
}

/// The function that `tensor` is a state of, if it is one.
FuncOp getStateOwner(Value tensor) {
  auto argument = dyn_cast<mlir::BlockArgument>(tensor);
  auto function = argument ? cast<FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  for (unsigned result = 0; function && result < function.getNumResults(); ++result)
    if (getStateOf(function, result) == argument)
      return function;
  return nullptr;
}

Expr countBoundElements(Value tensor) {
  return Sizes(getStateOwner(tensor)).getLargestType(typeOf(tensor)).getElementCount();
}

/// A launch, as the values of the placeholders.
struct Operands {
  void add(LaunchOp launch) {
    for (auto [buffer, offset] : llvm::zip(launch.getBuffers(), launch.getOffsets())) {
      if (!llvm::is_contained(tensors, buffer))
        tensors.push_back(buffer);
      int64_t alignment = vectorBytes / getByteSize(elementTypeOf(buffer));
      while (!exactDiv(offset, alignment))
        alignment /= 2;
      offsets.push_back(*exactDiv(offset, alignment));
      slots.push_back({elementTypeOf(buffer), llvm::find(tensors, buffer) - tensors.begin(),
                       offset == 0 ? 0 : getPlaceholder(SlotOffset, slots.size()) * alignment});
    }
  }

  SmallVector<Value> tensors;
  SmallVector<Slot> slots;
  Shape offsets;
};

/// A dispatch in terms of placeholders and the kernel's memories.
struct Step {
  size_t shader;
  Expr groups;
  SmallVector<int64_t> memories;
  Shape parameters;
};

struct Variant {
  std::vector<Step> steps;
  Expr scratchBytes;
};

//===--- Bindings ---===//

/// Copies the smallest tensors that a task only reads to the scratch, until the rest can be bound.
/// Gives the copies, which must be done before any later task, since those use them too.
std::vector<Task> stageOperands(Kernel &kernel, const Task &task) {
  auto scratch = int64_t(kernel.memories.size() - 1);
  SmallVector<int64_t> candidates = kernel.getMemories(task.slots);
  llvm::erase(candidates, scratch);
  for (const Slot &result :
       ArrayRef(kernel.slots)
           .slice(kernel.function.getNumArguments(), kernel.function.getNumResults()))
    llvm::erase(candidates, result.memory);
  llvm::sort(candidates, [&](int64_t a, int64_t b) {
    return std::pair(kernel.memories[a].estimatedBytes, a) <
           std::pair(kernel.memories[b].estimatedBytes, b);
  });
  std::vector<Task> copies;
  for (int64_t memory : candidates) {
    if (kernel.getMemories(task.slots).size() <= kernel.maxBindings)
      break;
    constexpr int64_t words = vectorBytes / 4;
    Loop vectors{0, ceilDiv(kernel.memories[memory].bytes, vectorBytes)};
    unsigned copy = kernel.addScratch(ElementType::U32, vectors.extent * words);
    Expr start = kernel.slots[copy].offset * 4;
    for (Slot &slot : kernel.slots)
      if (slot.memory == memory)
        slot = {slot.type, scratch, floorDiv(start, getByteSize(slot.type)) + slot.offset};
    kernel.slots.push_back({ElementType::U32, memory, 0});
    Nest nest{.loops = {vectors}};
    for (int64_t word : llvm::seq(words)) {
      Expr address = vectors.getIndex() * words + word;
      nest.stores.push_back({copy, address,
                             kernel.program.get({.kind = Node::Load,
                                                 .type = ElementType::U32,
                                                 .slot = unsigned(kernel.slots.size() - 1),
                                                 .expr = address})});
    }
    copies.push_back(getElementwiseTask(kernel, nest));
  }
  return copies;
}

class VariantBuilder {
public:
  VariantBuilder(ShaderPlan &plan, Kernel &kernel, unsigned indexBits, bool isDynamic)
      : plan(plan), kernel(kernel), indexBits(indexBits), isDynamic(isDynamic) {}

  /// `pad`, if any, has the last slot.
  Variant run(FuncOp pad) {
    unsigned lastSlot = kernel.slots.size() - 1;
    mlir::Block &body = kernel.function.front();
    if (auto tiled = llvm::find_if(body, [](Operation &op) { return isTiled(&op); });
        tiled != body.end())
      addTiles(kernel, &*tiled);
    else if (auto scatter = getResults(kernel.function)[0].getDefiningOp<ScatterOp>())
      addScatter(kernel, scatter);
    else
      addNests(kernel);
    if (kernel.phases.empty())
      kernel.phases.emplace_back();
    for (Phase &phase : kernel.phases)
      if (pad && (&phase == &kernel.phases.back() || phase.runs != 1))
        addBorders(kernel, phase, pad, lastSlot);

    Phase copies;
    for (const Phase &phase : kernel.phases)
      for (const Task &task : phase.tasks)
        llvm::append_range(copies.tasks, stageOperands(kernel, task));
    addPhase(copies);
    for (const Phase &phase : kernel.phases)
      addPhase(phase);
    return {std::move(steps), kernel.memories.back().bytes};
  }

private:
  /// As few dispatches as the bindings allow.
  void addPhase(const Phase &phase) {
    for (ArrayRef<Task> left = phase.tasks; !left.empty();) {
      SmallVector<unsigned> slots = left[0].slots;
      size_t count = 1;
      for (; count < left.size(); ++count) {
        slots.append(left[count].slots);
        if (kernel.getMemories(slots).size() > kernel.maxBindings)
          break;
      }
      addDispatch(left.take_front(count), phase);
      left = left.drop_front(count);
    }
  }

  void addDispatch(ArrayRef<Task> tasks, const Phase &phase) {
    Shape shares;
    Expr perRound;
    for (const Task &task : tasks)
      perRound += shares.emplace_back(ceilDiv(task.groups, phase.rounds));
    Expr groups = perRound * phase.rounds;
    if (groups == 0)
      return;

    ShaderBuilder builder(kernel, indexBits);
    Scope scope(builder);
    Expr thread = scope.bind({ThreadId, tasks[0].threads}, builder.getThread());
    Loop round{StepId, phase.rounds}, place{LaneId, perRound};
    scope = scope.enter({round, place}, scope.bind({GroupId, groups}, builder.getGroup()));
    scope.isValid = {};
    Expr start;
    for (auto [task, share] : llvm::zip(tasks, shares)) {
      Expr position = place.getIndex() - start;
      Value hasBegun = scope.isLess(-1, position);
      builder.when(builder.both(hasBegun, scope.isLess(position, share)), [&] {
        Scope inner = scope;
        task.emit(inner,
                  inner.bind({GroupId, share * phase.rounds}, round.getIndex() * share + position),
                  thread);
      });
      start += share;
    }
    // The runtime refuses a parameter that does not fit, and so a call whose indices would not.
    if (isDynamic && indexBits == 32)
      builder.getParameter(getPlaceholder(LargestCount));

    Shader shader = builder.finish(tasks[0].threads);
    std::string name = (kernel.function.getName() + "_" + Twine(plan.shaders.size())).str();
    shader.function->setName(name);
    steps.push_back(
        {plan.shaders.size(), groups * phase.runs, builder.memories, builder.parameters});
    plan.shaders.push_back(std::move(shader));
  }

  ShaderPlan &plan;
  Kernel &kernel;
  unsigned indexBits;
  bool isDynamic;
  std::vector<Step> steps;
};

class Planner {
public:
  explicit Planner(ModuleOp module) : kernels(module) {
    plan.device = getDevice(module);
    module.getContext()->loadDialect<ShaderDialect>();
    for (FuncOp function : module.getOps<FuncOp>())
      if (function.isPublic())
        planFunction(function);
  }

  ShaderPlan plan;

private:
  void planFunction(FuncOp function) {
    Expr scratchBytes;
    Sizes sizes(function);
    SmallVector<LaunchOp> launches;
    function.walk([&](LaunchOp launch) { launches.push_back(launch); });
    for (size_t next = 0; next < launches.size(); ++next) {
      LaunchOp launch = launches[next], pad = findBorders(launch);
      scratchBytes = max(scratchBytes, sizes.getUpperBound(planLaunch(launch, pad)));
      next += bool(pad);
    }
    if (scratchBytes == 0)
      return;

    // The scratch lies above the whole arena.
    Operation *terminator = function.front().getTerminator();
    SmallVector<Value> below;
    for (BufferOp buffer : function.getOps<BufferOp>())
      if (!llvm::is_contained(terminator->getOperands(), buffer.getResult()))
        below.push_back(buffer);
    mlir::OpBuilder builder(terminator);
    Value scratch = BufferOp::create(
        builder, function.getLoc(),
        TensorType::get(function.getContext(), ElementType::U8, Shape{scratchBytes}), below,
        nullptr);
    for (LaunchOp launch : launches)
      for (Dispatch &dispatch : plan.dispatches[launch])
        llvm::replace(dispatch.tensors, Value(), scratch);
  }

  /// The next launch, if it only fills in the borders around a result of this one. That is too
  /// little work for a dispatch of its own, and needs no order.
  LaunchOp findBorders(LaunchOp launch) const {
    Operation *step = launch->getNextNode();
    while (isa<ConstantOp>(step))
      step = step->getNextNode();
    auto next = dyn_cast<LaunchOp>(step);
    if (!next || next.getParametersAttr() || next.getBuffers().size() != 1 ||
        next.getBuffers()[0] != launch.getBuffers().back())
      return {};
    auto pad = getResults(kernels.lookup<FuncOp>(next.getKernel()))[0].getDefiningOp<PadOp>();
    return pad && pad.getInput().getDefiningOp<HoleOp>() ? next : nullptr;
  }

  /// Gives the bytes of scratch that the launch needs.
  Expr planLaunch(LaunchOp launch, LaunchOp pad) {
    auto function = kernels.lookup<FuncOp>(launch.getKernel());
    Operands operands;
    operands.add(launch);
    if (pad)
      operands.add(pad);
    operands.tensors.emplace_back();
    mlir::DictionaryAttr given = launch.getParametersAttr();
    Expr largest;
    auto resolve = [&](const Expr &expr) {
      return expr.substitute([&](const Atom &atom) -> std::optional<Expr> {
        if (atom.id == 0) {
          auto value = given ? given.getAs<ExprsAttr>(atom.name) : nullptr;
          return value ? std::optional(value.getValue()[0]) : std::nullopt;
        }
        size_t number = std::stoul(atom.name);
        return atom.id == SlotOffset    ? operands.offsets[number]
               : atom.id == MemoryBytes ? getBoundBytes(operands.tensors[number])
                                        : largest + (INT32_MAX - maxNarrowCount);
      });
    };
    // Every index is below the size of a tensor, stored or not. A broadcast has none of its own.
    bool isDynamic = false, isWide = false;
    auto measure = [&](const Expr &count) {
      isDynamic |= !count.isConstant();
      isWide |= count.isConstant() && count.getConstantTerm() > maxNarrowCount;
      if (!count.isConstant())
        largest = max(largest, count);
    };
    for (Value buffer : launch.getBuffers())
      measure(countBoundElements(buffer));
    for (Operation &op : function.front().without_terminator())
      if (!isa<BroadcastOp>(op))
        measure(resolve(typeOf(op.getResult(0)).getElementCount()));

    const Variant &variant =
        getVariant(function, pad ? kernels.lookup<FuncOp>(pad.getKernel()) : nullptr, operands,
                   isWide ? 64 : 32, isDynamic);
    for (const Step &step : variant.steps)
      plan.dispatches[launch].push_back(
          {step.shader, resolve(step.groups),
           llvm::map_to_vector(step.memories, [&](int64_t m) { return operands.tensors[m]; }),
           llvm::map_to_vector<4>(step.parameters, resolve)});
    return resolve(variant.scratchBytes);
  }

  const Variant &getVariant(FuncOp function, FuncOp pad, const Operands &operands,
                            unsigned indexBits, bool isDynamic) {
    bool isWebGpu = plan.device == Device::WebGpu;
    bool canFault = !function.getOps<GatherOp>().empty() || !function.getOps<ScatterOp>().empty();
    Kernel kernel{.function = function,
                  .device = plan.device,
                  .slots = operands.slots,
                  .maxBindings = isWebGpu ? TENON_WEBGPU_BINDINGS - canFault : openClBindings};
    std::string key;
    llvm::raw_string_ostream stream(key);
    stream << function.getName() << ' ' << (pad ? pad.getName() : "") << ' ' << indexBits
           << isDynamic;
    for (Value tensor : ArrayRef(operands.tensors).drop_back()) {
      bool isMutable = isWebGpu && (tensor.getDefiningOp<BufferOp>() || getStateOwner(tensor));
      kernel.memories.push_back({isMutable, getPlaceholder(MemoryBytes, kernel.memories.size()),
                                 estimate(getBoundBytes(tensor))});
      stream << isMutable;
    }
    kernel.memories.push_back({/*isMutable=*/true});
    for (const Slot &slot : kernel.slots)
      stream << ' ' << slot.memory << ':' << slot.offset;
    auto [known, isNew] = variants.try_emplace(key);
    if (isNew)
      known->second = VariantBuilder(plan, kernel, indexBits, isDynamic).run(pad);
    return known->second;
  }

  mlir::SymbolTable kernels;
  llvm::StringMap<Variant> variants;
};

} // namespace

unsigned Kernel::addScratch(ElementType type, const Expr &count) {
  Expr &bytes = memories.back().bytes;
  slots.push_back({type, int64_t(memories.size() - 1), floorDiv(bytes, getByteSize(type))});
  bytes += ceilDiv(count * getByteSize(type), vectorBytes) * vectorBytes;
  return slots.size() - 1;
}

SmallVector<int64_t> Kernel::getMemories(ArrayRef<unsigned> someSlots) const {
  llvm::SmallSetVector<int64_t, 8> found;
  for (unsigned slot : someSlots)
    found.insert(slots[slot].memory);
  return llvm::to_vector(found);
}

Expr getBoundBytes(Value tensor) {
  return max(countBoundElements(tensor), 0) * getByteSize(elementTypeOf(tensor));
}

ShaderPlan planShaders(ModuleOp module) { return std::move(Planner(module).plan); }

} // namespace tenon::gpu
