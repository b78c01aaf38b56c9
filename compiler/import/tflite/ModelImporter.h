// Walks the subgraphs of a TFLite model, and hands each operator to its row of a family's table.
#pragma once

#include "compiler/import/tflite/Operators.h"
#include "compiler/import/tflite/OwnOperators.h"
#include "compiler/import/tflite/Survey.h"
#include "compiler/import/tflite/Variables.h"

namespace tenon::tflite {

class ModelImporter {
public:
  ModelImporter(const File &file, mlir::MLIRContext &context, const ImportOptions &options,
                const onnx::OperatorFiles &operatorFiles);

  ImportResult import();

  const File &getFile() const { return file; }
  ModelBuilder &getModel() { return model; }
  Variables &getVariables() { return variables; }
  OwnOperators &getOwnOperators() { return ownOperators; }

  /// Imports a subgraph at this point, and gives its outputs. After a fault, which it has reported
  /// or left in the graph builder, it gives nothing.
  std::optional<Results> call(int64_t subgraph, ArrayRef<Item> arguments);

private:
  /// The tensors of one call of a subgraph. An item is null if making it failed.
  struct Scope {
    int64_t subgraph;
    std::map<int64_t, Item> items;
  };

  const stored::Tensor &getTensor(int64_t subgraph, int64_t tensor) const {
    return *file.getSubgraph(subgraph).tensors()->Get(tensor);
  }
  /// Not empty, and that of no other tensor of its subgraph.
  const std::string &getName(int64_t subgraph, int64_t tensor);
  std::string getVariableName(int64_t subgraph, int64_t tensor);
  /// An operator goes by the name of its first output.
  std::string getName(int64_t subgraph, const stored::Operator &op);
  /// Reports a tensor that cannot be read, and gives nothing for it.
  template <typename T>
  std::optional<T> inTensor(int64_t subgraph, int64_t tensor, llvm::Expected<T> result);
  std::optional<TensorFormat> getFormat(int64_t subgraph, int64_t tensor);

  void reportUnsupported(const Survey &survey);
  void reportSharedVariables(int64_t entry, const Survey &survey);
  void declareVariables(const Survey &survey);

  /// The signature that the user chose, or else that of the first subgraph; null if there is none.
  const stored::SignatureDef *chooseSignature();
  /// The names of inputs or outputs: those of a signature's `ports`, or else the tensors' own.
  std::vector<std::string> namePorts(int64_t subgraph, ArrayRef<int64_t> tensors,
                                     SmallVector<const stored::TensorMap *> ports);
  void addInputs(Scope &scope, ArrayRef<std::string> inputNames);
  Item getItem(Scope &scope, int64_t tensor);
  /// The floats that a constant stands for, whose last axis has a scale for each block.
  Item dequantizeBlocks(Scope &scope, Value codes, const stored::BlockwiseQuantization &blocks);
  Item storeOutput(Item result, const TensorFormat &format, size_t index);
  std::optional<Results> importOperator(Scope &scope, const stored::Operator &op);
  void importOperators(Scope &scope, ArrayRef<int64_t> outputs);

  const File &file;
  ModelBuilder model;
  GraphBuilder &graph;
  Variables variables;
  OwnOperators ownOperators;
  std::map<int64_t, std::vector<std::string>> names;
  SmallVector<int64_t> callStack;
};

} // namespace tenon::tflite
