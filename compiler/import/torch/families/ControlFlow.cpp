// Operators that take graphs, that turn tensors into Python's numbers, and that check those.
#include "compiler/import/torch/Operators.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon::torch {
namespace {

using enum Function;

//===--- Numbers and checks ---===//

Results importSize(GraphBuilder &graph, Node &node) {
  return {Item(graph.extent(node.self(), node.getInt("dim")))};
}

Results importCount(GraphBuilder &, Node &node) { return {Item(elementCountOf(node.self()))}; }

Results importStride(GraphBuilder &graph, Node &node) {
  Shape strides = node.getSelfStrides();
  int64_t axis = graph.normalizeAxis(node.getInt("dim"), std::ssize(strides));
  return graph.hasFailed() ? Results() : Results{Item(strides[axis])};
}

Results importOffset(GraphBuilder &, Node &node) {
  node.ignore(node.getSelfName());
  return node.isResultUsed(0) ? Results{Item(node.getSelfOffset())} : Results();
}

Results importIsContiguous(GraphBuilder &graph, Node &node) {
  ShapeRef shape = shapeOf(node.self());
  Number all(0, /*isTruth=*/true);
  for (auto [extent, stride, dense] :
       llvm::zip(shape, node.getSelfStrides(), rowMajorStrides(shape)))
    all = applyFunction(graph, "and",
                        {all, applyFunction(graph, "or",
                                            {applyFunction(graph, "eq", {stride, dense}),
                                             applyFunction(graph, "eq", {extent, Expr(1)})})});
  return {Item(all)};
}

Results importItem(GraphBuilder &graph, Node &node) {
  return graph.detach(graph.reshape(node.self(), {}));
}

Results importAssert(GraphBuilder &graph, Node &node) {
  Results items = node.getItems(0, 1);
  StringRef message = node.getString("assert_msg", "an assertion of the model failed");
  if (items.size() != 1 || !items[0])
    return graph.fail("it needs one condition");
  demand(graph, items[0].tensor ? node.read(items[0]) : Number(items[0]), message);
  return {};
}

Results importConstrain(GraphBuilder &graph, Node &node) {
  Results items = node.getItems(0, 1);
  if (items.size() != 1 || !items[0])
    return graph.fail("it needs one number");
  for (auto [bound, relation] : {std::pair("min", "ge"), {"max", "le"}})
    if (node.has(bound))
      demand(graph, applyFunction(graph, relation, {items[0], node.getExpr(bound)}),
             "a number is outside the range that the model gives it");
  return {};
}

/// For what has no effect on results.
Results importNothing(GraphBuilder &, Node &node) {
  node.getItems(0, node.getArgumentCount());
  return {};
}

//===--- Graphs ---===//

SmallVector<Value> readAll(Node &node, ArrayRef<Item> items) {
  return llvm::map_to_vector(items, [&](const Item &item) { return node.read(item); });
}

/// Tensors of their own, since a region must not write to what is outside it.
Results isolate(Node &node, ArrayRef<Item> items) {
  Results copies;
  for (const Item &item : items)
    copies.push_back(item.tensor ? Item(node.read(item)) : item);
  return copies;
}

/// Calls the graph at `position` with `first`, and then `rest`.
SmallVector<Value> call(Node &node, size_t position, ValueRange first, ArrayRef<Item> rest) {
  Results arguments(first.begin(), first.end());
  arguments.append(rest.begin(), rest.end());
  return readAll(node, node.inlineGraph(position, arguments));
}

Results importCond(GraphBuilder &graph, Node &node) {
  SmallVector<Value> condition = readAll(node, node.getItems(0, 1));
  Results operands = isolate(node, node.getItems(3, 4));
  if (condition.size() != 1)
    return graph.fail("it needs one condition");
  return graph.ifElse(
      graph.convert(condition[0], ElementType::Bool), [&] { return call(node, 1, {}, operands); },
      [&] { return call(node, 2, {}, operands); });
}

Results importWhile(GraphBuilder &graph, Node &node) {
  SmallVector<Value> initial = readAll(node, node.getItems(2, 3));
  Results others = isolate(node, node.getItems(3, 4));
  auto withCondition = [&](SmallVector<Value> values) {
    SmallVector<Value> condition = call(node, 0, values, others);
    Value goesOn = condition.size() == 1 ? condition[0] : graph.fail("it needs one condition");
    values.insert(values.begin(), graph.reshape(graph.convert(goesOn, ElementType::Bool), {}));
    return values;
  };
  SmallVector<Value> last =
      graph.loopWhile(std::nullopt, withCondition(initial), [&](const Expr &, ValueRange carried) {
        return withCondition(call(node, 1, carried.drop_front(), others));
      });
  return ArrayRef(last).drop_front(!last.empty());
}

/// Runs `step` on the slices of `sequences` along their first axis.
SmallVector<Value>
scanAll(GraphBuilder &graph, ArrayRef<Value> sequences, ValueRange initial,
        llvm::function_ref<SmallVector<Value>(const Expr &, SmallVector<Value> arguments)> step) {
  if (sequences.empty())
    return {graph.fail("it has nothing to scan")};
  Expr length = graph.extent(sequences[0], 0);
  for (Value sequence : sequences)
    graph.unify(graph.extent(sequence, 0), length, "it scans tensors of {0} and of {1} slices");
  if (graph.hasFailed())
    return {};
  return iterate(graph, length, initial, [&](const Expr &position, ValueRange carried) {
    SmallVector<Value> arguments(carried);
    for (Value sequence : sequences)
      arguments.push_back(pick(graph, sequence, 0, position));
    return step(position, arguments);
  });
}

/// A map is a scan that carries nothing.
template <bool Carries>
Results importScan(GraphBuilder &graph, Node &node) {
  Results others = isolate(node, node.getItems(2 + Carries, 3 + Carries));
  return scanAll(graph, readAll(node, node.getItems(1 + Carries, 2 + Carries)),
                 readAll(node, node.getItems(1, 1 + Carries)),
                 [&](const Expr &, const SmallVector<Value> &arguments) {
                   return call(node, 0, arguments, others);
                 });
}

Results importAssociativeScan(GraphBuilder &graph, Node &node) {
  SmallVector<Value> sequences = readAll(node, node.getItems(1, 2)), firsts, rests;
  Results others = isolate(node, node.getItems(2, 3));
  for (Value sequence : sequences) {
    Expr more = graph.extent(sequence, 0) - 1;
    graph.require(more, "it has nothing to scan");
    if (graph.hasFailed())
      return {};
    firsts.push_back(pick(graph, sequence, 0, 0));
    rests.push_back(graph.sliceAxis(sequence, 0, 1, more));
  }
  SmallVector<Value> sums =
      scanAll(graph, rests, firsts, [&](const Expr &, const SmallVector<Value> &arguments) {
        SmallVector<Value> next = call(node, 0, arguments, others);
        return llvm::to_vector(llvm::concat<Value>(next, next));
      });
  Results results;
  for (auto [first, rest] : llvm::zip(firsts, ArrayRef(sums).take_back(firsts.size())))
    results.push_back(graph.concat({graph.unsqueeze(first, 0), rest}, 0));
  return results;
}

/// The graph is the argument `Position`, and its own start at `First`.
template <size_t Position, size_t First>
Results importWrapped(GraphBuilder &, Node &node) {
  node.getItems(0, First);
  return node.inlineGraph(Position, node.getItems(First, node.getArgumentCount()));
}

Results importGradientMode(GraphBuilder &graph, Node &node) {
  Results mode = node.getItems(0, 1);
  llvm::SaveAndRestore outer(node.recordsGradients(), !mode.empty() && mode[0].formula == 0);
  return importWrapped<1, 2>(graph, node);
}

// clang-format off
const Operator operators[] = {
    {"sym_size",                                    importSize},
    {"sym_numel",                                   importCount},
    {"sym_stride",                                  importStride},
    {"sym_storage_offset",                          importOffset},
    {"sym_is_contiguous",                           importIsContiguous},
    {"item _local_scalar_dense is_nonzero",         importItem},
    {"_assert_scalar _assert_async",                importAssert},
    {"sym_constrain_range sym_constrain_range_for_size", importConstrain},
    {"_assert_tensor_metadata",                     importNothing},
    {"higher_order.cond",                           importCond},
    {"higher_order.while_loop",                     importWhile},
    {"higher_order.scan",                           importScan<true>},
    {"higher_order.map_impl",                       importScan<false>},
    {"higher_order.associative_scan",               importAssociativeScan, Aliasing::None,
     "It takes one step at a time."},
    {"higher_order.wrap_with_set_grad_enabled",     importGradientMode},
    {"higher_order.wrap_with_autocast",             importWrapped<4, 5>},
    {"higher_order.invoke_subgraph",                importWrapped<0, 2>},
};
// clang-format on

} // namespace

const Family controlFlowFamily{"Control flow, numbers and checks", operators};

} // namespace tenon::torch
