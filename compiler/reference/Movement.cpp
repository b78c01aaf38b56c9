// The ops that move elements without looking at them: views, concat, pad, gather and scatter.
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/reference/Elements.h"
#include "compiler/reference/Kernels.h"

#include <cstring>

namespace tenon::reference {
namespace {

/// Some of the elements of a tensor, seen as a tensor of `shape`.
struct Strided {
  HostTensor tensor;
  Numbers shape, strides;
  int64_t offset = 0;

  explicit Strided(const HostTensor &tensor)
      : tensor(tensor), shape(tensor.getShape()), strides(getRowMajorStrides(shape)) {}
};

template <size_t size>
void copyRow(const char *from, int64_t fromStride, char *to, int64_t toStride, int64_t count) {
  if (fromStride == 1 && toStride == 1) {
    std::memcpy(to, from, count * size);
    return;
  }
  for (int64_t position = 0; position < count; ++position)
    std::memcpy(to + position * toStride * int64_t(size),
                from + position * fromStride * int64_t(size), size);
}

/// Writes `from` to the part of `to` that starts at its offset.
void copy(const Strided &from, Strided to) {
  if (llvm::is_contained(from.shape, 0))
    return;
  // Rows are as long as they can be when axes that follow on in both tensors are merged.
  struct Axis {
    int64_t extent, fromStride, toStride, position = 0;
  };
  SmallVector<Axis> axes;
  for (auto [extent, fromStride, toStride] : llvm::zip(from.shape, from.strides, to.strides)) {
    if (!axes.empty() && axes.back().fromStride == fromStride * extent &&
        axes.back().toStride == toStride * extent)
      axes.back() = {axes.back().extent * extent, fromStride, toStride};
    else if (extent != 1)
      axes.push_back({extent, fromStride, toStride});
  }
  Axis row = axes.empty() ? Axis{1, 1, 1} : axes.pop_back_val();

  int64_t size = getByteSize(from.tensor.getElementType()), offset = from.offset;
  auto copyOneRow =
      std::array{copyRow<1>, copyRow<2>, copyRow<4>, copyRow<8>, copyRow<16>}[llvm::Log2_64(size)];
  auto advance = [&](Axis &axis) {
    int64_t step = axis.position + 1 < axis.extent ? 1 : -axis.position;
    axis.position += step;
    offset += step * axis.fromStride;
    to.offset += step * axis.toStride;
    return step == 1;
  };
  do
    copyOneRow(from.tensor.getData() + offset * size, row.fromStride,
               to.tensor.getMutableData() + to.offset * size, row.toStride, row.extent);
  while (llvm::any_of(llvm::reverse(axes), advance));
}

llvm::Expected<HostTensor> materialize(const Strided &view) {
  llvm::Expected<HostTensor> result = allocate(view.tensor.getElementType(), view.shape);
  if (result)
    copy(view, Strided(*result));
  return result;
}

/// The strides that give `view` another shape of the same size, if there are any.
std::optional<Numbers> reshapeStrides(const Strided &view, Axes shape) {
  Numbers strides(shape.size(), 0);
  if (llvm::is_contained(shape, 0))
    return strides;
  // The source axes taken so far leave `remaining` elements, `stride` apart.
  int64_t remaining = 1, stride = 0;
  size_t source = view.shape.size();
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (remaining % shape[axis] != 0) {
      if (view.shape[--source] == 1)
        continue;
      if (remaining == 1)
        stride = view.strides[source];
      else if (view.strides[source] != stride * remaining)
        return std::nullopt;
      remaining *= view.shape[source];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    remaining /= shape[axis];
  }
  return strides;
}

llvm::Error applyReshape(Axes shape, Strided &view) {
  if (countElements(shape) != countElements(view.shape))
    return makeError("cannot reshape {0} to {1}", toString(toShape(view.shape)),
                     toString(toShape(shape)));
  if (std::optional<Numbers> strides = reshapeStrides(view, shape)) {
    view.strides = *strides;
    return llvm::Error::success();
  }
  llvm::Expected<HostTensor> dense = materialize(view);
  if (!dense)
    return dense.takeError();
  view = Strided(dense->reshape(shape));
  return llvm::Error::success();
}

llvm::Error applySlice(SliceOp op, Axes shape, const DimValues &dims, Strided &view) {
  llvm::Expected<Numbers> starts = resolve(op.getStarts(), dims);
  if (!starts || llvm::is_contained(shape, 0))
    return starts.takeError();
  for (auto [axis, start, step, count] : llvm::enumerate(*starts, op.getSteps(), shape)) {
    __int128 last = start + __int128(count - 1) * step;
    if (start < 0 || start >= view.shape[axis] || last < 0 || last >= view.shape[axis])
      return makeError("the slice reaches outside axis {0} of {1}", axis,
                       toString(toShape(view.shape)));
    view.offset += start * view.strides[axis];
    view.strides[axis] *= count == 1 ? 0 : step;
  }
  return llvm::Error::success();
}

llvm::Error applyBroadcast(Axes shape, Strided &view) {
  for (auto [from, to, stride] : llvm::zip_equal(view.shape, shape, view.strides)) {
    if (from != to && from != 1)
      return makeError("cannot broadcast {0} to {1}", toString(toShape(view.shape)),
                       toString(toShape(shape)));
    stride = from == to ? stride : 0;
  }
  return llvm::Error::success();
}

llvm::Error applyView(Operation *op, const DimValues &dims, Strided &view) {
  llvm::Expected<Numbers> shape = resolve(shapeOf(op->getResult(0)), dims);
  if (!shape)
    return shape.takeError();
  if (auto transpose = dyn_cast<TransposeOp>(op))
    view.strides = permute(view.strides, transpose.getPermutation());
  else if (llvm::Error error = isa<ReshapeOp>(op) ? applyReshape(*shape, view)
                               : isa<SliceOp>(op)
                                   ? applySlice(cast<SliceOp>(op), *shape, dims, view)
                                   : applyBroadcast(*shape, view))
    return error;
  view.shape = *shape;
  return llvm::Error::success();
}

void concat(ArrayRef<HostTensor> inputs, uint64_t axis, HostTensor &result) {
  Strided place(result);
  for (const HostTensor &input : inputs) {
    copy(Strided(input), place);
    place.offset += input.getShape()[axis] * place.strides[axis];
  }
}

llvm::Error append(const HostTensor &state, const HostTensor &items, uint64_t axis,
                   HostTensor &result) {
  Strided kept(state), place(result);
  int64_t count = result.getShape()[axis] - items.getShape()[axis];
  if (count < 0 || count > kept.shape[axis])
    return makeError("it keeps {0} entries of a state that has {1}", count, kept.shape[axis]);
  kept.shape[axis] = count;
  copy(kept, place);
  place.offset += count * place.strides[axis];
  copy(Strided(items), place);
  return llvm::Error::success();
}

llvm::Error pad(PadOp op, ArrayRef<HostTensor> operands, const DimValues &dims,
                HostTensor &result) {
  llvm::Expected<Numbers> low = resolve(op.getLow(), dims);
  if (!low)
    return low.takeError();
  Strided place(result), fill(operands[1]);
  fill.shape = place.shape;
  fill.strides.assign(place.shape.size(), 0);
  copy(fill, place);
  for (auto [axis, before] : llvm::enumerate(*low)) {
    if (before < 0 || before + operands[0].getShape()[axis] > place.shape[axis])
      return makeError("the padding of axis {0} is negative", axis);
    place.offset += before * place.strides[axis];
  }
  copy(Strided(operands[0]), place);
  return llvm::Error::success();
}

llvm::Error gather(Axes axes, const HostTensor &input, ArrayRef<HostTensor> indices,
                   HostTensor &result) {
  auto offsets = listIndexedOffsets(input.getShape(), indices, axes);
  if (!offsets)
    return offsets.takeError();
  int64_t size = getByteSize(input.getElementType());
  for (auto [position, offset] : llvm::enumerate(*offsets))
    std::memcpy(result.getMutableData() + position * size, input.getData() + offset * size, size);
  return llvm::Error::success();
}

llvm::Error scatter(Axes axes, const HostTensor &input, const HostTensor &updates,
                    ArrayRef<HostTensor> indices, HostTensor &result) {
  auto offsets = listIndexedOffsets(input.getShape(), indices, axes);
  if (!offsets)
    return offsets.takeError();
  llvm::copy(input.getBytes(), result.getMutableData());
  int64_t size = getByteSize(input.getElementType());
  for (auto [position, offset] : llvm::enumerate(*offsets))
    std::memcpy(result.getMutableData() + offset * size, updates.getData() + position * size, size);
  return llvm::Error::success();
}

} // namespace

Numbers getRowMajorStrides(Axes shape) {
  return llvm::map_to_vector(rowMajorStrides(toShape(shape)), std::mem_fn(&Expr::getConstantTerm));
}

std::vector<int64_t> listOffsets(Axes shape, Axes strides) {
  if (llvm::is_contained(shape, 0))
    return {};
  std::vector<int64_t> offsets{0};
  offsets.reserve(countElements(shape));
  for (auto [extent, stride] : llvm::zip_equal(llvm::reverse(shape), llvm::reverse(strides)))
    for (int64_t position = 0, count = int64_t(offsets.size()) * (extent - 1); position < count;
         ++position)
      offsets.push_back(offsets[position] + stride);
  return offsets;
}

llvm::Expected<std::vector<int64_t>> listIndexedOffsets(Axes shape, ArrayRef<HostTensor> indices,
                                                        Axes axes) {
  Axes indexShape = indices[0].getShape();
  if (llvm::is_contained(indexShape, 0))
    return std::vector<int64_t>();
  Numbers strides = getRowMajorStrides(shape), shared(indexShape.size(), 0);
  for (auto [axis, extent, stride] : llvm::zip_equal(axes, shape, strides)) {
    if (axis < 0)
      continue;
    if (indexShape[axis] > extent)
      return makeError("axis {0} of the indices has extent {1} but the data only {2}", axis,
                       indexShape[axis], extent);
    shared[axis] += stride;
  }
  std::vector<int64_t> offsets = listOffsets(indexShape, shared);
  for (auto [position, axis, extent, stride] : llvm::enumerate(axes, shape, strides)) {
    if (axis >= 0)
      continue;
    const HostTensor &tensor = indices.consume_front();
    bool hasSign = isSigned(tensor.getElementType());
    for (auto [offset, index] : llvm::zip_equal(offsets, loadAll<int64_t>(tensor))) {
      if (index >= extent || index < (hasSign ? -extent : 0))
        return makeError("index {0} is out of range for axis {1}, which has extent {2}",
                         hasSign ? std::to_string(index) : std::to_string(uint64_t(index)),
                         position, extent);
      offset += (index < 0 ? index + extent : index) * stride;
    }
  }
  return offsets;
}

bool isMovement(Operation *op) {
  auto scatter = dyn_cast<ScatterOp>(op);
  return scatter ? !scatter.getFunction() : isa<View, ConcatOp, AppendOp, PadOp, GatherOp>(op);
}

llvm::Error evaluateMovement(Operation *op, ArrayRef<HostTensor> operands, const DimValues &dims,
                             HostTensor &result) {
  if (auto padOp = dyn_cast<PadOp>(op))
    return pad(padOp, operands, dims, result);
  if (auto gatherOp = dyn_cast<GatherOp>(op))
    return gather(gatherOp.getAxes(), operands[0], operands.drop_front(), result);
  if (auto scatterOp = dyn_cast<ScatterOp>(op))
    return scatter(scatterOp.getAxes(), operands[0], operands[1], operands.drop_front(2), result);
  if (auto concatOp = dyn_cast<ConcatOp>(op)) {
    concat(operands, concatOp.getAxis(), result);
    return llvm::Error::success();
  }
  if (auto appendOp = dyn_cast<AppendOp>(op))
    return append(operands[0], operands[1], appendOp.getAxis(), result);
  Strided view(operands[0]);
  if (llvm::Error error = applyView(op, dims, view))
    return error;
  copy(view, Strided(result));
  return llvm::Error::success();
}

} // namespace tenon::reference

llvm::Expected<tenon::HostTensor> tenon::evaluateViews(Value value) {
  SmallVector<Operation *> views;
  for (; value.getDefiningOp<View>(); value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant)
    return makeError("the value is not a view of a constant");
  reference::Strided view(getTensor(constant));
  for (Operation *op : llvm::reverse(views))
    if (llvm::Error error = reference::applyView(op, {}, view))
      return error;
  return reference::materialize(view);
}
