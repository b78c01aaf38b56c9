// What users ask of a value, and the rules that weigh whether it is better stored or recomputed.
#pragma once

#include "compiler/transforms/fusion/FusionPlan.h"

namespace tenon::fusion {

// These bound the code of one kernel, and with it compile time and the depth of recursion.
constexpr size_t maxKernelOps = 256, maxPieces = 64, maxDemands = 16, maxIndexAtoms = 64;
/// More streams than this defeat the prefetcher.
constexpr size_t maxKernelResults = 8;
/// A concat of more operands has each write itself in place, through kernels that deduplicate.
constexpr size_t maxFusedOperands = 16;

/// Each is a loop index, and the value at which its loop is cut.
using Cuts = SmallVector<std::pair<unsigned, Expr>>;

/// The loops that compute one stored value, and its companions of the same shape.
struct Kernel {
  Operation *root;
  /// The extent of each loop index by id: the axes of the root, then those of a reduction.
  Shape extents;
  size_t rank = 0;
  /// Its emitter has loops of its own, which can neither be cut nor hold a reduction.
  bool isPlain = false;
  bool hasReduction = false, hasGather = false;
  size_t opCount = 0, pieceCount = 1;
  SmallVector<Cuts> cuts;
};

/// A kernel evaluates element `index` of a value.
struct Demand {
  Kernel *kernel;
  Shape index;
  /// The part of the kernel's iterations in which it does so.
  double share = 1;

  /// Work that does not depend on the inner loops is hoisted out of them.
  double countEvaluations() const {
    double count = share;
    for (const Expr &extent :
         ShapeRef(kernel->extents).take_front(llvm::bit_width(getIndexMask(index))))
      count *= double(extent.estimate());
    return count;
  }
};

/// A place that is ready for a value.
struct Offer {
  Place place;
  /// Otherwise the value takes it only if it is stored anyway.
  bool isBinding;
  /// The operand that need not be copied if the offer is taken.
  mlir::OpOperand *hole;
};

/// What the users of a value ask of it.
struct Wants {
  SmallVector<Demand, 2> demands;
  std::optional<Offer> offer;
  /// A user addresses it in memory, through views at most.
  bool needsMemory = false;
};

/// Whether a place has runs that are long enough for vectors.
bool isWorthWritingTo(ShapeRef shape, const Layout &layout);
/// Whether `op` is a concat that could hand a place on to all its operands, and have nothing to
/// copy.
bool isJoinOfStored(Operation *op, const llvm::DenseMap<Operation *, Operation *> &epilogues,
                    int depth = 2);
/// Whether a kernel touches the same place in every step of the value's first axis at once.
bool isSweptAcrossPlanes(Value value);
/// Whether a tensor at least as large as `a` is close behind both values.
bool shareSource(Value a, Value b);
/// Whether the demand's kernel, or its index, has grown as far as it may.
bool isOversized(const Demand &demand);
bool isWorthRecomputing(Operation *op, const Wants &wanted);
/// A reduction joins a kernel only where each of its results is then computed once.
bool canNestReduction(Operation *op, const Demand &demand);

/// The cuts that make a concat or pad plain in the loops of a demand, if there are such.
std::optional<Cuts> findCuts(Operation *op, const Demand &demand);
/// The factor by which `cuts` multiply the pieces of a kernel.
size_t countNewPieces(const Kernel &kernel, const Cuts &cuts);
bool canCut(Operation *op, ArrayRef<Demand> demands);

} // namespace tenon::fusion
