// Turns an imported function into a stored graph: a node for each op, and a name for each value.
#include "compiler/dialect/Constants.h"
#include "compiler/import/graph/OpTable.h"

#include <set>

namespace tenon::graph {
namespace {

StringRef getNodeKind(Location location) {
  auto node = location->findInstanceOf<mlir::NameLoc>();
  auto kind = node ? dyn_cast<mlir::NameLoc>(node.getChildLoc()) : nullptr;
  return kind ? kind.getName().getValue() : "";
}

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
    for (Operation &op : body.without_terminator())
      if (llvm::Error error = add(&op))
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
      auto name =
          function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), nameAttribute);
      names[argument] = claim(name.getValue());
      graph.inputs.push_back({name.str(), elementTypeOf(argument), Shape(shapeOf(argument))});
    }
    for (auto [position, value] : llvm::enumerate(body.getTerminator()->getOperands())) {
      auto name = function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute);
      graph.outputs.push_back(name.str());
      taken.try_emplace(name.getValue(), 0);
      auto constant = value.getDefiningOp<ConstantOp>();
      if (!constant || constant.getWeight().value_or(name) == name.getValue())
        names.try_emplace(value, name.str());
    }
    for (ConstantOp constant : body.getOps<ConstantOp>())
      if (constant.getWeight() && !names.contains(constant))
        names[constant] = claim(*constant.getWeight());
  }

  /// A node's one result is named after it; `add` numbers its other values.
  void nameNodeResults() {
    llvm::MapVector<Location, SmallVector<Value, 1>> results;
    for (Operation &op : body)
      if (leavesItsNode(&op))
        results[op.getLoc()].push_back(op.getResult(0));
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

  llvm::Error add(Operation *op) {
    Node node{.name = getNodeName(op->getLoc()).str(), .origin = getNodeKind(op->getLoc()).str()};
    for (Value operand : op->getOperands())
      node.inputs.push_back(names[operand]);
    for (Value result : op->getResults()) {
      if (!names.contains(result)) {
        taken.try_emplace(node.name, 0);
        names[result] = claim(node.name);
      }
      node.outputs.push_back(names[result]);
    }

    if (auto constant = dyn_cast<ConstantOp>(op)) {
      graph.constants.push_back(
          {node.outputs[0], getTensor(constant), constant.getWeight().has_value()});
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
      if (!node.outputs.empty() && node.name == node.outputs[0])
        node.name.clear();
      if (node.origin == node.op)
        node.origin.clear();
      graph.nodes.push_back(std::move(node));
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

llvm::Expected<Graph> exportGraph(FuncOp function) { return Exporter(function).run(); }

} // namespace tenon::graph
