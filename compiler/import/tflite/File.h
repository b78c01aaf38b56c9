// A TensorFlow Lite file whose structure has been checked, so that its indices can be followed.
#pragma once

#include "compiler/dialect/ShapeRules.h"
#include "schemas/tflite_generated.h"

#include "llvm/Support/MemoryBuffer.h"

namespace tenon::tflite {

/// The elements of a vector, which may be absent.
template <typename T>
auto listOf(const flatbuffers::Vector<T> *vector) {
  using Element = typename flatbuffers::Vector<T>::return_type;
  SmallVector<std::conditional_t<std::is_integral_v<Element>, int64_t, Element>> elements;
  if (vector)
    for (Element element : *vector)
      elements.push_back(element);
  return elements;
}

template <typename T>
int64_t sizeOf(const flatbuffers::Vector<T> *vector) {
  return vector ? vector->size() : 0;
}

inline StringRef textOf(const flatbuffers::String *string) {
  return string ? StringRef(string->c_str(), string->size()) : StringRef();
}

/// The input of an operator that is left out.
constexpr int64_t noTensor = -1;

class File {
public:
  /// Verifies the FlatBuffer, the place of every buffer, and every index into one of its lists.
  static llvm::Expected<File> open(std::shared_ptr<llvm::MemoryBuffer> contents);

  const stored::Model &getModel() const { return *stored::GetModel(contents->getBufferStart()); }
  int64_t getSubgraphCount() const { return sizeOf(getModel().subgraphs()); }
  const stored::SubGraph &getSubgraph(int64_t index) const {
    return *getModel().subgraphs()->Get(index);
  }
  /// Empty for a tensor that is not a constant. The bytes live as long as `getContents`.
  StringRef getBytes(const stored::Tensor &tensor) const;
  const std::shared_ptr<llvm::MemoryBuffer> &getContents() const { return contents; }

  stored::BuiltinOperator getCode(const stored::Operator &op) const;
  /// "CONV_2D", or a custom operator's own name.
  std::string getName(const stored::Operator &op) const;
  /// The subgraphs that an operator runs.
  static SmallVector<int64_t> getCallees(const stored::Operator &op);

private:
  explicit File(std::shared_ptr<llvm::MemoryBuffer> contents) : contents(std::move(contents)) {}

  /// What is wrong, or nothing.
  std::string findFault() const;

  std::shared_ptr<llvm::MemoryBuffer> contents;
};

} // namespace tenon::tflite
