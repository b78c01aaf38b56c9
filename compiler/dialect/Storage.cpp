// The attribute that holds a Storage, and the strides that follow from it.
#include "compiler/dialect/Storage.h"

#include "compiler/dialect/Device.h"
#include "compiler/dialect/IndexMaps.h"

#include "mlir/IR/Builders.h"

namespace tenon {

static constexpr llvm::StringLiteral storageAttribute = "tenon.storage";

Storage Storage::of(Value value) {
  Operation *op = value.getDefiningOp();
  auto fields = op ? op->getAttrOfType<mlir::DictionaryAttr>(storageAttribute) : nullptr;
  if (!fields)
    return {llvm::to_vector(llvm::seq(rankOf(value)))};
  return {SmallVector<int64_t>(fields.getAs<mlir::DenseI64ArrayAttr>("order").asArrayRef()),
          fields.getAs<mlir::IntegerAttr>("skewed_axes").getInt()};
}

void Storage::attach(Operation *op) const {
  mlir::Builder builder(op->getContext());
  op->setAttr(storageAttribute,
              builder.getDictionaryAttr({{"order", builder.getDenseI64ArrayAttr(order)},
                                         {"skewed_axes", builder.getI64IntegerAttr(skewedAxes)}}));
}

Shape Storage::getStrides(TensorType type) const {
  int64_t line = cacheLineBytes / getByteSize(type.getElementType());
  Shape strides(order.size());
  Expr run = 1;
  for (auto [inner, axis] : llvm::enumerate(llvm::reverse(order))) {
    if (inner > 0 && int64_t(inner) <= skewedAxes && exactDiv(run, 8 * line))
      run += line;
    strides[axis] = run;
    run *= type.getShape()[axis];
  }
  return strides;
}

TensorType Storage::getBufferType(TensorType type) const {
  Shape shape = permute(type.getShape(), order);
  if (skewedAxes == 0)
    return type.withShape(shape);
  // The gaps all lie within the steps of the outermost skewed axis.
  ShapeRef outer = ShapeRef(shape).drop_back(skewedAxes);
  return type.withShape({product(outer), getStrides(type)[order[outer.size() - 1]]});
}

} // namespace tenon
