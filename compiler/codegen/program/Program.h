// What a kernel computes for one element, as a graph of scalar nodes over loop indices. Views are
// gone, folded into addresses. Nothing here depends on a device or on the order of loops.
#pragma once

#include "compiler/dialect/Ops.h"

#include <unordered_set>

namespace tenon {

/// Loop index ids: a kernel's axes come first, then those that scheduling splits off.
constexpr unsigned firstSplitId = 16, firstReductionId = 32, firstGatherId = 48;

inline uint64_t maskOf(unsigned id) { return uint64_t(1) << id; }

struct Loop {
  unsigned id;
  Expr extent;

  Expr getIndex() const { return Expr::index(id, extent); }
  bool operator==(const Loop &) const = default;
};

struct ScalarOp {
  enum Kind : uint8_t {
    Constant,    ///< `bits`: an integer, or the bits of a double
    Index,       ///< the value of `expr`
    Load,        ///< element `expr` of `slot`, once `operands` have been computed
    Gather,      ///< element `expr` of `slot`, where `operands` give the indices of `loops`
    Scatter,     ///< like Gather, but writes one more operand there, with `function` unless a cast
    Map,         ///< `function` of `operands`
    Reduce,      ///< `function` over all `operands` at every step of `loops`
    Keep,        ///< its operand, which it also stores as element `expr` of `slot`
    Accumulator, ///< result `bits` of a register tile, which the emitter supplies
  };

  Kind kind;
  ElementType type;
  Function function = Function::Cast;
  unsigned slot = 0;
  uint64_t bits = 0;
  Expr expr;
  SmallVector<const ScalarOp *, 2> operands;
  SmallVector<Loop, 0> loops;
  /// The loop indices that the value depends on, but for those of `loops`.
  uint64_t mask = 0;

  bool accessesMemory() const {
    return kind == Load || kind == Gather || kind == Scatter || kind == Keep;
  }
  bool operator==(const ScalarOp &) const = default;
};

struct Store {
  unsigned slot;
  Expr address;
  const ScalarOp *value;
};

/// New values for loop indices, by id.
using Substitution = llvm::SmallDenseMap<unsigned, Expr, 8>;
Expr substitute(const Expr &expr, const Substitution &substitution);

/// Owns nodes and keeps one of each, so that equal work is done once.
class Program {
public:
  /// Adds to the node's mask what its parts depend on.
  const ScalarOp *get(ScalarOp node);
  const ScalarOp *constant(ElementType type, double value);
  const ScalarOp *index(const Expr &value) {
    return get({.kind = ScalarOp::Index, .type = ElementType::I64, .expr = value});
  }
  const ScalarOp *map(Function function, ArrayRef<const ScalarOp *> operands);
  const ScalarOp *cast(const ScalarOp *operand, ElementType type);

  SmallVector<const ScalarOp *> substitute(ArrayRef<const ScalarOp *> roots,
                                           const Substitution &substitution);
  SmallVector<Store> substitute(ArrayRef<Store> stores, const Substitution &substitution);

private:
  struct Hash {
    size_t operator()(const ScalarOp &node) const;
  };
  std::unordered_set<ScalarOp, Hash> nodes;
};

/// Every node that `roots` need, each after its operands.
SmallVector<const ScalarOp *> collectNodes(ArrayRef<const ScalarOp *> roots);
SmallVector<const ScalarOp *> collectNodes(ArrayRef<Store> stores);
/// Every address and index value in them.
Shape collectExprs(ArrayRef<const ScalarOp *> roots);
Shape collectExprs(ArrayRef<Store> stores);

/// Merges neighbours among `loops` that all of `exprs` step through as one longer loop, and gives
/// the substitution that rewrites them for it.
Substitution collapseLoops(llvm::SmallVectorImpl<Loop> &loops, ShapeRef exprs);

} // namespace tenon
