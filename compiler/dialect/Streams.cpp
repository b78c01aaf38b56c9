// The micro-kernel and the scratch of a streamed contraction.
#include "compiler/dialect/Streams.h"

#include "compiler/dialect/Contract.h"
#include "compiler/dialect/Reducing.h"

namespace tenon {

bool isDepthwise(Operation *product) {
  int64_t groups = getGroupCount(product);
  return groups > 1 && getReductionExtents(product).back() == 1 &&
         shapeOf(product->getResult(0)).back() == groups;
}

MicroKernelAttr findStreamKernel(TargetAttr target, ElementType lhs, ElementType rhs,
                                 ElementType sums) {
  for (MicroKernelAttr kernel :
       (*target.getCpus().begin()).getKernels().getAsRange<MicroKernelAttr>())
    if (kernel.getStreams() && kernel.takes(lhs, rhs, sums, kernel.getPacking().getLaneDepth()))
      return kernel;
  return {};
}

int64_t getDepthwisePanel(MicroKernelAttr kernel) {
  switch (kernel.getInstruction()) {
  case Instruction::DualProducts:
    return 4;
  case Instruction::VectorSums:
    return 8;
  default:
    return std::max<int64_t>(kernel.getPacking().getPanel(), kernel.getMaxRows() > 2 ? 4 : 2);
  }
}

/// The largest multiple of `unit` up to `most` that divides `count`, if that is not tiny.
static std::optional<int64_t> findDivisor(int64_t count, int64_t unit, int64_t most) {
  for (int64_t size = most / unit * unit; size >= most / 4; size -= unit)
    if (count % size == 0)
      return size;
  return std::nullopt;
}

StreamScratch::StreamScratch(ContractOp op, MicroKernelAttr kernel, int64_t tileRows) {
  // Enough columns to repay the start of their loops, in whole tiles and vectors of any kernel.
  constexpr int64_t maxBlockColumns = 64, blockUnit = 8, alignment = 16;
  int64_t columns = shapeOf(op).back().getConstantTerm(),
          depth = product(op.getDepth()).getConstantTerm();
  int64_t lines = tileRows, laneDepth = op.getEncoding().getLaneDepth();
  bool hasPairs = false;
  if (isDepthwise(op)) {
    partColumns =
        findDivisor(columns, op.getEncoding().getPanel(), maxBlockColumns).value_or(columns);
    blockColumns = partColumns;
    lineLength = depth * partColumns;
    lines = 1;
    hasLines = true;
  } else {
    partColumns = columns / op.getGroupCount();
    blockColumns =
        partColumns <= maxBlockColumns
            ? partColumns
            : findDivisor(partColumns, blockUnit, maxBlockColumns).value_or(maxBlockColumns);
    lineLength = depth;
    hasPairs = kernel.getInstruction() == Instruction::DualProducts;
    Shape index = makeIndices(shapeOf(op)), step = makeIndices(op.getDepth(), index.size());
    Expr address = Matrices(op).getFactors(index, step)[0].address;
    hasLines = op.getDepth().back() != depth || (hasPairs && depth % laneDepth != 0) ||
               llvm::any_of(op.getStream()->getPadding().asArrayRef(),
                            [](int64_t amount) { return amount > 0; }) ||
               (depth > 1 && address.getStride(index.size() + step.size() - 1) != Expr(1));
  }
  parts = columns / partColumns;
  linePitch = int64_t(llvm::alignTo(lineLength, std::max<int64_t>(laneDepth, 4)));
  int64_t sumBytes = getByteSize(getComputeType(elementTypeOf(op)));
  int64_t lineBytes = hasLines ? lines * linePitch * getByteSize(elementTypeOf(op.getLhs())) : 0;
  linesOffset = tileRows * int64_t(llvm::alignTo(blockColumns, blockUnit)) * sumBytes;
  pairsOffset = linesOffset + int64_t(llvm::alignTo(lineBytes, alignment));
  size = pairsOffset + (hasPairs ? tileRows * linePitch * 2 : 0);
}

} // namespace tenon
