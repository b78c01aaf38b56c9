// Reads a module that `--emit` or tenon-opt has written.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/Import.h"
#include "compiler/import/graph/Graph.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

namespace tenon {

static bool specializes(const ImportOptions &options) {
  return !options.dims.empty() || !options.shapes.empty() || !options.constants.empty() ||
         !options.outputs.empty() || !options.states.empty() || !options.maxDims.empty() ||
         !options.maxSizes.empty() || !options.lengths.empty() || !options.operators.empty() ||
         options.stateType != ElementType::F32;
}

ImportResult importStaged(const llvm::MemoryBuffer &file, mlir::MLIRContext &context,
                          const ImportOptions &options) {
  StringRef path = file.getBufferIdentifier();
  std::string problems;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    problems += llvm::formatv(
        "{0}{1}: {2}{3}", problems.empty() ? "" : "\n", path,
        place && place.getLine() ? "line " + std::to_string(place.getLine()) + ": " : "",
        blameNode(diagnostic.getLocation(), diagnostic.str()));
  });
  // The parser needs a null at the end.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(file.getBuffer(), path),
                             llvm::SMLoc());
  mlir::OwningOpRef<ModuleOp> module = mlir::parseSourceFile<ModuleOp>(sources, &context);
  // What a stage promises is verified with the attribute that names it.
  if (module && !module.get()->hasAttr(stageAttribute)) {
    module.get()->setAttr(stageAttribute, StageAttr::get(&context, Stage::Import));
    if (failed(mlir::verify(*module)))
      module = nullptr;
  }
  if (!module)
    return llvm::createStringError(problems);
  module.get()->removeAttr(dataFilesAttribute);
  if (!specializes(options) || getStage(*module) != Stage::Import)
    return module;
  llvm::Expected<graph::Graph> stored = graph::exportGraph(findFunction(*module));
  if (!stored)
    return makeError("{0}: {1}", path, llvm::toString(stored.takeError()));
  stored->version = graph::formatVersion;
  return graph::importGraph(*stored, path, context, options);
}

} // namespace tenon
