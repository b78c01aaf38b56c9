// Arranges the pieces of a kernel into loop nests for a CPU: which loops exist, in what order, and
// which one runs across the lanes of vectors.
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/codegen/program/Program.h"

namespace tenon {

/// Accesses whose lanes are up to this many elements apart are whole vectors and shuffles.
constexpr int64_t maxShuffledStride = 8;

inline bool isUnrolledReduction(const Node *node) {
  return node->kind == Node::Reduce && node->loops.empty() && node->operands.size() > 1;
}

struct Nest {
  /// Outermost first.
  SmallVector<Loop> loops;
  /// What each iteration does: these stores, this scatter, or these nests in turn.
  SmallVector<Store> stores;
  const Node *scatter = nullptr;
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

std::vector<Nest> scheduleLoops(Program &program, FuncOp kernel, const Target &target);

} // namespace tenon
