// Tells a model's format from its contents.
#include "compiler/import/Import.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/graph/Graph.h"
#include "compiler/import/torch/Archive.h"

#include "llvm/Support/ConvertUTF.h"

namespace tenon {

ImportResult importModel(StringRef path, mlir::MLIRContext &context, const ImportOptions &options) {
  auto opened = openFile(path, FileRole::Model);
  if (!opened)
    return opened.takeError();
  std::shared_ptr<llvm::MemoryBuffer> file = std::move(*opened);
  auto importStored = [&](llvm::Expected<graph::Graph> stored) -> ImportResult {
    if (!stored)
      return stored.takeError();
    if (!options.operators.empty())
      return makeError(
          "{0}: --operators is for ONNX and TFLite models; a graph file holds all of its own",
          path);
    return graph::importGraph(*stored, path, context, options);
  };
  // From the surest signatures to the weakest.
  if (file->getBuffer().substr(4).starts_with("TFL3"))
    return importTflite(file, context, options);
  if (torch::Archive::is(file->getBuffer())) {
    if (!options.operators.empty())
      return makeError("{0}: --operators is for ONNX and TFLite models; give a PyTorch operator a "
                       "decomposition instead",
                       path);
    return importTorch(file, context, options);
  }
  if (!options.signature.empty())
    return makeError("{0}: --signature is for TFLite models and .pt2 packages, and this is neither",
                     path);
  if (graph::isBinaryGraph(file->getBuffer()))
    return importStored(graph::readBinary(file));
  if (path.ends_with(".mlir"))
    return importStaged(*file, context, options);
  // Windows PowerShell saves text as UTF-16, and marks it so.
  ArrayRef<char> bytes(file->getBufferStart(), file->getBufferSize());
  if (std::string text;
      llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, text))
    file = llvm::MemoryBuffer::getMemBufferCopy(text, path);
  if (graph::isJsonGraph(file->getBuffer()) && !explainWrongKind(*file, FileRole::Model))
    return importStored(graph::readJson(*file));
  // Protocol buffers have no signature, so ONNX is what remains.
  return importOnnx(file, context, options);
}

} // namespace tenon
