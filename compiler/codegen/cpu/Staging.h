// Packs a right-hand side that arrives at run time inside its kernel: one tile's columns for one
// block of depth at a time, into a *stage* on the stack that all the tiles of a block then read.
// Whatever its strides, the matrix is read in runs of whole cache lines, and needs no buffer.
#pragma once

#include "compiler/codegen/cpu/MicroKernels.h"

namespace tenon {

class Stager {
public:
  /// The part of the matrix that a stage holds.
  struct Part {
    Expr batch, firstColumn, columns, firstStep, steps;
  };

  Stager(LoopBuilder &loops, ProductEmitter &products, const Matrices &matrices, TilesAttr tiles,
         const Target &target);

  /// `columns` has the column of each lane, vector by vector, in terms of open vector loops.
  void fill(const Part &part, ShapeRef columns);
  /// Where a tile of `vectors` finds an element of the part.
  Access find(const Expr &step, const Expr &column, size_t vectors) const;
  /// Asks for share `number` of `count` of the part that comes next, while this one is multiplied.
  void prefetchNext(const Part &part, const Expr &number, const Expr &count);

private:
  Access getSource(const Part &part, const Expr &step, const Expr &column) const;
  void store(Value vector, const Access &place);
  /// Fills the first `steps`, a whole number of vectors, from a transposed matrix.
  void fillTransposed(const Part &part, const Expr &steps, size_t vectors);

  LoopBuilder &loops;
  ProductEmitter &products;
  const Matrices &matrices;
  TilesAttr tiles;
  const Target &target;
  int64_t lanes;
  unsigned slot;
  std::optional<Expr> stepStride, columnStride;
};

} // namespace tenon
