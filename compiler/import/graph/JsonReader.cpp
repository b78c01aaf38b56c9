// Reads the JSON form of a graph. People write it, so every fault is listed, with its line.
#include "compiler/import/Suggest.h"
#include "compiler/import/graph/JsonNumbers.h"
#include "compiler/import/graph/OpTable.h"
#include "compiler/import/graph/Spelling.h"

#include "llvm/Support/CheckedArithmetic.h"

namespace tenon::graph {
namespace {

constexpr size_t maxFaults = 20;
constexpr StringRef nodeKeys[] = {"op", "inputs", "outputs", "name", "origin"};

StringRef dropByteOrderMark(StringRef contents) {
  contents.consume_front("\xef\xbb\xbf");
  return contents;
}

/// The start of a value, for a message.
std::string excerpt(Json value) {
  StringRef text = value.getText();
  StringRef shown = text.take_front(40).take_until([](char c) { return c == '\n' || c == '\r'; });
  return shown.str() + (shown.size() < text.size() ? "..." : "");
}

struct Object {
  Json whole;
  std::vector<std::pair<Json, Json>> members;

  std::optional<Json> find(StringRef name) const {
    for (const auto &[key, value] : members)
      if (key.getString() == name)
        return value;
    return std::nullopt;
  }
};

/// After a fault, each method gives some harmless value and reading goes on.
class Reader {
public:
  Reader(StringRef path, StringRef document) : path(path), document(document) {}

  llvm::Expected<Graph> read(Json root) {
    Object object = getObject(root, "the graph");
    if (std::optional<Json> version = object.find("version"))
      check(*version, checkVersion(getInteger(*version, "\"version\"", formatVersion)));
    if (faults.empty() && !object.find("nodes") && !object.find("outputs"))
      fail(root, "this JSON is not a Tenon graph: it has no \"nodes\" or \"outputs\"");

    Graph graph;
    if (faults.empty()) {
      checkKeys(object, {"version", "inputs", "constants", "nodes", "outputs"});
      forEach(object, "inputs", [&](Json item) { graph.inputs.push_back(readInput(item)); });
      forEach(object, "constants",
              [&](Json item) { graph.constants.push_back(readConstant(item)); });
      forEach(object, "nodes", [&](Json item) { graph.nodes.push_back(readNode(item)); });
      graph.outputs = getNames(object, "outputs");
    }
    if (!faults.empty())
      return llvm::createStringError(llvm::join(faults, "\n"));
    return graph;
  }

private:
  void fail(Json place, const Twine &message) {
    if (faults.size() < maxFaults)
      faults.push_back(
          llvm::formatv("{0}: line {1}: {2}", path, place.getLine(document), message.str()));
  }

  void check(Json place, llvm::Error error) {
    if (error)
      fail(place, llvm::toString(std::move(error)));
  }

  bool expect(bool holds, Json value, const Twine &role, const Twine &kind) {
    if (!holds)
      fail(value, role + " must be " + kind + ", not " + excerpt(value));
    return holds;
  }

  //===--- Values ---===//

  Object getObject(Json value, const Twine &role) {
    if (!expect(value.isObject(), value, role, "an object"))
      return {value};
    Object object{value, value.getMembers()};
    llvm::StringSet<> keys;
    for (Json key : llvm::make_first_range(object.members))
      if (!keys.insert(key.getString()).second)
        fail(key, key.getText() + " is given twice");
    return object;
  }

  void checkKeys(const Object &object, ArrayRef<StringRef> known) {
    for (Json key : llvm::make_first_range(object.members))
      if (!llvm::is_contained(known, key.getString()))
        fail(key, "unknown key " + key.getText() +
                      suggest(key.getString(), known, "; use " + llvm::join(known, ", ")));
  }

  std::optional<Json> require(const Object &object, StringRef key) {
    std::optional<Json> value = object.find(key);
    if (!value && object.whole.isObject())
      fail(object.whole, "\"" + key + "\" is missing");
    return value;
  }

  void forEach(Json list, const Twine &role, llvm::function_ref<void(Json)> visit) {
    if (expect(list.isList(), list, role, "a list"))
      list.forEach(visit);
  }

  /// A list that is left out is empty.
  void forEach(const Object &object, StringRef key, llvm::function_ref<void(Json)> visit) {
    if (std::optional<Json> list = object.find(key))
      forEach(*list, "\"" + key + "\"", visit);
  }

  std::string getText(std::optional<Json> value, const Twine &role) {
    return value && expect(value->isString(), *value, role, "a string") ? value->getString() : "";
  }

  std::vector<std::string> getNames(const Object &object, StringRef key) {
    std::vector<std::string> names;
    forEach(object, key, [&](Json name) { names.push_back(getText(name, "a tensor's name")); });
    return names;
  }

  HostTensor getScalar(Json value, ElementType type, const Twine &role, AttributeKind kind,
                       double otherwise = 0) {
    HostTensor scalar(type, {});
    if (!expect(readScalar(value, scalar, 0), value, role, describeKind(kind)))
      scalar.set(0, otherwise);
    return scalar;
  }

  int64_t getInteger(Json value, const Twine &role, double otherwise = 0) {
    return getScalar(value, ElementType::I64, role, AttributeKind::Integer, otherwise)
        .getInteger(0);
  }

  bool getFlag(Json value, const Twine &role) {
    return getScalar(value, ElementType::Bool, role, AttributeKind::Flag).getInteger(0) != 0;
  }

  Integers getIntegers(Json list, const Twine &role) {
    Integers integers;
    forEach(list, role,
            [&](Json item) { integers.push_back(getInteger(item, "each of " + role)); });
    return integers;
  }

  Expr getExtent(Json value) {
    if (!value.isString())
      return getInteger(value, "an extent that is not in quotes");
    Expr extent;
    check(value, parseExtent(value.getString()).moveInto(extent));
    return extent;
  }

  Shape getExtents(Json list, const Twine &role) {
    Shape shape;
    forEach(list, role, [&](Json item) { shape.push_back(getExtent(item)); });
    return shape;
  }

  ElementType getType(const Object &object) {
    ElementType type = ElementType::F32;
    std::optional<Json> name = require(object, "type");
    if (name && expect(name->isString(), *name, "\"type\"", "a string"))
      check(*name, findElementType(name->getString()).moveInto(type));
    return type;
  }

  //===--- Inputs and constants ---===//

  Input readInput(Json value) {
    Object object = getObject(value, "an input");
    checkKeys(object, {"name", "type", "shape"});
    Input input{getText(require(object, "name"), "\"name\""), getType(object)};
    if (std::optional<Json> shape = require(object, "shape"))
      input.shape = getExtents(*shape, "\"shape\"");
    return input;
  }

  /// The shape that nested lists have along their first elements.
  static Integers measure(Json values) {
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
  static bool flatten(Json values, Axes shape, llvm::function_ref<void(Json)> visit) {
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

  /// A tensor in the shape of the lists, whose innermost ones are the parts of a complex type.
  std::optional<HostTensor> readValues(Json values, ElementType type) {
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

  /// A flat list may take any shape of its size; nested ones have theirs already.
  static bool canTakeShape(const HostTensor &tensor, Axes shape) {
    std::optional<int64_t> count = 1;
    for (int64_t extent : shape)
      count = count && extent >= 0 ? llvm::checkedMul(*count, extent) : std::nullopt;
    return count == tensor.getElementCount() &&
           (tensor.getShape().size() <= 1 || tensor.getShape() == shape);
  }

  Constant readConstant(Json value) {
    Object object = getObject(value, "a constant");
    checkKeys(object, {"name", "type", "shape", "values", "weight"});
    Constant constant{getText(require(object, "name"), "\"name\"")};
    if (std::optional<Json> isWeight = object.find("weight"))
      constant.isWeight = getFlag(*isWeight, "\"weight\"");
    ElementType type = getType(object);
    std::optional<Json> values = require(object, "values");
    std::optional<HostTensor> tensor = values ? readValues(*values, type) : std::nullopt;
    if (!tensor)
      return constant;

    std::optional<Json> declared = object.find("shape");
    Integers shape = declared ? getIntegers(*declared, "\"shape\"") : Integers(tensor->getShape());
    if (canTakeShape(*tensor, shape))
      constant.tensor = tensor->reshape(shape);
    else
      fail(*values, "constant \"" + constant.name + "\" has the shape " + toString(toShape(shape)) +
                        ", but its values are " + toString(toShape(tensor->getShape())));
    return constant;
  }

  //===--- Nodes ---===//

  SubgraphRef readSubgraph(Json value, const Twine &role) {
    Object object = getObject(value, role);
    checkKeys(object, {"inputs", "nodes", "outputs"});
    Subgraph nested{getNames(object, "inputs"), {}, getNames(object, "outputs")};
    forEach(object, "nodes", [&](Json item) { nested.nodes.push_back(readNode(item)); });
    return std::make_shared<const Subgraph>(std::move(nested));
  }

  AttributeValue readAttribute(Json value, AttributeKind kind, const Twine &role) {
    switch (kind) {
    case AttributeKind::Flag:
      return getFlag(value, role);
    case AttributeKind::Integer:
      return getInteger(value, role);
    case AttributeKind::Number:
      return getScalar(value, ElementType::F64, role, kind).getDouble(0);
    case AttributeKind::Text:
      return getText(value, role);
    case AttributeKind::Integers:
      return getIntegers(value, role);
    case AttributeKind::Extents:
      return getExtents(value, role);
    case AttributeKind::Extent:
      return getExtent(value);
    case AttributeKind::Subgraph:
      return readSubgraph(value, role);
    }
    llvm_unreachable("every kind is handled");
  }

  Node readNode(Json value) {
    Object object = getObject(value, "a node");
    std::optional<Json> op = require(object, "op");
    Node node{.op = getText(op, "\"op\""),
              .inputs = getNames(object, "inputs"),
              .outputs = getNames(object, "outputs"),
              .name = getText(object.find("name"), "\"name\""),
              .origin = getText(object.find("origin"), "\"origin\"")};
    if (!op || !op->isString())
      return node;
    llvm::Expected<const OpSpec &> spec = findOp(node.op);
    if (!spec) {
      check(*op, spec.takeError());
      return node;
    }
    for (auto [key, item] : object.members) {
      std::string name = key.getString();
      if (llvm::is_contained(nodeKeys, name))
        continue;
      if (llvm::Expected<const AttributeSpec &> attribute = spec->findAttribute(name, nodeKeys))
        node.attributes.emplace_back(name, readAttribute(item, attribute->kind, key.getText()));
      else
        check(key, attribute.takeError());
    }
    return node;
  }

  StringRef path, document;
  std::vector<std::string> faults;
};

} // namespace

bool isJsonGraph(StringRef contents) {
  StringRef text = dropByteOrderMark(contents).ltrim();
  // A comment is not JSON, but the reader says so better than that of ONNX would.
  return text.starts_with("{") || text.starts_with("[") || text.starts_with("/");
}

llvm::Expected<Graph> readJson(const llvm::MemoryBuffer &file) {
  StringRef path = file.getBufferIdentifier(), document = dropByteOrderMark(file.getBuffer());
  llvm::Expected<Json> root = Json::parse(document);
  if (!root)
    return makeError("{0}: {1}", path, llvm::toString(root.takeError()));
  return Reader(path, document).read(*root);
}

} // namespace tenon::graph
