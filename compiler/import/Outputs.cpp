// Expands the patterns of --output-tensor, and reads its subscripts.
#include "compiler/import/Outputs.h"

#include "compiler/import/NamePatterns.h"
#include "compiler/import/decompose/Movement.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {
namespace {

SmallVector<StringRef> findMatches(StringRef pattern, ArrayRef<StringRef> names) {
  llvm::Regex regex = compileNamePattern(pattern);
  return llvm::filter_to_vector(names,
                                [&](StringRef name) { return !name.empty() && regex.match(name); });
}

/// One axis of a subscript. A lone `start` is an index, which drops its axis.
struct Selector {
  std::optional<int64_t> start, stop, step;
  bool isIndex = false;
};

std::optional<Selector> parseSelector(StringRef text) {
  SmallVector<StringRef> parts;
  text.split(parts, ':');
  if (text.empty() || parts.size() > 3)
    return std::nullopt;
  Selector selector{.isIndex = parts.size() == 1};
  // No extent comes near this, and sums of such numbers cannot overflow.
  constexpr int64_t limit = int64_t(1) << 57;
  for (auto [part, field] :
       llvm::zip(parts, std::array{&selector.start, &selector.stop, &selector.step})) {
    int64_t number = 0;
    if (part.trim().empty())
      continue;
    if (part.trim().getAsInteger(10, number))
      return std::nullopt;
    *field = std::clamp(number, -limit, limit);
  }
  return selector;
}

/// An index leaves an extent of 1.
Value select(GraphBuilder &graph, Value tensor, int64_t axis, const Selector &selector) {
  Expr extent = shapeOf(tensor)[axis];
  if (selector.isIndex) {
    int64_t index = *selector.start;
    graph.require(index < 0 ? extent + index : extent - index - 1,
                  "index " + Twine(index) + " is outside axis " + Twine(axis) +
                      ", which has extent {0}",
                  extent);
    return graph.hasFailed() ? tensor
                             : graph.sliceAxis(tensor, axis, index < 0 ? extent + index : index, 1);
  }
  int64_t step = selector.step.value_or(1);
  if (!selector.start && !selector.stop && step == 1)
    return tensor;
  return sliceBetween(graph, tensor, axis, selector.start.value_or(step < 0 ? -1 : 0),
                      selector.stop.value_or(step < 0 ? -INT64_MAX : INT64_MAX), step,
                      EarlyStart::TakesNothing);
}

} // namespace

OutputChoice chooseOutputs(const ImportOptions &options, ArrayRef<std::string> declared,
                           ArrayRef<StringRef> tensors) {
  if (options.outputs.empty())
    return {declared, declared};
  auto own = llvm::to_vector_of<StringRef>(declared);
  llvm::StringSet<> known, listed;
  known.insert_range(llvm::concat<const StringRef>(ArrayRef(own), tensors));
  listed.insert_range(options.outputs);
  OutputChoice choice;
  for (StringRef given : options.outputs) {
    auto [name, subscript] =
        known.contains(given) ? std::pair(given, StringRef()) : splitSubscript(given);
    SmallVector<StringRef> matches;
    if (name.contains('*') && !known.contains(name)) {
      matches = findMatches(name, own);
      matches = matches.empty() ? findMatches(name, tensors) : matches;
    }
    if (matches.empty()) {
      choice.outputs.emplace_back(given);
      choice.needed.emplace_back(name);
    }
    for (StringRef match : matches)
      if (std::string output = (match + subscript).str(); listed.insert(output).second) {
        choice.outputs.push_back(output);
        choice.needed.emplace_back(match);
      }
  }
  for (const std::string &pattern : llvm::make_second_range(options.states))
    for (StringRef next : findMatches(pattern, own))
      choice.needed.emplace_back(next);
  return choice;
}

std::pair<StringRef, StringRef> splitSubscript(StringRef name) {
  size_t start = name.ends_with(']') ? name.rfind('[') : StringRef::npos;
  return {name.take_front(start), name.substr(start)};
}

Value applySubscript(GraphBuilder &graph, Value tensor, StringRef subscript) {
  StringRef inside = subscript.drop_front().drop_back().trim();
  inside.consume_back(",");
  auto items = llvm::map_to_vector(llvm::split(inside, ','), [](StringRef x) { return x.trim(); });
  int64_t rank = rankOf(tensor), ellipses = llvm::count(items, "...");
  int64_t indexed = std::ssize(items) - ellipses - llvm::count(items, "None");
  if (ellipses > 1)
    return graph.fail("a subscript may have only one \"...\"");
  if (indexed > rank)
    return graph.fail("it indexes {0} axes, but the tensor is {1}", indexed, typeOf(tensor).str());
  if (ellipses == 0)
    items.push_back("...");

  Shape shape;
  for (int64_t axis = 0; StringRef item : items) {
    if (item == "None") {
      shape.push_back(1);
    } else if (item == "...") {
      llvm::append_range(shape, shapeOf(tensor).slice(axis, rank - indexed));
      axis += rank - indexed;
    } else if (std::optional<Selector> selector = parseSelector(item)) {
      tensor = select(graph, tensor, axis, *selector);
      if (graph.hasFailed())
        return tensor;
      if (!selector->isIndex)
        shape.push_back(shapeOf(tensor)[axis]);
      ++axis;
    } else {
      return graph.fail("\"{0}\" is not an integer, a slice such as 1:-1:2, \"...\" or \"None\"",
                        item);
    }
  }
  return graph.reshape(tensor, shape);
}

} // namespace tenon
