// Compares a model node by node.
#include "compiler/tools/Departure.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/harness/Compare.h"

#include "llvm/Support/FormatVariadic.h"

namespace tenon {

/// Makes the function return the values that pass from one node to another, and its old results,
/// in the order in which they are computed. Gives the node of each.
static std::vector<std::string> exposeNodes(FuncOp function) {
  SmallVector<Value> values;
  std::vector<std::string> nodes;
  for (Operation &op : function.front()) {
    std::string node = describeNode(op.getLoc());
    for (Value value : op.getResults())
      if (!node.empty() && !isa<ConstantOp>(op) && rankOf(value) <= TENON_MAX_RANK &&
          llvm::any_of(value.getUsers(), [&](Operation *user) {
            return user->getLoc() != op.getLoc() || isa<mlir::func::ReturnOp>(user);
          })) {
        values.push_back(value);
        nodes.push_back(node);
      }
  }
  // The next values of states stay, behind the others.
  Operation *results = function.front().getTerminator();
  SmallVector<mlir::DictionaryAttr> attributes(values.size());
  for (auto [position, next] : llvm::enumerate(results->getOperands()))
    if (getStateOf(function, position)) {
      values.push_back(next);
      nodes.push_back(describeNode(next.getLoc()));
      attributes.push_back(function.getResultAttrDict(position));
    }
  results->setOperands(values);
  function.removeResAttrsAttr();
  function.setType(mlir::FunctionType::get(function.getContext(), function.getArgumentTypes(),
                                           ValueRange(values).getTypes()));
  function.setAllResultAttrs(attributes);
  return nodes;
}

llvm::Expected<std::optional<std::string>> findDeparture(const Options &options, InputReader read,
                                                         ArrayRef<HostTensor> inputs) {
  llvm::Expected<Session> session = Session::open(options, read);
  if (!session)
    return session.takeError();
  if (getStage(session->getModule()) != Stage::Import)
    return std::nullopt;
  std::vector<std::string> nodes = exposeNodes(findFunction(session->getModule()));
  Tensors expected, actual;
  if (llvm::Error error = session->evaluate(inputs).moveInto(expected))
    return error;
  if (llvm::Error error = session->run(inputs).moveInto(actual))
    return error;
  for (auto [node, have, want] : llvm::zip_equal(nodes, actual, expected))
    if (Comparison comparison = compareTensors(have, want, options.pipeline.target.usesBf16);
        !comparison.matches)
      return llvm::formatv("{0}, {1}: {2}", node, describeType(have), comparison.summary).str();
  return std::nullopt;
}

} // namespace tenon
