// The rows of the graph format's ops. What a released row means never changes.
#include "compiler/import/graph/OpTable.h"

#include "compiler/dialect/Algorithms.h"
#include "compiler/dialect/Attention.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/graph/OpBuilders.h"
#include "compiler/import/graph/Spelling.h"

namespace tenon::graph {
namespace {

using Kind = AttributeKind;

/// Makes a row's `describe` of a function of one class of op.
template <typename Describe>
auto from(Describe describe) {
  using Op = typename llvm::function_traits<Describe>::template arg_t<0>;
  return [=](Operation *op) -> std::optional<Attributes> {
    return isa<Op>(op) ? std::optional<Attributes>(describe(cast<Op>(op))) : std::nullopt;
  };
}

/// The row of a function whose result type is the attribute "to".
OpSpec makeCastRow(Function function, StringRef meaning,
                   Value (GraphBuilder::*build)(Value, ElementType)) {
  return {getInfo(function).name,
          {1},
          {1},
          {{"to", Kind::Text}},
          meaning,
          [=](GraphBuilder &graph, const Operands &node) -> Results {
            llvm::Expected<ElementType> type = findElementType(node.get<std::string>("to"));
            return {type ? (graph.*build)(node.inputs[0], *type) : graph.fail(type.takeError())};
          },
          [=](Operation *op) -> std::optional<Attributes> {
            auto map = dyn_cast<MapOp>(op);
            if (!map || map.getFunction() != function)
              return std::nullopt;
            return Attributes{{"to", getName(elementTypeOf(map)).str()}};
          }};
}

OpSpec makeExtremeRow(Function function, StringRef meaning) {
  return {getInfo(function).name,
          {2},
          {1},
          {{"bound", Kind::Flag, "false"}},
          meaning,
          [=](GraphBuilder &graph, const Operands &node) -> Results {
            Value x = node.inputs[0], y = node.inputs[1];
            return {node.get("bound", false) ? graph.bound(function, x, y)
                                             : graph.map(function, {x, y})};
          },
          [=](Operation *op) -> std::optional<Attributes> {
            auto map = dyn_cast<MapOp>(op);
            if (!map || map.getFunction() != function)
              return std::nullopt;
            return map.getBound() ? Attributes{{"bound", true}} : Attributes();
          }};
}

std::optional<Attributes> describeLoop(Operation *op, bool isConditional) {
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop || loop.getConditional() != isConditional)
    return std::nullopt;
  Attributes attributes;
  if (loop.hasCount())
    attributes.emplace_back("count", loop.getTripCount());
  attributes.emplace_back("counter", loop.getCounter().str());
  return attributes;
}

std::string nameOf(Function function) { return getInfo(function).name.str(); }
Attributes describeAttention(AttentionOp op) {
  Attention attention = Attention::of(op);
  auto names = llvm::map_to_vector(attention.changes,
                                   [](const auto &change) { return nameOf(change.function); });
  Attributes attributes{{"changes", llvm::join(names, " ")},
                        {"positions", Integers(op.getPositions())},
                        {"blind", stringifyBlind(attention.blind).str()}};
  if (attention.first)
    attributes.emplace_back("first", *attention.first);
  if (attention.last)
    attributes.emplace_back("last", *attention.last);
  return attributes;
}

Attributes describeExtern(ExternOp op) {
  SmallVector<StringRef> types;
  Integers ranks;
  Shape extents;
  for (Value result : op.getResults()) {
    types.push_back(getName(elementTypeOf(result)));
    ranks.push_back(rankOf(result));
    llvm::append_range(extents, shapeOf(result));
  }
  Attributes attributes{{"function", op.getFunction().str()},
                        {"types", llvm::join(types, " ")},
                        {"ranks", ranks},
                        {"extents", extents}};
  if (!op.getKeys().empty())
    attributes.emplace_back(
        "keys", llvm::join(llvm::to_vector(op.getKeys().getAsValueRange<mlir::StringAttr>()), " "));
  if (op.getGradient())
    attributes.emplace_back("gradient", op.getGradient()->str());
  return attributes;
}

Shape resultShape(Operation *op) { return Shape(shapeOf(op->getResult(0))); }

OpSpec makeFunctionRow(const FunctionInfo &info) {
  Function function = info.function;
  return {info.name,
          {info.operandCount},
          {1},
          {},
          "",
          [=](GraphBuilder &graph, const Operands &node) -> Results {
            return {graph.map(function, llvm::to_vector_of<GraphBuilder::Operand>(node.inputs))};
          },
          [=](Operation *op) -> std::optional<Attributes> {
            auto map = dyn_cast<MapOp>(op);
            return map && map.getFunction() == function ? std::optional(Attributes())
                                                        : std::nullopt;
          }};
}

std::vector<OpSpec> makeTable() {
  using G = GraphBuilder &;
  using N = const Operands &;
  // clang-format off
  std::vector<OpSpec> rows = {
    {"identity", {1}, {1}, {},
     "The input, under another name.",
     [](G, N n) { return n.inputs; }},
    makeCastRow(Function::Cast, "Converts each element to the type `to`.", &GraphBuilder::cast),
    makeCastRow(Function::BitCast, "Reads each element's bits as the real type `to`, of the same "
                "width.", &GraphBuilder::bitCast),
    makeExtremeRow(Function::Min, "The lesser, or NaN if either is. Equal operands each get half of "
                   "the gradient, or with `bound` none."),
    makeExtremeRow(Function::Max, "The greater, likewise."),
    {"dims", {0}, {1},
     {{"values", Kind::Extents, "", /*takesCounters=*/true}, {"shape", Kind::Integers, "one axis"}},
     "An i64 tensor of `values`, in row-major order.",
     buildDims,
     from([](DimsOp op) -> Attributes {
       return {{"values", Shape(op.getValues())}, {"shape", *getStaticShape(shapeOf(op))}}; })},
    {"iota", {0}, {1}, {{"shape", Kind::Extents}, {"axis", Kind::Integer}},
     "An i64 tensor of each element's coordinate on `axis`.",
     [](G g, N n) -> Results { return {g.iota(getShape(g, n), n.get<int64_t>("axis"))}; },
     from([](IotaOp op) -> Attributes {
       return {{"shape", resultShape(op)}, {"axis", int64_t(op.getAxis())}}; })},

    {"reshape", {1}, {1}, {{"shape", Kind::Extents}},
     "The same elements in row-major order, under a shape of the same size.",
     [](G g, N n) -> Results { return {g.reshape(n.inputs[0], getShape(g, n))}; },
     from([](ReshapeOp op) -> Attributes { return {{"shape", resultShape(op)}}; })},
    {"squeeze", {1}, {1}, {{"axes", Kind::Integers}},
     "Removes axes of extent 1.",
     [](G g, N n) -> Results { return {g.squeeze(n.inputs[0], n.get<Integers>("axes"))}; }},
    {"unsqueeze", {1}, {1}, {{"axes", Kind::Integers}},
     "Inserts axes of extent 1 at these positions of the result.",
     [](G g, N n) -> Results { return {g.unsqueeze(n.inputs[0], n.get<Integers>("axes"))}; }},
    {"transpose", {1}, {1}, {{"permutation", Kind::Integers}},
     "Axis i of the result is axis `permutation[i]` of the input.",
     buildTranspose,
     from([](TransposeOp op) -> Attributes {
       return {{"permutation", Integers(op.getPermutation())}}; })},
    {"slice", {1}, {1},
     {{"starts", Kind::Extents, "", /*takesCounters=*/true}, {"shape", Kind::Extents},
      {"steps", Kind::Integers, "ones"}},
     "`result[i] = input[starts + i*steps]` on every axis. It must lie inside the input; steps may "
     "be negative.",
     buildSlice,
     from([](SliceOp op) -> Attributes {
       return {{"starts", Shape(op.getStarts())}, {"shape", resultShape(op)},
               {"steps", Integers(op.getSteps())}}; })},
    {"broadcast", {1}, {1}, {{"shape", Kind::Extents}},
     "Adds leading axes, and repeats those of extent 1.",
     [](G g, N n) -> Results { return {g.broadcast(n.inputs[0], getShape(g, n))}; },
     from([](BroadcastOp op) -> Attributes { return {{"shape", resultShape(op)}}; })},

    {"concat", {1, true}, {1}, {{"axis", Kind::Integer}},
     "Joins tensors that agree on every other axis.",
     [](G g, N n) -> Results { return {g.concat(n.inputs, n.get<int64_t>("axis"))}; },
     from([](ConcatOp op) -> Attributes { return {{"axis", int64_t(op.getAxis())}}; })},
    {"split", {1}, {1, true}, {{"axis", Kind::Integer}, {"sizes", Kind::Extents, "equal"}},
     "Cuts an axis into a part for each output.",
     buildSplit},
    {"pad", {2}, {1}, {{"low", Kind::Extents}, {"high", Kind::Extents}},
     "Surrounds input 0 with the one element of input 1, by these amounts on each axis. A negative "
     "amount crops.",
     [](G g, N n) -> Results {
       return {g.pad(n.inputs[0], n.inputs[1], n.get<Shape>("low"), n.get<Shape>("high"))}; },
     from([](PadOp op) -> Attributes {
       return {{"low", Shape(op.getLow())}, {"high", Shape(op.getHigh())}}; })},

    {"take", {2}, {1}, {{"axis", Kind::Integer}},
     "NumPy's take: the shape of the indices, input 1, replaces `axis` of input 0.",
     [](G g, N n) -> Results {
       return {g.take(n.inputs[0], n.inputs[1], n.get<int64_t>("axis"))}; }},
    {"gather", {2, true}, {1}, {{"axes", Kind::Integers}, {"shape", Kind::Extents, "the indices'"}},
     "Reads input 0 at coordinates. For each of its axes, `axes` has the axis of the result that "
     "gives the coordinate, or -1 for the next of the other inputs, which broadcast to `shape`.",
     buildGather,
     from([](GatherOp op) -> Attributes { return {{"axes", Integers(op.getAxes())}}; })},
    {"scatter", {3, true}, {1}, {{"axes", Kind::Integers}, {"function", Kind::Text, "none"}},
     "Writes input 1 into a copy of input 0, where a gather with the other inputs would have read "
     "it. In row-major order, each element replaces the old one or meets it in add, mul, min or max.",
     buildScatter,
     from([](ScatterOp op) {
       Attributes attributes = {{"axes", Integers(op.getAxes())}};
       if (op.getFunction())
         attributes.emplace_back("function", nameOf(*op.getFunction()));
       return attributes; })},

    {"reduce", {1}, {1}, {{"function", Kind::Text}, {"axes", Kind::Integers}},
     "Combines elements with add, mul, min or max. The `axes` remain, with extent 1.",
     [](G g, N n) -> Results {
       return {g.reduce(getReduction(g, n), n.inputs[0], n.get<Integers>("axes"))}; },
     from([](ReduceOp op) -> Attributes {
       return {{"function", nameOf(op.getFunction())}, {"axes", Integers(op.getAxes())}}; })},
    {"pool", {1}, {1},
     {{"function", Kind::Text}, {"window", Kind::Integers}, {"strides", Kind::Integers, "ones"},
      {"dilations", Kind::Integers, "ones"}},
     "Reduces each position of a window that lies wholly inside the input. Each list covers every "
     "axis.",
     buildPool,
     from([](PoolOp op) -> Attributes {
       return {{"function", nameOf(op.getFunction())}, {"window", Integers(op.getWindow())},
               {"strides", Integers(op.getStrides())},
               {"dilations", Integers(op.getDilations())}}; })},
    {"softmax", {1}, {1}, {{"axis", Kind::Integer}, {"log", Kind::Flag, "false"}},
     "`exp(x) / sum(exp(x))` along an axis, or its logarithm.",
     [](G g, N n) -> Results {
       return {g.softmax(n.inputs[0], n.get<int64_t>("axis"), n.get("log", false))}; },
     from([](SoftmaxOp op) -> Attributes {
       return {{"axis", int64_t(op.getAxis())}, {"log", op.getLog()}}; })},
    {"normalize", {1}, {1},
     {{"axes", Kind::Integers}, {"epsilon", Kind::Number}, {"centered", Kind::Flag, "true"}},
     "`d / sqrt(mean(d*d) + epsilon)` over `axes`, where d is `x - mean(x)` if centered and "
     "otherwise x.",
     [](G g, N n) -> Results {
       return {g.normalize(n.inputs[0], n.get<Integers>("axes"), n.get<double>("epsilon"),
                           n.get("centered", true))}; },
     from([](NormalizeOp op) -> Attributes {
       return {{"axes", Integers(op.getAxes())}, {"epsilon", op.getEpsilon().convertToDouble()},
               {"centered", op.getCentered()}}; })},

    {"matmul", {2}, {1}, {},
     "NumPy's matmul: batch axes broadcast, and either input may be a vector.",
     [](G g, N n) -> Results { return {g.matmul(n.inputs[0], n.inputs[1])}; },
     from([](MatMulOp) { return Attributes(); })},
    {"conv", {2}, {1},
     {{"strides", Kind::Integers, "ones"}, {"dilations", Kind::Integers, "ones"},
      {"groups", Kind::Integer, "1"}},
     "Cross-correlates `[N, spatial..., C]` with the filter `[window..., C/groups, F]`, without "
     "padding.",
     buildConv,
     from([](ConvOp op) -> Attributes {
       return {{"strides", Integers(op.getStrides())}, {"dilations", Integers(op.getDilations())},
               {"groups", int64_t(op.getGroups())}}; })},

    {"attention", {3, true}, {1},
     {{"changes", Kind::Text, "none"}, {"positions", Kind::Integers, "zeros"},
      {"first", Kind::Extent, "no limit"}, {"last", Kind::Extent, "no limit"}, {"blind", Kind::Text, "nan"}},
     "`softmax(changes(query * keys^T)) * values`, of `[batch..., heads, length, size]`; several query heads "
     "may share a key head. The scores go through each function of `changes`, such as \"mul add\", as its "
     "operand `positions[i]`, with the next inputs as the others. Query i sees keys `i + first` to `i + last`. "
     "A row that sees none is `nan` or `zero`; with `nan_zero`, any row of NaN weights is zeros.",
     buildAttention, from(describeAttention)},
    {"sort", {1}, {1}, {{"count", Kind::Extent, "all"}, {"largest", Kind::Flag, "false"}},
     "The i32 positions of the `count` smallest or `largest` elements along the last axis, best first. Of "
     "equal ones the earlier comes first, and a NaN counts as infinity.",
     [](G g, N n) -> Results {
       return {sortKeys(g, n.inputs[0], n.get("count", g.extent(n.inputs[0], -1)), n.get("largest", false))}; },
     from([](SortOp op) -> Attributes {
       return {{"count", shapeOf(op).back()}, {"largest", op.getLargest()}}; })},
    {"scan", {1}, {1},
     {{"function", Kind::Text}, {"axis", Kind::Integer}, {"exclusive", Kind::Flag, "false"},
      {"reversed", Kind::Flag, "false"}},
     "Combines each element with those before it on `axis`, or if `reversed` after it, by add, mul, min or "
     "max. With `exclusive`, its own value is left out.",
     [](G g, N n) -> Results {
       return {scanAxis(g, getReduction(g, n), n.inputs[0], n.get<int64_t>("axis"),
                        n.get("exclusive", false), n.get("reversed", false))}; },
     from([](ScanOp op) -> Attributes {
       return {{"function", nameOf(op.getFunction())}, {"axis", int64_t(op.getAxis())},
               {"exclusive", op.getExclusive()}, {"reversed", op.getReversed()}}; })},
    {"suppress", {4, true}, {1}, {{"most", Kind::Extent}},
     "Non-maximum suppression of boxes `[batch, count, 4]`, two opposite corners each, by scores "
     "`[batch, classes, count]`. Then come scalars: the most intersection over union that two kept boxes "
     "may have, how many a class may keep, and optionally a score that they must exceed. Gives "
     "`i32[batch, classes, most]`: the positions of the kept boxes, best first, and then -1.",
     [](G g, N n) -> Results {
       return {n.inputs.size() > 5 ? g.fail("it takes 4 or 5 inputs, not {0}", n.inputs.size())
                                   : suppressInClasses(g, n.inputs, n.get<Expr>("most"))}; },
     from([](SuppressOp op) -> Attributes { return {{"most", shapeOf(op).back()}}; })},
    {"extern", {0, true}, {1, true},
     {{"function", Kind::Text}, {"types", Kind::Text}, {"ranks", Kind::Integers},
      {"extents", Kind::Extents}, {"keys", Kind::Text, "none"}, {"gradient", Kind::Text, "none"}},
     "Calls a [C function](own-operators.md#a-c-function). Its outputs have the `types`, such as "
     "\"f32 i64\", and the `ranks`, and share out `extents` in order. The last inputs are its "
     "attributes, one for each word of `keys`.",
     buildExtern, from(describeExtern)},
    {"if", {1}, {0, true}, {{"then", Kind::Subgraph}, {"else", Kind::Subgraph}},
     "The outputs of `then` if the input's one element is not zero, and otherwise those of `else`.",
     buildIf,
     from([](IfOp) { return Attributes(); })},
    {"loop", {0, true}, {0, true},
     {{"count", Kind::Extent}, {"counter", Kind::Text, "none"}, {"body", Kind::Subgraph}},
     "Runs `body` `count` times, carrying the inputs along and stacking its further outputs.",
     [](G g, N n) { return buildLoop(g, n, /*isConditional=*/false); },
     [](Operation *op) { return describeLoop(op, /*isConditional=*/false); }},
    {"while", {1, true}, {1, true},
     {{"count", Kind::Extent, "no limit"}, {"counter", Kind::Text, "none"},
      {"body", Kind::Subgraph}},
     "A `loop` that also ends before an iteration for which the first carried value, a scalar "
     "bool, is false. It stacks only the iterations that ran, and only if it has a `count`.",
     [](G g, N n) { return buildLoop(g, n, /*isConditional=*/true); },
     [](Operation *op) { return describeLoop(op, /*isConditional=*/true); }},
    {"size", {1}, {0}, {{"symbol", Kind::Text}, {"limit", Kind::Extent, "no limit"}},
     "Makes the input's one element an extent that the nodes after it know as `symbol`. A call "
     "fails unless it is from 0 to `limit`. Without one, a call may allocate.",
     buildSize,
     from([](SizeOp op) -> Attributes {
       Attributes attributes{{"symbol", op.getSymbol().str()}};
       if (op.isBounded())
         attributes.emplace_back("limit", op.getLimit()[0]);
       return attributes; })},
    {"extent", {0}, {0}, {{"symbol", Kind::Text}, {"value", Kind::Extent}},
     "Lets the nodes after it write `symbol` for `value`, or for 0 where that is negative.", buildExtent},
    {"require", {0}, {0},
     {{"conditions", Kind::Extents, "", /*takesCounters=*/true}, {"message", Kind::Text},
      {"values", Kind::Extents, "none", /*takesCounters=*/true}},
     "Refuses a call for which a condition is negative. In the message, `{0}` to `{3}` stand for "
     "`values`.",
     buildRequire,
     from([](RequireOp op) -> Attributes {
       return {{"conditions", Shape(op.getConditions())}, {"message", op.getMessage().str()},
               {"values", Shape(op.getValues())}}; })},
  };
  // clang-format on
  for (const FunctionInfo &info : getAllFunctions())
    if (std::ranges::find(rows, info.name, &OpSpec::name) == rows.end())
      rows.push_back(makeFunctionRow(info));
  return rows;
}

} // namespace

const AttributeValue *Operands::find(StringRef name) const {
  auto found = llvm::find_if(attributes, [&](const auto &entry) { return entry.first == name; });
  return found == attributes.end() ? nullptr : &found->second;
}

llvm::Expected<const AttributeSpec &> OpSpec::findAttribute(StringRef key,
                                                            ArrayRef<StringRef> otherKeys) const {
  SmallVector<StringRef> keys;
  for (const AttributeSpec &attribute : attributes) {
    if (attribute.name == key)
      return attribute;
    keys.push_back(attribute.name);
  }
  std::string known = keys.empty() ? "; it has none" : "; it has " + llvm::join(keys, ", ");
  llvm::append_range(keys, otherKeys);
  return makeError("{0} has no attribute \"{1}\"{2}", name, key, suggest(key, keys, known));
}

ArrayRef<OpSpec> getAllOps() {
  static const std::vector<OpSpec> table = makeTable();
  return table;
}

llvm::Expected<const OpSpec &> findOp(StringRef name) {
  for (const OpSpec &op : getAllOps())
    if (op.name == name)
      return op;
  auto names = llvm::map_to_vector(getAllOps(), [](const OpSpec &op) { return op.name; });
  return makeError("there is no op \"{0}\"{1}", name,
                   suggest(name, names, "; docs/graph-format.md lists this version's ops"));
}

StringRef describeKind(AttributeKind kind) {
  static constexpr StringRef descriptions[] = {
      "true or false",           "a whole number",    "a number",  "a string",
      "a list of whole numbers", "a list of extents", "an extent", "a subgraph"};
  return descriptions[unsigned(kind)];
}

} // namespace tenon::graph
