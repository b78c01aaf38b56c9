// The target for ONNX models, and mutations that know what their messages mean.
#include "test/fuzz/readers/Harness.h"

#include "schemas/onnx.pb.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>

namespace tenon::fuzz {
namespace {

using namespace onnx;
using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;

/// The bits of an element, by ONNX's number for its type.
constexpr int widths[] = {8,   32, 8, 8, 16, 16, 32, 64, 8, 8, 16, 64, 32, 64, 64,
                          128, 16, 8, 8, 8,  8,  4,  4,  4, 8, 2,  2,  6,  6};
constexpr int floatType = 1, int64Type = 7;

/// A node for each operator, with all the attributes that it has in any opset, and sample values.
const RepeatedPtrField<NodeProto> &getVocabulary() {
  static const ModelProto model = [] {
    ModelProto parsed;
    parsed.ParseFromString(readResource("vocabulary.onnx"));
    return parsed;
  }();
  return model.graph().node();
}

/// Repeats or cuts the bytes of a small tensor to fit its type and shape.
void refill(TensorProto &tensor) {
  double size = widths[unsigned(tensor.data_type()) % std::size(widths)];
  for (int64_t extent : tensor.dims())
    size *= double(extent);
  size = std::ceil(size / 8);
  if (!(size >= 0 && size <= 2048))
    return;
  std::string &bytes = *tensor.mutable_raw_data();
  for (size_t at = 0; bytes.size() < size_t(size); ++at)
    bytes += at < bytes.size() ? bytes[at] : '\0';
  bytes.resize(size_t(size));
}

class Mutator {
public:
  Mutator(ModelProto &model, Dice &dice) : model(model), dice(dice) {
    collect(*model.mutable_graph());
    for (FunctionProto &function : *model.mutable_functions())
      collect(*function.mutable_node());
  }

  void mutate() {
    using M = Mutator;
    constexpr void (M::*changes[])() = {
        &M::changeAttribute, &M::changeAttribute, &M::addAttribute, &M::addAttribute,
        &M::changeElement,   &M::changeElement,   &M::changeShape,  &M::changeShape,
        &M::changeExtents,   &M::changeExtents,   &M::changeTypes,  &M::changeOperator,
        &M::changeOpset,     &M::rewire,          &M::makeConstant, &M::addOutput};
    (this->*changes[dice.below(std::size(changes))])();
  }

  /// Appends the graph of `other`, with one of its inputs taken from this model.
  void append(ModelProto &other) {
    GraphProto &graph = *model.mutable_graph(), &tail = *other.mutable_graph();
    std::string suffix = std::to_string(graph.node_size());
    std::string from = tail.input().empty() ? "" : pick(tail.input()).name();
    std::string to = graph.output().empty() ? "" : pick(graph.output()).name();
    for (std::string *name : Mutator(other, dice).names)
      if (!name->empty())
        *name = *name == from ? to : *name + suffix;
    for (ValueInfoProto &input : *tail.mutable_input())
      if (input.name() == to)
        input.set_name(from + suffix);
    graph.clear_output();
    graph.MergeFrom(tail);
  }

private:
  void collect(RepeatedPtrField<NodeProto> &list) {
    for (NodeProto &node : list) {
      nodes.push_back(&node);
      for (auto *ports : {node.mutable_input(), node.mutable_output()})
        llvm::append_range(names, llvm::make_pointer_range(*ports));
      for (AttributeProto &attribute : *node.mutable_attribute()) {
        attributes.push_back(&attribute);
        if (attribute.has_t())
          tensors.push_back(attribute.mutable_t());
        if (attribute.has_g())
          collect(*attribute.mutable_g());
      }
    }
  }

  void collect(GraphProto &graph) {
    collect(*graph.mutable_node());
    for (auto *ports : {graph.mutable_input(), graph.mutable_output()})
      for (ValueInfoProto &port : *ports)
        names.push_back(port.mutable_name());
    for (ValueInfoProto &input : *graph.mutable_input()) {
      TypeProto *type = input.mutable_type();
      if (type->has_optional_type())
        type = type->mutable_optional_type()->mutable_elem_type();
      if (type->has_sequence_type())
        type = type->mutable_sequence_type()->mutable_elem_type();
      inputs.push_back(type->mutable_tensor_type());
    }
    for (TensorProto &tensor : *graph.mutable_initializer()) {
      tensors.push_back(&tensor);
      names.push_back(tensor.mutable_name());
    }
  }

  template <typename List>
  const typename List::value_type &pick(const List &list) {
    return list[dice.below(list.size())];
  }

  /// Removes or repeats an element, or else gives one to change.
  template <typename List>
  auto *changeList(List &list) {
    int position = dice.below(list.size());
    if (!list.empty() && dice.oneIn(5)) {
      list.erase(list.begin() + position);
      return decltype(list.Add())();
    }
    if (list.empty() || dice.oneIn(5)) {
      auto copy = list.empty() ? typename List::value_type() : list[position];
      *list.Add() = copy;
    }
    return list.Mutable(position);
  }

  void changeIntegers(RepeatedField<int64_t> &list) {
    if (int64_t *value = changeList(list))
      *value = dice.changeInteger(*value);
  }

  void changeExtent(TensorShapeProto::Dimension &extent) {
    if (dice.oneIn(3)) {
      extent.clear_dim_value();
      extent.set_dim_param(dice.oneIn(2) ? "n" : "m");
    } else {
      extent.set_dim_value(dice.changeInteger(extent.dim_value()));
    }
  }

  void changeAttribute() {
    if (attributes.empty())
      return addAttribute();
    AttributeProto &attribute = *pick(attributes);
    if (attribute.has_i())
      attribute.set_i(dice.changeInteger(attribute.i()));
    else if (attribute.has_f())
      attribute.set_f(float(dice.changeFloat(attribute.f())));
    else if (attribute.has_s())
      attribute.set_s(dice.changeText(attribute.s()));
    else if (!attribute.strings().empty())
      changeList(*attribute.mutable_strings());
    else if (attribute.floats().empty())
      changeIntegers(*attribute.mutable_ints());
    else if (float *value = changeList(*attribute.mutable_floats()))
      *value = float(dice.changeFloat(*value));
  }

  void addAttribute() {
    if (nodes.empty())
      return;
    NodeProto &node = *pick(nodes);
    auto samples = std::ranges::find(getVocabulary(), node.op_type(), &NodeProto::op_type);
    if (samples == getVocabulary().end() || samples->attribute().empty())
      return node.clear_attribute();
    const AttributeProto &sample = pick(samples->attribute());
    auto &list = *node.mutable_attribute();
    auto present = std::ranges::find(list, sample.name(), &AttributeProto::name);
    if (present == list.end())
      *list.Add() = sample;
    else if (dice.oneIn(2))
      *present = sample;
    else
      list.erase(present);
  }

  template <typename T>
  void changeElementAs(std::string &bytes) {
    T value{};
    if (bytes.size() < sizeof(T))
      return;
    char *element = bytes.data() + dice.below(bytes.size() / sizeof(T)) * sizeof(T);
    std::memcpy(&value, element, sizeof(T));
    value = std::is_integral_v<T> ? T(dice.changeInteger(0)) : T(dice.changeFloat(value));
    std::memcpy(element, &value, sizeof(T));
  }

  void changeElement() {
    if (tensors.empty())
      return makeConstant();
    TensorProto &tensor = *pick(tensors);
    if (tensor.data_type() == floatType)
      changeElementAs<float>(*tensor.mutable_raw_data());
    else if (tensor.data_type() == int64Type)
      changeElementAs<int64_t>(*tensor.mutable_raw_data());
    else
      changeElementAs<int8_t>(*tensor.mutable_raw_data());
  }

  void changeShape() {
    if (size_t(dice.below(tensors.size() + inputs.size())) < tensors.size()) {
      TensorProto &tensor = *pick(tensors);
      dice.oneIn(10) ? tensor.clear_dims() : changeIntegers(*tensor.mutable_dims());
      refill(tensor);
    } else if (!inputs.empty()) {
      auto &shape = *pick(inputs)->mutable_shape()->mutable_dim();
      if (dice.oneIn(10))
        shape.Clear();
      else if (TensorShapeProto::Dimension *extent = changeList(shape))
        changeExtent(*extent);
    }
  }

  /// Changes an extent wherever it occurs, so that shapes still agree.
  void changeExtents() {
    if (inputs.empty())
      return changeShape();
    const auto &shape = pick(inputs)->shape().dim();
    if (shape.empty())
      return;
    TensorShapeProto::Dimension after = pick(shape);
    int64_t before = after.dim_value();
    changeExtent(after);
    for (TypeProto::Tensor *input : inputs)
      for (TensorShapeProto::Dimension &extent : *input->mutable_shape()->mutable_dim())
        if (extent.dim_value() == before)
          extent = after;
    if (after.has_dim_value() && dice.oneIn(2))
      for (TensorProto *tensor : tensors) {
        std::ranges::replace(*tensor->mutable_dims(), before, after.dim_value());
        refill(*tensor);
      }
  }

  void changeTypes() {
    int before = dice.oneIn(4) ? int64Type : floatType, after = dice.below(std::size(widths));
    bool changesAll = dice.oneIn(2);
    auto changes = [&](int type) { return changesAll ? type == before : dice.oneIn(3); };
    for (TypeProto::Tensor *input : inputs)
      if (changes(input->elem_type()))
        input->set_elem_type(after);
    for (TensorProto *tensor : tensors)
      if (changes(tensor->data_type())) {
        tensor->set_data_type(after);
        refill(*tensor);
      }
  }

  void changeOperator() {
    if (nodes.empty())
      return;
    NodeProto &node = *pick(nodes);
    node.set_op_type(pick(getVocabulary()).op_type());
    if (dice.oneIn(2))
      node.clear_attribute();
  }

  void changeOpset() {
    for (OperatorSetIdProto &opset : *model.mutable_opset_import())
      opset.set_version(dice.below(31));
  }

  void rewire() {
    if (nodes.empty() || names.empty())
      return;
    std::string name = dice.oneIn(6) ? "" : *pick(names);
    NodeProto &node = *pick(nodes);
    if (dice.oneIn(3))
      node.add_input(name);
    else if (std::string *input = changeList(*node.mutable_input()))
      *input = name;
  }

  /// Gives an input a value, or takes that of a weight away.
  void makeConstant() {
    GraphProto &graph = *model.mutable_graph();
    if (graph.input().empty())
      return;
    const ValueInfoProto &input = pick(graph.input());
    auto &weights = *graph.mutable_initializer();
    if (auto weight = std::ranges::find(weights, input.name(), &TensorProto::name);
        weight != weights.end())
      return void(weights.erase(weight));
    TensorProto &weight = *weights.Add();
    weight.set_name(input.name());
    weight.set_data_type(input.type().tensor_type().elem_type());
    for (const TensorShapeProto::Dimension &extent : input.type().tensor_type().shape().dim())
      weight.add_dims(extent.dim_value());
    refill(weight);
  }

  void addOutput() {
    if (nodes.empty())
      return;
    NodeProto &node = *pick(nodes);
    node.add_output("extra" + std::to_string(names.size()));
    model.mutable_graph()->add_output()->set_name(pick(node.output()));
  }

  ModelProto &model;
  Dice &dice;
  std::vector<NodeProto *> nodes;
  std::vector<AttributeProto *> attributes;
  std::vector<TensorProto *> tensors;
  std::vector<TypeProto::Tensor *> inputs;
  std::vector<std::string *> names;
};

} // namespace
} // namespace tenon::fuzz

using namespace tenon::fuzz;

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t maxSize, unsigned seed) {
  Dice dice(seed);
  ModelProto model;
  if (dice.oneIn(10) || !model.ParseFromArray(data, int(size)))
    return LLVMFuzzerMutate(data, size, maxSize);
  Mutator(model, dice).mutate();
  return deliver(model.SerializeAsString(), data, maxSize);
}

size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other, size_t otherSize,
                                 char *out, size_t maxSize, unsigned seed) {
  Dice dice(seed);
  ModelProto first, second;
  // libFuzzer asks for as many crossings as mutations, and they make models slow.
  if (!dice.oneIn(8) || !first.ParseFromArray(data, int(size)) ||
      !second.ParseFromArray(other, int(otherSize)))
    return 0;
  Mutator(first, dice).append(second);
  return deliver(first.SerializeAsString(), out, maxSize);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  compileModel({data, size});
  return 0;
}
