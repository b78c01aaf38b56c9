// Parses an equation into a label for each axis, and contracts two operands at a time: first the
// two whose result is smallest.
#include "compiler/import/decompose/Einsum.h"

namespace tenon {
namespace {

/// A value with one character for each axis. The axes of an ellipsis get control characters, which
/// count down to 1 so that they line up at the right as in broadcasting.
struct Labelled {
  Value value;
  std::string labels;
};

bool has(StringRef labels, char label) { return labels.contains(label); }

template <typename Predicate>
std::string filter(StringRef labels, Predicate keep) {
  std::string kept;
  llvm::copy_if(labels, std::back_inserter(kept), keep);
  return kept;
}

std::string expandEllipsis(GraphBuilder &graph, StringRef term, int64_t width) {
  auto [before, after] = term.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    graph.fail("the term \"{0}\" may hold only letters and one ellipsis", term);
  std::string labels = before.str();
  for (; term.contains("...") && width > 0; --width)
    labels += char(width);
  return labels + after.str();
}

Value arrange(GraphBuilder &graph, const Labelled &operand, StringRef labels) {
  return graph.transpose(operand.value, llvm::map_to_vector(labels, [&](char label) {
                           return int64_t(operand.labels.find(label));
                         }));
}

Shape getExtents(GraphBuilder &graph, const Labelled &operand, StringRef labels) {
  Shape shape;
  for (char label : labels)
    shape.push_back(graph.extent(operand.value, int64_t(operand.labels.find(label))));
  return shape;
}

/// Keeps the diagonal of the axes that share a label.
Labelled takeDiagonals(GraphBuilder &graph, const Labelled &operand) {
  std::string labels;
  for (char label : operand.labels)
    if (!has(labels, label))
      labels += label;
  if (labels == operand.labels)
    return operand;
  Shape shape = getExtents(graph, operand, labels);
  SmallVector<Value> indices;
  for (auto [extent, label] : llvm::zip(shapeOf(operand.value), operand.labels)) {
    auto axis = int64_t(labels.find(label));
    graph.unify(extent, shape[axis], "a repeated label has the extents {0} and {1}");
    indices.push_back(graph.iota(shape, axis));
  }
  return {graph.gather(operand.value, indices, SmallVector<int64_t>(indices.size(), -1), shape),
          labels};
}

Labelled sumAllBut(GraphBuilder &graph, const Labelled &operand, StringRef needed) {
  SmallVector<int64_t> axes;
  for (auto [axis, label] : llvm::enumerate(operand.labels))
    if (!has(needed, label))
      axes.push_back(int64_t(axis));
  return {graph.squeeze(graph.reduce(Function::Add, operand.value, axes), axes),
          filter(operand.labels, [&](char label) { return has(needed, label); })};
}

Labelled contract(GraphBuilder &graph, Labelled a, Labelled b, const std::string &needed) {
  a = sumAllBut(graph, a, needed + b.labels);
  b = sumAllBut(graph, b, needed + a.labels);
  std::string batch = filter(a.labels, [&](char c) { return has(b.labels, c) && has(needed, c); });
  std::string inner = filter(a.labels, [&](char c) { return has(b.labels, c) && !has(needed, c); });
  std::string rows = filter(a.labels, [&](char c) { return !has(b.labels, c); });
  std::string columns = filter(b.labels, [&](char c) { return !has(a.labels, c); });
  Shape depth = graph.broadcastShapes(getExtents(graph, a, inner), getExtents(graph, b, inner));

  // [batch..., own labels as one axis, inner labels as one axis]
  auto toMatrix = [&](const Labelled &operand, const std::string &own) {
    Shape shape = getExtents(graph, operand, batch + own);
    shape.append(depth);
    Value value = graph.broadcast(arrange(graph, operand, batch + own + inner), shape);
    value = mergeAxes(graph, value, std::ssize(batch), std::ssize(own));
    return mergeAxes(graph, value, std::ssize(batch) + 1, std::ssize(inner));
  };
  Value lhs = toMatrix(a, rows), rhs = graph.moveAxis(toMatrix(b, columns), -1, -2);
  Shape extents = getExtents(graph, a, rows);
  extents.append(getExtents(graph, b, columns));
  Value result = inner.empty() ? graph.mul(lhs, rhs) : graph.matmul(lhs, rhs);
  return {reshapeAxes(graph, result, std::ssize(batch), 2, extents), batch + rows + columns};
}

/// The labels that must outlast the contraction of two of the `operands`.
std::string findNeeded(ArrayRef<Labelled> operands, size_t a, size_t b, std::string output) {
  for (auto [position, operand] : llvm::enumerate(operands))
    if (position != a && position != b)
      output += operand.labels;
  return output;
}

/// In the order of the equation, a chain of matrices that ends in a vector would take a cube's
/// work, and two operands that share no label their outer product.
std::pair<size_t, size_t> choosePair(ArrayRef<Labelled> operands, const std::string &output) {
  constexpr size_t maxSearched = 12;
  std::pair<size_t, size_t> best{0, 1};
  double smallest = HUGE_VAL;
  for (size_t b : llvm::seq(std::min(operands.size(), maxSearched)))
    for (size_t a : llvm::seq(b)) {
      std::string needed = findNeeded(operands, a, b, output);
      llvm::SmallDenseMap<int, double> extents;
      for (const Labelled *operand : {&operands[a], &operands[b]})
        for (auto [label, extent] : llvm::zip(operand->labels, shapeOf(operand->value)))
          extents[label] = std::max(extents[label], double(extent.evaluateAt(genericExtent)));
      double size = 1;
      for (auto [label, extent] : extents)
        size *= has(needed, char(label)) ? extent : 1;
      if (size < smallest)
        std::tie(best, smallest) = std::pair(std::pair(a, b), size);
    }
  return best;
}

} // namespace

Value einsum(GraphBuilder &graph, StringRef equation, ArrayRef<Value> operands) {
  std::string text = filter(equation, [](char c) { return c != ' '; });
  auto [left, right] = StringRef(text).split("->");
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  if (terms.size() != operands.size())
    return graph.fail("\"{0}\" has {1} terms for {2} inputs", equation, terms.size(),
                      operands.size());

  SmallVector<Labelled> inputs;
  std::string labels;
  int64_t ellipsisWidth = 0;
  for (auto [term, operand] : llvm::zip(terms, operands)) {
    int64_t width = rankOf(operand) - llvm::count_if(term, llvm::isAlpha);
    ellipsisWidth = std::max(ellipsisWidth, width);
    inputs.push_back({operand, expandEllipsis(graph, term, width)});
    labels += inputs.back().labels;
    if (std::ssize(inputs.back().labels) != rankOf(operand))
      return graph.fail("the term \"{0}\" does not suit {1}", term, typeOf(operand).str());
  }
  std::string output = expandEllipsis(graph, right, ellipsisWidth);
  if (!StringRef(text).contains("->")) {
    std::string lone =
        filter(labels, [&](char c) { return llvm::isAlpha(c) && llvm::count(labels, c) == 1; });
    llvm::sort(lone);
    output = expandEllipsis(graph, "..." + lone, ellipsisWidth);
  }
  for (char label : output)
    if (!has(labels, label) || llvm::count(output, label) > 1)
      return graph.fail("the output label '{0}' must appear once there, and in an input", label);

  for (Labelled &input : inputs)
    if (!graph.hasFailed())
      input = takeDiagonals(graph, input);
  while (inputs.size() > 1 && !graph.hasFailed()) {
    auto [a, b] = choosePair(inputs, output);
    inputs[a] = contract(graph, inputs[a], inputs[b], findNeeded(inputs, a, b, output));
    inputs.erase(&inputs[b]);
  }
  if (graph.hasFailed())
    return operands[0];
  return arrange(graph, sumAllBut(graph, inputs[0], output), output);
}

} // namespace tenon
