// Tries edits that drop runs, outputs and ops, and keeps each one that leaves the failure.
#include "test/fuzz/graphs/Shrink.h"

#include "test/fuzz/graphs/Generator.h"

#include "mlir/Parser/Parser.h"

namespace tenon::fuzz {
namespace {

using Edit = std::function<void()>;

void setOutputs(FuncOp function, ArrayRef<Value> outputs) {
  function.front().getTerminator()->setOperands(outputs);
}

bool fitsBoundary(Value value) { return rankOf(value) <= TENON_MAX_RANK; }

bool canBeInput(Value value) {
  return fitsBoundary(value) && llvm::all_of(shapeOf(value), isPlain);
}

/// Those that remove the most come first.
std::vector<Edit> listEdits(ModuleOp module) {
  std::vector<Edit> edits;
  auto function = module.lookupSymbol<FuncOp>("main");
  SmallVector<Value> outputs(function.front().getTerminator()->getOperands());
  if (outputs.size() > 1)
    for (Value output : outputs)
      edits.emplace_back([=] { setOutputs(function, output); });
  if (outputs.size() > 2)
    for (size_t position : llvm::seq(outputs.size()))
      edits.emplace_back([=]() mutable {
        outputs.erase(outputs.begin() + position);
        setOutputs(function, outputs);
      });
  if (Operation *last = outputs.size() == 1 ? outputs[0].getDefiningOp() : nullptr)
    for (Value operand : last->getOperands())
      if (fitsBoundary(operand) && operand.getDefiningOp())
        edits.emplace_back([=] { setOutputs(function, operand); });

  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : llvm::reverse(ops))
    for (Value result : op->getResults()) {
      if (result.use_empty() || llvm::is_contained(outputs, result))
        continue;
      if (canBeInput(result))
        edits.emplace_back(
            [=]() mutable { result.replaceAllUsesWith(addInput(function, typeOf(result))); });
      for (Value operand : op->getOperands())
        if (operand.getType() == result.getType())
          edits.emplace_back([=]() mutable { result.replaceAllUsesWith(operand); });
    }
  if (SmallVector<DimValues> runs = getRuns(module); runs.size() > 1)
    for (const DimValues &dims : runs)
      edits.emplace_back([=] { setRuns(module, dims); });
  for (Operation *op : ops)
    if (auto require = dyn_cast<RequireOp>(op);
        require && llvm::all_of(getRuns(module), [&](const DimValues &dims) {
          return !llvm::errorToBool(evaluateOp(require, {}, dims).takeError());
        }))
      edits.emplace_back([=] { op->erase(); });
  return edits;
}

/// The graph after its edit `number`, if it has that many.
std::optional<std::string> applyEdit(StringRef graph, size_t number) {
  GraphContext context;
  mlir::OwningOpRef<ModuleOp> module = mlir::parseSourceString<ModuleOp>(graph, &context);
  std::vector<Edit> edits = listEdits(*module);
  if (number >= edits.size())
    return std::nullopt;
  edits[number]();
  return tidyAndPrint(*module);
}

} // namespace

std::string shrinkGraph(std::string graph, int attempts,
                        llvm::function_ref<bool(StringRef)> stillFails) {
  for (bool hasShrunk = true; std::exchange(hasShrunk, false);)
    for (size_t number = 0; attempts > 0; --attempts) {
      std::optional<std::string> smaller = applyEdit(graph, number);
      if (!smaller)
        break;
      if (stillFails(*smaller)) {
        graph = std::move(*smaller);
        hasShrunk = true;
      } else {
        ++number;
      }
    }
  return graph;
}

} // namespace tenon::fuzz
