// Operators that run subgraphs, and those of resource variables.
#include "compiler/import/tflite/LoopAnalysis.h"
#include "compiler/import/tflite/ModelImporter.h"

namespace tenon::tflite {
namespace {

/// Imports a node's subgraphs, and carries the variables through the regions that they go in.
class Bodies {
public:
  Bodies(GraphBuilder &graph, Invocation &node)
      : graph(graph), node(node), callees(File::getCallees(node.getStored())),
        variables(node.getImporter().getVariables()) {}

  bool check(size_t calleeCount) {
    if (callees.size() != calleeCount)
      graph.fail("its options do not name its subgraphs");
    return !graph.hasFailed();
  }

  /// The `count` outputs of a subgraph, or after a fault as many placeholders.
  Results call(size_t callee, ArrayRef<Item> arguments, size_t count) {
    std::optional<Results> items = node.getImporter().call(callees[callee], arguments);
    hasReportedFault |= !items && !graph.hasFailed();
    if (items && items->size() == count)
      return *items;
    graph.fail("subgraph {0} must have {1} outputs", callees[callee], count);
    return Results(count, graph.dim(0));
  }

  /// What a region yields: `items`, and then the variables.
  SmallVector<Value> yield(ArrayRef<Item> items) {
    SmallVector<Value> values;
    for (const Item &item : items)
      values.push_back(item.tensor ? item.tensor
                                   : graph.fail("a variable's handle cannot depend on data"));
    values.append(variables.save());
    return values;
  }

  /// The node's results. A fault inside a body is not reported again as the node's.
  Results finish(Results results) {
    if (!hasReportedFault)
      return results;
    graph.takeError();
    return Results(node.getOutputCount(), Item());
  }

  GraphBuilder &graph;
  Invocation &node;
  const SmallVector<int64_t> callees;
  Variables &variables;
  bool hasReportedFault = false;
};

Results getArguments(Invocation &node, size_t first) {
  Results items;
  for (size_t index = first; index < node.getInputCount(); ++index)
    items.push_back(node.getItem(index));
  return items;
}

Results importComposite(GraphBuilder &graph, Invocation &node) {
  Bodies bodies(graph, node);
  if (!bodies.check(1))
    return {};
  return bodies.finish(bodies.call(0, getArguments(node, 0), node.getOutputCount()));
}

Results importIf(GraphBuilder &graph, Invocation &node) {
  Bodies bodies(graph, node);
  Value condition = graph.convert(node.scalarInput(0), ElementType::Bool);
  if (!bodies.check(2))
    return {};
  auto run = [&](size_t branch) {
    return bodies.call(branch, getArguments(node, 1), node.getOutputCount());
  };
  if (std::optional<Expr> known = node.findElement(graph.reshape(condition, {1}), 0);
      known && known->isConstant())
    return bodies.finish(run(known == 0));
  SmallVector<Value> before = bodies.variables.save();
  auto build = [&](size_t branch) {
    SmallVector<Value> values = bodies.yield(run(branch));
    bodies.variables.restore(before);
    return values;
  };
  SmallVector<Value> values =
      graph.ifElse(condition, [&] { return build(0); }, [&] { return build(1); });
  ValueRange results = graph.hasFailed() ? ValueRange() : bodies.variables.restore(values);
  return bodies.finish(Results(results.begin(), results.end()));
}

Results importWhile(GraphBuilder &graph, Invocation &node) {
  Bodies bodies(graph, node);
  Results items = getArguments(node, 0);
  if (!bodies.check(2))
    return {};
  if (!llvm::all_of(items, std::mem_fn(&Item::operator bool)))
    return graph.fail("one of its inputs is missing");
  LoopAnalysis analysis(node, bodies.callees);
  std::optional<Expr> count = analysis.countTrips();
  SmallVector<size_t> carried;
  SmallVector<std::pair<size_t, LoopAnalysis::Counter>> counters;
  for (size_t index : llvm::seq(items.size())) {
    if (auto counter = count ? analysis.findCounter(index) : std::nullopt)
      counters.push_back({index, *counter});
    else if (!analysis.isInvariant(index))
      carried.push_back(index);
  }

  // Without a count, the first value that is carried is whether to go on.
  auto yield = [&](ArrayRef<Item> all) {
    Results changing;
    if (!count) {
      Value goesOn = bodies.yield(bodies.call(0, all, 1))[0];
      changing.push_back(graph.reshape(graph.convert(goesOn, ElementType::Bool), {}));
    }
    for (size_t index : carried)
      changing.push_back(all[index]);
    return bodies.yield(changing);
  };
  auto resume = [&](const Expr &iteration, ValueRange values) {
    Results all = items;
    for (auto [index, value] :
         llvm::zip(carried, bodies.variables.restore(values).drop_front(!count)))
      all[index] = value;
    for (auto &[index, counter] : counters) {
      Value like = items[index].tensor, value = graph.dim(counter.start + iteration * counter.step);
      all[index] = graph.reshape(graph.convert(value, elementTypeOf(like)), shapeOf(like));
    }
    return all;
  };
  auto step = [&](const Expr &iteration, ValueRange values) {
    return yield(bodies.call(1, resume(iteration, values), items.size()));
  };
  SmallVector<Value> initial = yield(items);
  if (graph.hasFailed())
    return bodies.finish(items);
  SmallVector<Value> last =
      count ? graph.loop(*count, initial, step) : graph.loopWhile(std::nullopt, initial, step);
  return bodies.finish(resume(count.value_or(0), graph.hasFailed() ? initial : last));
}

/// Its subgraph has been imported already, as the variables' initial values.
Results importCallOnce(GraphBuilder &graph, Invocation &node) { return {}; }

Results importVarHandle(GraphBuilder &graph, Invocation &node) {
  return {Item::handle(getHandleName(node.getStored()))};
}

Results importReadVariable(GraphBuilder &graph, Invocation &node) { return node.input(0); }

Results importAssignVariable(GraphBuilder &graph, Invocation &node) {
  node.assign(0, node.input(1));
  return {};
}

// clang-format off
const Operator operators[] = {
    {"ASSIGN_VARIABLE",     2,        Exact,       importAssignVariable,
     "A variable keeps the shape of its initial value."},
    {"CALL_ONCE",           0,        Unquantized, importCallOnce,
     "It only gives variables their initial values."},
    {"IF",                  anyCount, Exact,       importIf,
     "Unless the condition is constant, the branches give tensors of the same ranks."},
    {"READ_VARIABLE",       1,        Exact,       importReadVariable},
    {"STABLEHLO_COMPOSITE", anyCount, Exact,       importComposite, "Runs its decomposition."},
    {"VAR_HANDLE",          0,        Unquantized, importVarHandle},
    {"WHILE",               anyCount, Exact,       importWhile, "Carried tensors keep their shapes."},
};
// clang-format on

} // namespace

const Family controlFlowFamily{"Control flow and variables", operators};

} // namespace tenon::tflite
