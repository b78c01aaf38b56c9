// A contraction in a kernel as a batch of matrix products. Rows, columns and depth are index maps,
// so a convolution needs no im2col buffer. The schedules and the emitters of every device share
// this view.
#pragma once

#include "compiler/dialect/ScheduleOps.h"

namespace tenon {

class Matrices {
public:
  explicit Matrices(ContractOp contraction);

  /// The coordinates in the contraction's result.
  Shape getIndex(const Expr &batch, const Expr &row, const Expr &column) const;
  /// Where the two factors are, for result `index` and the coordinates `step` in the op's depth.
  std::array<Access, 2> getFactors(ShapeRef index, ShapeRef step) const;
  /// For each side, whether its neighbours in memory are along the depth.
  std::array<bool, 2> findRunsAlongDepth() const;

  mutable ContractOp contraction;
  /// Groups count as batches. `depth` is in steps, each as many elements as a lane holds.
  Expr batches, rows, columns, depth;

private:
  FuncOp kernel;
  Shape batchExtents, rowExtents;
  SmallVector<bool> isBatchAxis;
};

/// Whether `kernel` can multiply codes of so many bits by signed bytes.
bool multipliesCodes(MicroKernelAttr kernel, int64_t bits);
bool canCompute(MicroKernelAttr kernel, ContractOp op);
/// The best of those that `cpu` has, or null.
MicroKernelAttr findMicroKernel(CpuAttr cpu, ContractOp op);

/// A GPU's tiles move and multiply in vectors of this many elements.
constexpr int64_t tileVector = 4;

/// The fields of a #tenon.workgroup, and what follows from them.
struct WorkgroupShape {
  /// Each pair is for the rows, and then the columns.
  using Pair = std::array<int64_t, 2>;
  Pair perThread, threads;
  int64_t slices, steps, buffers;

  static WorkgroupShape of(WorkgroupAttr group) {
    return {{group.getRows(), group.getColumns()},
            {group.getDown(), group.getAcross()},
            group.getSlices(),
            group.getSteps(),
            group.getBuffers()};
  }

  int64_t getExtent(size_t side) const { return perThread[side] * threads[side]; }
  int64_t getDepth() const { return slices * steps; }
  int64_t getThreadCount() const { return threads[0] * threads[1] * slices; }
  /// The elements of one side's stage. One with vectors along the depth has one more in each row,
  /// which puts neighbouring rows in different banks.
  int64_t getStageSize(size_t side, bool runsAlongDepth) const {
    return getExtent(side) * (getDepth() + (runsAlongDepth ? tileVector : 0));
  }
  /// The elements that the slices' sums take up when they are added.
  int64_t getExchangeSize() const { return slices > 1 ? slices * getExtent(0) * getExtent(1) : 0; }

  bool operator==(const WorkgroupShape &) const = default;
};

} // namespace tenon
