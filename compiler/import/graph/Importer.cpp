// Checks a stored graph against the table of ops, and builds it in the dialect.
#include "compiler/dialect/IndexMaps.h"
#include "compiler/import/ModelBuilder.h"
#include "compiler/import/Outputs.h"
#include "compiler/import/Suggest.h"
#include "compiler/import/graph/Definition.h"
#include "compiler/import/graph/OpTable.h"
#include "compiler/import/graph/Spelling.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon::graph {
namespace {

llvm::Error checkNode(const GraphNode &node, const OpSpec &spec) {
  if (!spec.inputs.allows(node.inputs.size()))
    return makeError("it has {0} inputs, but {1} takes {2}", node.inputs.size(), spec.name,
                     spec.inputs.str());
  if (!spec.outputs.allows(node.outputs.size()))
    return makeError("it has {0} outputs, but {1} gives {2}", node.outputs.size(), spec.name,
                     spec.outputs.str());
  llvm::StringSet<> present;
  for (const auto &[key, value] : node.attributes) {
    llvm::Expected<const AttributeSpec &> attribute = spec.findAttribute(key);
    if (!attribute)
      return attribute.takeError();
    if (value.index() != size_t(attribute->kind))
      return makeError("\"{0}\" must be {1}", key, describeKind(attribute->kind));
    if (!present.insert(key).second)
      return makeError("\"{0}\" is given twice", key);
  }
  for (const AttributeSpec &attribute : spec.attributes)
    if (attribute.byDefault.empty() && !present.contains(attribute.name))
      return makeError("\"{0}\" is missing; it is {1}", attribute.name,
                       describeKind(attribute.kind));
  return llvm::Error::success();
}

class Importer {
public:
  Importer(const Graph &source, ModelBuilder &model)
      : source(source), model(model), graph(model.getGraph()) {}

  ImportResult run() {
    model.getBudget().addFile(source.fileSize);
    addInputs();
    if (model.hasFaults())
      return model.takeFaults();
    for (const Constant &constant : source.constants) {
      model.locate(constant.name, "constant");
      Value value = constant.isWeight ? model.addWeight(constant.name, constant.tensor)
                                      : graph.constant(constant.tensor);
      value.getDefiningOp<ConstantOp>().setStatistic(constant.isStatistic);
      define(constant.name, value);
    }
    addNodes(source.nodes);
    for (const auto &[name, labels] : source.labels) {
      if (!values.contains(name))
        model.report("there are labels for \"" + name + "\", which is not a tensor of the graph");
      model.setLabels(name,
                      graph.getOpBuilder().getStrArrayAttr(llvm::to_vector_of<StringRef>(labels)));
    }
    auto names = llvm::to_vector(values.keys());
    llvm::sort(names, [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
    OutputChoice choice = chooseOutputs(model.getOptions(), source.outputs, names);
    return model.finish(choice.outputs, [&](StringRef name) {
      return values.contains(name) ? std::optional(values[name]) : std::nullopt;
    });
  }

  /// For the body of an operator, whose constants are part of its formula and not weights.
  std::optional<Results> runInline(const Bindings &given) {
    Location call = graph.getLocation();
    namePrefix = getNodeName(call).str() + "/";
    bindings = &given;
    values = given.tensors;
    dims = given.dims;
    for (const Constant &constant : source.constants)
      define(constant.name, graph.constant(constant.tensor));
    addNodes(source.nodes);
    graph.setLocation(call);
    Results results;
    for (const std::string &name : source.outputs)
      results.push_back(findInput(name));
    return llvm::is_contained(results, nullptr) ? std::nullopt : std::optional(results);
  }

private:
  void define(StringRef name, Value value) {
    if (values.try_emplace(name, value).second)
      defined.push_back(name);
    else
      model.reportAtNode("\"" + name + "\" is defined twice; give each tensor a name of its own");
  }

  /// An extent that is an expression is, to callers, one more dimension that has it for a name.
  InputDeclaration declare(const Input &input) const {
    InputDeclaration declaration{input.name, input.type, SmallVector<InputDeclaration::Extent>()};
    const auto &fixed = model.getOptions().dims;
    for (const Expr &extent : input.shape) {
      if (StringRef symbol = extent.getSymbol(); !symbol.empty()) {
        declaration.shape->push_back({std::nullopt, symbol.str()});
        continue;
      }
      Expr known = extent.substitute([&](const Atom &atom) {
        return fixed.contains(atom.name) ? std::optional<Expr>(fixed.at(atom.name)) : std::nullopt;
      });
      declaration.shape->push_back({known.getConstant(), printExtent(extent)});
    }
    return declaration;
  }

  void addInputs() {
    SmallVector<Value> arguments = model.addInputs(
        llvm::map_to_vector(source.inputs, [&](const Input &input) { return declare(input); }));
    if (model.hasFaults())
      return;
    for (auto [input, argument] : llvm::zip_equal(source.inputs, arguments))
      for (auto [declared, actual] : llvm::zip_equal(input.shape, shapeOf(argument)))
        if (StringRef symbol = declared.getSymbol(); !symbol.empty())
          dims.try_emplace(symbol, actual);

    for (auto [input, argument] : llvm::zip_equal(source.inputs, arguments)) {
      model.locate(input.name, "input");
      Shape shape = resolve(input.shape, /*takesCounters=*/false);
      for (auto [axis, wanted, actual] : llvm::enumerate(shape, shapeOf(argument)))
        graph.unify(actual, wanted,
                    "axis " + Twine(axis) + " has extent {0}, but " + input.shape[axis].str() +
                        " is {1}");
      define(input.name, graph.refine(argument, shape));
      model.reportGraphError();
    }
  }

  /// `shape` with each dimension replaced by what the inputs and the user's options made of it.
  Shape resolve(ShapeRef shape, bool takesCounters) {
    auto lookUp = [&](const Atom &symbol) -> std::optional<Expr> {
      if (dims.contains(symbol.name))
        return dims[symbol.name];
      if (const Loop *loop = findLoop(symbol.name)) {
        if (!takesCounters)
          graph.fail(
              "the counter \"{0}\" may be only in the starts of a slice, in dims and in require",
              symbol.name);
        return loop->iteration;
      }
      graph.fail("there is no dimension \"{0}\"{1}", symbol.name,
                 suggest(symbol.name, getSortedKeys(dims),
                         "; a dimension must be the whole extent of some input's axis"));
      return std::nullopt;
    };
    return llvm::map_to_vector<4>(shape, [&](const Expr &e) { return e.substitute(lookUp); });
  }

  const Loop *findLoop(StringRef counter) const {
    const Loop *loop = std::ranges::find(loops, counter, &Loop::counter);
    return counter.empty() || loop == loops.end() ? nullptr : loop;
  }

  template <typename T>
  static SmallVector<StringRef> getSortedKeys(const llvm::StringMap<T> &map) {
    auto keys = llvm::to_vector_of<StringRef>(map.keys());
    llvm::sort(keys);
    return keys;
  }

  /// Null if the tensor is missing because of a fault.
  Value findInput(StringRef name) {
    if (auto found = values.find(name); found != values.end())
      return found->second;
    if (!model.mayGoOn())
      return nullptr;
    bool comesLater = llvm::any_of(
        siblings, [&](const GraphNode &node) { return llvm::is_contained(node.outputs, name); });
    if (comesLater)
      model.reportAtNode("\"" + name + "\" is used before it is defined; a node must come after " +
                         "those that it reads");
    else
      model.reportAtNode("there is no tensor \"" + name + "\"" +
                         suggest(name, getSortedKeys(values)));
    return nullptr;
  }

  /// Gives nothing after a fault, which also counts in `nestedFailures`.
  Results buildNested(const Subgraph &nested, ValueRange inputs, const std::optional<Loop> &loop) {
    if (loop && (dims.contains(loop->counter) || findLoop(loop->counter)))
      graph.fail("the counter \"{0}\" has the name of a dimension or of another counter",
                 loop->counter);
    llvm::SaveAndRestore depth(nesting, nesting + 1);
    if (nesting > maxNesting)
      graph.fail("subgraphs are nested more than {0} deep", maxNesting);
    if (nested.inputs.size() != inputs.size())
      graph.fail("its subgraph names {0} inputs, but is given {1}", nested.inputs.size(),
                 inputs.size());
    Results results = {nullptr};
    if (!model.reportGraphError()) {
      if (loop)
        loops.push_back(*loop);
      results = addScope(nested, inputs);
      if (loop)
        loops.pop_back();
    }
    if (!llvm::is_contained(results, nullptr))
      return results;
    ++nestedFailures;
    return {};
  }

  void defineSize(StringRef name, const Expr &value) {
    if (name.empty() || findLoop(name) || !dims.try_emplace(name, model.nameIfLong(value)).second)
      graph.fail("the symbol \"{0}\" is empty, or names a dimension, a size or a counter already",
                 name);
  }

  Results addScope(const Subgraph &nested, ValueRange inputs) {
    llvm::SaveAndRestore outerSizes(dims);
    Location owner = graph.getLocation();
    size_t outerCount = defined.size();
    for (auto [name, input] : llvm::zip_equal(nested.inputs, inputs))
      define(name, input);
    addNodes(nested.nodes);
    graph.setLocation(owner);
    Results results;
    for (const std::string &name : nested.outputs)
      results.push_back(findInput(name));
    while (defined.size() > outerCount)
      values.erase(defined.pop_back_val());
    return results;
  }

  /// Version 1 has no "bound", and decides by a rule instead.
  bool isBoundInVersion1(const GraphNode &node, ArrayRef<Value> inputs) {
    constexpr StringRef halvingOrigins[] = {"Max", "Min", "Celu", "Mish", "Softplus"};
    return !llvm::is_contained(halvingOrigins, node.origin) &&
           llvm::any_of(inputs, [&](Value input) {
             return model.getKnownValues().isConstant(stripViews(input));
           });
  }

  /// Replaces each "@name" by that attribute of the operator whose body this is.
  llvm::Error fillInAttributes(GraphNode &node, const OpSpec &spec) const {
    for (auto &[key, value] : node.attributes) {
      auto *text = std::get_if<std::string>(&value);
      if (!bindings || !text || !text->starts_with('@'))
        continue;
      auto given = bindings->attributes.find(text->substr(1));
      if (given == bindings->attributes.end())
        return makeError("\"{0}\" names no attribute of the operator", *text);
      AttributeKind kind = llvm::cantFail(spec.findAttribute(key)).kind;
      std::optional<AttributeValue> converted = convertAttribute(given->second, kind);
      if (!converted)
        return makeError("\"{0}\" must be {1}, which \"{2}\" is not", key, describeKind(kind),
                         *text);
      value = std::move(*converted);
    }
    return llvm::Error::success();
  }

  /// The node's results, or none after a fault in it or before it.
  Results build(GraphNode node) {
    llvm::Expected<const OpSpec &> spec = findOp(node.op);
    llvm::Error error = spec ? fillInAttributes(node, *spec) : spec.takeError();
    if (!error)
      error = checkNode(node, *spec);
    if (error) {
      model.reportAtNode(llvm::toString(std::move(error)));
      return {};
    }
    Operands operands{{},
                      node.outputs.size(),
                      node.attributes,
                      loops,
                      std::bind_front(&Importer::buildNested, this),
                      std::bind_front(&Importer::defineSize, this)};
    for (const std::string &name : node.inputs)
      operands.inputs.push_back(findInput(name));
    for (auto &[key, value] : operands.attributes) {
      bool takesCounters = llvm::cantFail(spec->findAttribute(key)).takesCounters;
      if (auto *extents = std::get_if<Shape>(&value))
        *extents = resolve(*extents, takesCounters);
      else if (auto *extent = std::get_if<Expr>(&value))
        *extent = resolve(*extent, takesCounters).front();
    }
    if (model.reportGraphError() || llvm::is_contained(operands.inputs, nullptr))
      return {};
    if (source.version == 1 && (node.op == "min" || node.op == "max") && !operands.find("bound"))
      operands.attributes.emplace_back("bound", isBoundInVersion1(node, operands.inputs));
    size_t earlierFailures = nestedFailures;
    Results results = spec->build(graph, operands);
    if (nestedFailures > earlierFailures) {
      // Whatever else is wrong with the node only follows from the fault inside it.
      graph.takeError();
      return {};
    }
    if (results.size() != node.outputs.size())
      graph.fail("it names {0} outputs, but gives {1}", node.outputs.size(), results.size());
    return model.reportGraphError() ? Results() : results;
  }

  void addNodes(ArrayRef<GraphNode> nodes) {
    llvm::SaveAndRestore scope(siblings, nodes);
    model.getBudget().countNodes(nodes.size());
    for (auto [position, node] : llvm::enumerate(nodes))
      addNode(node, position);
  }

  void addNode(const GraphNode &node, size_t position) {
    model.locate(namePrefix + (!node.name.empty()      ? node.name
                               : !node.outputs.empty() ? node.outputs[0]
                                                       : "#" + std::to_string(position)),
                 node.origin.empty() ? node.op : node.origin);
    Results results = model.mayGoOn() ? build(node) : Results();
    results.resize(node.outputs.size());
    for (auto [name, result] : llvm::zip_equal(node.outputs, results))
      define(name, result);
  }

  const Graph &source;
  ModelBuilder &model;
  GraphBuilder &graph;
  /// For the body of an operator: what it is given, and the name of the node that it stands for.
  const Bindings *bindings = nullptr;
  std::string namePrefix;
  llvm::StringMap<Value> values;
  SmallVector<StringRef> defined; ///< the keys of `values`, innermost last
  llvm::StringMap<Expr> dims;
  SmallVector<Loop> loops;
  ArrayRef<GraphNode> siblings; ///< of the node that is being built
  size_t nestedFailures = 0;
  int64_t nesting = 0;
};

} // namespace

ImportResult importGraph(const Graph &graph, StringRef path, mlir::MLIRContext &context,
                         const ImportOptions &options) {
  ModelBuilder model(context, path, options);
  return Importer(graph, model).run();
}

std::optional<SmallVector<Value>> inlineBody(ModelBuilder &model, const Graph &body,
                                             const Bindings &bindings) {
  return Importer(body, model).runInline(bindings);
}

} // namespace tenon::graph
