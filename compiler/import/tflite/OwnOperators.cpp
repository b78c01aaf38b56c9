// Turns a custom operator and its FlexBuffer of options into a node for ONNX's importer.
#include "compiler/import/tflite/OwnOperators.h"

#include "compiler/import/onnx/GraphImporter.h"
#include "compiler/import/tflite/CustomOptions.h"
#include "compiler/import/tflite/ModelImporter.h"

#include "flatbuffers/flexbuffers.h"

namespace tenon::tflite {
namespace {

bool isWhole(flexbuffers::Reference value) { return value.IsIntOrUint() || value.IsBool(); }

/// A whole number is also stored as a float and has no type, so that it serves as either.
template <typename Vector>
bool setNumbers(onnx::AttributeProto &attribute, const Vector &values) {
  bool areWhole = true;
  for (size_t index : llvm::seq(values.size())) {
    flexbuffers::Reference value = values[index];
    if (!isWhole(value) && !value.IsFloat())
      return false;
    areWhole &= isWhole(value);
    attribute.add_floats(value.AsFloat());
    if (areWhole)
      attribute.add_ints(value.AsInt64());
  }
  if (!areWhole) {
    attribute.clear_ints();
    attribute.set_type(onnx::FloatsAttribute);
  }
  return true;
}

bool setValue(onnx::AttributeProto &attribute, flexbuffers::Reference value) {
  if (isWhole(value)) {
    attribute.set_i(value.AsInt64());
    attribute.set_f(value.AsFloat());
  } else if (value.IsFloat()) {
    attribute.set_f(value.AsFloat());
    attribute.set_type(onnx::FloatAttribute);
  } else if (value.IsString()) {
    attribute.set_s(value.AsString().str());
    attribute.set_type(onnx::StringAttribute);
  } else {
    return value.IsFixedTypedVector() ? setNumbers(attribute, value.AsFixedTypedVector())
           : value.IsTypedVector()
               ? setNumbers(attribute, value.AsTypedVector())
               : value.IsUntypedVector() && setNumbers(attribute, value.AsVector());
  }
  return true;
}

/// Options that are not a FlexBuffer's map are the one attribute "options", which has their bytes.
void addAttributes(ModelBuilder &model, const flatbuffers::Vector<uint8_t> *options,
                   onnx::NodeProto &node) {
  if (sizeOf(options) == 0)
    return;
  ArrayRef<uint8_t> bytes(options->data(), options->size());
  std::vector<uint8_t> copy = copyIfMap(bytes);
  if (copy.empty()) {
    onnx::AttributeProto &attribute = *node.add_attribute();
    attribute.set_name("options");
    attribute.mutable_ints()->Add(bytes.begin(), bytes.end());
    model.getBudget().countBytes(attribute.ByteSizeLong());
    return;
  }
  flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
  // Any number of keys may share a long value.
  for (size_t index = 0; index < std::min(map.size(), map.Keys().size()) && model.mayGoOn();
       ++index) {
    onnx::AttributeProto &attribute = *node.add_attribute();
    attribute.set_name(map.Keys()[index].AsKey());
    if (!setValue(attribute, map.Values()[index]))
      model.getGraph().fail("the option \"{0}\" is not a number, a list of numbers or a text",
                            attribute.name());
    model.getBudget().countBytes(attribute.ByteSizeLong());
  }
}

/// Whether a definition asks for a quantized input as it is stored.
bool takesIntegers(const graph::Definition *definition, size_t index) {
  return definition && index < definition->inputs.size() &&
         isInteger(definition->inputs[index].type.value_or(ElementType::F32));
}

} // namespace

OwnOperators::OwnOperators(const File &file, ModelBuilder &model, const onnx::OperatorFiles &files)
    : file(file), model(model), files(files), trials(std::make_unique<onnx::Trials>()),
      importer(std::make_unique<onnx::GraphImporter>(onnx::ModelProto::default_instance(),
                                                     file.getContents()->getBufferIdentifier(),
                                                     model, files, *trials)) {
  model.getBudget().addFile(files.getFileBytes());
}

OwnOperators::~OwnOperators() = default;

const Operator *OwnOperators::find(const stored::Operator &op) const {
  static const Operator row{"CUSTOM", anyCount, OneStep, [](GraphBuilder &, Invocation &node) {
                              return node.getImporter().getOwnOperators().import(node);
                            }};
  bool isCustom = file.getCode(op) == stored::BuiltinOperator::CUSTOM;
  return isCustom && !files.findDomains(file.getName(op)).empty() ? &row : nullptr;
}

Results OwnOperators::import(Invocation &node) {
  GraphBuilder &graph = model.getGraph();
  onnx::NodeProto call;
  call.set_op_type(file.getName(node.getStored()));
  SmallVector<StringRef> domains = files.findDomains(call.op_type());
  if (domains.size() > 1)
    return graph.fail("--operators defines it in {0} domains, and TFLite has none to choose by",
                      domains.size());
  onnx::OperatorFiles::Entry entry = files.find(domains[0], call.op_type(), "");
  addAttributes(model, node.getStored().custom_options(), call);
  SmallVector<onnx::Item> inputs;
  for (size_t index : llvm::seq(node.getInputCount()))
    inputs.emplace_back(!node.hasInput(index)                    ? Value()
                        : takesIntegers(entry.definition, index) ? node.input(index)
                                                                 : node.real(index));
  if (graph.hasFailed())
    return {};

  // A function that names no opset has the newest.
  google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto> opsets;
  opsets.Add()->set_version(onnx::newestOpset);
  std::optional<onnx::Results> outputs = importer->inlineOwn(call, entry, inputs, {opsets});
  if (!outputs || llvm::any_of(*outputs, [](const onnx::Item &item) { return !item.tensor; }))
    return graph.fail("its definition gives no tensors for it");
  Results results;
  for (const onnx::Item &output : ArrayRef<onnx::Item>(*outputs).take_front(node.getOutputCount()))
    results.emplace_back(output.tensor);
  return results;
}

} // namespace tenon::tflite
