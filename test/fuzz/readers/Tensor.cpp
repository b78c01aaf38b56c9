// The target for tensor files, both .npy and .pb. What is read must survive being written again.
#include "compiler/harness/TensorFile.h"
#include "test/fuzz/readers/Harness.h"

using namespace tenon;

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  std::string path = fuzz::putInFile({data, size});
  llvm::Expected<TensorFile> file = readValueFile(path);
  if (!file) {
    fuzz::expectExplained(file.takeError(), path);
    return 0;
  }
  if (file->list && file->list->tensors.empty())
    return 0;
  const HostTensor &tensor = file->list ? file->list->tensors.back() : file->tensor;
  for (TensorFormat format : {TensorFormat::Npy, TensorFormat::Onnx}) {
    std::string written;
    llvm::raw_string_ostream stream(written);
    writeTensor(tensor, file->name, format, stream);
    std::optional<TensorFile> copy =
        llvm::expectedToOptional(readTensorFile(fuzz::putInFile(written)));
    fuzz::expect(copy && copy->tensor.getElementType() == tensor.getElementType() &&
                     copy->tensor.getShape() == tensor.getShape() &&
                     copy->tensor.getBytes() == tensor.getBytes(),
                 "a tensor that was read can be written and read again");
  }
  return 0;
}
