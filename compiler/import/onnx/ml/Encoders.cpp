// Operators that look values up in a list, and the one that names a classifier's columns.
#include "compiler/import/decompose/Indexing.h"
#include "compiler/import/onnx/ml/Families.h"
#include "compiler/import/onnx/ml/Labels.h"
#include "compiler/import/onnx/ml/Scores.h"

#include <cmath>

namespace tenon::onnx {
namespace {

using enum Function;
using enum ElementType;

/// Numbers or strings, from an attribute.
struct List {
  int64_t getLength() const { return strings ? std::ssize(*strings) : numbers.getElementCount(); }

  HostTensor numbers;
  std::optional<SmallVector<StringRef>> strings = std::nullopt;
};

List listOf(ArrayRef<int64_t> values) {
  return {HostTensor::from(I64, std::ssize(values), values)};
}
List listOf(ArrayRef<StringRef> values) { return {{}, SmallVector<StringRef>(values)}; }
List listOf(ArrayRef<double> values) {
  auto floats = llvm::to_vector_of<float>(values);
  return {HostTensor::from<float>(F32, std::ssize(floats), floats)};
}

List readTensor(Node &node, StringRef name) {
  if (std::optional<SmallVector<StringRef>> strings = node.findStringTensor(name))
    return listOf(*strings);
  return {node.getTensor(name)};
}

/// Of the attributes whose names start with `prefix`, the one that is there. Another is left
/// unread.
List readList(GraphBuilder &graph, Node &node, const std::string &prefix) {
  if (node.hasAttribute(prefix + "_int64s"))
    return listOf(node.getInts(prefix + "_int64s"));
  if (node.hasAttribute(prefix + "_floats"))
    return listOf(node.getFloats(prefix + "_floats"));
  if (node.hasAttribute(prefix + "_strings"))
    return listOf(node.getStrings(prefix + "_strings"));
  if (node.hasAttribute(prefix + "_tensor"))
    return readTensor(node, prefix + "_tensor");
  graph.fail("it has no attribute \"{0}_int64s\", or the like for another type", prefix);
  return {};
}

struct Matching {
  bool prefersLast = true, matchesNan = false;
};

/// A binary search, which is the same few steps for every element.
template <typename T>
Value searchNumbers(GraphBuilder &graph, Value x, ArrayRef<T> keys, Matching matching) {
  int64_t absent = std::ssize(keys), nanPosition = absent;
  std::map<T, int64_t> sorted;
  for (int64_t step : llvm::seq(absent)) {
    int64_t position = matching.prefersLast ? step : absent - 1 - step;
    (std::isnan(keys[position]) ? nanPosition : sorted[keys[position]]) = position;
  }
  Value found = graph.splat(I64, shapeOf(x), double(absent));
  if (int64_t count = std::ssize(sorted)) {
    HostTensor list = HostTensor::from<T>(std::is_integral_v<T> ? I64 : F64, count,
                                          llvm::to_vector(llvm::make_first_range(sorted)));
    Value table = graph.convert(graph.constant(list), elementTypeOf(x));
    Value place = graph.splat(I32, shapeOf(x), 0);
    for (int64_t length = count; length > 1; length -= length / 2) {
      int64_t half = length / 2;
      Value probe = graph.add(place, double(half));
      place = graph.select(graph.map(Le, {graph.take(table, probe, 0), x}), probe, place);
    }
    Value positions = makeIntegers(graph, count, llvm::to_vector(llvm::make_second_range(sorted)));
    found = graph.select(graph.map(Eq, {graph.take(table, place, 0), x}),
                         graph.take(positions, place, 0), found);
  }
  return matching.matchesNan && nanPosition != absent
             ? graph.select(graph.map(IsNan, {x}), double(nanPosition), found)
             : found;
}

/// The position of each element in `keys`, or the length of that list if it is not there.
Value search(GraphBuilder &graph, const Item &x, const List &keys, Matching matching = {}) {
  ElementType type = keys.numbers.getElementType(), given = elementTypeOf(x.tensor);
  if (x.isText() != keys.strings.has_value() ||
      (!x.isText() && given != type && !(isInteger(given) && isInteger(type))))
    return graph.fail("input 0 has the element type {0}, but the keys have {1}",
                      x.isText() ? "string" : getName(given),
                      keys.strings ? "string" : getName(type));
  auto all = llvm::seq(keys.getLength());
  if (!keys.strings && isInteger(type))
    return searchNumbers<int64_t>(
        graph, graph.convert(x.tensor, I64),
        llvm::map_to_vector(all, [&](int64_t at) { return keys.numbers.getInteger(at); }),
        matching);
  if (!keys.strings)
    return searchNumbers<double>(
        graph, x.tensor,
        llvm::map_to_vector(all, [&](int64_t at) { return keys.numbers.getDouble(at); }), matching);
  llvm::StringMap<int64_t> positions;
  for (auto [position, key] : llvm::enumerate(*keys.strings))
    if (matching.prefersLast || !positions.contains(key))
      positions[key] = int64_t(position);
  SmallVector<int64_t> table;
  for (StringRef label : x.labels.getAsValueRange<mlir::StringAttr>())
    table.push_back(positions.contains(label) ? positions[label] : keys.getLength());
  return graph.take(makeIntegers(graph, std::ssize(table), table), x.tensor, 0);
}

/// Input 0, with its labels.
Item readInput(Node &node) {
  Item item = node.input(0);
  item.labels = node.getItem(0).labels;
  return item;
}

/// What stands in for a key that is not there, in the type of `values`.
List readDefault(Node &node, const List &values) {
  node.ignore({"default_string", "default_int64", "default_float"});
  if (node.hasAttribute("default_tensor"))
    return readTensor(node, "default_tensor");
  if (values.strings)
    return listOf(node.getString("default_string", "_Unused"));
  return isFloat(values.numbers.getElementType())
             ? listOf(ArrayRef<double>(node.getFloat("default_float", -0.0F)))
             : listOf(ArrayRef<int64_t>(node.getInt("default_int64", -1)));
}

Results translate(GraphBuilder &graph, Node &node, const List &keys, List values,
                  Matching matching = {}) {
  List fallback = readDefault(node, values);
  if (keys.getLength() != values.getLength())
    return graph.fail("it has {0} keys but {1} values", keys.getLength(), values.getLength());
  if (fallback.getLength() != 1 || fallback.strings.has_value() != values.strings.has_value())
    return graph.fail("the attribute \"default_tensor\" must be one element of the values' type");
  Value positions = search(graph, readInput(node), keys, matching);
  if (values.strings && fallback.strings) {
    values.strings->push_back(fallback.strings->front());
    return Results(1, makeText(graph, positions, *values.strings));
  }
  Value table = flatten(graph, graph.constant(values.numbers));
  Value last = flatten(graph, graph.constant(fallback.numbers));
  table = graph.concat({table, graph.convert(last, elementTypeOf(table))}, 0);
  return graph.take(table, positions, 0);
}

/// In whichever direction suits the input.
Results translateEitherWay(GraphBuilder &graph, Node &node, const List &integers,
                           const List &strings) {
  return node.getItem(0).isText() ? translate(graph, node, strings, integers)
                                  : translate(graph, node, integers, strings);
}

Results importCategoryMapper(GraphBuilder &graph, Node &node) {
  return translateEitherWay(graph, node, listOf(node.getInts("cats_int64s")),
                            listOf(node.getStrings("cats_strings")));
}

Results importLabelEncoder(GraphBuilder &graph, Node &node) {
  if (node.getOpset() == 1) {
    List classes = listOf(node.getStrings("classes_strings"));
    return translateEitherWay(graph, node, listOf(axisRange(0, classes.getLength())), classes);
  }
  List keys = readList(graph, node, "keys");
  return translate(graph, node, keys, readList(graph, node, "values"),
                   {.prefersLast = false, .matchesNan = node.getOpset() >= 4});
}

Results importOneHotEncoder(GraphBuilder &graph, Node &node) {
  List categories = readList(graph, node, "cats");
  int64_t count = categories.getLength();
  Item x = readInput(node);
  Value number = x.tensor;
  x.tensor = graph.convert(number, I64);
  x.labels = isFloat(elementTypeOf(number)) ? nullptr : x.labels;
  Value positions = search(graph, x, categories);
  if (isFloat(elementTypeOf(number)))
    positions = graph.select(graph.map(IsNan, {number}), double(count), positions);
  // An unknown category is then an index out of range.
  if (!node.getFlag("zeros", true))
    positions = graph.take(makeIntegers(graph, count, axisRange(0, count)), positions, 0);
  return graph.convert(oneHot(graph, positions, count, rankOf(positions)), F32);
}

Results importZipMap(GraphBuilder &graph, Node &node) {
  Classes classes(graph, node, "classlabels_int64s");
  Item scores = readRows(graph, node);
  graph.unify(graph.extent(scores.tensor, 1), classes.getCount(),
              "the input has {0} columns, but there are {1} labels");
  SmallVector<std::string> names = classes.spell();
  scores.labels = graph.getOpBuilder().getStrArrayAttr(llvm::to_vector_of<StringRef>(names));
  return Results(1, scores);
}

// clang-format off
const Operator operators[] = {
    {"CategoryMapper", mlSince(1), 1, importCategoryMapper},
    {"LabelEncoder",   mlSince(1), 1, importLabelEncoder},
    {"OneHotEncoder",  mlSince(1), 1, importOneHotEncoder,
     "With `zeros` = 0, an unknown category is an index out of range."},
    {"ZipMap",         mlSince(1), 1, importZipMap,
     "Gives the scores as a tensor, whose columns have [labels](classical-models.md#labels)."},
};
// clang-format on

} // namespace

const Family encoderFamily{"Encoders", operators};

} // namespace tenon::onnx
