// Checked access to an operator's inputs, outputs and options.
#include "compiler/import/tflite/Invocation.h"

#include "compiler/import/tflite/Arithmetic.h"
#include "compiler/import/tflite/ModelImporter.h"

namespace tenon::tflite {

Invocation::Invocation(ModelImporter &importer, const stored::Operator &op,
                       ArrayRef<Operand> inputs, ArrayRef<TensorFormat> outputs)
    : NodeReader(importer.getModel()), importer(importer), op(op), inputs(inputs),
      outputs(outputs) {}

const void *Invocation::getEmptyTable() {
  static const flatbuffers::DetachedBuffer buffer = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(flatbuffers::Offset<flatbuffers::Table>(builder.EndTable(builder.StartTable())));
    return builder.Release();
  }();
  return flatbuffers::GetRoot<flatbuffers::Table>(buffer.data());
}

Value Invocation::input(size_t index) {
  if (!hasInput(index))
    return graph.fail("input {0} is missing", index);
  const Item &item = inputs[index].item;
  return item.tensor ? item.tensor : importer.getVariables().read(item.variable);
}

Value Invocation::indexInput(size_t index) {
  Value value = input(index);
  if (!isInteger(elementTypeOf(value)))
    graph.fail("input {0} is {1} but must hold integers", index, typeOf(value).str());
  return value;
}

Value Invocation::real(size_t index) {
  return isQuantized(index) ? toReal(graph, input(index), getQuantization(index)) : input(index);
}

void Invocation::assign(size_t index, Value value) {
  if (std::string variable = getItem(index).variable; !variable.empty())
    importer.getVariables().write(variable, value);
  else
    graph.fail("input {0} must be a variable", index);
}

bool Invocation::isQuantized(size_t index) const {
  return getQuantization(index) && getByteSize(inputs[index].format.type) <= 2;
}

bool Invocation::isEightBit(ArrayRef<size_t> indices) const {
  auto matches = [](const TensorFormat &format) {
    return format.quantization && getByteSize(format.type) == 1;
  };
  return matches(getOutputFormat()) && llvm::all_of(indices, [&](size_t index) {
           return hasInput(index) && matches(inputs[index].format);
         });
}

static const TensorFormat &getPlainFormat() {
  static const TensorFormat format;
  return format;
}

const TensorFormat &Invocation::getInputFormat(size_t index) const {
  return hasInput(index) ? inputs[index].format : getPlainFormat();
}

const Quantization &Invocation::getQuantization(size_t index) const {
  return getInputFormat(index).quantization;
}

const TensorFormat &Invocation::getOutputFormat(size_t index) const {
  return index < outputs.size() ? outputs[index] : getPlainFormat();
}

Affine Invocation::toAffine(const Quantization &quantization) {
  if (quantization.scales.size() == 1)
    return {quantization.scales[0], quantization.zeroPoints[0]};
  graph.fail("its activations need one scale each, not {0}", quantization.scales.size());
  return {};
}

} // namespace tenon::tflite
