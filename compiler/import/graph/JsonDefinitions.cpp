// Reads a JSON file of operators, and checks all of a declaration that no model has a part in.
#include "compiler/dialect/Extern.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/graph/Definition.h"
#include "compiler/import/graph/JsonReader.h"
#include "compiler/import/graph/Spelling.h"

#include "llvm/ADT/StringSet.h"

namespace tenon::graph {
namespace {

class DefinitionReader : JsonReader {
public:
  DefinitionReader(StringRef path, StringRef document) : JsonReader(path, document), path(path) {
    takesReferences = true;
  }

  llvm::Expected<std::vector<Definition>> readAll(Json root) {
    Object object = getObject(root, "a file of operators");
    if (std::optional<Json> version = object.find("version"))
      check(*version, checkVersion(getInteger(*version, "\"version\"", formatVersion)));
    if (!hasFaults() && !object.find("operators"))
      fail(root, "this JSON has no list of \"operators\"; see docs/own-operators.md");
    std::vector<Definition> definitions;
    if (!hasFaults()) {
      checkKeys(object, {"version", "operators"});
      forEach(object, "operators", [&](Json item) { definitions.push_back(readDefinition(item)); });
    }
    if (hasFaults())
      return takeFaults();
    return definitions;
  }

private:
  /// What the inputs and attributes of the operator at hand define.
  struct Scope {
    llvm::StringSet<> names, dims;
    bool hasLeadingAxes = false;
    /// The shapes, which may use a dimension that a later one defines.
    std::vector<std::pair<Json, Parameter>> shaped;
  };

  Definition readDefinition(Json value) {
    Object object = getObject(value, "an operator");
    Definition definition{path.str(), getText(require(object, "name"), "\"name\"")};
    if (std::optional<Json> domain = object.find("domain"))
      definition.domain = getText(domain, "\"domain\"");
    scope = {};
    forEach(object, "inputs", [&](Json item) { definition.inputs.push_back(readInput(item)); });
    forEach(object, "attributes", [&](Json item) {
      if (!definition.attributes.emplace_back(readOwnAttribute(item)).type &&
          definition.inputs.empty())
        fail(item, "with no input to follow, an attribute needs its \"type\"");
    });
    object.find("function") ? readFunction(object, definition) : readBody(object, definition.body);
    if (std::optional<Json> outputs = require(object, "outputs");
        outputs && definition.outputs.empty() && definition.body.outputs.empty())
      fail(*outputs, "an operator needs an output");
    for (const auto &[place, parameter] : scope.shaped)
      checkDims(place, parameter);
    return definition;
  }

  void readBody(const Object &object, Graph &body) {
    checkKeys(object, {"name", "domain", "inputs", "attributes", "outputs", "constants", "nodes",
                       "function"});
    body.version = formatVersion;
    forEach(object, "constants", [&](Json item) { body.constants.push_back(readConstant(item)); });
    forEach(object, "nodes", [&](Json item) { body.nodes.push_back(readNode(item)); });
    body.outputs = getNames(object, "outputs");
  }

  void readFunction(const Object &object, Definition &definition) {
    checkKeys(object,
              {"name", "domain", "inputs", "attributes", "outputs", "function", "gradient"});
    definition.function = readSymbol(object, "function");
    definition.gradient = readSymbol(object, "gradient");
    forEach(object, "outputs", [&](Json item) {
      const Parameter &output = definition.outputs.emplace_back(readTensor(item, "an output"));
      if (definition.inputs.empty() && (!output.type || !output.shape))
        fail(item, "with no input to follow, an output needs its \"type\" and \"shape\"");
    });
  }

  std::string readSymbol(const Object &object, StringRef key) {
    std::optional<Json> value = object.find(key);
    std::string name = getText(value, "\"" + key + "\"");
    if (value && value->isString())
      check(*value, checkExternName(name));
    return name;
  }

  /// Its name and its shape.
  Parameter readParameter(const Object &object) {
    std::optional<Json> name = require(object, "name"), shape = object.find("shape");
    Parameter parameter{getText(name, "\"name\"")};
    if (name && !scope.names.insert(parameter.name).second)
      fail(*name, name->getText() + " is declared twice");
    if (!shape)
      return parameter;
    parameter.shape.emplace();
    forEach(*shape, "\"shape\"", [&](Json item) {
      if (!item.isString() || item.getString() != "...")
        parameter.shape->push_back(getExtent(item));
      else if (std::exchange(parameter.hasLeadingAxes, true) || !parameter.shape->empty())
        fail(item, "\"...\" may only start a shape");
    });
    scope.shaped.emplace_back(*shape, parameter);
    return parameter;
  }

  Parameter readTensor(Json value, const Twine &role) {
    Object object = getObject(value, role);
    checkKeys(object, {"name", "type", "shape"});
    Parameter parameter = readParameter(object);
    if (object.find("type"))
      parameter.type = getType(object);
    return parameter;
  }

  Parameter readInput(Json value) {
    Parameter input = readTensor(value, "an input");
    defineDims(input);
    return input;
  }

  Parameter readOwnAttribute(Json value) {
    Object object = getObject(value, "an attribute");
    Parameter attribute = readParameter(object);
    std::optional<Json> type = object.find("type"), byDefault = object.find("default");
    attribute.isText = type && type->isString() && type->getString() == "text";
    if (attribute.isText) {
      checkKeys(object, {"name", "type", "default"});
      attribute.type = ElementType::U8;
      if (byDefault)
        attribute.byDefault = makeTextTensor(getText(byDefault, "\"default\""));
      return attribute;
    }
    checkKeys(object, {"name", "type", "shape", "default"});
    if (type)
      attribute.type = getType(object);
    if (!attribute.shape)
      attribute.shape.emplace();
    if (byDefault)
      attribute.byDefault = getTensor(*byDefault, attribute.type.value_or(ElementType::F64));
    if (attribute.shape->empty() && !attribute.hasLeadingAxes && type && isInteger(*attribute.type))
      scope.dims.insert(attribute.name);
    defineDims(attribute);
    return attribute;
  }

  void defineDims(const Parameter &parameter) {
    scope.hasLeadingAxes |= parameter.hasLeadingAxes;
    for (const Expr &extent : parameter.shape.value_or(Shape()))
      if (StringRef symbol = extent.getSymbol(); !symbol.empty())
        scope.dims.insert(symbol);
  }

  void checkDims(Json place, const Parameter &parameter) {
    if (parameter.hasLeadingAxes && !scope.hasLeadingAxes)
      fail(place, "no input has a \"...\" for this one to repeat");
    for (const Expr &extent : *parameter.shape)
      extent.walk([&](const Atom &atom) {
        if (atom.kind != Atom::Symbol || scope.dims.contains(atom.name))
          return;
        auto known = llvm::to_vector_of<StringRef>(scope.dims.keys());
        llvm::sort(known);
        fail(place, "there is no dimension \"" + atom.name + "\"" +
                        suggest(atom.name, known,
                                "; a dimension is the whole extent of some input's axis, or an "
                                "attribute that is one integer"));
      });
  }

  StringRef path;
  Scope scope;
};

} // namespace

llvm::Expected<std::vector<Definition>> readDefinitions(const llvm::MemoryBuffer &file) {
  StringRef path = file.getBufferIdentifier(), document = dropByteOrderMark(file.getBuffer());
  llvm::Expected<Json> root = Json::parse(document);
  if (!root)
    return makeError("{0}: {1}", path, llvm::toString(root.takeError()));
  return DefinitionReader(path, document).readAll(*root);
}

} // namespace tenon::graph
