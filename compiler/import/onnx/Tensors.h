// Conversion between ONNX's tensors and ours.
#pragma once

#include "compiler/dialect/HostTensor.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace tenon {

class Budget;

/// The tensor in a .pb file, and its name if that is wanted. It does not refer to `bytes`.
llvm::Expected<HostTensor> parseOnnxTensor(llvm::StringRef bytes, std::string *name = nullptr);

/// The value of a sequence or of an optional.
struct TensorList {
  std::vector<HostTensor> tensors;
  /// Whether it is an empty optional, as opposed to an empty sequence.
  bool isNone = false;
};
/// The same for a .pb file of one of those. It gives nothing for a file of another kind.
llvm::Expected<std::optional<TensorList>> parseOnnxList(llvm::StringRef bytes, std::string &name);

std::string serializeOnnxTensor(const HostTensor &tensor, llvm::StringRef name);

namespace onnx {

class SparseTensorProto;
class TensorProto;

struct SmallType;

/// The error names a type that we lack, as we do the small ones.
llvm::Expected<ElementType> decodeElementType(int64_t dataType);

/// The small type of a tensor's elements, or null. The reader gives a byte for each of them.
const SmallType *findSmallType(const TensorProto &tensor);
const SmallType *findSmallType(const SparseTensorProto &tensor);

/// Reads the tensors of one file. It moves their raw bytes out of the messages rather than copying
/// them, so a message may be read any number of times, but only by readers that share those.
class TensorReader {
public:
  using MovedBytes = llvm::DenseMap<const TensorProto *, std::shared_ptr<std::string>>;

  /// Refuses external data.
  TensorReader() = default;
  /// External data must be in the folder of `modelPath` or below it.
  TensorReader(std::string modelPath, Budget &budget, std::shared_ptr<MovedBytes> movedBytes)
      : modelPath(std::move(modelPath)), budget(&budget), movedBytes(std::move(movedBytes)) {}

  llvm::Expected<HostTensor> read(const TensorProto &tensor);
  llvm::Expected<HostTensor> read(const SparseTensorProto &tensor);
  /// The files of external data that were read, relative to the model's folder.
  llvm::SmallVector<llvm::StringRef> getDataFiles() const { return llvm::to_vector(files.keys()); }

private:
  llvm::Expected<HostTensor> readElements(const TensorProto &tensor, ElementType type,
                                          llvm::ArrayRef<int64_t> shape, uint64_t size);
  llvm::Expected<HostTensor> readSmall(const TensorProto &tensor, const SmallType &small,
                                       llvm::ArrayRef<int64_t> shape);
  llvm::Expected<HostTensor> readExternal(const TensorProto &tensor, ElementType type,
                                          llvm::ArrayRef<int64_t> shape, uint64_t size);
  llvm::Expected<std::shared_ptr<llvm::MemoryBuffer>> mapFile(llvm::StringRef location);

  std::optional<std::string> modelPath;
  Budget *budget = nullptr;
  llvm::StringMap<std::shared_ptr<llvm::MemoryBuffer>> files;
  std::shared_ptr<MovedBytes> movedBytes = std::make_shared<MovedBytes>();
};

} // namespace onnx
} // namespace tenon
