// Picks the tile of a streamed contraction, and gives its launches their scratch and their leave to
// write over their input.
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/Streams.h"
#include "compiler/transforms/memory/Arena.h"
#include "compiler/transforms/schedule/Schedules.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

/// The rows of a tile share each load of weights, which costs about as much as this many rows.
constexpr double weightRows = 1;
/// A higher tile is worth so much scratch, or else this part of what the input takes.
constexpr int64_t scratchBytes = 6 << 10, scratchShare = 2;
/// The rows of a tile share the loads of their epilogue's tables, unless it is too long to repeat.
constexpr unsigned maxUnrolledEpilogueCost = 32;

int64_t chooseRows(ContractOp op, MicroKernelAttr kernel) {
  Expr rows = product(shapeOf(op).drop_back());
  int64_t count = std::max<int64_t>(estimate(rows, op), 1), best = 1;
  int64_t maxScratchBytes =
      std::max(scratchBytes, estimate(byteCountOf(op.getLhs()), op) / scratchShare);
  auto getCost = [&](int64_t height) {
    return double(llvm::divideCeilSigned(count, height)) * (double(height) + weightRows);
  };
  for (int64_t height : llvm::seq_inclusive<int64_t>(1, kernel.getMaxRows()))
    if (getCost(height) < getCost(best) &&
        (height == 2 || StreamScratch(op, kernel, height).size <= maxScratchBytes))
      best = height;
  return best;
}

/// Where the elements of a tensor are, in bytes from the start of its buffer.
struct Addresses {
  static std::optional<Addresses> of(const Expr &address, ShapeRef shape, ElementType type) {
    std::optional<Layout> layout = Layout::fromAddress(address * getByteSize(type), shape);
    auto strides = layout ? getStaticShape(layout->strides) : std::nullopt;
    if (!strides || !layout->offset.isConstant() || *llvm::min_element(*strides) < 0)
      return std::nullopt;
    return Addresses{layout->offset.getConstantTerm(), *strides, getByteSize(type)};
  }

  int64_t offset;
  SmallVector<int64_t> strides;
  int64_t elementBytes;
};

/// How far the writes of a stream get ahead of the lowest address that it has yet to read.
int64_t measureLead(ContractOp op, int64_t tileRows, const Addresses &input,
                    const Addresses &output) {
  SmallVector<int64_t> shape = *getStaticShape(shapeOf(op));
  int64_t rows = countElements(ArrayRef(shape).drop_back());
  size_t firstSpatial = shape.size() - op.getDepth().size();
  int64_t rowBytes = (shape.back() - 1) * output.strides.back() + output.elementBytes;
  // A row may be written while any of its tile, or of a later one, is read. The last tile starts
  // early enough to be whole.
  int64_t lead = 0, lowestRead = INT64_MAX, next = rows;
  auto locate = [&](int64_t row) {
    int64_t read = input.offset, written = output.offset;
    for (size_t axis : llvm::reverse(llvm::seq(shape.size() - 1))) {
      int64_t position = row % shape[axis];
      row /= shape[axis];
      written += position * output.strides[axis];
      if (axis >= firstSpatial)
        position = position * op.getStrides()[axis - firstSpatial] -
                   op.getStream()->getPadding()[axis - firstSpatial];
      read += std::max<int64_t>(position, 0) * input.strides[axis];
    }
    return std::pair(read, written + rowBytes);
  };
  for (int64_t row : llvm::reverse(llvm::seq(rows))) {
    for (int64_t first = std::min(row / tileRows * tileRows, std::max<int64_t>(rows - tileRows, 0));
         next > first;)
      lowestRead = std::min(lowestRead, locate(--next).first);
    lead = std::max(lead, locate(row).second - lowestRead);
  }
  return lead;
}

/// Null if there is nothing to gain, or if sizes or addresses are not known.
OverlapAttr findOverlap(LaunchOp launch, ContractOp op, int64_t tileRows) {
  constexpr int64_t maxRows = 1 << 20;
  auto kernel = op->getParentOfType<FuncOp>();
  ShapeRef lhs = shapeOf(op.getLhs()), shape = shapeOf(op);
  Access read = getAccess(kernel, {op.getLhs(), makeIndices(lhs)});
  unsigned last = kernel.getNumArguments();
  auto source = launch.getBuffers()[read.slot].getDefiningOp<BufferOp>();
  auto result = launch.getBuffers()[last].getDefiningOp<BufferOp>();
  if (!source || !result || !isFixed(source) || !isFixed(result) || !getStaticShape(shape) ||
      !provablyLessEqual(product(shape.drop_back()), maxRows) ||
      llvm::count(launch.getBuffers(), source.getResult()) > 1)
    return {};
  // The epilogue must not read the input too.
  for (Value view = op.getLhs();; view = view.getDefiningOp()->getOperand(0)) {
    if (!view.hasOneUse())
      return {};
    if (!view.getDefiningOp())
      break;
  }
  auto input =
      Addresses::of(read.address + launch.getOffsets()[read.slot], lhs, elementTypeOf(source));
  auto output = Addresses::of(dot(makeIndices(shape), getSlotStrides(kernel, last)) +
                                  launch.getOffsets()[last],
                              shape, elementTypeOf(result));
  if (!input || !output)
    return {};
  int64_t size = getAllocatedSize(result).getConstantTerm();
  int64_t lead = std::max(measureLead(op, tileRows, *input, *output),
                          size - getAllocatedSize(source).getConstantTerm());
  lead = int64_t(llvm::alignTo(std::max<int64_t>(lead, 1), TENON_WORKSPACE_ALIGNMENT));
  return lead < size ? OverlapAttr::get(op.getContext(), read.slot, lead) : OverlapAttr();
}

} // namespace

TilesAttr chooseStreamTiles(ContractOp op, CpuAttr cpu, MicroKernelAttr kernel) {
  int64_t rows = chooseRows(op, kernel), columns = op.getEncoding().getPanel();
  // One row leaves registers for a second panel, which shares its loads.
  if (rows == 1 && kernel.getMaxRows() > 2 && columns < 4 && !isDepthwise(op) &&
      exactDiv(shapeOf(op.getRhs())[1], 2))
    columns *= 2;
  return TilesAttr::get(op.getContext(), cpu.getName(), 0, kernel, rows,
                        columns / kernel.getLanes(), 1, 1, 0, Prefetch::Nothing, false, false,
                        false, getEpilogueCost(op) > maxUnrolledEpilogueCost);
}

void equipStream(LaunchOp launch, ContractOp op) {
  auto tiles = cast<TilesAttr>(op.getScheduleAttr()[0]);
  auto first = mlir::OpBuilder::atBlockBegin(&launch->getParentOfType<FuncOp>().front());
  Shape bytes{StreamScratch(op, tiles.getKernel(), tiles.getRows()).size};
  launch.getScratchMutable().assign(BufferOp::create(
      first, launch.getLoc(), TensorType::get(op.getContext(), ElementType::U8, bytes),
      ValueRange(), nullptr));
  launch.setOverlapAttr(findOverlap(launch, op, tiles.getRows()));
}

} // namespace tenon
