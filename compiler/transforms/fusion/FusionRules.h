// The rules that weigh whether a value is better stored or recomputed.
#pragma once

#include "compiler/transforms/fusion/Demands.h"

namespace tenon::fusion {

/// This bounds the time to compile a kernel, and the depth of recursion over its ops.
constexpr size_t maxKernelOps = 256;
/// More streams than this defeat the prefetcher.
constexpr size_t maxKernelResults = 8;
/// A concat of more operands has each write itself in place, through kernels that deduplicate.
constexpr size_t maxFusedOperands = 16;

/// Whether a place has runs that are long enough for vectors.
bool isWorthWritingTo(ShapeRef shape, const Layout &layout);
/// Whether `op` is a concat that could hand a place on to all its operands, and have nothing to
/// copy.
bool isJoinOfStored(Operation *op, const llvm::DenseMap<Operation *, Operation *> &epilogues,
                    int depth = 2);
/// Whether a tensor at least as large as `a` is close behind both values.
bool shareSource(Value a, Value b);
/// Whether the demand's kernel, or its index, has grown as far as it may.
bool isOversized(const Demand &demand);
bool isWorthRecomputing(Operation *op, const Wants &wanted);
/// A reduction joins a kernel only where each of its results is then computed once.
bool canNestReduction(Operation *op, const Demand &demand);
/// Whether every demand's kernel can cut its loops at the seams of a concat or pad.
bool canCut(Operation *op, ArrayRef<Demand> demands);

} // namespace tenon::fusion
