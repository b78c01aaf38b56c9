// Checks the kind of each value before it converts it.
#include "compiler/import/graph/JsonValues.h"

#include "compiler/import/Suggest.h"
#include "compiler/import/graph/JsonNumbers.h"
#include "compiler/import/graph/OpTable.h"
#include "compiler/import/graph/Spelling.h"

namespace tenon::graph {
namespace {

constexpr size_t maxFaults = 20;

/// The start of a value, for a message.
std::string excerpt(Json value) {
  StringRef text = value.getText();
  StringRef shown = text.take_front(40).take_until([](char c) { return c == '\n' || c == '\r'; });
  return shown.str() + (shown.size() < text.size() ? "..." : "");
}

/// The shape that nested lists have along their first elements.
Integers measure(Json values) {
  Integers shape;
  for (std::optional<Json> level = values; level && level->isList();) {
    int64_t &count = shape.emplace_back(0);
    std::exchange(level, std::nullopt)->forEach([&](Json item) {
      if (count++ == 0)
        level = item;
    });
  }
  return shape;
}

/// Visits the numbers of nested lists, and says whether those have this shape.
bool flatten(Json values, Axes shape, llvm::function_ref<void(Json)> visit) {
  if (values.isList() == shape.empty())
    return false;
  if (shape.empty()) {
    visit(values);
    return true;
  }
  int64_t count = 0;
  bool isRegular = true;
  values.forEach([&](Json item) {
    isRegular = isRegular && ++count <= shape[0] && flatten(item, shape.drop_front(), visit);
  });
  return isRegular && count == shape[0];
}

} // namespace

std::optional<Json> JsonValues::Object::find(StringRef name) const {
  for (const auto &[key, value] : members)
    if (key.getString() == name)
      return value;
  return std::nullopt;
}

void JsonValues::fail(Json place, const Twine &message) {
  if (faults.size() < maxFaults)
    faults.push_back(
        llvm::formatv("{0}: line {1}: {2}", path, place.getLine(document), message.str()));
}

void JsonValues::check(Json place, llvm::Error error) {
  if (error)
    fail(place, llvm::toString(std::move(error)));
}

bool JsonValues::expect(bool holds, Json value, const Twine &role, const Twine &kind) {
  if (!holds)
    fail(value, role + " must be " + kind + ", not " + excerpt(value));
  return holds;
}

JsonValues::Object JsonValues::getObject(Json value, const Twine &role) {
  if (!expect(value.isObject(), value, role, "an object"))
    return {value};
  Object object{value, value.getMembers()};
  llvm::StringSet<> keys;
  for (Json key : llvm::make_first_range(object.members))
    if (!keys.insert(key.getString()).second)
      fail(key, key.getText() + " is given twice");
  return object;
}

void JsonValues::checkKeys(const Object &object, ArrayRef<StringRef> known) {
  for (Json key : llvm::make_first_range(object.members))
    if (!llvm::is_contained(known, key.getString()))
      fail(key, "unknown key " + key.getText() +
                    suggest(key.getString(), known, "; use " + llvm::join(known, ", ")));
}

std::optional<Json> JsonValues::require(const Object &object, StringRef key) {
  std::optional<Json> value = object.find(key);
  if (!value && object.whole.isObject())
    fail(object.whole, "\"" + key + "\" is missing");
  return value;
}

void JsonValues::forEach(Json list, const Twine &role, llvm::function_ref<void(Json)> visit) {
  if (expect(list.isList(), list, role, "a list"))
    list.forEach(visit);
}

void JsonValues::forEach(const Object &object, StringRef key,
                         llvm::function_ref<void(Json)> visit) {
  if (std::optional<Json> list = object.find(key))
    forEach(*list, "\"" + key + "\"", visit);
}

std::string JsonValues::getText(std::optional<Json> value, const Twine &role) {
  return value && expect(value->isString(), *value, role, "a string") ? value->getString() : "";
}

std::vector<std::string> JsonValues::getNames(const Object &object, StringRef key) {
  std::vector<std::string> names;
  forEach(object, key, [&](Json name) { names.push_back(getText(name, "a tensor's name")); });
  return names;
}

HostTensor JsonValues::getScalar(Json value, ElementType type, const Twine &role,
                                 AttributeKind kind, double otherwise) {
  HostTensor scalar(type, {});
  if (!expect(readScalar(value, scalar, 0), value, role, describeKind(kind)))
    scalar.set(0, otherwise);
  return scalar;
}

int64_t JsonValues::getInteger(Json value, const Twine &role, double otherwise) {
  return getScalar(value, ElementType::I64, role, AttributeKind::Integer, otherwise).getInteger(0);
}

bool JsonValues::getFlag(Json value, const Twine &role) {
  return getScalar(value, ElementType::Bool, role, AttributeKind::Flag).getInteger(0) != 0;
}

double JsonValues::getNumber(Json value, const Twine &role) {
  return getScalar(value, ElementType::F64, role, AttributeKind::Number).getDouble(0);
}

Integers JsonValues::getIntegers(Json list, const Twine &role) {
  Integers integers;
  forEach(list, role, [&](Json item) { integers.push_back(getInteger(item, "each of " + role)); });
  return integers;
}

Expr JsonValues::getExtent(Json value) {
  if (!value.isString())
    return getInteger(value, "an extent that is not in quotes");
  Expr extent;
  check(value, parseExtent(value.getString()).moveInto(extent));
  return extent;
}

Shape JsonValues::getExtents(Json list, const Twine &role) {
  Shape shape;
  forEach(list, role, [&](Json item) { shape.push_back(getExtent(item)); });
  return shape;
}

ElementType JsonValues::getType(const Object &object) {
  ElementType type = ElementType::F32;
  std::optional<Json> name = require(object, "type");
  if (name && expect(name->isString(), *name, "\"type\"", "a string"))
    check(*name, findElementType(name->getString()).moveInto(type));
  return type;
}

std::optional<HostTensor> JsonValues::getTensor(Json values, ElementType type) {
  Integers nesting = measure(values), shape = nesting;
  if (!flatten(values, nesting, [](Json) {})) {
    fail(values, "the lists of \"values\" differ in length or depth");
    return std::nullopt;
  }
  if (isComplex(type) && !llvm::is_contained(shape, 0) &&
      !expect(!shape.empty() && shape.pop_back_val() == 2, values, "complex values",
              "[real, imaginary] pairs"))
    return std::nullopt;
  HostTensor tensor(type, shape), scalars(getRealType(type), nesting, tensor.getData(), nullptr);
  int64_t position = 0;
  flatten(values, nesting, [&](Json item) {
    if (!readScalar(item, scalars, position++))
      fail(item, excerpt(item) + " is not a value of " + getName(getRealType(type)));
  });
  return tensor;
}

} // namespace tenon::graph
