// One node of an ONNX graph, as the function that imports its operator sees it.
#pragma once

#include "compiler/import/NodeReader.h"

namespace tenon::onnx {

class AttributeProto;
class GraphImporter;
class NodeProto;
struct Scope;
struct SmallType;

/// What a name in a graph stands for. An optional is its contents, or else absent. A `Sequence`
/// exists only at compile time. One of dynamic length is `Stacked`, or `Appended` in the loop that
/// builds it.
struct Item {
  enum Kind : uint8_t { Absent, Tensor, Sequence, Stacked, Appended, Failed };

  Item(Kind kind = Absent) : kind(kind) {}
  Item(Value tensor) : kind(tensor ? Tensor : Absent), tensor(tensor) {}
  static Item sequence(ArrayRef<Value> elements) {
    Item item(Sequence);
    item.elements = elements;
    return item;
  }
  static Item stacked(Value stack) {
    Item item(Stacked);
    item.stack = stack;
    return item;
  }

  /// Whether it stands for strings.
  bool isText() const { return labels && isInteger(elementTypeOf(tensor)); }

  Kind kind;
  Value tensor;
  /// The type that the elements have in the model, if the dialect lacks it; see SmallTypes.h.
  const SmallType *small = nullptr;
  /// The strings that an integer tensor's elements index, or the names of a float one's columns.
  mlir::ArrayAttr labels;
  /// Whether a Squeeze has yet to remove its axes of extent 1; see Node::isOnlyReshaped.
  bool isUnsqueezed = false;
  /// Of a `Sequence`; or what this iteration has `Appended`.
  std::vector<Value> elements;
  /// The elements along a first axis. With `lengths`, each is padded on its own `raggedAxis`.
  Value stack, lengths;
  int64_t raggedAxis = 0;
};

/// The outputs of a node, in order. Those that nothing uses may be left out.
struct Results : SmallVector<Item, 1> {
  using SmallVector::SmallVector;
  Results(Value tensor) : SmallVector{Item(tensor)} {}
};

class Node final : public NodeReader {
public:
  Node(GraphImporter &importer, Scope &scope, const NodeProto &proto, ArrayRef<Item> inputs);

  int64_t getOpset() const;

  //===--- Inputs and outputs ---===//

  size_t getInputCount() const { return inputs.size(); }
  bool hasInput(size_t index) const { return getItem(index).kind != Item::Absent; }
  Item getItem(size_t index) const { return index < inputs.size() ? inputs[index] : Item(); }
  using NodeReader::input;
  Value input(size_t index) override;
  /// Null if the input is left out.
  Value optionalInput(size_t index) { return hasInput(index) ? input(index) : Value(); }
  /// The inputs from `first` on, which must have one element type.
  SmallVector<Value> uniformInputs(size_t first = 0);
  std::vector<Value> sequenceInput(size_t index);

  size_t getOutputCount() const;
  bool isOutputUsed(size_t index) const;
  bool givesModelOutput() const;
  bool isModelOutput(size_t index) const;
  /// Whether its output goes only to reshapes, which seldom care for its rank.
  bool isOnlyReshaped() const;
  /// See ImportOptions.
  bool mayRoundActivations() const;
  /// Whether the user has asked for any --state.
  bool isInStatefulModel() const;
  /// Whether `extent` is a dimension along which the user has said that a state grows.
  bool growsAsState(const Expr &extent) const;

  //===--- Attributes; one without a default is required ---===//

  bool hasAttribute(StringRef name) const;
  int64_t getInt(StringRef name, std::optional<int64_t> fallback = std::nullopt);
  bool getFlag(StringRef name, bool fallback = false) { return getInt(name, fallback) != 0; }
  double getFloat(StringRef name, std::optional<float> fallback = std::nullopt);
  StringRef getString(StringRef name, std::optional<StringRef> fallback = std::nullopt);
  /// One of `choices`, of which the first is the default.
  StringRef getChoice(StringRef name, ArrayRef<StringRef> choices);
  template <typename T>
  T getEnum(StringRef name, std::initializer_list<std::pair<StringRef, T>> choices) {
    StringRef choice = getChoice(name, llvm::to_vector(llvm::make_first_range(choices)));
    return llvm::find_if(choices, [&](auto &row) { return row.first == choice; })->second;
  }
  SmallVector<int64_t> getInts(StringRef name, Axes fallback = {});
  SmallVector<double> getFloats(StringRef name);
  SmallVector<StringRef> getStrings(StringRef name);
  /// The "axis" attribute, counted from the front.
  int64_t getAxis(int64_t rank, std::optional<int64_t> fallback = std::nullopt) {
    return graph.normalizeAxis(getInt("axis", fallback), rank);
  }
  /// The axes that some list applies to, counted from the front: all of them if none are named.
  SmallVector<int64_t> getAxesInOrder(Axes axes, int64_t rank);
  ElementType getElementType(StringRef name, std::optional<ElementType> fallback = std::nullopt);
  /// A dense or sparse tensor.
  HostTensor getTensor(StringRef name);
  /// The same as a constant, which may be of a small type.
  Item getConstant(StringRef name);
  /// The elements of a tensor, if it is there and holds strings.
  std::optional<SmallVector<StringRef>> findStringTensor(StringRef name);
  /// A list that was the attribute `name` before it became input `index` in some opset.
  SmallVector<int64_t> getIntsOrInput(StringRef name, size_t index) {
    return hasInput(index) ? knownInts(index, name) : getInts(name);
  }
  /// Accepts attributes that cannot change the result. Any other unread one is an error.
  void ignore(ArrayRef<StringRef> names);

  /// Imports the graph in an attribute at this point, and gives its outputs.
  Results inlineSubgraph(StringRef name, ArrayRef<Item> arguments);

  /// Whether the graph in an attribute declares an input as a vector.
  bool takesVector(StringRef name, int position);
  /// See ModelBuilder::discard.
  void discard(Operation *op);

  bool hasInlinedSubgraph() const { return hasInlined; }
  /// Gives the results the small types of the outputs of the subgraph that was last inlined.
  void passOnSmallTypes(Results &results) const;

  /// Also refuses the attributes that nothing has read.
  bool reportFaults();

private:
  enum class AttributeType : uint8_t;
  struct Attribute {
    StringRef name;
    const AttributeProto *value;
    bool isRead = false;
  };

  const AttributeProto *read(StringRef name, AttributeType type, bool isRequired);

  GraphImporter &importer;
  Scope &scope;
  const NodeProto &proto;
  ArrayRef<Item> inputs;
  SmallVector<Attribute> attributes;
  bool hasInlined = false;
  SmallVector<const SmallType *> inlinedTypes;
};

} // namespace tenon::onnx
