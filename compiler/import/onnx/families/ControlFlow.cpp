// If and Scan, whose bodies are graphs. Loop has a file of its own.
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/onnx/Operators.h"
#include "compiler/import/onnx/families/Bodies.h"

namespace tenon::onnx {
namespace {

/// Makes an if always take its first branch, which leaves it for simplification to remove.
void assumeCondition(GraphBuilder &graph, ArrayRef<Value> results) {
  if (auto op = results.empty() ? nullptr : results[0].getDefiningOp<IfOp>()) {
    mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
    graph.getOpBuilder().setInsertionPoint(op);
    op.getConditionMutable().assign(graph.scalar(ElementType::Bool, 1));
  }
}

/// The tensors of a branch's outputs, with those of its sequences in their places.
SmallVector<Value> listTensors(GraphBuilder &graph, ArrayRef<Item> items) {
  SmallVector<Value> tensors;
  for (const Item &item : items)
    if (item.tensor)
      tensors.push_back(item.tensor);
    else if (item.kind == Item::Sequence || item.kind == Item::Absent)
      llvm::append_range(tensors, item.elements);
    else
      graph.fail("a sequence whose length is dynamic cannot leave a branch");
  return tensors;
}

Results importIf(GraphBuilder &graph, Node &node) {
  node.ignore({"then_branch", "else_branch"});
  Value condition = node.scalarInput(0);
  std::optional<Shape> known = node.findExprs(condition);
  if (known && known->front().isConstant())
    return node.inlineSubgraph(known->front() != 0 ? "then_branch" : "else_branch", {});

  bool ranksDiffer = false, lengthsDiffer = false;
  Bodies bodies(graph, node);
  SmallVector<Value> first;
  Results items;
  auto build = [&](StringRef name) { return bodies.buildItems(name, {}, node.getOutputCount()); };
  SmallVector<Value> results = graph.ifElse(
      condition, [&] { return first = listTensors(graph, items = build("then_branch")); },
      [&] {
        Results others = build("else_branch");
        SmallVector<Value> second = listTensors(graph, others);
        auto getForm = [](const Item &item) { return std::pair(item.kind, item.elements.size()); };
        lengthsDiffer = !std::ranges::equal(items, others, {}, getForm, getForm);
        ranksDiffer = !std::ranges::equal(first, second, {}, rankOf, rankOf);
        if (!ranksDiffer)
          return second;
        return llvm::map_to_vector(
            first, [&](Value like) { return graph.splat(elementTypeOf(like), shapeOf(like), 0); });
      });
  if (graph.hasFailed())
    return bodies.finish(results);
  if (lengthsDiffer) {
    node.knownInt(0, "cond, which decides the length of a sequence or an optional");
  } else if (ranksDiffer && (!known || dependsOnIteration(graph, known->front()))) {
    node.knownInt(0, "cond, which decides a rank");
  } else if (ranksDiffer) {
    // PyTorch squeezes a dynamic axis with an If whose branches differ in rank. Ranks are static,
    // and a model that squeezes an axis expects its extent to be 1, so that is made a requirement.
    graph.requireForRank(
        known->front() - 1,
        "its branches differ in rank, so only dimensions that take the first are supported");
    assumeCondition(graph, results);
  }
  const Value *next = results.begin();
  for (Item &item : items) {
    for (Value &element : item.elements)
      element = *next++;
    if (item.tensor)
      item = *next++;
  }
  return bodies.finishItems(items);
}

/// `inputs` has the states and then the `scannedCount` tensors to scan.
SmallVector<Value> scan(GraphBuilder &graph, Node &node, Bodies &bodies, ArrayRef<Value> inputs,
                        size_t scannedCount) {
  size_t stateCount = inputs.size() - scannedCount;
  size_t outputCount = std::max(node.getOutputCount(), stateCount);
  auto getList = [&](StringRef name, size_t count) {
    SmallVector<int64_t> list = node.getInts(name, SmallVector<int64_t>(count, 0));
    if (list.size() != count)
      graph.fail("{0} needs {1} values", name, count);
    list.resize(count);
    return list;
  };
  SmallVector<Value> scanned(inputs.take_back(scannedCount));
  Expr length;
  for (auto [position, input, axis, isReversed] : llvm::enumerate(
           scanned, getList("scan_input_axes", scannedCount),
           getList(node.getOpset() < 9 ? "directions" : "scan_input_directions", scannedCount))) {
    input = graph.moveAxis(isReversed ? reverse(graph, input, axis) : input, axis, 0);
    length = position == 0 ? graph.extent(input, 0)
                           : graph.unify(length, graph.extent(input, 0),
                                         "it scans axes of extents {0} and {1}");
  }
  SmallVector<int64_t> outputAxes = getList("scan_output_axes", outputCount - stateCount);
  SmallVector<int64_t> outputDirections =
      getList("scan_output_directions", outputCount - stateCount);
  SmallVector<Value> results = iterate(graph, length, inputs.take_front(stateCount),
                                       [&](const Expr &step, ValueRange states) {
                                         SmallVector<Value> arguments(states);
                                         for (Value input : scanned)
                                           arguments.push_back(pick(graph, input, 0, step));
                                         return bodies.build("body", arguments, outputCount);
                                       });
  for (auto [output, axis, isReversed] :
       llvm::zip(llvm::drop_begin(results, stateCount), outputAxes, outputDirections))
    output = graph.moveAxis(isReversed ? reverse(graph, output, 0) : output, 0, axis);
  return results;
}

Results importScan(GraphBuilder &graph, Node &node) {
  // Opset 8 starts with the lengths of the sequences, and gives every tensor a batch axis.
  bool isBatched = node.getOpset() < 9;
  if (isBatched && node.hasInput(0))
    return graph.fail("sequence_lens is not implemented; export the model with opset 9 or newer");
  SmallVector<Value> inputs;
  for (size_t index : llvm::seq<size_t>(isBatched, node.getInputCount()))
    inputs.push_back(node.input(index));
  int64_t scannedCount = node.getInt("num_scan_inputs");
  if (scannedCount < 1 || scannedCount > std::ssize(inputs))
    return graph.fail("num_scan_inputs is {0} but must be 1 to {1}", scannedCount, inputs.size());
  Bodies bodies(graph, node);
  if (!isBatched)
    return bodies.finish(scan(graph, node, bodies, inputs, scannedCount));
  Expr batch = graph.extent(inputs[0], 0);
  for (Value input : inputs)
    graph.unify(batch, graph.extent(input, 0), "it has batches of {0} and {1}");
  return bodies.finish(iterate(graph, batch, {}, [&](const Expr &entry, ValueRange) {
    auto entries =
        llvm::map_to_vector(inputs, [&](Value input) { return pick(graph, input, 0, entry); });
    return scan(graph, node, bodies, entries, scannedCount);
  }));
}

// clang-format off
const Operator operators[] = {
    {"If",   since(1), 1,          importIf,
     "Unless the condition is constant, the branches give tensors of the same ranks; if it is "
     "known and those differ, it must be true. An extent that is not the same in both depends "
     "on data. Sequences have the same length in both."},
    {"Loop", since(1), atLeast(2), importLoop,
     "A carried tensor may grow by a known amount in each of at most `M` iterations. Unless `M` and `cond` "
     "are constant, a carried sequence gains one tensor at its end in each."},
    {"Scan", since(8), atLeast(1), importScan, "No `sequence_lens`."},
};
// clang-format on

} // namespace

const Family controlFlowFamily{"Control flow", operators};

} // namespace tenon::onnx
