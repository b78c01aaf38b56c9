// Mutates a file as a tree of JSON values, which serves for JSON itself and for any FlatBuffer.
#pragma once

#include "test/fuzz/readers/Harness.h"

#include "llvm/Support/JSON.h"

#include <flatbuffers/idl.h>

namespace tenon::fuzz {

/// How the files of one format turn into trees and back.
class TreeFormat {
public:
  virtual ~TreeFormat() = default;

  /// A `donor` that is not empty gives one of its parts. A file that is no tree, and now and then
  /// one that is, has its bytes mutated instead.
  std::string mutate(llvm::StringRef file, llvm::StringRef donor, unsigned seed);

protected:
  virtual std::optional<llvm::json::Value> decode(llvm::StringRef file);
  /// `original` is the file that the tree was before it changed.
  virtual std::optional<std::string> encode(llvm::json::Value &tree, llvm::StringRef original);
};

/// A FlatBuffer. If it has a size prefix, the data that follows it is kept.
class FlatFormat : public TreeFormat {
public:
  using Verify = bool (*)(flatbuffers::Verifier &verifier);

  FlatFormat(llvm::StringRef schemaName, bool hasSizePrefix, Verify verify);

protected:
  std::optional<llvm::json::Value> decode(llvm::StringRef file) override;
  std::optional<std::string> encode(llvm::json::Value &tree, llvm::StringRef original) override;

private:
  void makeParser();

  std::string schema;
  bool hasSizePrefix;
  Verify verify;
  std::unique_ptr<flatbuffers::Parser> parser;
};

/// The format of a file that is to be mutated. Each target that uses trees defines this.
TreeFormat &getFormat(llvm::StringRef file);

} // namespace tenon::fuzz
