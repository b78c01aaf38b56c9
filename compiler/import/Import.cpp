// Tells a model's format from its contents, and names the files that are mistaken for models.
#include "compiler/import/Import.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/graph/Graph.h"

#include "llvm/Support/Endian.h"

namespace tenon {
namespace {

bool isSafetensors(StringRef contents) {
  return contents.substr(8).starts_with("{\"") &&
         llvm::support::endian::read64le(contents.data()) < contents.size();
}

/// A file that is known for what it is, and the way forward.
struct Impostor {
  bool (*matches)(StringRef contents);
  StringRef message;
};

constexpr Impostor impostors[] = {
    {[](StringRef s) { return s.ltrim().empty(); }, "this file is empty"},
    {[](StringRef s) { return s.starts_with("version https://git-lfs"); },
     "this is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`"},
    {[](StringRef s) {
       return s.ltrim().starts_with_insensitive("<!doctype html") ||
              s.ltrim().starts_with_insensitive("<html");
     },
     "this is a web page, not a model; download the raw file instead"},
    {[](StringRef s) {
       return (s.starts_with("PK\3\4") && s.take_front(1024).contains(".pkl")) ||
              s.starts_with("\x80\x02\x8a\x0a");
     },
     "this is a PyTorch checkpoint; load it in PyTorch and export it with torch.onnx.export()"},
    {[](StringRef s) { return s.starts_with("PK\3\4") || s.starts_with("\x1f\x8b"); },
     "this is a compressed archive; unpack the model, or export it to ONNX"},
    {isSafetensors, "this is a safetensors file, which has weights but no graph; load it into "
                    "its model and export that to ONNX"},
    {[](StringRef s) { return s.starts_with("GGUF"); },
     "this is a GGUF file, which has weights but no graph; export the model to ONNX"},
    {[](StringRef s) { return s.starts_with("\x89HDF"); },
     "this is an HDF5 file, as Keras saves; export the model to ONNX"},
    {[](StringRef s) { return s.starts_with("\x93NUMPY"); },
     "this is a NumPy array, not a model; give tensors with --input"},
    {[](StringRef s) { return s.starts_with("\177ELF") || s.starts_with("!<arch>\n"); },
     "this is compiled code, not a model; run, bench and inspect also take a NAME.so"},
    {[](StringRef s) { return s.starts_with("\xff\xfe") || s.starts_with("\xfe\xff"); },
     "this is UTF-16 text; save a JSON graph as UTF-8"},
    {[](StringRef s) { return s.ltrim().starts_with("```"); },
     "this is a Markdown code block; remove the lines of ``` around the graph"},
};

} // namespace

ImportResult importModel(StringRef path, mlir::MLIRContext &context, const ImportOptions &options) {
  // Without a terminator, a large file is mapped and not read.
  auto opened = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!opened)
    return makeError("{0}: cannot read the model: {1}", path, opened.getError().message());
  std::shared_ptr<llvm::MemoryBuffer> file = std::move(*opened);
  auto importStored = [&](llvm::Expected<graph::Graph> stored) -> ImportResult {
    if (!stored)
      return stored.takeError();
    return graph::importGraph(*stored, path, context, options);
  };
  // From the surest signatures to the weakest.
  if (file->getBuffer().substr(4).starts_with("TFL3"))
    return importTflite(file, context, options);
  if (!options.signature.empty())
    return makeError("{0}: --signature is for TFLite models, and this is not one", path);
  if (graph::isBinaryGraph(file->getBuffer()))
    return importStored(graph::readBinary(file));
  for (const Impostor &impostor : impostors)
    if (impostor.matches(file->getBuffer()))
      return makeError("{0}: {1}", path, impostor.message);
  if (graph::isJsonGraph(file->getBuffer()))
    return importStored(graph::readJson(*file));
  // Protocol buffers have no signature, so ONNX is what remains.
  return importOnnx(file, context, options);
}

} // namespace tenon
