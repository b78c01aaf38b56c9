// Follows labels from the constants and classifiers that give them to the model's outputs.
#include "compiler/import/onnx/ml/Labels.h"

#include "compiler/import/onnx/GraphImporter.h"
#include "compiler/import/onnx/ml/Scores.h"

namespace tenon::onnx {
namespace {

/// These give elements of their inputs.
constexpr StringRef movers[] = {"ArrayFeatureExtractor",
                                "Compress",
                                "Concat",
                                "Expand",
                                "Flatten",
                                "Gather",
                                "GatherElements",
                                "GatherND",
                                "Identity",
                                "Reshape",
                                "Slice",
                                "Split",
                                "Squeeze",
                                "Tile",
                                "Transpose",
                                "Unsqueeze",
                                "Where"};
/// These give numbers, or make their own labels.
constexpr StringRef readers[] = {"CategoryMapper", "Equal", "LabelEncoder",
                                 "OneHotEncoder",  "Shape", "Size"};

/// A list of labels in which each is once.
class LabelList {
public:
  /// The indices in this list of `names[positions]`.
  template <typename Names>
  Value add(GraphBuilder &graph, Value positions, const Names &names) {
    SmallVector<int64_t> indices;
    for (StringRef name : names)
      indices.push_back(known.try_emplace(name, known.size()).first->second);
    return llvm::equal(indices, llvm::seq(std::ssize(indices)))
               ? positions
               : graph.take(makeIntegers(graph, std::ssize(indices), indices), positions, 0);
  }

  mlir::ArrayAttr get(GraphBuilder &graph) const {
    return graph.getOpBuilder().getStrArrayAttr(llvm::to_vector(llvm::make_first_range(known)));
  }

private:
  llvm::MapVector<StringRef, int64_t> known;
};

} // namespace

Item makeText(GraphBuilder &graph, Value positions, ArrayRef<StringRef> names) {
  LabelList list;
  Item text = list.add(graph, positions, names);
  text.labels = list.get(graph);
  return text;
}

std::optional<Item> readText(GraphBuilder &graph, const TensorProto &tensor) {
  auto shape = llvm::to_vector(tensor.dims());
  if (tensor.data_type() != stringDataType || std::ssize(shape) > maxInterfaceRank ||
      !countBytes(ElementType::I64, shape) || countElements(shape) != tensor.string_data_size())
    return std::nullopt;
  auto names = llvm::to_vector_of<StringRef>(tensor.string_data());
  return makeText(graph, makeIntegers(graph, shape, axisRange(0, std::ssize(names))), names);
}

Results importWithLabels(const Operator &row, GraphBuilder &graph, Node &node,
                         llvm::MutableArrayRef<Item> inputs) {
  auto *first = llvm::find_if(inputs, [](const Item &input) { return input.isText(); });
  if (first == inputs.end())
    return row.import(graph, node);
  if (row.name == "Cast" && node.getInt("to") == stringDataType) {
    node.ignore({"saturate", "round_mode"});
    return Results(1, *first);
  }
  bool isMover = llvm::is_contained(movers, row.name);
  // The other inputs of these are strings too. Those of the rest are indices and extents.
  bool joins = llvm::is_contained({"Concat", "Equal", "Where"}, row.name);
  size_t begin = row.name == "Where", end = joins ? inputs.size() : 1;
  for (auto [index, input] : llvm::enumerate(inputs))
    if (input.isText() != (index >= begin && index < end) ||
        (!isMover && !llvm::is_contained(readers, row.name)))
      return graph.fail("input {0} has the element type string, which this operator does not take "
                        "here",
                        first - inputs.begin());

  mlir::ArrayAttr labels = first->labels;
  if (joins) {
    LabelList list;
    for (Item &input : inputs.drop_front(begin))
      input.tensor =
          list.add(graph, input.tensor, input.labels.getAsValueRange<mlir::StringAttr>());
    labels = list.get(graph);
  }
  Results results = row.import(graph, node);
  if (isMover && !graph.hasFailed())
    for (Item &result : results)
      result.labels = labels;
  return results;
}

} // namespace tenon::onnx
