// Exporters give one name to axes that need not be equal. A trial import, in which each axis has a
// symbol of its own, shows which the computation ties together. The rest stay twins.
#pragma once

#include "compiler/import/ModelBuilder.h"

namespace tenon {

class LooseDims {
public:
  /// At first, every axis whose name an earlier one has is a twin.
  LooseDims(ArrayRef<InputDeclaration> inputs, const ImportOptions &options);

  bool hasTwins() const { return classes.size() > names.size(); }
  /// Gives the twins among the same `inputs` their names.
  void rename(llvm::MutableArrayRef<InputDeclaration> inputs) const;
  /// Unites the axes that a requirement of `model` connects, unless it is in a branch. Tells
  /// whether another import would differ.
  bool learn(FuncOp model);
  void uniteAll();

  /// At the start of a branch, requires the twins in `reads` that some branch connects to be equal,
  /// and gives those values one symbol for them. Its code is then as if there were no twins.
  void uniteInBranch(GraphBuilder &graph, llvm::MutableArrayRef<Value> reads) const;

private:
  /// Axes that have one symbol.
  struct Class {
    std::string name, symbol;
    SmallVector<std::pair<size_t, size_t>> axes; ///< as positions of an input and in its shape
    /// The same number for all classes that some requirement connects, in a branch or not.
    size_t partners = 0;
  };

  /// Merges each class into the first that has its name and its `key`. False if none has.
  bool unite(llvm::function_ref<size_t(size_t position)> key);

  llvm::StringSet<> names;
  std::vector<Class> classes;
  bool knowsPartners = false;
};

/// Calls `import`, which fills in and heeds `dims`, until those no longer change. A model's faults
/// are reported for its dimensions as it declares them.
ImportResult importLoosely(mlir::MLIRContext &context, std::optional<LooseDims> &dims,
                           llvm::function_ref<ImportResult()> import);

} // namespace tenon
