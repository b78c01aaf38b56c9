// How a product of matrices is cut up among workgroups and their threads.
#pragma once

#include "compiler/dialect/Device.h"

namespace tenon::gpu {

/// Tiles move and multiply in vectors of this many elements.
constexpr int64_t tileVector = 4;

struct Tiling {
  /// Each pair is for the rows, and then the columns.
  using Pair = std::array<int64_t, 2>;

  /// The accumulators of a thread, and the threads that have a workgroup's tile between them.
  Pair perThread, threads;
  /// Copies of those threads, each of which takes a share of the depth.
  int64_t slices;
  /// How far each slice advances while the workgroup holds one stage of the operands.
  int64_t steps;
  /// With 2, one stage is written while the last is read.
  int64_t buffers;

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

  bool operator==(const Tiling &) const = default;
};

struct Product {
  int64_t batches;
  Tiling::Pair extents;
  int64_t depth, elementBytes;
  /// For each operand, whether its neighbours in memory are along the depth.
  std::array<bool, 2> runsAlongDepth;
};

Tiling chooseTiling(const Product &product, Device device);

} // namespace tenon::gpu
