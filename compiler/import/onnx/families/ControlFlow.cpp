// Branches and loops whose bodies are graphs.
#include "compiler/import/decompose/DataExtents.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

/// Imports a node's subgraphs into regions, which hold only tensors.
class Bodies {
public:
  Bodies(GraphBuilder &graph, Node &node) : graph(graph), node(node) {}

  /// The `count` outputs of the graph `name`, or after an error as many placeholders.
  SmallVector<Value> build(StringRef name, ArrayRef<Value> arguments, size_t count) {
    Results items = node.inlineSubgraph(name, llvm::to_vector_of<Item>(arguments));
    hasReportedFault |=
        llvm::any_of(items, [](const Item &item) { return item.kind == Item::Failed; });
    if (items.size() != count)
      graph.fail("the graph \"{0}\" has {1} outputs but must have {2}", name, items.size(), count);
    if (!llvm::all_of(items, [](const Item &item) { return item.tensor; }))
      graph.fail("only tensors can leave the graph \"{0}\" at run time, not sequences or optionals",
                 name);
    if (graph.hasFailed())
      return SmallVector<Value>(count, graph.dim(0));
    return llvm::map_to_vector(items, [](const Item &item) { return item.tensor; });
  }

  /// The node's results. A fault inside a body is not reported again as the node's.
  Results finish(ArrayRef<Value> values) {
    if (!hasReportedFault)
      return Results(values.begin(), values.end());
    graph.takeError();
    return Results(node.getOutputCount(), Item::Failed);
  }

private:
  GraphBuilder &graph;
  Node &node;
  bool hasReportedFault = false;
};

/// Makes an if always take its first branch, which leaves it for simplification to remove.
void assumeCondition(GraphBuilder &graph, ArrayRef<Value> results) {
  if (auto op = results.empty() ? nullptr : results[0].getDefiningOp<IfOp>()) {
    mlir::OpBuilder::InsertionGuard guard(graph.getOpBuilder());
    graph.getOpBuilder().setInsertionPoint(op);
    op.getConditionMutable().assign(graph.scalar(ElementType::Bool, 1));
  }
}

Results importIf(GraphBuilder &graph, Node &node) {
  node.ignore({"then_branch", "else_branch"});
  Value condition = node.scalarInput(0);
  std::optional<Shape> known = node.findExprs(condition);
  if (known && known->front().isConstant())
    return node.inlineSubgraph(known->front() != 0 ? "then_branch" : "else_branch", {});

  bool ranksDiffer = false;
  Bodies bodies(graph, node);
  SmallVector<Value> first;
  SmallVector<Value> results = graph.ifElse(
      condition, [&] { return first = bodies.build("then_branch", {}, node.getOutputCount()); },
      [&] {
        SmallVector<Value> second = bodies.build("else_branch", {}, first.size());
        ranksDiffer = !std::ranges::equal(first, second, {}, rankOf, rankOf);
        if (!ranksDiffer)
          return second;
        return llvm::map_to_vector(
            first, [&](Value like) { return graph.splat(elementTypeOf(like), shapeOf(like), 0); });
      });
  if (ranksDiffer && (!known || dependsOnIteration(graph, known->front()))) {
    node.knownInt(0, "cond, which decides a rank");
  } else if (ranksDiffer) {
    // PyTorch squeezes a dynamic axis with an If whose branches differ in rank. Ranks are static,
    // and a model that squeezes an axis expects its extent to be 1, so that is made a requirement.
    graph.require(
        known->front() - 1,
        "its branches differ in rank, so only dimensions that take the first are supported");
    assumeCondition(graph, results);
  }
  return bodies.finish(results);
}

bool isKnownTrue(Node &node, Value condition) { return node.findExprs(condition) == Shape{1}; }

/// Sequences exist only at compile time, so a loop that carries one is run there.
Results unrollLoop(GraphBuilder &graph, Node &node, size_t scanCount) {
  constexpr int64_t maxIterations = 4096;
  int64_t count = node.hasInput(0) ? node.knownInt(0, "M") : INT64_MAX;
  bool continues = !node.hasInput(1) || node.knownInt(1, "cond") != 0;
  Results carried;
  for (size_t index : llvm::seq<size_t>(2, node.getInputCount()))
    carried.push_back(node.getItem(index));
  SmallVector<SmallVector<Value>> scans(scanCount);
  for (int64_t iteration = 0; continues && iteration < count && !graph.hasFailed(); ++iteration) {
    if (iteration == maxIterations)
      return graph.fail("a loop that carries a sequence may run at most {0} times", maxIterations);
    Results arguments{graph.dim(iteration), graph.scalar(ElementType::Bool, 1)};
    arguments.append(carried);
    Results items = node.inlineSubgraph("body", arguments);
    if (llvm::any_of(items, [](const Item &item) { return item.kind == Item::Failed; }))
      return Results(node.getOutputCount(), Item::Failed);
    if (items.size() != 1 + carried.size() + scanCount || !items[0].tensor ||
        !llvm::all_of(ArrayRef<Item>(items).take_back(scanCount),
                      [](const Item &item) { return item.tensor; }))
      return graph.fail("the body must give a condition, {0} carried values and {1} tensors",
                        carried.size(), scanCount);
    continues = !node.hasInput(1) || isKnownTrue(node, items[0].tensor);
    if (!continues && node.findExprs(items[0].tensor) != Shape{0})
      return graph.fail("a loop that carries a sequence needs a condition that is constant");
    std::copy_n(items.begin() + 1, carried.size(), carried.begin());
    for (auto [scan, item] : llvm::zip(scans, ArrayRef<Item>(items).take_back(scanCount)))
      scan.push_back(item.tensor);
  }
  for (ArrayRef<Value> scan : scans)
    carried.push_back(stack(graph, scan, 0));
  return carried;
}

/// The trip count, if it is known or has a bound, and is not just a way to spell "for ever".
std::optional<Expr> findTripCount(Node &node, bool isNeeded) {
  if (!node.hasInput(0))
    return std::nullopt;
  if (!isNeeded && !node.findExprs(node.input(0)))
    return std::nullopt;
  Expr count = max(node.knownExpr(0, "M"), 0);
  return provablyLess(INT32_MAX - 1, count) ? std::nullopt : std::optional(count);
}

Results importLoop(GraphBuilder &graph, Node &node) {
  node.ignore({"body"}); // if it never runs
  size_t carriedCount = node.getInputCount() - 2;
  size_t scanCount = std::max(node.getOutputCount(), carriedCount) - carriedCount;
  for (size_t index : llvm::seq<size_t>(2, node.getInputCount()))
    if (node.getItem(index).kind != Item::Tensor)
      return unrollLoop(graph, node, scanCount);

  std::optional<Expr> count = findTripCount(node, /*isNeeded=*/scanCount > 0);
  Value truth = graph.scalar(ElementType::Bool, 1);
  // A trip count that the loop itself cannot have becomes part of its condition.
  auto getCondition = [&](Value given, const Expr &iteration) {
    Value condition = node.hasInput(1) && !isKnownTrue(node, given)
                          ? graph.reshape(graph.convert(given, ElementType::Bool), {})
                          : truth;
    if (count || !node.hasInput(0))
      return condition;
    return graph.map(Function::And, {condition, graph.map(Function::Lt, {graph.dim(iteration),
                                                                         node.scalarInput(0)})});
  };
  SmallVector<Value> initial{getCondition(node.optionalInput(1), 0)};
  for (size_t index : llvm::seq<size_t>(2, node.getInputCount()))
    initial.push_back(node.input(index));
  if (graph.hasFailed())
    return truth;

  Bodies bodies(graph, node);
  SmallVector<Value> results =
      graph.loopWhile(count, initial, [&](const Expr &iteration, ValueRange carried) {
        SmallVector<Value> arguments{graph.dim(iteration), truth};
        llvm::append_range(arguments, carried.drop_front());
        SmallVector<Value> values = bodies.build("body", arguments, carried.size() + scanCount);
        values[0] = getCondition(values[0], iteration + 1);
        for (auto [position, before] : llvm::enumerate(carried.drop_front()))
          values[position + 1] = graph.conform(values[position + 1], typeOf(before),
                                               "carried value " + Twine(position));
        // What is stacked has one shape, so a window that it came through must be whole.
        for (Value &item : llvm::drop_begin(values, carried.size()))
          item = graph.conform(
              item, typeOf(item).withShape(node.getDataExtents().withWholeWindows(shapeOf(item))),
              "a scan output");
        return values;
      });
  return bodies.finish(ArrayRef(results).drop_front());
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
     "on data."},
    {"Loop", since(1), atLeast(2), importLoop,
     "Carried tensors keep their shapes. Scan outputs need `M`, known and below 2^31 - 1. A loop that carries a sequence is unrolled."},
    {"Scan", since(8), atLeast(1), importScan, "No `sequence_lens`."},
};
// clang-format on

} // namespace

const Family controlFlowFamily{"Control flow", operators};

} // namespace tenon::onnx
