// Verifies the dialect's attributes where they stand, and what each stage promises of a module.
#include "compiler/dialect/Annotations.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon {
namespace {

bool isDictionaryOfCounts(mlir::Attribute attribute) {
  auto dictionary = dyn_cast<mlir::DictionaryAttr>(attribute);
  return dictionary && llvm::all_of(dictionary, [](mlir::NamedAttribute entry) {
           auto number = dyn_cast<mlir::IntegerAttr>(entry.getValue());
           return number && number.getType().isSignlessInteger(64) && number.getInt() >= 0;
         });
}

bool isSchedule(Operation *op) {
  return isa<BufferOp, LaunchOp, ConstantOp, RequireOp, SizeOp, IfOp, LoopOp, YieldOp,
             mlir::func::ReturnOp>(op);
}

bool hasScheduleFor(ContractOp contract, TargetAttr target) {
  mlir::ArrayAttr schedule = contract.getScheduleAttr();
  if (!schedule || isa<WorkgroupAttr>(schedule[0]) != bool(target.getGpu()))
    return false;
  return target.getGpu() || llvm::all_of(target.getCpus(), [&](CpuAttr cpu) {
           return llvm::any_of(schedule.getAsRange<TilesAttr>(), [&](TilesAttr tiles) {
             return tiles.getVariant() == cpu.getName() && tiles.getUpToRows() == 0;
           });
         });
}

/// What is wrong with `op` after `stage`, or nothing.
StringRef findMisfit(Operation *op, bool isInKernel, Stage stage, TargetAttr target) {
  if (!isa<TenonDialect>(op->getDialect()) && !isa<mlir::func::ReturnOp>(op))
    return "is not of the tenon dialect";
  if (stage >= Stage::Layout && isa<Composite>(op) && (!isa<Algorithm>(op) || target.getGpu()))
    return "should have been expanded by layout";
  if (stage >= Stage::Layout && isa<ExternOp>(op) && target.getGpu())
    return "cannot run on a GPU";
  if (stage < Stage::Fuse)
    return isa<BufferOp, LaunchOp, HoleOp>(op) || isInKernel ? "comes only with fusion" : "";
  if (isInKernel &&
      ((isSchedule(op) && !isa<ConstantOp, mlir::func::ReturnOp>(op)) || isa<AppendOp>(op)))
    return "cannot be in a kernel";
  if (!isInKernel && !isSchedule(op))
    return "should have been put in a kernel";
  if (stage < Stage::Schedule)
    return "";
  if (auto contract = dyn_cast<ContractOp>(op); contract && !hasScheduleFor(contract, target))
    return "lacks a schedule for the target";
  if (auto launch = dyn_cast<LaunchOp>(op); launch && target.getGpu() && !launch.getDispatches())
    return "lacks its dispatches";
  return "";
}

LogicalResult verifyStage(ModuleOp module) {
  Stage stage = getStage(module);
  TargetAttr target = module->getAttrOfType<TargetAttr>(targetAttribute);
  if (stage >= Stage::Layout && !target)
    return module.emitError("a module that has been laid out needs its tenon.target");
  if (!findFunction(module))
    return module.emitError("no public function is the model");
  if (bool(findFunction(module, Role::Forward)) != bool(findFunction(module, Role::Backward)))
    return module.emitError("a forward and a backward pass come together");
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (!function.getBody().hasOneBlock() ||
        !llvm::all_of(
            llvm::concat<const mlir::Type>(function.getArgumentTypes(), function.getResultTypes()),
            llvm::IsaPred<TensorType>))
      return function.emitOpError("needs one block, and takes and gives only tensors");
    mlir::WalkResult result = function.front().walk([&](Operation *op) -> mlir::WalkResult {
      StringRef misfit = findMisfit(op, function.isPrivate(), stage, target);
      return misfit.empty() ? success() : op->emitOpError(misfit);
    });
    if (result.wasInterrupted())
      return failure();
  }
  return success();
}

bool fitsModule(StringRef name, mlir::Attribute value) {
  if (auto files = dyn_cast<mlir::ArrayAttr>(value))
    return name == dataFilesAttribute && llvm::all_of(files, llvm::IsaPred<mlir::StringAttr>);
  if (isa<mlir::DenseI8ArrayAttr>(value))
    return name == stateDictAttribute;
  if (name == tiesAttribute || name == untrainableAttribute) {
    auto texts = dyn_cast<mlir::DictionaryAttr>(value);
    return texts && llvm::all_of(texts, [](mlir::NamedAttribute entry) {
             return isa<mlir::StringAttr>(entry.getValue());
           });
  }
  return (name == targetAttribute && isa<TargetAttr>(value)) ||
         (name == stageAttribute && isa<StageAttr>(value)) ||
         (name == typicalAttribute && isDictionaryOfCounts(value));
}

bool fitsFunction(FuncOp function, StringRef name, mlir::Attribute value) {
  auto areBelow = [](ArrayRef<int32_t> positions, unsigned count) {
    return llvm::all_of(positions, [&](int32_t position) { return unsigned(position) < count; });
  };
  if (auto gradient = dyn_cast<GradientAttr>(value))
    return name == gradientAttribute && getRole(function) == Role::Forward &&
           areBelow(gradient.getTargets(), function.getNumArguments()) &&
           areBelow(gradient.getSources(), function.getNumResults());
  if (auto extents = dyn_cast<mlir::ArrayAttr>(value))
    return name == extentsAttribute && llvm::all_of(extents, [](mlir::Attribute entry) {
             auto extent = dyn_cast<NamedExtentAttr>(entry);
             return extent && extent.getFormula().getValue().size() == 1;
           });
  if (auto role = dyn_cast<RoleAttr>(value))
    return name == roleAttribute && function.isPublic() &&
           (role.getValue() != Role::Forward || function->hasAttr(gradientAttribute));
  return (name == limitsAttribute && isDictionaryOfCounts(value)) ||
         (name == elementwiseAttribute && isa<mlir::UnitAttr>(value)) ||
         (name == shaderAttribute && isa<ShaderAttr>(value));
}

/// States are the last arguments, and their next values the last results in the same order.
bool isStatePair(FuncOp function, unsigned slot, mlir::IntegerAttr argument) {
  int64_t arguments = function.getNumArguments(), results = function.getNumResults();
  if (slot < arguments || !argument.getType().isSignlessInteger(64) || argument.getInt() < 0 ||
      argument.getInt() != slot - results)
    return false;
  auto now = dyn_cast<TensorType>(function.getArgumentTypes()[argument.getInt()]);
  return now && now.getElementType() == getSlotType(function, slot).getElementType() &&
         (slot + 1 == arguments + results ||
          getSlotAttribute<mlir::IntegerAttr>(function, slot + 1, stateAttribute));
}

bool fitsSlot(FuncOp function, unsigned slot, StringRef name, mlir::Attribute value) {
  unsigned arguments = function.getNumArguments();
  bool isArgument = slot < arguments;
  auto type = dyn_cast<TensorType>(isArgument ? function.getArgumentTypes()[slot]
                                              : function.getResultTypes()[slot - arguments]);
  if (!type)
    return false;
  if (auto strides = dyn_cast<ExprsAttr>(value))
    return name == stridesAttribute && function.isPrivate() &&
           std::ssize(strides.getValue()) == type.getRank();
  if (auto argument = dyn_cast<mlir::IntegerAttr>(value))
    return name == stateAttribute && isStatePair(function, slot, argument);
  if (auto elements = dyn_cast<mlir::ElementsAttr>(value)) {
    auto port = getSlotAttribute<PortAttr>(function, slot, portAttribute);
    return name == initialAttribute && isArgument && function.isPublic() &&
           holds(elements, port ? port.getType() : type);
  }
  if (auto labels = dyn_cast<mlir::ArrayAttr>(value))
    return name == labelsAttribute && !isArgument &&
           llvm::all_of(labels, llvm::IsaPred<mlir::StringAttr>);
  if (auto port = dyn_cast<PortAttr>(value))
    return name == portAttribute &&
           (!port.getLargest() ||
            std::ssize(port.getLargest().getValue()) == port.getType().getRank());
  return (name == nameAttribute && isa<mlir::StringAttr>(value)) ||
         (name == savedAttribute && isa<mlir::UnitAttr>(value) &&
          getRole(function) == (isArgument ? Role::Backward : Role::Forward));
}

LogicalResult refuse(Operation *op, mlir::NamedAttribute attribute) {
  return op->emitError() << attribute.getName() << " is not declared, or does not fit here";
}

} // namespace

LogicalResult TenonDialect::verifyOperationAttribute(Operation *op,
                                                     mlir::NamedAttribute attribute) {
  auto module = dyn_cast<ModuleOp>(op);
  auto function = dyn_cast<FuncOp>(op);
  StringRef name = attribute.getName();
  if (module ? !fitsModule(name, attribute.getValue())
             : !function || !fitsFunction(function, name, attribute.getValue()))
    return refuse(op, attribute);
  return name == stageAttribute ? verifyStage(module) : success();
}

LogicalResult TenonDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned position,
                                                     mlir::NamedAttribute attribute) {
  auto function = dyn_cast<FuncOp>(op);
  return function && fitsSlot(function, position, attribute.getName(), attribute.getValue())
             ? success()
             : refuse(op, attribute);
}

LogicalResult TenonDialect::verifyRegionResultAttribute(Operation *op, unsigned region,
                                                        unsigned position,
                                                        mlir::NamedAttribute attribute) {
  auto function = dyn_cast<FuncOp>(op);
  return verifyRegionArgAttribute(
      op, region, position + (function ? function.getNumArguments() : 0), attribute);
}

Operation *getOutermost(Operation *op) {
  while (op->getParentOp())
    op = op->getParentOp();
  return op;
}

TargetAttr requireTarget(ModuleOp module) {
  TargetAttr target = getTarget(module);
  if (!target)
    mlir::emitError(module.getLoc(), "this pass needs a target; run --tenon-attach-target first");
  return target;
}

MicroKernelAttr findMicroKernel(CpuAttr cpu, ElementType lhs, ElementType rhs, ElementType sums,
                                int64_t laneDepth, bool hasRuns) {
  for (MicroKernelAttr kernel : cpu.getKernels().getAsRange<MicroKernelAttr>())
    if (!kernel.getStreams() && kernel.takes(lhs, rhs, sums, laneDepth) &&
        (hasRuns || !kernel.getPacking().getRun()))
      return kernel;
  return {};
}

FuncOp findFunction(ModuleOp module, Role role) {
  for (FuncOp function : module.getOps<FuncOp>())
    if (function.isPublic() && getRole(function) == role)
      return function;
  return {};
}

void setSlotAttribute(FuncOp function, unsigned slot, StringRef name, mlir::Attribute value) {
  unsigned arguments = function.getNumArguments();
  slot < arguments ? function.setArgAttr(slot, name, value)
                   : function.setResultAttr(slot - arguments, name, value);
}

} // namespace tenon
