// Extents that a model computes from data. Each can be a size, with whatever bound the graph shows.
#pragma once

#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/import/decompose/Movement.h"
#include "compiler/reference/KnownValues.h"

namespace tenon {

/// What all the elements of a tensor of whole numbers lie between, as far as that is known.
struct Bounds {
  std::optional<Expr> low, high;
};

class DataExtents {
public:
  DataExtents(GraphBuilder &graph, KnownValues &known) : graph(graph), known(known) {}

  /// Follows clamps, counts of a mask, positions and arithmetic on those.
  Bounds findBounds(Value value) { return findBounds(value, 0); }

  /// The elements of a short list. Those that are data become sizes, each only once; this gives
  /// nothing if one of them has no bounds.
  std::optional<Shape> getExprs(Value list);
  /// The same for a list that needs no bounds. A call fails for a negative entry
  /// of data, unless `areSigned`.
  Shape getUnboundedExprs(Value list, bool areSigned = false);

  /// Entry `position` of a vector, if it is known without looking at data.
  std::optional<Expr> getKnownEntry(Value vector, int64_t position);
  std::optional<double> getKnownFloat(Value vector, int64_t position);

  /// `findNonZero`. Exporters search a mask anew for each tensor that they index with it; this
  /// gives all of those one size.
  Value findNonZeroOnce(Value input);
  /// A slice of `width` elements, less what lies outside the input, whose `start` has the counter
  /// of a loop. `step` is positive.
  Value sliceWindow(Value input, int64_t axis, const Expr &start, const Expr &width, int64_t step);
  /// `shape` as it is where no such window meets an end of its input.
  Shape withWholeWindows(ShapeRef shape) const;

private:
  Bounds findBounds(Value value, int depth);
  Bounds findBoundsOfMap(MapOp map, int depth);
  std::optional<Expr> getKnown(const Element &element);
  /// Makes a size of an element, or gives the one that it has.
  Expr define(const Element &element, llvm::function_ref<Expr(Value number)> makeSize);

  GraphBuilder &graph;
  KnownValues &known;
  llvm::DenseMap<Value, Bounds> bounds;
  llvm::DenseMap<std::pair<Value, int64_t>, Expr> defined;
  llvm::DenseMap<Value, Value> nonZeros;
  llvm::StringMap<Expr> wholeWindows;
};

/// Lowers the limits of the sizes in the shape of `tensor`, so that no extent that has one exceeds
/// `limit`. False if it has none.
bool limitSizes(GraphBuilder &graph, Value tensor, StringRef name, int64_t limit);

/// `sliceBetween`, for i64 scalars that may be data. `knownStart` is the start, if it is not.
Value sliceBetweenValues(GraphBuilder &graph, Value input, int64_t axis, Value start, Value end,
                         int64_t step, const std::optional<Expr> &knownStart, EarlyStart early);

} // namespace tenon
