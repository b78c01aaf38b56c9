// Sequences and optionals, which are resolved at compile time, or else are stacks of their
// elements.
#include "compiler/dialect/Constants.h"
#include "compiler/import/decompose/Selection.h"
#include "compiler/import/onnx/Operators.h"

namespace tenon::onnx {
namespace {

constexpr int64_t maxSequenceLength = 1 << 16;

/// Input `index` as a position in a sequence, from 0 to `last`. Nothing after an error.
std::optional<int64_t> getPosition(GraphBuilder &graph, Node &node, size_t index, int64_t length,
                                   int64_t last) {
  int64_t given = node.hasInput(index) ? node.knownInt(index, "position") : last;
  int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last)
    graph.fail("position {0} lies outside a sequence of {1} tensors", given, length);
  return graph.hasFailed() ? std::nullopt : std::optional(position);
}

Results importSequenceEmpty(GraphBuilder &graph, Node &node) {
  node.getElementType("dtype", ElementType::F32);
  return {Item::sequence({})};
}

Results importSequenceConstruct(GraphBuilder &graph, Node &node) {
  return {Item::sequence(node.uniformInputs())};
}

Results importSequenceLength(GraphBuilder &graph, Node &node) {
  Item item = node.getItem(0);
  return graph.dim(item.stack ? graph.extent(item.stack, 0) : std::ssize(node.sequenceInput(0)));
}

Value takeElement(GraphBuilder &graph, const Item &item, Value position) {
  Value element = graph.take(item.stack, position, 0);
  if (!item.lengths)
    return element;
  Expr length = graph.size(graph.take(item.lengths, position, 0),
                           graph.extent(element, item.raggedAxis), "length");
  return graph.sliceAxis(element, item.raggedAxis, 0, length);
}

Results importSequenceAt(GraphBuilder &graph, Node &node) {
  if (Item item = node.getItem(0); item.stack)
    return takeElement(graph, item, node.scalarInput(1));
  std::vector<Value> tensors = node.sequenceInput(0);
  if (!node.isConstant(node.input(1)) && !tensors.empty() &&
      llvm::all_equal(ValueRange(tensors).getTypes()))
    return takeElement(graph, Item::stacked(stack(graph, tensors, 0)), node.scalarInput(1));
  std::optional<int64_t> position =
      getPosition(graph, node, 1, std::ssize(tensors), std::ssize(tensors) - 1);
  return position ? tensors[*position] : Value();
}

Results importSequenceInsert(GraphBuilder &graph, Node &node) {
  if (Item item = node.getItem(0); item.kind == Item::Appended && !node.hasInput(2)) {
    item.elements.push_back(node.input(1));
    return {item};
  }
  std::vector<Value> tensors = node.sequenceInput(0);
  if (auto position = getPosition(graph, node, 2, std::ssize(tensors), std::ssize(tensors)))
    tensors.insert(tensors.begin() + *position, node.input(1));
  return {Item::sequence(tensors)};
}

Results importSequenceErase(GraphBuilder &graph, Node &node) {
  std::vector<Value> tensors = node.sequenceInput(0);
  if (auto position = getPosition(graph, node, 1, std::ssize(tensors), std::ssize(tensors) - 1))
    tensors.erase(tensors.begin() + *position);
  return {Item::sequence(tensors)};
}

Results importSequenceMap(GraphBuilder &graph, Node &node) {
  node.ignore({"body"}); // if the sequence is empty
  size_t length = node.sequenceInput(0).size();
  Results sequences(node.getOutputCount(), Item::sequence({}));
  for (size_t position : llvm::seq(length)) {
    SmallVector<Item> arguments;
    for (size_t index : llvm::seq(node.getInputCount())) {
      Item item = node.getItem(index);
      if (item.kind == Item::Sequence && item.elements.size() != length)
        return graph.fail("input {0} has {1} tensors but input 0 has {2}", index,
                          item.elements.size(), length);
      arguments.push_back(item.kind == Item::Sequence ? item.elements[position] : item);
    }
    Results results = node.inlineSubgraph("body", arguments);
    if (llvm::any_of(results, [](const Item &item) { return item.kind == Item::Failed; }))
      return Results(sequences.size(), Item::Failed);
    if (results.size() != sequences.size() ||
        !llvm::all_of(results, [](const Item &item) { return item.tensor; }))
      return graph.fail("the body must give {0} tensors", sequences.size());
    for (auto [sequence, result] : llvm::zip(sequences, results))
      sequence.elements.push_back(result.tensor);
  }
  return sequences;
}

Results importSplitToSequence(GraphBuilder &graph, Node &node) {
  Value x = node.input(0);
  int64_t axis = node.getAxis(rankOf(x), 0);
  bool keepsAxis = node.getFlag("keepdims", true) || node.hasInput(1);
  // A dynamic number of parts must be equal.
  std::optional<HostTensor> width = node.hasInput(1) ? getSplat(node.input(1)) : std::nullopt;
  bool isList = node.hasInput(1) && rankOf(node.input(1)) > 0;
  if (isList ? width && !elementCountOf(node.input(1)).isConstant()
             : !graph.extent(x, axis).isConstant() &&
                   (!node.hasInput(1) || (width && width->getInteger(0) == 1))) {
    Expr count = isList ? elementCountOf(node.input(1)) : graph.extent(x, axis);
    Value parts = graph.moveAxis(
        reshapeAxes(graph, x, axis, 1, {count, width ? width->getInteger(0) : 1}), axis, 0);
    return {Item::stacked(keepsAxis ? parts : graph.squeeze(parts, axis + 1))};
  }
  Shape sizes;
  if (isList) {
    sizes = node.knownShape(1, "split");
  } else {
    Expr length = graph.extent(x, axis), size = node.hasInput(1) ? node.knownExpr(1, "split") : 1;
    graph.require(size - 1, "the size of the parts is {0} but must be positive", size);
    std::optional<int64_t> count = ceilDiv(length, size).getConstant();
    if (!count || *count > maxSequenceLength)
      return graph.fail("the number of parts, {0}, must be a constant of at most {1}; fix dynamic "
                        "dimensions with --dim or --shape",
                        ceilDiv(length, size), maxSequenceLength);
    for (int64_t part = 0; part < *count; ++part)
      sizes.push_back(min(size, length - size * part));
  }
  SmallVector<Value> parts = graph.split(x, axis, sizes);
  if (!keepsAxis)
    for (Value &part : parts)
      part = graph.squeeze(part, axis);
  return {Item::sequence(parts)};
}

Value joinStack(GraphBuilder &graph, const Item &item, int64_t axis, bool isNewAxis) {
  axis = graph.normalizeAxis(axis, rankOf(item.stack) - !isNewAxis);
  Value joined = item.stack;
  if (item.lengths && (isNewAxis || axis != item.raggedAxis)) {
    Expr room = graph.extent(joined, item.raggedAxis + 1);
    Value least =
        graph.map(Function::Min, {reduceAll(graph, Function::Min, item.lengths), graph.dim(room)});
    Value most = graph.map(Function::Max, {reduceAll(graph, Function::Max, item.lengths), least});
    Expr length = graph.unify(graph.size(least, room, "length"), graph.size(most, room, "length"),
                              "the tensors must have one shape, but have extents from {0} to {1}");
    joined = graph.sliceAxis(joined, item.raggedAxis + 1, 0, length);
  }
  joined = graph.moveAxis(joined, 0, axis);
  if (isNewAxis || graph.hasFailed())
    return joined;
  if (!item.lengths || axis != item.raggedAxis)
    return mergeAxes(graph, joined, axis, 2);
  Value isUsed = graph.map(Function::Lt, {graph.iota(graph.extent(joined, axis + 1), 0),
                                          graph.unsqueeze(item.lengths, 1)});
  return graph.take(mergeAxes(graph, joined, axis, 2), findTrue(graph, isUsed, "total"), axis);
}

Results importConcatFromSequence(GraphBuilder &graph, Node &node) {
  if (Item item = node.getItem(0); item.stack)
    return joinStack(graph, item, node.getInt("axis"), node.getFlag("new_axis"));
  std::vector<Value> tensors = node.sequenceInput(0);
  int64_t axis = node.getInt("axis");
  return node.getFlag("new_axis") ? stack(graph, tensors, axis) : graph.concat(tensors, axis);
}

Results importOptional(GraphBuilder &graph, Node &node) {
  node.ignore({"type"});
  return {node.getItem(0)};
}

Results importOptionalHasElement(GraphBuilder &graph, Node &node) {
  return graph.scalar(ElementType::Bool, node.hasInput(0));
}

Results importOptionalGetElement(GraphBuilder &graph, Node &node) {
  if (!node.hasInput(0))
    return graph.fail("the optional is empty");
  return {node.getItem(0)};
}

// clang-format off
const Operator operators[] = {
    {"ConcatFromSequence", since(11), 1,          importConcatFromSequence},
    {"Optional",           since(15), {0, 1},     importOptional},
    {"OptionalGetElement", since(15), 1,          importOptionalGetElement},
    {"OptionalHasElement", since(15), {0, 1},     importOptionalHasElement},
    {"SequenceAt",         since(11), 2,          importSequenceAt, "Constant: `position`, unless the tensors have one shape."},
    {"SequenceConstruct",  since(11), atLeast(1), importSequenceConstruct},
    {"SequenceEmpty",      since(11), 0,          importSequenceEmpty},
    {"SequenceErase",      since(11), {1, 2},     importSequenceErase, "Constant: `position`."},
    {"SequenceInsert",     since(11), {2, 3},     importSequenceInsert, "Constant: `position`."},
    {"SequenceLength",     since(11), 1,          importSequenceLength},
    {"SequenceMap",        since(17), atLeast(1), importSequenceMap},
    {"SplitToSequence",    since(11), {1, 2},     importSplitToSequence,
     "A dynamic number of parts must be of size 1, or have one constant size in `split`."},
};
// clang-format on

} // namespace

const Family sequenceFamily{"Sequences and optionals", operators};

} // namespace tenon::onnx
