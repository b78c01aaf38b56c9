// One operator of a TFLite subgraph, as the function that imports it sees it.
#pragma once

#include "compiler/import/NodeReader.h"
#include "compiler/import/tflite/Tensors.h"

namespace tenon::tflite {

class ModelImporter;

/// What a tensor of a subgraph stands for: a value, or a variable by its name, or else nothing.
struct Item {
  Item(Value tensor = {}) : tensor(tensor) {}
  static Item handle(std::string variable) {
    Item item;
    item.variable = std::move(variable);
    return item;
  }
  explicit operator bool() const { return tensor || !variable.empty(); }

  Value tensor;
  std::string variable;
};

/// The outputs of an operator, in order. Floats are rounded to an output that is quantized.
struct Results : SmallVector<Item, 1> {
  using SmallVector::SmallVector;
  Results(Value tensor) : SmallVector{Item(tensor)} {}
};

/// The quantization of a tensor that has one scale, which is positive.
struct Affine {
  bool operator==(const Affine &) const = default;

  float scale = 1;
  int64_t zeroPoint = 0;
};

class Invocation final : public NodeReader {
public:
  struct Operand {
    Item item;
    TensorFormat format;
  };

  Invocation(ModelImporter &importer, const stored::Operator &op, ArrayRef<Operand> inputs,
             ArrayRef<TensorFormat> outputs);

  ModelImporter &getImporter() { return importer; }
  const stored::Operator &getStored() const { return op; }

  /// The operator's options, or their defaults if it has none.
  template <typename Options>
  const Options &options() const {
    const Options *given = op.builtin_options_as<Options>();
    return given ? *given : *static_cast<const Options *>(getEmptyTable());
  }

  //===--- Inputs ---===//

  size_t getInputCount() const { return inputs.size(); }
  bool hasInput(size_t index) const { return index < inputs.size() && inputs[index].item; }
  Item getItem(size_t index) const { return hasInput(index) ? inputs[index].item : Item(); }
  using NodeReader::input;
  /// As it is stored, which for a quantized tensor is as integers.
  Value input(size_t index) override;
  /// An input that must hold integers.
  Value indexInput(size_t index);
  /// The numbers that an input stands for: f32 if it is quantized.
  Value real(size_t index);
  Value real(size_t index, int64_t rank) { return withRank(real(index), index, rank); }
  const TensorFormat &getInputFormat(size_t index) const;
  /// Sets the variable that an input is or names.
  void assign(size_t index, Value value);

  //===--- Quantization ---===//

  /// Wider integers than 16 bits count as plain ones, whatever the file says, but for biases.
  bool isQuantized(size_t index) const;
  /// Whether the first output and these inputs are quantized to 8 bits.
  bool isEightBit(ArrayRef<size_t> indices = 0) const;
  const Quantization &getQuantization(size_t index) const;
  Affine getAffine(size_t index) { return toAffine(getQuantization(index)); }
  Affine getOutputAffine() { return toAffine(getOutputFormat().quantization); }

  //===--- Outputs, as the file declares them ---===//

  size_t getOutputCount() const { return outputs.size(); }
  const TensorFormat &getOutputFormat(size_t index = 0) const;
  ElementType getOutputType(size_t index = 0) const { return getOutputFormat(index).type; }

private:
  static const void *getEmptyTable();
  Affine toAffine(const Quantization &quantization);

  ModelImporter &importer;
  const stored::Operator &op;
  ArrayRef<Operand> inputs;
  ArrayRef<TensorFormat> outputs;
};

} // namespace tenon::tflite
