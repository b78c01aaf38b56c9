// Turns an imported function into a stored graph: a node for each op, and a name for each value.
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/NamedExtents.h"
#include "compiler/import/graph/OpTable.h"

#include "llvm/Support/SaveAndRestore.h"

#include <set>

namespace tenon::graph {
namespace {

/// Whether `op` gives a result of the model's node that it is part of, not just a step towards one.
bool leavesItsNode(Operation *op) {
  return llvm::any_of(op->getUsers(),
                      [&](Operation *user) { return user->getLoc() != op->getLoc(); });
}

class Exporter {
public:
  explicit Exporter(FuncOp function) : function(function), body(function.front()) {}

  llvm::Expected<Graph> run() {
    nameInterface();
    nameNodeResults();
    for (NamedExtentAttr extent : getNamedExtents(function))
      graph.nodes.push_back({.op = "extent",
                             .attributes = {{"symbol", extent.getName().str()},
                                            {"value", extent.getFormula().getValue()[0]}}});
    if (llvm::Error error = addAll(body, graph.nodes))
      return error;
    // One value may be several outputs, or an input or a weight as well.
    llvm::StringSet<> aliases;
    for (auto [name, value] : llvm::zip_equal(graph.outputs, body.getTerminator()->getOperands()))
      if (names[value] != name && aliases.insert(name).second)
        graph.nodes.push_back({"identity", {names[value]}, {name}});
    return std::move(graph);
  }

private:
  /// `name` if it is free, and else that with a number.
  std::string claim(StringRef name) {
    std::string unique = name.str();
    while (!taken.try_emplace(unique, 0).second)
      unique = (name + "." + Twine(++taken[name])).str();
    return unique;
  }

  void nameInterface() {
    for (mlir::BlockArgument argument : body.getArguments()) {
      std::string name = getArgumentName(function, argument.getArgNumber());
      names[argument] = claim(name);
      graph.inputs.push_back({name, elementTypeOf(argument), Shape(shapeOf(argument))});
    }
    for (auto [position, value] : llvm::enumerate(body.getTerminator()->getOperands())) {
      const std::string &name = graph.outputs.emplace_back(getResultName(function, position));
      taken.try_emplace(name, 0);
      if (auto labels = function.getResultAttrOfType<mlir::ArrayAttr>(position, labelsAttribute))
        for (StringRef label : labels.getAsValueRange<mlir::StringAttr>())
          graph.labels[name].push_back(label.str());
      auto constant = value.getDefiningOp<ConstantOp>();
      if (!constant || constant.getWeight().value_or(name) == name)
        names.try_emplace(value, name);
    }
    // A weight keeps its name where a statistic is a copy of it.
    for (bool isStatistic : {false, true})
      body.walk([&](ConstantOp constant) {
        if (constant.getWeight() && constant.getStatistic() == isStatistic &&
            !names.contains(constant))
          names[constant] = claim(*constant.getWeight());
      });
  }

  /// A node's one result is named after it; `add` numbers its other values.
  void nameNodeResults() {
    llvm::MapVector<Location, SmallVector<Value, 1>> results;
    body.walk([&](Operation *op) {
      if (leavesItsNode(op))
        llvm::append_range(results[op->getLoc()], op->getResults());
    });
    for (auto &[location, values] : results) {
      StringRef name = getNodeName(location);
      if (values.size() == 1 && !name.empty() && !names.contains(values[0]))
        names[values[0]] = claim(name);
    }
  }

  /// Reading a graph states its ops' own requirements anew, so they would pile up.
  bool isRepeated(RequireOp requirement) {
    bool isNew = false;
    for (const Expr &condition : requirement.getConditions())
      isNew |= conditions.insert(condition).second;
    return !isNew;
  }

  const std::string &nameAfter(StringRef node, Value value) {
    if (!names.contains(value)) {
      taken.try_emplace(node, 0);
      names[value] = claim(node);
    }
    return names[value];
  }

  llvm::Error addAll(mlir::Block &block, std::vector<GraphNode> &nodes) {
    for (Operation &op : block.without_terminator())
      if (llvm::Error error = add(&op, nodes))
        return error;
    return llvm::Error::success();
  }

  llvm::Error addRegions(Operation *op, const OpSpec &spec, GraphNode &node) {
    mlir::Region *region = op->getRegions().begin();
    for (const AttributeSpec &attribute : spec.attributes) {
      if (attribute.kind != AttributeKind::Subgraph)
        continue;
      // What a region requires says nothing of the nodes after it, since it may not run.
      llvm::SaveAndRestore outerConditions(conditions);
      mlir::Block &block = (region++)->front();
      Subgraph nested;
      for (Value argument : block.getArguments())
        nested.inputs.push_back(nameAfter(node.name, argument));
      if (llvm::Error error = addAll(block, nested.nodes))
        return error;
      for (Value yielded : block.getTerminator()->getOperands())
        nested.outputs.push_back(names[yielded]);
      node.attributes.emplace_back(attribute.name,
                                   std::make_shared<const Subgraph>(std::move(nested)));
    }
    return llvm::Error::success();
  }

  /// Constants go to the top of the graph, from any depth.
  llvm::Error add(Operation *op, std::vector<GraphNode> &nodes) {
    GraphNode node{.name = getNodeName(op->getLoc()).str(),
                   .origin = getNodeKind(op->getLoc()).str()};
    for (Value operand : op->getOperands())
      node.inputs.push_back(names[operand]);
    for (Value result : op->getResults())
      node.outputs.push_back(nameAfter(node.name, result));

    if (auto constant = dyn_cast<ConstantOp>(op)) {
      graph.constants.push_back({node.outputs[0], getTensor(constant),
                                 constant.getWeight().has_value(), constant.getStatistic()});
      return llvm::Error::success();
    }
    if (auto requirement = dyn_cast<RequireOp>(op); requirement && isRepeated(requirement))
      return llvm::Error::success();
    for (const OpSpec &spec : getAllOps()) {
      std::optional<Attributes> attributes = spec.describe ? spec.describe(op) : std::nullopt;
      if (!attributes)
        continue;
      node.op = spec.name;
      node.attributes = std::move(*attributes);
      if (llvm::Error error = addRegions(op, spec, node))
        return error;
      if (!node.outputs.empty() && node.name == node.outputs[0])
        node.name.clear();
      if (node.origin == node.op)
        node.origin.clear();
      nodes.push_back(std::move(node));
      return llvm::Error::success();
    }
    return makeError("{0}: the graph format has no op for {1}", describeNode(op->getLoc()),
                     op->getName().getStringRef());
  }

  FuncOp function;
  mlir::Block &body;
  Graph graph;
  llvm::DenseMap<Value, std::string> names;
  /// Each name in use, and the last number that was appended to it.
  llvm::StringMap<unsigned> taken;
  std::set<Expr, ExprOrder> conditions;
};

} // namespace

llvm::Expected<Graph> exportGraph(FuncOp function) {
  for (unsigned position : llvm::seq(function.getNumArguments()))
    if (function.getArgAttr(position, initialAttribute))
      return makeError("a graph file cannot hold \"{0}\", a buffer that the model writes; compile "
                       "the model itself, or export it in evaluation mode",
                       getArgumentName(function, position));
  return Exporter(function).run();
}

} // namespace tenon::graph
