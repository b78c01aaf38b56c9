// Verifiers and accessors of the schedule ops.
#include "compiler/dialect/ScheduleOps.h"

#include "compiler/dialect/Algorithms.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/dialect/Streams.h"
#include "compiler/dialect/WinogradMatrices.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "compiler/dialect/ScheduleOps.cpp.inc"

namespace tenon {

LogicalResult LaunchOp::verify() {
  if (getOffsets().size() != getBuffers().size())
    return emitOpError("needs one offset for each buffer");
  if (getParameters())
    for (mlir::NamedAttribute parameter : getParametersAttr())
      if (auto value = dyn_cast<ExprsAttr>(parameter.getValue());
          !value || value.getValue().size() != 1)
        return emitOpError("needs one expression for each parameter");
  if (OverlapAttr overlap = getOverlapAttr();
      overlap &&
      (uint64_t(overlap.getArgument()) + 1 >= getBuffers().size() || overlap.getLead() <= 0))
    return emitOpError("can overlap only an argument, and must lead it");
  return success();
}

/// Whether a slot is sure to reach outside its buffer, in the first or the last iteration of the
/// loops around the launch.
static bool overruns(LaunchOp launch, FuncOp kernel, unsigned slot) {
  Value buffer = launch.getBuffers()[slot];
  ShapeRef shape = getSlotType(kernel, slot).getShape();
  // A state has more room than its type says.
  if (launch.getParameters() ||
      !llvm::all_of(shape, [](const Expr &extent) { return provablyLess(0, extent); }) ||
      (isa<mlir::BlockArgument>(buffer) && !elementCountOf(buffer).isConstant()))
    return false;
  Expr offset = launch.getOffsets()[slot];
  for (auto loop = launch->getParentOfType<LoopOp>(); loop;
       loop = loop->getParentOfType<LoopOp>()) {
    if (!loop.hasCount() || !provablyLess(0, loop.getTripCount()))
      return false;
    offset = offset.substitute(loop.getCounter(), loop.getTripCount() - 1);
  }
  Expr end = offset + 1;
  for (auto [extent, stride] : llvm::zip(shape, getSlotStrides(kernel, slot)))
    end += (extent - 1) * stride;
  return provablyLess(offset, 0) || provablyLess(elementCountOf(buffer), end);
}

static LogicalResult verifyDispatches(LaunchOp launch, ModuleOp shaders) {
  for (DispatchAttr dispatch : launch.getDispatchesAttr().getAsRange<DispatchAttr>()) {
    ShaderAttr shader;
    if (shaders && uint64_t(dispatch.getShader()) < shaders.getBody()->getOperations().size())
      shader = std::next(shaders.begin(), dispatch.getShader())
                   ->getAttrOfType<ShaderAttr>(shaderAttribute);
    if (!shader || shader.getWritable().size() != dispatch.getBindings().size() ||
        shader.getParameters() != std::ssize(dispatch.getParameters().getValue()) ||
        dispatch.getGroups().getValue().size() != 1 ||
        llvm::any_of(dispatch.getBindings().asArrayRef(),
                     [&](int64_t operand) { return uint64_t(operand) >= launch.getNumOperands(); }))
      return launch.emitOpError() << "has a dispatch that does not fit shader "
                                  << dispatch.getShader();
  }
  return success();
}

/// What a kernel needs on a CPU.
static Expr getScratchBytes(FuncOp kernel) {
  if (Algorithm algorithm = findAlgorithm(kernel))
    return algorithm.getScratchBytes();
  for (ContractOp op : kernel.getOps<ContractOp>())
    if (op.getStream() && op.getSchedule())
      if (auto tiles = dyn_cast<TilesAttr>(op.getScheduleAttr()[0]))
        return StreamScratch(op, tiles.getKernel(), tiles.getRows()).size;
  return 0;
}

LogicalResult LaunchOp::verifySymbolUses(mlir::SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<FuncOp>(*this, getKernelAttr());
  if (!kernel || !kernel.isPrivate())
    return emitOpError() << "names " << getKernelAttr() << ", which is not a kernel";
  if (size_t slots = kernel.getNumArguments() + kernel.getNumResults();
      slots != getBuffers().size())
    return emitOpError() << "has " << getBuffers().size() << " buffers for " << slots << " slots";
  for (auto [slot, buffer] : llvm::enumerate(getBuffers())) {
    TensorType type = getSlotType(kernel, slot);
    if (type.getElementType() != elementTypeOf(buffer))
      return emitOpError() << "gives " << typeOf(buffer).str() << " for a slot of " << type.str();
    if (overruns(*this, kernel, slot))
      return emitOpError() << "puts a slot of " << type.str() << " at " << getOffsets()[slot].str()
                           << ", which is outside " << typeOf(buffer).str();
  }
  if (Expr bytes = getScratchBytes(kernel);
      bytes != 0 &&
      (!getScratch() || (!getParameters() && provablyLess(byteCountOf(getScratch()), bytes))))
    return emitOpError() << "needs " << bytes.str() << " bytes of scratch";
  if (!getDispatches())
    return success();
  auto name = mlir::StringAttr::get(getContext(), shaderModuleName);
  return verifyDispatches(*this, symbols.lookupNearestSymbolFrom<ModuleOp>(*this, name));
}

/// `image` is [N, spatial..., C], and `planes` has the same tiles.
static LogicalResult verifyTransform(Operation *op, ShapeRef image, ShapeRef planes, Axes window,
                                     Axes tile) {
  bool fits = window.size() == tile.size() && image.size() == tile.size() + 2 &&
              planes.size() == image.size() + 1;
  for (auto [results, taps] : llvm::zip(tile, window))
    fits &= results > 0 && taps > 0 && taps <= 64 && hasWinogradMatrices(results, taps);
  if (!fits || planes[0] != countElements(getPatchShape(tile, window)) || planes[1] != image[0] ||
      planes.back() != image.back())
    return op->emitOpError() << "cannot transform between " << toString(image) << " and "
                             << toString(planes);
  return success();
}

LogicalResult WinogradInputOp::verify() {
  return verifyTransform(*this, shapeOf(getInput()), shapeOf(*this), getWindow(), getTile());
}

LogicalResult WinogradOutputOp::verify() {
  return verifyTransform(*this, shapeOf(*this), shapeOf(getInput()), getWindow(), getTile());
}

LogicalResult AppendOp::verify() {
  TypeOrError joined = inferConcat(getOperands(), int64_t(getAxis()));
  if (!joined)
    return emitOpError(llvm::toString(joined.takeError()));
  Shape shape(joined->getShape());
  if (getType().getRank() == joined->getRank())
    shape[getAxis()] = getType().getShape()[getAxis()];
  if (joined->withShape(shape) != getType())
    return emitOpError() << "gives " << joined->str() << ", not " << getType().str();
  return success();
}

TensorType getSlotType(FuncOp kernel, unsigned slot) {
  unsigned inputs = kernel.getNumArguments();
  return cast<TensorType>(slot < inputs ? kernel.getArgumentTypes()[slot]
                                        : kernel.getResultTypes()[slot - inputs]);
}

Shape getSlotStrides(FuncOp kernel, unsigned slot) {
  auto strides = getSlotAttribute<ExprsAttr>(kernel, slot, stridesAttribute);
  return strides ? Shape(strides.getValue())
                 : rowMajorStrides(getSlotType(kernel, slot).getShape());
}

Access getAccess(FuncOp kernel, const Element &element) {
  Element source = resolveViews(element);
  unsigned slot = cast<mlir::BlockArgument>(source.tensor).getArgNumber();
  return {slot, dot(source.index, getSlotStrides(kernel, slot))};
}

bool isCache(Value value) {
  Value source = stripViews(value);
  if (auto map = source.getDefiningOp<MapOp>();
      map && map.getFunction() == Function::Cast && elementTypeOf(map) == ElementType::F32 &&
      elementTypeOf(map.getInputs()[0]) == ElementType::F16)
    source = stripViews(map.getInputs()[0]);
  auto argument = dyn_cast<mlir::BlockArgument>(source);
  if (!argument)
    return bool(source.getDefiningOp<AppendOp>());
  auto function = dyn_cast<FuncOp>(argument.getOwner()->getParentOp());
  if (!function || rankOf(source) <= 2)
    return false;
  // A state of a fixed size is one too, as for an encoder's keys.
  return !getStaticShape(shapeOf(source).take_back(2)) ||
         llvm::any_of(llvm::seq(function.getNumResults()),
                      [&](unsigned result) { return getStateOf(function, result) == argument; });
}

} // namespace tenon
