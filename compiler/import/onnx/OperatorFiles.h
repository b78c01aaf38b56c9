// The files of --operators: ONNX functions, and JSON with graphs and declarations of C functions.
#pragma once

#include "compiler/import/graph/Definition.h"

namespace tenon::onnx {

class FunctionProto;
class ModelProto;

/// The values of AttributeProto.type that a definition can be given.
enum : uint8_t {
  FloatAttribute = 1,
  IntAttribute,
  StringAttribute,
  TensorAttribute,
  FloatsAttribute = 6,
  IntsAttribute
};

class OperatorFiles {
public:
  /// One of the two ways to define an operator, or neither.
  struct Entry {
    explicit operator bool() const { return function || definition; }

    const FunctionProto *function = nullptr;
    const graph::Definition *definition = nullptr;
  };

  /// Importing takes the tensors out of the functions, so each import reads the files anew. Each
  /// line of an error starts with a path.
  static llvm::Expected<OperatorFiles> read(ArrayRef<std::string> paths);

  /// What names the domain and the overload goes before what leaves them open.
  Entry find(StringRef domain, StringRef name, StringRef overload) const;
  /// For a format without domains: those that have an operator of this name.
  SmallVector<StringRef> findDomains(StringRef name) const;
  size_t getFileBytes() const { return fileBytes; }

private:
  /// The name, the domain unless it is any, and the overload.
  using Key = std::tuple<std::string, std::optional<std::string>, std::string>;

  llvm::Error add(StringRef path, Key key, Entry entry);
  llvm::Error addFile(const llvm::MemoryBuffer &file);
  llvm::Error addDefinitions(const llvm::MemoryBuffer &file);
  llvm::Error addFunctions(StringRef path, const std::shared_ptr<ModelProto> &library);

  std::map<Key, Entry> entries;
  /// What the entries point to.
  std::vector<std::shared_ptr<const void>> owners;
  size_t fileBytes = 0;
};

} // namespace tenon::onnx
