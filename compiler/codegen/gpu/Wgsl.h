// Prints shaders as WGSL.
#pragma once

#include "compiler/codegen/gpu/Printer.h"

#include <map>

namespace tenon::gpu {

class WgslPrinter : public Printer {
  //===--- WgslMemory.cpp ---===//

  static constexpr int64_t wordBytes = 4;

  /// How a memory is declared. A write to part of a vector may write all of it, so its elements are
  /// no larger than the smallest store, and atomic if that is less than a word or a raise.
  struct Array {
    int64_t largestAccess = wordBytes, smallestStore = INT64_MAX;

    bool isAtomic() const { return smallestStore < wordBytes; }
    int64_t getWords() const {
      return std::max<int64_t>(std::min(largestAccess, smallestStore) / wordBytes, 1);
    }
    std::string getType() const {
      return isAtomic()       ? "atomic<u32>"
             : getWords() > 1 ? llvm::formatv("vec{0}u", getWords()).str()
                              : "u32";
    }
  };

  void printHead(StringRef name, ShaderAttr shader, ArrayRef<Access> accesses) override;
  void printTail() override;
  void printAccess(const Access &access) override;
  /// An access to less than an element of its array.
  void printPartialAccess(const Access &access, const std::string &name, const std::string &index);
  /// From the values of an access to its words, and back.
  SmallVector<std::string> pack(const Access &access);
  void unpack(const Access &access, ArrayRef<std::string> words);
  /// These give the name of a new constant.
  std::string let(const std::string &value);
  std::string load(const Array &array, const std::string &place);

  std::map<int64_t, Array> arrays;

  //===--- Wgsl.cpp ---===//

  std::string declare(StringRef name, mlir::Type type, bool isVariable) override;
  std::string spellLiteral(mlir::Type type, const llvm::APInt &bits) override;
  std::string widen(Value value, bool isSigned) override;
  std::string narrow(mlir::Type type, const std::string &result, bool isSigned) override;
  std::string getLowWord(Value value) override;
  std::optional<std::string> spellSpecially(Operation *op) override;
  std::string spellWide(Operation *op);
  std::optional<std::string> spellDouble(Operation *op);
};

} // namespace tenon::gpu
