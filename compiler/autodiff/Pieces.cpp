// Sorts pieces into lanes by the axis that they divide, and joins each lane with concats.
#include "compiler/autodiff/Pieces.h"

#include <map>

namespace tenon::autodiff {

namespace {

/// A piece that is whole on every axis but one, where it has a step of 1.
struct Span {
  Value value;
  Expr start;
};

/// The amounts of a pad cannot depend on the counter of a loop.
bool canPad(GraphBuilder &graph, const Piece &piece) {
  return llvm::none_of(piece.starts,
                       [&](const Expr &start) { return dependsOnIteration(graph, start); });
}

/// Makes a piece run upwards on `axis`, with a step of 1 if it has a single element there.
void straighten(GraphBuilder &graph, Piece &piece, int64_t axis) {
  Expr count = graph.extent(piece.value, axis);
  if (count == 1)
    piece.steps[axis] = 1;
  if (piece.steps[axis] > 0)
    return;
  piece.value = reverse(graph, piece.value, axis);
  piece.starts[axis] += (count - 1) * piece.steps[axis];
  piece.steps[axis] = -piece.steps[axis];
}

/// Fills the gaps of a stepped piece with zeros.
void densify(GraphBuilder &graph, Piece &piece, int64_t axis) {
  if (piece.steps[axis] > 1)
    piece.value = spread(graph, piece.value, axis, std::exchange(piece.steps[axis], 1));
}

Value padSpan(GraphBuilder &graph, const Span &span, int64_t axis, const Expr &length) {
  return padAxis(graph, span.value, axis, span.start,
                 length - span.start - graph.extent(span.value, axis));
}

/// Spans that follow one another, with zeros between.
Value joinRow(GraphBuilder &graph, ArrayRef<Span> row, int64_t axis, const Expr &length) {
  if (row.size() == 1)
    return padSpan(graph, row[0], axis, length);
  SmallVector<Value> parts;
  Expr end = row[0].start;
  for (const Span &span : row) {
    Shape gap(shapeOf(span.value));
    gap[axis] = span.start - end;
    if (gap[axis] != 0)
      parts.push_back(graph.splat(elementTypeOf(span.value), gap, 0));
    parts.push_back(span.value);
    end = span.start + shapeOf(span.value)[axis];
  }
  return padSpan(graph, {graph.concat(parts, axis), row[0].start}, axis, length);
}

/// Adds up spans that coincide, and deals the rest into as few rows as their overlaps allow.
SmallVector<Value> joinSpans(GraphBuilder &graph, ArrayRef<Span> spans, int64_t axis,
                             const Expr &length) {
  auto getEnd = [&](const Span &span) { return span.start + shapeOf(span.value)[axis]; };
  std::multimap<std::pair<int64_t, int64_t>, Span> sorted;
  for (const Span &span : spans)
    sorted.insert(
        {{span.start.evaluateAt(genericExtent), getEnd(span).evaluateAt(genericExtent)}, span});
  SmallVector<SmallVector<Span>> rows;
  Span *previous = nullptr;
  for (const Span &span : llvm::make_second_range(sorted)) {
    if (previous && previous->start == span.start && getEnd(*previous) == getEnd(span)) {
      previous->value = graph.add(previous->value, span.value);
      continue;
    }
    auto *row = llvm::find_if(rows, [&](ArrayRef<Span> other) {
      return provablyLessEqual(getEnd(other.back()), span.start);
    });
    previous = &(row == rows.end() ? rows.emplace_back() : *row).emplace_back(span);
  }
  return llvm::map_to_vector(rows,
                             [&](ArrayRef<Span> row) { return joinRow(graph, row, axis, length); });
}

} // namespace

Value scatterPiece(GraphBuilder &graph, Value values, ValueRange starts, Axes steps,
                   ShapeRef shape) {
  SmallVector<Value> indices;
  for (auto [axis, start, step] : llvm::enumerate(starts, steps)) {
    Value offsets = graph.iota(shapeOf(values), int64_t(axis) - std::ssize(shape));
    indices.push_back(graph.add(graph.mul(offsets, graph.dim(step)), start));
  }
  return graph.scatter(Function::Add, graph.splat(elementTypeOf(values), shape, 0), values, indices,
                       SmallVector<int64_t>(shape.size(), -1));
}

SmallVector<Value> joinPieces(GraphBuilder &graph, ArrayRef<Piece> pieces, ShapeRef shape) {
  SmallVector<Value> terms;
  // By axis and step. With a step above 1 the pieces interleave: they are spans of the second axis
  // of [length / step, step].
  std::map<std::pair<int64_t, int64_t>, SmallVector<Span>> lanes;
  for (Piece piece : pieces) {
    if (!canPad(graph, piece)) {
      auto starts = llvm::map_to_vector(piece.starts, [&](const Expr &e) { return graph.dim(e); });
      terms.push_back(scatterPiece(graph, piece.value, starts, piece.steps, shape));
      continue;
    }
    std::optional<int64_t> divided;
    for (auto [axis, length] : llvm::enumerate(shape)) {
      auto at = int64_t(axis);
      straighten(graph, piece, at);
      if (piece.starts[at] == 0 && piece.steps[at] == 1 && graph.extent(piece.value, at) == length)
        continue;
      if (!divided) {
        divided = at;
        continue;
      }
      densify(graph, piece, at);
      piece.value = padSpan(graph, {piece.value, piece.starts[at]}, at, length);
    }
    if (!divided) {
      terms.push_back(piece.value);
      continue;
    }
    int64_t axis = *divided, &step = piece.steps[axis];
    if (step > 1 && graph.extent(piece.value, axis) * step == shape[axis])
      piece.value = graph.unsqueeze(piece.value, axis + 1);
    else
      densify(graph, piece, axis);
    lanes[{axis, step}].push_back({piece.value, piece.starts[axis]});
  }
  if (graph.hasFailed())
    return {};
  for (auto &[key, spans] : lanes) {
    auto [axis, step] = key;
    for (Value row : step == 1 ? joinSpans(graph, spans, axis, shape[axis])
                               : joinSpans(graph, spans, axis + 1, step))
      terms.push_back(graph.reshape(row, shape));
  }
  return terms;
}

} // namespace tenon::autodiff
