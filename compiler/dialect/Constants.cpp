// Conversion between host tensors and the attributes of tenon.constant.
#include "compiler/dialect/Constants.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace tenon {
namespace {

/// Up to this size a constant is a uniqued attribute, so that equal ones are merged.
constexpr int64_t maxInlineElements = 16;

mlir::Type getStorageType(mlir::Builder builder, ElementType type) {
  if (isComplex(type))
    return mlir::ComplexType::get(getStorageType(builder, getRealType(type)));
  if (isFloat(type))
    return type == ElementType::F16    ? builder.getF16Type()
           : type == ElementType::BF16 ? builder.getBF16Type()
           : type == ElementType::F32  ? builder.getF32Type()
                                       : builder.getF64Type();
  unsigned width = getByteSize(type) * 8;
  return isSigned(type) ? builder.getIntegerType(width) : builder.getIntegerType(width, false);
}

SmallVector<int64_t> getExtents(TensorType type) {
  return llvm::map_to_vector(type.getShape(), [](const Expr &e) { return e.getConstantTerm(); });
}

} // namespace

mlir::RankedTensorType getStorageType(TensorType type) {
  return mlir::RankedTensorType::get(
      getExtents(type), getStorageType(mlir::Builder(type.getContext()), type.getElementType()));
}

bool holds(mlir::ElementsAttr value, TensorType type) {
  if (!getStaticShape(type.getShape()) || value.getType() != getStorageType(type))
    return false;
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(value);
  return resource ? type.getByteCount() == std::ssize(resource.getData())
                  : isa<mlir::DenseElementsAttr>(value);
}

mlir::ElementsAttr createElements(mlir::MLIRContext *context, const HostTensor &tensor) {
  auto type = TensorType::get(context, tensor.getElementType(), toShape(tensor.getShape()));
  mlir::ElementsAttr value;
  if (tensor.getElementCount() <= maxInlineElements) {
    value = mlir::DenseElementsAttr::getFromRawBuffer(getStorageType(type), tensor.getBytes());
  } else {
    // The deleter holds a copy of the tensor, and so its bytes, until the blob goes.
    mlir::AsmResourceBlob blob(
        tensor.getBytes(), getByteSize(getRealType(tensor.getElementType())),
        [tensor](void *, size_t, size_t) {}, /*dataIsMutable=*/false);
    // Names must differ; the blob manager's own search for a free one is quadratic.
    auto &blobs = mlir::DenseResourceElementsHandle::getManagerInterface(context);
    size_t count = 0;
    blobs.getBlobManager().getBlobMap([&](const auto &map) { count = map.size(); });
    value = mlir::DenseResourceElementsAttr::get(getStorageType(type), "w" + std::to_string(count),
                                                 std::move(blob));
  }
  return value;
}

ConstantOp createConstant(mlir::OpBuilder &builder, Location location, const HostTensor &tensor) {
  auto type =
      TensorType::get(builder.getContext(), tensor.getElementType(), toShape(tensor.getShape()));
  return ConstantOp::create(builder, location, type, createElements(builder.getContext(), tensor),
                            mlir::StringAttr());
}

HostTensor getTensor(mlir::ElementsAttr value, TensorType tensorType) {
  ElementType type = tensorType.getElementType();
  SmallVector<int64_t> shape = getExtents(tensorType);
  if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(value))
    return {type, shape, resource.getData().data(), nullptr};
  auto dense = cast<mlir::DenseElementsAttr>(value);
  if (!dense.isSplat())
    return {type, shape, dense.getRawData().data(), nullptr};
  HostTensor tensor(type, shape);
  for (int64_t position : llvm::seq(tensor.getElementCount()))
    llvm::copy(dense.getRawData(), tensor.getMutableData() + position * getByteSize(type));
  return tensor;
}

ConstantOp getViewedConstant(Value value) {
  constexpr int maxViews = 64;
  for (int count = 0; count < maxViews && value.getDefiningOp<View>(); ++count)
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<ConstantOp>();
}

std::optional<HostTensor> getSplat(Value value) {
  ConstantOp constant = getViewedConstant(value);
  auto dense = constant ? dyn_cast<mlir::DenseElementsAttr>(constant.getValue()) : nullptr;
  if (!dense || dense.empty() || (!dense.isSplat() && dense.size() > 1))
    return std::nullopt;
  return HostTensor(elementTypeOf(value), {}, dense.getRawData().data(), nullptr);
}

void releaseUnusedWeights(ModuleOp module) {
  llvm::DenseSet<StringRef> used;
  auto keep = [&](mlir::Attribute value) {
    if (auto resource = llvm::dyn_cast_if_present<mlir::DenseResourceElementsAttr>(value))
      used.insert(resource.getRawHandle().getKey());
  };
  module.walk([&](Operation *op) {
    if (auto constant = dyn_cast<ConstantOp>(op))
      keep(constant.getValue());
    else if (auto function = dyn_cast<FuncOp>(op))
      for (unsigned position : llvm::seq(function.getNumArguments()))
        keep(function.getArgAttr(position, initialAttribute));
  });
  auto &blobs =
      mlir::DenseResourceElementsHandle::getManagerInterface(module.getContext()).getBlobManager();
  SmallVector<StringRef> unused;
  blobs.getBlobMap([&](const auto &map) {
    for (const auto &entry : map)
      if (!used.contains(entry.getKey()))
        unused.push_back(entry.getKey());
  });
  // Assigning over a blob would not run its deleter; moving it out does.
  for (StringRef key : unused)
    if (mlir::AsmResourceBlob *blob = blobs.lookup(key)->getBlob())
      mlir::AsmResourceBlob(std::move(*blob));
}

} // namespace tenon
