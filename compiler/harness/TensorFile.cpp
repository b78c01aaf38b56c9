// Picks the reader or the writer of a tensor file.
#include "compiler/harness/TensorFile.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/harness/Npy.h"
#include "compiler/import/FileKinds.h"
#include "compiler/import/onnx/Tensors.h"

namespace tenon {
namespace {

llvm::Expected<HostTensor> decode(const llvm::MemoryBuffer &file, std::string &name) {
  if (isNpy(file.getBuffer()))
    return readNpy(file);
  llvm::Expected<HostTensor> tensor = parseOnnxTensor(file.getBuffer(), &name);
  if (tensor)
    return tensor;
  std::string cause = llvm::toString(tensor.takeError());
  return llvm::createStringError(
      explainWrongKind(file, FileRole::Tensor)
          .value_or("this is not a .npy file, nor a usable ONNX tensor: " + cause));
}

} // namespace

llvm::Expected<TensorFile> readTensorFile(StringRef path) {
  auto file = openFile(path, FileRole::Tensor);
  if (!file)
    return file.takeError();
  std::string name;
  llvm::Expected<HostTensor> tensor = decode(**file, name);
  if (!tensor)
    return makeError("{0}: {1}", path, llvm::toString(tensor.takeError()));
  return TensorFile{path.str(), name, *tensor};
}

void writeTensor(const HostTensor &tensor, StringRef name, TensorFormat format,
                 llvm::raw_ostream &stream) {
  if (format == TensorFormat::Npy)
    writeNpy(tensor, stream);
  else
    stream << serializeOnnxTensor(tensor, name);
}

} // namespace tenon
