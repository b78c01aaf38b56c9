// A nest of loops around the stores of a scalar program, and the edits that scheduling makes to it.
#pragma once

#include "compiler/codegen/program/Program.h"

namespace tenon {

/// Accesses whose lanes are up to this many elements apart are whole vectors and shuffles.
constexpr int64_t maxShuffledStride = 8;

inline bool isUnrolledReduction(const ScalarOp *node) {
  return node->kind == ScalarOp::Reduce && node->loops.empty() && node->operands.size() > 1;
}

struct Nest {
  /// Outermost first.
  SmallVector<Loop> loops;
  /// What each iteration does: these stores, this scatter, or these nests in turn.
  SmallVector<Store> stores;
  const ScalarOp *scatter = nullptr;
  std::vector<Nest> inner;

  /// The id of the loop that takes `lanes * unroll` iterations at a time.
  std::optional<unsigned> vectorLoop;
  unsigned lanes = 1, unroll = 1;
  /// Whether the stores are those of neighbouring windows.
  bool isJammed = false;
  /// How many of the outer loops are shared out between threads.
  size_t parallelDepth = 0;

  int64_t countStores(unsigned slot) const {
    return llvm::count_if(stores, [&](const Store &store) { return store.slot == slot; });
  }
  /// Whether it has stores, and the lanes of each lie side by side.
  bool storesWholeVectors() const {
    return vectorLoop && !stores.empty() && llvm::all_of(stores, [&](const Store &store) {
             return store.address.getStride(*vectorLoop) == Expr(1);
           });
  }
};

/// The loops that the reductions in a nest depend on, if it has any.
std::optional<uint64_t> getReductionMask(const Nest &nest);

void substitute(Program &program, Nest &nest, const Substitution &substitution);
/// Makes loop `position` step by `factor`, around a new loop of that extent. With `isRagged`, the
/// factor need not divide the extent: the new loop is then shorter the last time.
bool splitLoop(Program &program, Nest &nest, size_t position, const Expr &factor,
               bool isRagged = false);
/// Replaces the innermost loop, whose extent is constant, by a set of stores for each step.
void unrollInnermost(Program &program, Nest &nest);
/// Puts the stores to neighbouring elements next to each other.
void sortStores(Nest &nest);
/// Some iterations of one loop, with no vector loop chosen.
Nest getPart(Program &program, const Nest &nest, size_t position, const Expr &begin,
             const Expr &extent);

} // namespace tenon
