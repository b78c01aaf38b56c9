// Picks the reader or the writer of a tensor file.
#include "compiler/driver/TensorFile.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/driver/Npy.h"
#include "compiler/import/onnx/Tensors.h"

namespace tenon {
namespace {

llvm::Expected<HostTensor> decode(const llvm::MemoryBuffer &file, std::string &name) {
  StringRef contents = file.getBuffer();
  if (contents.empty())
    return makeError("this file is empty");
  if (isNpy(contents))
    return readNpy(file);
  if (contents.starts_with("PK\3\4"))
    return makeError("this is an archive, such as .npz; save each tensor with numpy.save()");
  llvm::Expected<HostTensor> tensor = parseOnnxTensor(contents, &name);
  if (!tensor)
    return makeError("this is not a .npy file, nor a usable ONNX tensor: {0}",
                     llvm::toString(tensor.takeError()));
  return tensor;
}

} // namespace

llvm::Expected<TensorFile> readTensorFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    return makeError("{0}: cannot read the tensor: {1}", path, file.getError().message());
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
