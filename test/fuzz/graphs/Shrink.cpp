// Tries edits that drop runs, outputs and ops, and keeps each one that leaves the failure.
#include "test/fuzz/graphs/Shrink.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Sizes.h"
#include "test/fuzz/graphs/Runs.h"
#include "test/fuzz/graphs/TestGraph.h"

#include "tenon/tenon.h"

namespace tenon::fuzz {
namespace {

using Edit = std::function<void()>;

void eraseOutputs(FuncOp function, const llvm::BitVector &positions) {
  function.front().getTerminator()->eraseOperands(positions);
  std::ignore = function.eraseResults(positions);
}

bool fitsBoundary(Value value) { return rankOf(value) <= TENON_MAX_RANK; }

bool canBeInput(Value value) {
  return fitsBoundary(value) && llvm::all_of(shapeOf(value), isPlain);
}

void listOutputEdits(FuncOp function, std::vector<Edit> &edits) {
  SmallVector<Value> outputs(function.front().getTerminator()->getOperands());
  // First all but one go, and then just one.
  for (bool keepsOne : {true, false})
    for (size_t position : llvm::seq(outputs.size() > (keepsOne ? 1 : 2) ? outputs.size() : 0))
      edits.emplace_back([=] {
        eraseOutputs(function, llvm::BitVector(outputs.size(), keepsOne).flip(position));
      });
  for (unsigned position : llvm::seq(function.getNumResults()))
    if (function.getResultAttr(position, nextOfAttribute))
      edits.emplace_back([=]() mutable {
        function.removeResultAttr(position,
                                  mlir::StringAttr::get(function.getContext(), nextOfAttribute));
      });
  if (Operation *last = outputs.size() == 1 ? outputs[0].getDefiningOp() : nullptr)
    for (Value operand : last->getOperands())
      if (fitsBoundary(operand) && operand.getDefiningOp())
        edits.emplace_back([=] { setOutputs(function, operand); });
}

/// Those that remove the most come first.
std::vector<Edit> listEdits(ModuleOp module) {
  std::vector<Edit> edits;
  auto function = findFunction(module);
  if (SmallVector<DimValues> runs = getRuns(module); runs.size() > 1)
    for (const DimValues &dims : runs)
      edits.emplace_back([=] { setRuns(module, dims); });
  listOutputEdits(function, edits);

  SmallVector<Operation *> ops;
  function.getBody().walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : llvm::reverse(ops))
    for (Value result : op->getResults()) {
      if (result.use_empty())
        continue;
      if (canBeInput(result) &&
          llvm::none_of(result.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>))
        edits.emplace_back(
            [=]() mutable { result.replaceAllUsesWith(addInput(function, typeOf(result))); });
      for (Value operand : op->getOperands())
        if (operand.getType() == result.getType())
          edits.emplace_back([=]() mutable { result.replaceAllUsesWith(operand); });
    }
  for (Operation *op : ops)
    if (auto require = dyn_cast<RequireOp>(op);
        require && llvm::all_of(getRuns(module), [&](const DimValues &dims) {
          return !llvm::errorToBool(evaluateOp(require, {}, dims).takeError());
        }))
      edits.emplace_back([=] { op->erase(); });
  if (llvm::any_of(ops, llvm::IsaPred<SizeOp>))
    edits.emplace_back([=] { eraseUnusedSizes(function); });
  return edits;
}

/// The graph after its edit `number`, if it has that many.
std::optional<std::string> applyEdit(StringRef graph, size_t number) {
  GraphContext context;
  mlir::OwningOpRef<ModuleOp> module =
      llvm::cantFail(loadGraph(graph, context, /*hasStates=*/false));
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
      if (*smaller != graph && stillFails(*smaller)) {
        graph = std::move(*smaller);
        hasShrunk = true;
      } else {
        ++number;
      }
    }
  return graph;
}

} // namespace tenon::fuzz
