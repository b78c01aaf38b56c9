// Which ops, functions and optimizations a set of graphs has reached, and with which element types.
#pragma once

#include "compiler/dialect/Ops.h"

#include <map>

namespace tenon::fuzz {

/// What a graph can make the compiler or its code do, beside having an op.
enum class Feature : uint8_t {
  DynamicShape,
  NamedExtent,
  UnboundedSize,
  RefusedDims,
  Gradient,
  FiniteDifferences,
  StateInPlace,
  SeveralShares,
  SeveralVariants,
  TiledMatMul,
  TiledConv,
  TiledEpilogue,
  DepthwiseConv,
  NarrowOperands,
  DotProducts,
  Bands,
  RecoveredSoftmax,
  RecoveredNormalize,
};

/// A row is an op such as "conv", an op with a function such as "map add", or a feature.
class Coverage {
public:
  struct Row {
    /// A bit for each element type.
    uint32_t types = 0;
    int64_t graphs = 1;
  };

  /// The rest of these are for the coverage of one graph.
  void note(Feature feature, std::optional<ElementType> type = std::nullopt);
  void noteGraph(ModuleOp module);
  /// `compiled` is what the pipeline has left of `graph`.
  void noteCompiled(ModuleOp graph, ModuleOp compiled);

  void add(const Coverage &other);
  void print(llvm::raw_ostream &stream) const;

  /// Each function and type that it accepts, unless some graph had them.
  std::vector<std::string> findMissingFunctions() const;
  /// The same for each op of the dialect, and each feature.
  std::vector<std::string> findMissingOps(mlir::MLIRContext &context) const;

  std::map<std::string, Row> rows;
};

} // namespace tenon::fuzz
