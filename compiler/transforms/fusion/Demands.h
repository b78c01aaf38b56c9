// What the users of a value ask of it: elements for their kernels, or that it go to some place.
#pragma once

#include "compiler/dialect/Estimator.h"
#include "compiler/transforms/fusion/FusionPlan.h"

namespace tenon::fusion {

/// A value with more demands than this is stored, so the rest need not be kept.
constexpr size_t maxDemands = 16;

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
      count *= double(estimate(extent, kernel->root));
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

using WantsByValue = llvm::DenseMap<Value, Wants>;

/// Makes `op` part of the demand's kernel, which then wants elements of its operands.
void demandOperands(WantsByValue &wants, Operation *op, const Demand &demand);

/// The cuts that make a concat or pad plain in the loops of a demand, if there are such.
std::optional<Cuts> findCuts(Operation *op, const Demand &demand);
/// The factor by which `cuts` multiply the pieces of a kernel.
size_t countNewPieces(const Kernel &kernel, const Cuts &cuts);

} // namespace tenon::fusion
