// Picks the reader or the writer of a tensor file.
#include "compiler/harness/TensorFile.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Npy.h"
#include "compiler/import/FileKinds.h"

namespace tenon {
namespace {

llvm::Error decode(const llvm::MemoryBuffer &file, TensorFile &result) {
  if (isNpy(file.getBuffer()))
    return readNpy(file).moveInto(result.tensor);
  llvm::Error error = parseOnnxTensor(file.getBuffer(), &result.name).moveInto(result.tensor);
  if (!error)
    return error;
  std::string cause = llvm::toString(std::move(error));
  error = parseOnnxList(file.getBuffer(), result.name).moveInto(result.list);
  if (error || result.list)
    return error;
  return llvm::createStringError(
      explainWrongKind(file, FileRole::Tensor)
          .value_or("this is not a .npy file, nor a usable ONNX tensor: " + cause));
}

} // namespace

llvm::Expected<TensorFile> readValueFile(StringRef path) {
  auto file = openFile(path, FileRole::Tensor);
  if (!file)
    return file.takeError();
  TensorFile result{path.str()};
  if (llvm::Error error = decode(**file, result))
    return makeError("{0}: {1}", path, llvm::toString(std::move(error)));
  return result;
}

llvm::Expected<TensorFile> readTensorFile(StringRef path) {
  llvm::Expected<TensorFile> file = readValueFile(path);
  if (file && file->list)
    return makeError("{0}: this is an ONNX sequence or optional, not a tensor", path);
  return file;
}

void writeTensor(const HostTensor &tensor, StringRef name, TensorFormat format,
                 llvm::raw_ostream &stream) {
  if (format == TensorFormat::Npy)
    writeNpy(tensor, stream);
  else
    stream << serializeOnnxTensor(tensor, name);
}

} // namespace tenon
