// Imports the calls of a graph in their order, and keeps what each name and symbol stands for.
#pragma once

#include "compiler/import/ModelBuilder.h"
#include "compiler/import/torch/Aliases.h"
#include "compiler/import/torch/Operators.h"
#include "compiler/import/torch/Program.h"

#include <deque>

namespace tenon::torch {

/// One import of a graph. A name whose call failed has a null item.
struct Scope {
  const Declaration *findDeclaration(StringRef name) const {
    auto found = graph.tensors.find(name);
    return found == graph.tensors.end() ? nullptr : &found->second;
  }

  const Graph &graph;
  llvm::StringMap<Item> items;
};

class GraphImporter {
public:
  GraphImporter(ModelBuilder &model, const Program &program);

  Scope &openScope(const Graph &graph) { return scopes.emplace_back(Scope{graph}); }
  /// Gives a name its item, under the type and the extents that PyTorch declares for it.
  Item define(Scope &scope, StringRef name, Item item);
  void importCalls(Scope &scope);
  Results inlineGraph(const Graph &subgraph, ArrayRef<Item> arguments);

  Item resolve(Scope &scope, const Argument &argument);
  Value read(const Item &item);
  bool isUsed(const Scope &scope, const Argument &output) const;

  void bind(StringRef symbol, const Expr &value);
  Number findSymbol(StringRef symbol) const;
  /// Nothing if the formula has a symbol without a value, or is not of integers.
  std::optional<Expr> evaluate(const Formula &formula);
  /// Fails for such a one.
  Shape evaluateAll(ArrayRef<Formula> formulas);

  ModelBuilder &model;
  bool recordsGradients = true;

private:
  void importCall(Scope &scope, const Call &call);
  void importArithmetic(Scope &scope, const Call &call);
  void importOperator(Scope &scope, const Call &call, const Lookup &found);
  void defineViews(Scope &scope, const Call &call, const Lookup &found, Tensor &parent,
                   const Results &results);
  Number findFormula(const Number &number);
  Value adoptDeclaration(Value value, const Declaration &declared);
  Number adoptDeclaration(Number number, ElementType type, const Formula &formula);
  bool hasSameOrder(const Declaration *a, const Declaration *b);

  GraphBuilder &graph;
  llvm::StringMap<Range> ranges;
  std::deque<Scope> scopes;
  std::deque<Tensor> tensors;
  llvm::StringMap<Expr> symbols;
  /// Of the formulas that have been read since a symbol last changed.
  llvm::StringMap<std::optional<Expr>> evaluated;
  /// Whether the call at hand has met a name whose own call failed, and so has no fault to report.
  bool hasMetFailure = false;
};

} // namespace tenon::torch
