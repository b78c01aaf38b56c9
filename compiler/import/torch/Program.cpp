// Reads the JSON of an archive. After the first fault, every field reads as empty.
#include "compiler/import/torch/Program.h"

#include "compiler/dialect/Limits.h"
#include "compiler/dialect/ShapeRules.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tenon::torch {
namespace {

namespace json = llvm::json;

constexpr int64_t schemaVersion = 8;

/// A JSON value, and the key that it was found under.
struct Field {
  bool isNull() const { return !json || json->getAsNull(); }

  const json::Value *json = nullptr;
  StringRef key;
};

llvm::Error parseJson(StringRef text, json::Value &document) {
  // The parser recurses. A subgraph is eight levels down.
  int64_t depth = 0;
  bool isQuoted = false;
  for (size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    isQuoted ^= text[at] == '"';
    depth += isQuoted ? 0 : StringRef("[{").count(text[at]) - StringRef("]}").count(text[at]);
    if (depth > 8 * maxNesting)
      return makeError("the program is nested too deeply; the limit is {0} graphs", maxNesting - 1);
  }
  if (llvm::Error error = json::parse(text).moveInto(document))
    return makeError("the archive is damaged: in its JSON at {0}",
                     llvm::toString(std::move(error)));
  return llvm::Error::success();
}

class Reader {
public:
  explicit Reader(Program &program) : program(program) {}

  llvm::Error takeError() {
    return fault.empty() ? llvm::Error::success() : llvm::createStringError(fault);
  }

  void readProgram(Field root) {
    if (int64_t major = getInt(at(at(root, "schema_version"), "major")); major != schemaVersion)
      fail(llvm::formatv(
          "the program has schema version {0}, and this Tenon reads version {1}; {2}", major,
          schemaVersion, major > schemaVersion ? "upgrade Tenon" : "export the model again"));
    Field module = at(root, "graph_module"), signature = at(module, "signature");
    readGraph(at(module, "graph"), program.graph);
    for (Field spec : getList(at(signature, "input_specs")))
      program.inputs.push_back(readPort(spec));
    for (Field spec : getList(at(signature, "output_specs")))
      program.outputs.push_back(readPort(spec));
    if (program.inputs.size() != program.graph.inputs.size() ||
        program.outputs.size() != program.graph.outputs.size())
      fail("the archive is damaged: the signature does not fit the graph");
    for (Field range : getMembers(at(root, "range_constraints"))) {
      auto getBound = [&](StringRef key) {
        return at(range, key).isNull() ? std::nullopt : std::optional(getInt(at(range, key)));
      };
      program.ranges.push_back({range.key, getBound("min_val"), getBound("max_val")});
    }
    if (Field guards = at(root, "guards_code"); !guards.isNull())
      for (Field guard : getList(guards))
        program.guards.push_back(getText(guard));
    nameOutputs(module);
  }

  llvm::StringMap<Payload> readPayloads(Field root) {
    llvm::StringMap<Payload> payloads;
    for (Field entry : getMembers(at(root, "config"))) {
      Payload &payload = payloads[entry.key];
      payload = {getText(at(entry, "path_name")), getFlag(at(entry, "use_pickle"))};
      if (!payload.isPickled)
        payload.declaration = readDeclaration(at(entry, "tensor_meta"));
    }
    return payloads;
  }

private:
  //===--- Fields ---===//

  void fail(const Twine &message) {
    if (fault.empty())
      fault = message.str();
  }

  /// `convert` gives a pointer or an optional, which is null for another kind of value.
  template <typename Convert>
  auto expect(Field field, StringRef what, Convert convert) {
    decltype(convert(*field.json)) result{};
    if (field.json && fault.empty())
      result = convert(*field.json);
    if (!result)
      fail("the archive is damaged: \"" + field.key + "\" " +
           (field.json ? "is not " + what : "is missing"));
    return result;
  }

  StringRef keep(StringRef text) { return program.texts.insert(text).first->getKey(); }

  const json::Object *getObject(Field field) {
    return expect(field, "an object", [](auto &value) { return value.getAsObject(); });
  }

  Field at(Field field, StringRef key) {
    const json::Object *object = getObject(field);
    return {object ? object->get(key) : nullptr, key};
  }

  SmallVector<Field> getList(Field field) {
    SmallVector<Field> elements;
    if (const auto *list = expect(field, "a list", [](auto &value) { return value.getAsArray(); }))
      for (const json::Value &element : *list)
        elements.push_back({&element, field.key});
    return elements;
  }

  /// In the order of their keys.
  SmallVector<Field> getMembers(Field field) {
    SmallVector<Field> members;
    if (const json::Object *object = getObject(field))
      for (const auto &[key, value] : *object)
        members.push_back({&value, keep(key)});
    std::ranges::sort(members, std::less(), &Field::key);
    return members;
  }

  /// A union is an object with one member.
  Field getChoice(Field field) {
    SmallVector<Field> members = getMembers(field);
    if (members.size() != 1)
      fail("the archive is damaged: \"" + field.key + "\" must have one member");
    return members.size() == 1 ? members[0] : Field();
  }

  int64_t getInt(Field field) {
    return expect(field, "an integer", [](auto &value) { return value.getAsInteger(); })
        .value_or(0);
  }
  /// NaN and the infinities are strings.
  double getFloat(Field field) {
    return expect(field, "a number",
                  [](const json::Value &value) -> std::optional<double> {
                    std::optional<StringRef> word = value.getAsString();
                    return word == "NaN"         ? NAN
                           : word == "Infinity"  ? INFINITY
                           : word == "-Infinity" ? -INFINITY
                                                 : value.getAsNumber();
                  })
        .value_or(0);
  }
  bool getFlag(Field field) {
    return expect(field, "a bool", [](auto &value) { return value.getAsBoolean(); }) == true;
  }
  StringRef getText(Field field) {
    return keep(
        expect(field, "a string", [](auto &value) { return value.getAsString(); }).value_or(""));
  }

  //===--- Graphs ---===//

  Formula readFormula(Field field) {
    Field choice = getChoice(field);
    if (choice.key == "as_expr")
      return {getText(at(choice, "expr_str"))};
    return {"", choice.key == "as_int" ? getInt(choice) : 0};
  }

  Declaration readDeclaration(Field field) {
    constexpr int64_t stridedLayout = 7;
    auto readAll = [&](StringRef key) {
      return llvm::map_to_vector<4>(getList(at(field, key)),
                                    [&](Field each) { return readFormula(each); });
    };
    return {decodeType(getInt(at(field, "dtype"))),
            readAll("sizes"),
            readAll("strides"),
            readFormula(at(field, "storage_offset")),
            getFlag(at(field, "requires_grad")),
            getInt(at(field, "layout")) != stridedLayout};
  }

  /// `kind` is the key of a union, less "as_". That of a list is the plural of its elements'.
  Argument readArgument(StringRef kind, Field field) {
    if (!fault.empty() || kind == "none")
      return {};
    if (kind == "tensor" || kind == "name" || kind == "token" || kind == "custom_obj")
      return {Argument::Name, getText(kind == "name" ? field : at(field, "name"))};
    if (kind == "bool")
      return {Argument::Bool, "", getFlag(field)};
    if (auto large = kind == "int" && field.json ? field.json->getAsUINT64() : std::nullopt)
      return {Argument::Int, "", int64_t(*large)};
    if (kind == "int" || kind == "scalar_type")
      return {kind == "int" ? Argument::Int : Argument::Type, "", getInt(field)};
    if (kind == "float")
      return {Argument::Float, "", 0, getFloat(field)};
    if (kind == "complex")
      return {Argument::Complex, "", 0, getFloat(at(field, "real")), getFloat(at(field, "imag"))};
    if (kind == "string" || kind == "operator")
      return {Argument::String, getText(field)};
    if (kind == "graph") {
      auto inner = std::make_shared<Graph>();
      readGraph(at(field, "graph"), *inner);
      return {.kind = Argument::Subgraph, .graph = std::move(inner)};
    }
    if (llvm::is_contained({"sym_int", "sym_bool", "sym_float", "optional_tensor"}, kind))
      return readArgument(field);
    if (llvm::is_contained({"device", "layout", "memory_format", "string_to_argument"}, kind))
      return {Argument::Setting};
    StringRef element = kind;
    if (element.consume_back("_lists") || element.consume_front("nested_"))
      element = element == "int" ? "ints" : element == "float" ? "floats" : element;
    else if (!element.consume_back("s"))
      fail("an argument is of the kind \"" + kind + "\", which is newer than this Tenon");
    Argument list{Argument::List};
    for (Field each : getList(field))
      list.list.push_back(readArgument(element, each));
    return list;
  }

  Argument readArgument(Field field) {
    Field choice = getChoice(field);
    return readArgument(choice.key.substr(3), choice);
  }

  static void noteUses(const Argument &argument, Graph &graph) {
    if (argument.kind == Argument::Name)
      graph.usedNames.insert(argument.text);
    for (const Argument &element : argument.list)
      noteUses(element, graph);
  }

  /// Undoes what the export has added for its own bookkeeping.
  void dropScaffolding(Call &call) {
    // A token keeps effects in order, as the list of calls does already.
    if (call.target == "torch.ops.higher_order.with_effects" && call.inputs.size() >= 2 &&
        !call.outputs.empty()) {
      call.target = call.inputs[1].second.text;
      call.inputs.erase(call.inputs.begin(), call.inputs.begin() + 2);
      call.outputs.erase(call.outputs.begin());
    }
    // The offset of a slice that starts where the data says has no formula. It is asked for only to
    // assert that it is not negative, which none is.
    if (call.target == "torch.ops.aten.sym_storage_offset.default" && !call.outputs.empty())
      offsets.insert(call.outputs[0].text);
    if (call.target == "_operator.ge" && call.inputs.size() == 2) {
      Argument &left = call.inputs[0].second, &right = call.inputs[1].second;
      if (offsets.contains(left.text) && right.kind == Argument::Int && right.integer == 0)
        left = right;
    }
  }

  Call readCall(Field node, Graph &graph) {
    Call call{.target = getText(at(node, "target"))};
    for (Field input : getList(at(node, "inputs")))
      call.inputs.emplace_back(getText(at(input, "name")), readArgument(at(input, "arg")));
    for (Field each : getList(at(node, "outputs")))
      if (Argument output = readArgument(each); output.kind == Argument::List)
        llvm::append_range(call.outputs, output.list);
      else
        call.outputs.push_back(output);
    if (Field name = at(node, "name"); !name.isNull())
      call.name = getText(name);
    else if (!call.outputs.empty())
      call.name = call.outputs[0].text;
    dropScaffolding(call);
    for (const Argument &input : llvm::make_second_range(call.inputs))
      noteUses(input, graph);
    return call;
  }

  void readGraph(Field field, Graph &graph) {
    llvm::SaveAndRestore outer(offsets, llvm::StringSet<>());
    for (Field input : getList(at(field, "inputs")))
      graph.inputs.push_back(readArgument(input));
    for (Field output : getList(at(field, "outputs")))
      noteUses(graph.outputs.emplace_back(readArgument(output)), graph);
    for (Field node : getList(at(field, "nodes")))
      graph.calls.push_back(readCall(node, graph));
    for (Field tensor : getMembers(at(field, "tensor_values")))
      graph.tensors[tensor.key] = readDeclaration(tensor);
    for (auto [key, type] : {std::pair("sym_int_values", ElementType::I64),
                             {"sym_bool_values", ElementType::Bool},
                             {"sym_float_values", ElementType::F64}})
      if (Field table = at(field, key); !table.isNull())
        for (Field number : getMembers(table))
          graph.numbers[number.key] = {type, readFormula(number)};
  }

  //===--- The signature ---===//

  Port readPort(Field spec) {
    Field choice = getChoice(spec);
    StringRef kind = choice.key;
    auto make = [&](Port::Kind port, StringRef key) {
      return Port{port, getText(at(choice, key))};
    };
    if (kind == "user_input" || kind == "user_output" || kind == "loss_output")
      return {Port::User};
    if (kind == "parameter" || kind == "parameter_mutation")
      return make(kind == "parameter" ? Port::Parameter : Port::Mutation, "parameter_name");
    if (kind == "buffer")
      return make(getFlag(at(choice, "persistent")) ? Port::Buffer : Port::Constant, "buffer_name");
    if (kind == "buffer_mutation")
      return make(Port::Mutation, "buffer_name");
    if (kind == "tensor_constant")
      return make(Port::Constant, "tensor_constant_name");
    if (kind == "user_input_mutation")
      return make(Port::InputMutation, "user_input_name");
    if (kind.starts_with("gradient_to_")) {
      StringRef of = getText(
          at(choice, kind == "gradient_to_parameter" ? "parameter_name" : "user_input_name"));
      return {Port::User, keep(("grad_" + of).str())};
    }
    if (kind == "custom_obj")
      fail("the program takes a TorchScript object, which is pickled; export plain tensors");
    else if (kind != "constant_input" && kind != "token")
      fail("the signature has a \"" + kind + "\", which is newer than this Tenon");
    return {};
  }

  /// Appends the keys and positions that lead to each leaf of a pytree, joined by dots.
  void listLeaves(Field tree, Field namedTuples, const std::string &path,
                  std::vector<std::string> &leaves) {
    if (path.size() > 1024)
      return fail("the name of an output is too long");
    if (at(tree, "type").isNull())
      return leaves.push_back(path);
    json::Value context = nullptr;
    Field keys = at(tree, "context");
    if (!keys.isNull() && keys.json->getAsString()) {
      StringRef text = getText(keys);
      Field tuple = namedTuples.isNull() ? Field() : at(namedTuples, text);
      keys = !tuple.isNull()                               ? at(tuple, "field_names")
             : llvm::errorToBool(parseJson(text, context)) ? Field()
                                                           : Field{&context};
    }
    SmallVector<Field> children = getList(at(tree, "children_spec")), names;
    if (!keys.isNull() && keys.json->getAsArray())
      names = getList(keys);
    // A dataclass lists its fields, and then those that are None.
    if (!names.empty() && names[0].json->getAsArray())
      names = getList(names[0]);
    for (auto [position, child] : llvm::enumerate(children)) {
      bool isNamed = names.size() == children.size() && names[position].json->getAsString();
      std::string step = isNamed ? getText(names[position]).str() : std::to_string(position);
      std::string prefix = !path.empty() ? path + "." : isNamed ? "" : "output_";
      listLeaves(child, namedTuples, prefix + step, leaves);
    }
  }

  void nameOutputs(Field module) {
    std::vector<std::string> leaves;
    json::Value document = nullptr;
    if (SmallVector<Field> modules = getList(at(module, "module_call_graph")); !modules.empty())
      if (Field signature = at(modules[0], "signature"); !signature.isNull()) {
        if (llvm::Error error = parseJson(getText(at(signature, "out_spec")), document))
          return fail(llvm::toString(std::move(error)));
        if (SmallVector<Field> spec = getList({&document, "out_spec"}); spec.size() == 2)
          listLeaves(spec[1], at(module, "treespec_namedtuple_fields"), "", leaves);
      }
    size_t position = 0;
    for (Port &output : program.outputs)
      if (output.kind == Port::User && output.target.empty()) {
        std::string name =
            position < leaves.size() ? leaves[position] : "output_" + std::to_string(position);
        output.target = keep(name.empty() ? "output" : name);
        ++position;
      }
  }

  Program &program;
  std::string fault;
  /// The names of storage offsets in the graph that is being read.
  llvm::StringSet<> offsets;
};

} // namespace

std::optional<ElementType> decodeType(int64_t code) {
  using enum ElementType;
  constexpr std::pair<int64_t, ElementType> types[] = {
      {1, U8},    {2, I8},    {3, I16},  {4, I32},        {5, I64},
      {6, F16},   {7, F32},   {8, F64},  {10, Complex64}, {11, Complex128},
      {12, Bool}, {13, BF16}, {28, U16}, {34, U32},       {35, U64}};
  for (auto [known, type] : types)
    if (known == code)
      return type;
  return std::nullopt;
}

llvm::Error Declaration::check() const {
  if (isSparse)
    return makeError("sparse tensors are not supported; use to_dense()");
  if (!type)
    return makeError("float8 and complex32 tensors are not supported; convert them first");
  return llvm::Error::success();
}

llvm::Expected<Program> parseProgram(StringRef json) {
  json::Value document = nullptr;
  if (llvm::Error error = parseJson(json, document))
    return error;
  Program program;
  Reader reader(program);
  reader.readProgram({&document, "the program"});
  if (llvm::Error error = reader.takeError())
    return error;
  return program;
}

llvm::Expected<llvm::StringMap<Payload>> parsePayloads(StringRef json, Program &owner) {
  json::Value document = nullptr;
  if (llvm::Error error = parseJson(json, document))
    return error;
  Reader reader(owner);
  llvm::StringMap<Payload> payloads = reader.readPayloads({&document, "the table of tensors"});
  if (llvm::Error error = reader.takeError())
    return error;
  return payloads;
}

} // namespace tenon::torch
