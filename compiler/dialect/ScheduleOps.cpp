// Verifiers and accessors of the schedule ops.
#include "compiler/dialect/ScheduleOps.h"

#include "compiler/dialect/ShapeRules.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "compiler/dialect/ScheduleOps.cpp.inc"

namespace tenon {

LogicalResult LaunchOp::verify() {
  if (getOffsets().size() != getBuffers().size())
    return emitOpError("needs one offset for each buffer");
  return success();
}

LogicalResult AppendOp::verify() {
  TypeOrError joined = inferConcat(getOperands(), int64_t(getAxis()));
  if (!joined)
    return emitOpError(llvm::toString(joined.takeError()));
  if (*joined != getType())
    return emitOpError() << "gives " << joined->str() << ", not " << getType().str();
  return success();
}

TensorType getSlotType(FuncOp kernel, unsigned slot) {
  unsigned inputs = kernel.getNumArguments();
  return cast<TensorType>(slot < inputs ? kernel.getArgumentTypes()[slot]
                                        : kernel.getResultTypes()[slot - inputs]);
}

Shape getSlotStrides(FuncOp kernel, unsigned slot) {
  unsigned inputs = kernel.getNumArguments();
  auto strides = slot < inputs
                     ? kernel.getArgAttrOfType<ExprsAttr>(slot, stridesAttribute)
                     : kernel.getResultAttrOfType<ExprsAttr>(slot - inputs, stridesAttribute);
  return strides ? Shape(strides.getValue())
                 : rowMajorStrides(getSlotType(kernel, slot).getShape());
}

} // namespace tenon
