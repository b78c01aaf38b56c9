// JSON values as spans of their file. This keeps each value's line and each number's digits, sees
// repeated keys, takes the NaN and Infinity that Python writes, and builds no tree, which for a
// list of weights would be ten times the size of the tensor. No packaged library does all of that:
// graph files that open today would be refused, or rounded twice.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace tenon::graph {

class Json {
public:
  /// Checks the syntax of all of `document`. An error starts with "line N: ".
  static llvm::Expected<Json> parse(llvm::StringRef document);

  bool isObject() const { return text.front() == '{'; }
  bool isList() const { return text.front() == '['; }
  bool isString() const { return text.front() == '"'; }

  /// As it is spelled in the document.
  llvm::StringRef getText() const { return text; }
  size_t getLine(llvm::StringRef document) const;

  /// The contents of a string.
  std::string getString() const;
  /// The elements of a list.
  void forEach(llvm::function_ref<void(Json)> visit) const;
  /// The keys and values of an object, in order.
  std::vector<std::pair<Json, Json>> getMembers() const;

private:
  explicit Json(llvm::StringRef text) : text(text) {}

  llvm::StringRef text;
};

} // namespace tenon::graph
