// Turns launches into dispatches. Launches of one kernel share its shaders if their tensors stand
// in the same relation: which slots have the same one, and how their offsets are aligned.
#include "compiler/codegen/gpu/Shaders.h"

#include "compiler/codegen/gpu/Phases.h"
#include "compiler/codegen/gpu/ShaderOps.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/memory/Arena.h"

#include "tenon/device_abi.h"

namespace tenon::gpu {
namespace {

/// What differs between the launches of a shader is symbols of these kinds. No dimension has an id.
enum Placeholder : uint8_t { SlotOffset = 1, MemoryBytes, LargestCount };

Expr getPlaceholder(Placeholder kind, size_t number = 0) {
  return Expr(Atom(Atom::Symbol, kind, std::to_string(number)));
}

/// The function that `tensor` is a state of, if it is one.
FuncOp getStateOwner(Value tensor) {
  auto argument = dyn_cast<mlir::BlockArgument>(tensor);
  if (!argument)
    return nullptr;
  // States are the last arguments, and their next values the last results in the same order.
  auto function = cast<FuncOp>(argument.getOwner()->getParentOp());
  unsigned fromEnd = function.getNumArguments() - argument.getArgNumber();
  bool isState = fromEnd <= function.getNumResults() &&
                 getStateOf(function, function.getNumResults() - fromEnd) == argument;
  return isState ? function : nullptr;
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

/// What launches with the same shaders share, in terms of placeholders.
struct Variant {
  std::vector<Step> steps;
  Expr scratchBytes;
};

class Planner {
public:
  explicit Planner(ModuleOp module) : module(module), kernels(module), target(getTarget(module)) {}

  void run() {
    for (FuncOp function : module.getOps<FuncOp>())
      if (function.isPublic())
        planFunction(function);
    auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
    auto holder = ModuleOp::create(builder, module.getLoc(), shaderModuleName);
    for (FuncOp shader : shaders)
      holder.push_back(shader);
  }

private:
  void planFunction(FuncOp function) {
    Sizes sizes(function);
    SmallVector<LaunchOp> launches;
    function.walk([&](LaunchOp launch) { launches.push_back(launch); });
    auto builder = mlir::OpBuilder::atBlockBegin(&function.front());
    for (size_t next = 0; next < launches.size(); ++next) {
      LaunchOp launch = launches[next], pad = findBorders(launch);
      if (Expr bytes = sizes.getUpperBound(planLaunch(launch, pad)); bytes != 0)
        launch.getScratchMutable().assign(
            BufferOp::create(builder, launch.getLoc(),
                             TensorType::get(builder.getContext(), ElementType::U8, Shape{bytes}),
                             ValueRange(), nullptr));
      if (pad)
        launches[++next].setDispatchesAttr(builder.getArrayAttr({}));
    }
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
    // Null stands for the scratch.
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
    // Every index is below the size of a tensor, stored or not.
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
      measure(resolve(countIndexedElements(op.getResult(0))));

    const Variant &variant =
        getVariant(function, pad ? kernels.lookup<FuncOp>(pad.getKernel()) : nullptr, operands,
                   isWide ? 64 : 32, isDynamic);
    mlir::Builder builder(launch);
    SmallVector<mlir::Attribute> dispatches;
    for (const Step &step : variant.steps) {
      // The scratch is not among the buffers, and so gets the position after them.
      auto bindings = llvm::map_to_vector(step.memories, [&](int64_t memory) -> int64_t {
        return llvm::find(launch.getBuffers(), operands.tensors[memory]) -
               launch.getBuffers().begin();
      });
      dispatches.push_back(builder.getAttr<DispatchAttr>(
          step.shader, builder.getAttr<ExprsAttr>(resolve(step.groups)),
          builder.getDenseI64ArrayAttr(bindings),
          builder.getAttr<ExprsAttr>(llvm::map_to_vector<4>(step.parameters, resolve))));
    }
    launch.setDispatchesAttr(builder.getArrayAttr(dispatches));
    return resolve(variant.scratchBytes);
  }

  const Variant &getVariant(FuncOp function, FuncOp pad, const Operands &operands,
                            unsigned indexBits, bool isDynamic) {
    bool isWebGpu = target.getDevice() == Device::WebGpu;
    bool canFault = !function.getOps<GatherOp>().empty() || !function.getOps<ScatterOp>().empty();
    Kernel kernel{.function = function,
                  .device = target.getDevice(),
                  .gpu = target.getGpu(),
                  .slots = operands.slots,
                  .maxBindings = size_t(target.getGpu().getBindings() - (isWebGpu && canFault)),
                  .indexBits = indexBits};
    if (isDynamic && indexBits == 32)
      kernel.indexGuard = getPlaceholder(LargestCount);
    std::string key;
    llvm::raw_string_ostream stream(key);
    stream << function.getName() << ' ' << (pad ? pad.getName() : "") << ' ' << indexBits
           << isDynamic;
    for (Value tensor : ArrayRef(operands.tensors).drop_back()) {
      bool isMutable = isWebGpu && (tensor.getDefiningOp<BufferOp>() || getStateOwner(tensor));
      kernel.memories.push_back({isMutable, getPlaceholder(MemoryBytes, kernel.memories.size()),
                                 kernel.estimate(getBoundBytes(tensor))});
      stream << isMutable;
    }
    kernel.memories.push_back({/*isMutable=*/true});
    for (const Slot &slot : kernel.slots)
      stream << ' ' << slot.memory << ':' << slot.offset;
    auto [known, isNew] = variants.try_emplace(key);
    if (isNew) {
      known->second.steps = lowerKernel(kernel, pad, shaders);
      known->second.scratchBytes = kernel.memories.back().bytes;
    }
    return known->second;
  }

  ModuleOp module;
  mlir::SymbolTable kernels;
  TargetAttr target;
  std::vector<FuncOp> shaders;
  llvm::StringMap<Variant> variants;
};

} // namespace

Expr getBoundBytes(Value tensor) {
  return max(countBoundElements(tensor), 0) * getByteSize(elementTypeOf(tensor));
}

SmallVector<FuncOp> getShaders(ModuleOp module) {
  auto holder = module.lookupSymbol<ModuleOp>(shaderModuleName);
  return holder ? llvm::to_vector(holder.getOps<FuncOp>()) : SmallVector<FuncOp>();
}

void planShaders(ModuleOp module) { Planner(module).run(); }

} // namespace tenon::gpu
