// The strides that follow from a #tenon.storage.
#include "compiler/dialect/Storage.h"

#include "compiler/dialect/IndexMaps.h"

namespace tenon {

static StorageAttr getStorage(Value value) {
  auto op = value.getDefiningOp<Tiled>();
  return op ? op.getStorageAttr() : nullptr;
}

Shape getStorageStrides(Value value) {
  StorageAttr storage = getStorage(value);
  if (!storage)
    return rowMajorStrides(shapeOf(value));
  int64_t line = storage.getLine() / getByteSize(elementTypeOf(value));
  Shape strides(rankOf(value));
  Expr run = 1;
  for (auto [inner, axis] : llvm::enumerate(llvm::reverse(storage.getOrder().asArrayRef()))) {
    if (inner > 0 && int64_t(inner) <= storage.getSkewedAxes() && exactDiv(run, 8 * line))
      run += line;
    strides[axis] = run;
    run *= shapeOf(value)[axis];
  }
  return strides;
}

TensorType getBufferType(Value value) {
  StorageAttr storage = getStorage(value);
  if (!storage)
    return typeOf(value);
  // The gaps all lie within the steps of the outermost skewed axis.
  ArrayRef<int64_t> outer = storage.getOrder().asArrayRef().drop_back(storage.getSkewedAxes());
  return typeOf(value).withShape(
      {product(permute(shapeOf(value), outer)), getStorageStrides(value)[outer.back()]});
}

} // namespace tenon
