// The forward recursion, over the labels with a blank around each. Its gradient is the backward
// one.
#include "compiler/import/decompose/Alignments.h"

#include "compiler/import/decompose/Recurrence.h"

namespace tenon {
namespace {

using enum Function;

/// Stands for the logarithm of 0, which would make gradients NaN.
constexpr double impossible = -1e30;

Value addProbabilities(GraphBuilder &graph, ArrayRef<Value> logarithms) {
  Value largest, sum;
  for (Value term : logarithms)
    largest = largest ? graph.map(Max, {largest, term}) : term;
  largest = graph.detach(largest);
  for (Value term : logarithms) {
    Value share = graph.map(Exp, {graph.sub(term, largest)});
    sum = sum ? graph.add(sum, share) : share;
  }
  return graph.add(largest, graph.map(Log, {sum}));
}

} // namespace

Value sumAlignments(GraphBuilder &graph, Value logarithms, Value durations, Value labels,
                    Value lengths, int64_t blank) {
  Expr steps = graph.extent(logarithms, 0), batch = graph.extent(logarithms, 1),
       longest = graph.extent(labels, 1), width = 2 * longest + 1;
  lengths = graph.unsqueeze(lengths, 1);
  labels = graph.select(graph.map(Lt, {graph.iota(longest, 0), lengths}), labels, double(blank));
  Value path = padAxis(graph, spread(graph, labels, 1, 2, double(blank)), 1, 1, 0, double(blank));
  auto shift = [&](Value x, int64_t distance, double fill) {
    return graph.sliceAxis(padAxis(graph, x, 1, distance, 0, fill), 1, 0, width);
  };
  // A blank may be left out between labels that differ.
  Value maySkip = graph.map(Ne, {path, shift(path, 2, double(blank))});
  Value emissions = graph.gather(logarithms, path, {0, 1, -1}, {steps, batch, width});
  emissions = graph.bound(Max, emissions, impossible);

  Value start = graph.select(graph.map(Eq, {graph.iota({batch, width}, 1), 0}),
                             graph.scalar(elementTypeOf(logarithms), 0), impossible);
  Value sums = scanSequence(
      graph, emissions, start, /*isReversed=*/false,
      [&](const Expr &time, Value emitted, ValueRange states) {
        Value skipped = graph.select(maySkip, shift(states[0], 2, impossible), impossible);
        Value reached =
            addProbabilities(graph, {states[0], shift(states[0], 1, impossible), skipped});
        Value next = graph.bound(Max, graph.add(reached, emitted), impossible);
        Value goesOn = graph.map(Lt, {graph.dim(time), graph.unsqueeze(durations, 1)});
        return SmallVector<Value>(2, graph.select(goesOn, next, states[0]));
      })[0];
  Value end = graph.map(Min, {graph.mul(lengths, 2), graph.dim(width - 1)});
  Value total = addProbabilities(graph, {takeAlong(graph, sums, end, 1),
                                         takeAlong(graph, shift(sums, 1, impossible), end, 1)});
  return graph.squeeze(graph.select(graph.map(Lt, {total, impossible / 2}), -INFINITY, total), 1);
}

} // namespace tenon
