// Takes typed values out of a JSON graph. People write those, so every fault is listed, with its
// line.
#pragma once

#include "compiler/import/graph/Graph.h"
#include "compiler/import/graph/Json.h"

namespace tenon::graph {

/// After a fault, each method gives some harmless value and reading goes on. `role` is what a
/// message calls the value.
class JsonValues {
public:
  JsonValues(StringRef path, StringRef document) : path(path), document(document) {}

  void fail(Json place, const Twine &message);
  void check(Json place, llvm::Error error);
  bool hasFaults() const { return !faults.empty(); }
  llvm::Error takeFaults() { return llvm::createStringError(llvm::join(faults, "\n")); }

  struct Object {
    std::optional<Json> find(StringRef name) const;

    Json whole;
    std::vector<std::pair<Json, Json>> members;
  };
  Object getObject(Json value, const Twine &role);
  void checkKeys(const Object &object, ArrayRef<StringRef> known);
  std::optional<Json> require(const Object &object, StringRef key);

  void forEach(Json list, const Twine &role, llvm::function_ref<void(Json)> visit);
  /// A list that is left out is empty.
  void forEach(const Object &object, StringRef key, llvm::function_ref<void(Json)> visit);

  std::string getText(std::optional<Json> value, const Twine &role);
  std::vector<std::string> getNames(const Object &object, StringRef key);
  bool getFlag(Json value, const Twine &role);
  int64_t getInteger(Json value, const Twine &role, double otherwise = 0);
  Integers getIntegers(Json list, const Twine &role);
  double getNumber(Json value, const Twine &role);
  Expr getExtent(Json value);
  Shape getExtents(Json list, const Twine &role);
  /// The member "type".
  ElementType getType(const Object &object);
  /// A tensor in the shape of the lists, whose innermost ones are the parts of a complex type.
  std::optional<HostTensor> getTensor(Json values, ElementType type);

private:
  bool expect(bool holds, Json value, const Twine &role, const Twine &kind);
  HostTensor getScalar(Json value, ElementType type, const Twine &role, AttributeKind kind,
                       double otherwise = 0);

  StringRef path, document;
  std::vector<std::string> faults;
};

} // namespace tenon::graph
