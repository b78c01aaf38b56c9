// The verifiers of the attributes. They refuse the numbers that a pass or an emitter would divide
// by or be overwhelmed by.
#include "compiler/dialect/Ops.h"

namespace tenon {
namespace {

using Report = llvm::function_ref<mlir::InFlightDiagnostic()>;

LogicalResult checkRange(Report report, StringRef what, ArrayRef<int64_t> values, int64_t least,
                         int64_t most = INT32_MAX) {
  for (int64_t value : values)
    if (value < least || value > most)
      return report() << what << " must be from " << least << " to " << most << ", not " << value;
  return success();
}

} // namespace

LogicalResult EncodingAttr::verify(Report report, int64_t panel, int64_t laneDepth, int64_t block,
                                   int64_t run, int64_t bits, int64_t zero) {
  if (laneDepth > 1 && panel == 0)
    return report() << "lanes of several steps need panels";
  if (block == 0 && (bits != 8 || zero != 0))
    return report() << "only codes in blocks have bits and a zero";
  if (block != 0 && (laneDepth != 4 || run != 0 || !llvm::is_contained({2, 4, 8}, bits) ||
                     block % (32 / bits) != 0))
    return report() << "a block needs whole lanes of 4 bytes, with codes of 2, 4 or 8 bits";
  if (run != 0 && (laneDepth != 4 || panel != 16))
    return report() << "runs need panels of 16 lanes of 4 steps";
  return failure(failed(checkRange(report, "a lane's depth", laneDepth, 1, 16)) ||
                 failed(checkRange(report, "a panel or a run", {panel, run}, 0, 64)) ||
                 failed(checkRange(report, "a block", block, 0)) ||
                 failed(checkRange(report, "a zero", zero, -255, 255)));
}

LogicalResult StorageAttr::verify(Report report, mlir::DenseI64ArrayAttr order, int64_t skewedAxes,
                                  int64_t line) {
  if (!std::ranges::is_permutation(order.asArrayRef(), llvm::to_vector(llvm::seq(order.size()))))
    return report() << "the order must have each axis once";
  return failure(failed(checkRange(report, "the skewed axes", skewedAxes, 0, order.size() - 1)) ||
                 failed(checkRange(report, "a line", line, 16)));
}

LogicalResult MicroKernelAttr::verify(Report report, Instruction instruction, TensorType lhs,
                                      TensorType rhs, TensorType sums, EncodingAttr packing,
                                      int64_t spare, int64_t maxRows, int64_t maxVectors, bool,
                                      bool) {
  int64_t depth = packing.getLaneDepth();
  int64_t lanes = sums.getRank() == 2 ? sums.getShape()[1].getConstant().value_or(0) : 0;
  if (!llvm::isPowerOf2_64(lanes) || lanes > 64 || sums.getShape()[0] != 1 ||
      lhs.getShape() != ShapeRef{1, depth} || rhs.getShape() != ShapeRef{lanes, depth} ||
      (depth == 1) != (instruction == Instruction::MultiplyAdd))
    return report()
           << "a micro-kernel takes [1, k] and [n, k] to [1, n], where k is its lane depth";
  return checkRange(report, "a count of registers", {spare, maxRows, maxVectors}, 1, 32);
}

bool MicroKernelAttr::takes(ElementType lhs, ElementType rhs, ElementType sums,
                            int64_t laneDepth) const {
  ElementType own = getSums().getElementType();
  if (laneDepth != getPacking().getLaneDepth() || isFloat(own) != isFloat(sums) ||
      getByteSize(own) != getByteSize(getComputeType(sums)))
    return false;
  return laneDepth == 1 || (lhs == getLhs().getElementType() && rhs == getRhs().getElementType());
}

LogicalResult CpuAttr::verify(Report report, StringRef name, StringRef, StringRef, StringRef,
                              int64_t vectorBytes, int64_t vectorRegisters,
                              int64_t integerVectorBytes, int64_t multipliers, bool, bool, bool,
                              bool, bool, bool, mlir::DenseI32ArrayAttr cpuid,
                              mlir::ArrayAttr kernels) {
  if (name.empty() || cpuid.size() != 8 || !llvm::all_of(kernels, llvm::IsaPred<MicroKernelAttr>))
    return report() << "a CPU needs a name, 8 words of cpuid and a list of micro-kernels";
  for (int64_t bytes : {vectorBytes, integerVectorBytes})
    if (!llvm::is_contained({16, 32, 64}, bytes))
      return report() << "a vector has 16, 32 or 64 bytes, not " << bytes;
  return checkRange(report, "a count of units", {vectorRegisters, multipliers}, 1, 64);
}

LogicalResult CachesAttr::verify(Report report, int64_t line, int64_t first, int64_t second,
                                 int64_t last, int64_t band) {
  return failure(failed(checkRange(report, "a line or a band", {line, band}, 16)) ||
                 failed(checkRange(report, "a cache", {first, second, last}, 0)));
}

LogicalResult GpuAttr::verify(Report report, int64_t processors, int64_t threads, int64_t warp,
                              int64_t registers, int64_t sharedCapacity, int64_t sharedLimit,
                              int64_t bindings, int64_t bindingBytes) {
  return failure(
      failed(
          checkRange(report, "a count", {processors, threads, warp, registers, bindingBytes}, 1)) ||
      failed(checkRange(report, "shared memory", {sharedCapacity, sharedLimit}, 16 << 10)) ||
      failed(checkRange(report, "the bindings", bindings, 8)));
}

LogicalResult TargetAttr::verify(Report report, Device device, StringRef, CachesAttr,
                                 mlir::ArrayAttr variants, GpuAttr gpu) {
  if (variants.empty() || !llvm::all_of(variants, llvm::IsaPred<CpuAttr>))
    return report() << "a target needs a list of CPUs";
  if ((device == Device::Cpu) == bool(gpu))
    return report() << "a target describes a GPU just if its device is one";
  return success();
}

LogicalResult TilesAttr::verify(Report report, StringRef, int64_t upToRows, MicroKernelAttr kernel,
                                int64_t rows, int64_t vectors, int64_t blockTiles,
                                int64_t leastBlockTiles, int64_t depthBlock, Prefetch, bool,
                                bool runs, bool, bool) {
  if (runs && kernel.getInstruction() != Instruction::BytePairs)
    return report() << "only pairs of bytes are summed in runs";
  return failure(failed(checkRange(report, "a tile's rows", rows, 1, 16)) ||
                 failed(checkRange(report, "a tile's vectors", vectors, 1, 16)) ||
                 failed(checkRange(report, "a limit", {upToRows, depthBlock}, 0)) ||
                 failed(checkRange(report, "a block's tiles", {blockTiles, leastBlockTiles}, 1,
                                   depthBlock ? 64 : INT32_MAX)));
}

LogicalResult WorkgroupAttr::verify(Report report, int64_t, int64_t rows, int64_t columns,
                                    int64_t down, int64_t across, int64_t slices, int64_t steps,
                                    int64_t buffers) {
  if (failed(checkRange(report, "a count of threads", {down, across, slices}, 1, 256)) ||
      failed(checkRange(report, "a thread's share", {rows, columns, steps}, 4, 32)))
    return failure();
  if (rows % 4 || columns % 4 || steps % 4 || down * across * slices > 256)
    return report() << "a workgroup has at most 256 threads, each with whole vectors of 4";
  return checkRange(report, "the buffers", buffers, 1, 2);
}

} // namespace tenon
