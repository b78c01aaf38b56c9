// The part of GraphImporter that hands nodes to the definitions of --operators.
#include "compiler/import/onnx/GraphImporter.h"

namespace tenon::onnx {
namespace {

/// The oldest files do not state it.
int getType(const AttributeProto &attribute) {
  return attribute.type() != 0                                     ? attribute.type()
         : attribute.has_i()                                       ? IntAttribute
         : attribute.has_f()                                       ? FloatAttribute
         : attribute.has_s()                                       ? StringAttribute
         : attribute.has_t()                                       ? TensorAttribute
         : attribute.ints_size() > 0 || attribute.floats().empty() ? IntsAttribute
                                                                   : FloatsAttribute;
}

llvm::Expected<HostTensor> toTensor(const AttributeProto &attribute, TensorReader &tensors) {
  switch (getType(attribute)) {
  case FloatAttribute:
    return HostTensor::from<float>(ElementType::F32, {}, attribute.f());
  case IntAttribute:
    return HostTensor::from<int64_t>(ElementType::I64, {}, attribute.i());
  case StringAttribute:
    return graph::makeTextTensor(attribute.s());
  case TensorAttribute:
    return tensors.read(attribute.t());
  case FloatsAttribute:
    return HostTensor::from<float>(ElementType::F32, attribute.floats_size(),
                                   llvm::to_vector(attribute.floats()));
  case IntsAttribute:
    return HostTensor::from<int64_t>(ElementType::I64, attribute.ints_size(),
                                     llvm::to_vector(attribute.ints()));
  default:
    return makeError("only numbers, a text or a tensor can be passed on; for others, define the "
                     "operator by an ONNX function");
  }
}

} // namespace

std::optional<Results> GraphImporter::inlineOwn(const NodeProto &call, OperatorFiles::Entry entry,
                                                ArrayRef<Item> arguments, const Frame &caller) {
  if (entry.function)
    return inlineCall(call, *entry.function, arguments, caller);
  if (llvm::any_of(arguments, [](const Item &item) { return item.kind == Item::Failed; }))
    return std::nullopt;
  SmallVector<Value> inputs;
  for (auto [index, item] : llvm::enumerate(arguments))
    if (!inputs.emplace_back(item.tensor) && item.kind != Item::Absent)
      graph.fail("input {0} is a sequence but must be a tensor", index);
  std::vector<graph::GivenAttribute> attributes;
  for (const AttributeProto &attribute : call.attribute()) {
    const AttributeProto *value = caller.resolve(attribute);
    if (!value)
      continue;
    if (llvm::Expected<HostTensor> tensor = toTensor(*value, tensors))
      attributes.push_back({attribute.name(), *tensor, getType(*value) == StringAttribute});
    else if (std::string cause = llvm::toString(tensor.takeError());
             !attribute.name().starts_with("_"))
      graph.fail("the attribute \"{0}\": {1}", attribute.name(), cause);
  }
  if (model.reportGraphError())
    return std::nullopt;
  auto outputs = graph::inlineDefinition(model, *entry.definition, inputs, attributes);
  if (!outputs)
    return std::nullopt;
  Results results;
  for (Value output : *outputs)
    results.push_back(model.nameLongExtents(output));
  return results;
}

} // namespace tenon::onnx
