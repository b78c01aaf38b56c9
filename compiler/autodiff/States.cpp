// Opens the states of a model, and finds those that need a gradient.
#include "compiler/autodiff/States.h"

#include "compiler/autodiff/Sweep.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/Sizes.h"

#include "llvm/ADT/BitVector.h"

namespace tenon::autodiff {

mlir::Block::BlockArgListType getStates(FuncOp function) {
  return function.getArguments().take_back(
      llvm::count_if(llvm::seq(function.getNumResults()),
                     [&](unsigned position) { return getStateOf(function, position); }));
}

std::optional<HostTensor> getFirstValue(FuncOp function, unsigned position) {
  auto initial = function.getArgAttrOfType<mlir::ElementsAttr>(position, initialAttribute);
  if (!initial)
    return std::nullopt;
  auto port = function.getArgAttrOfType<PortAttr>(position, portAttribute);
  return getTensor(initial, port ? port.getType() : getSlotType(function, position));
}

void openStates(FuncOp function) {
  for (mlir::BlockArgument state : getStates(function))
    function.removeArgAttr(state.getArgNumber(), initialAttribute);
  for (unsigned position : llvm::seq(function.getNumResults()))
    function.removeResultAttr(position,
                              mlir::StringAttr::get(function.getContext(), stateAttribute));
  function->removeAttr(limitsAttribute);
  // Backward may need the old value of a state, so nothing is written in its place.
  function.walk([](AppendOp append) {
    mlir::OpBuilder builder(append);
    GraphBuilder graph(builder, append.getLoc());
    auto axis = int64_t(append.getAxis());
    Value start = append.getState();
    Expr kept = shapeOf(append)[axis] - shapeOf(append.getItems())[axis];
    if (kept != shapeOf(start)[axis])
      start = graph.sliceAxis(start, axis, 0, kept);
    append.replaceAllUsesWith(
        graph.refine(graph.concat({start, append.getItems()}, axis), shapeOf(append)));
    append.erase();
  });
}

void moveLossBeforeStates(FuncOp function, size_t count) {
  auto moveLast = [&](auto list) {
    std::rotate(list.end() - int64_t(count) - 1, list.end() - 1, list.end());
    return list;
  };
  SmallVector<mlir::DictionaryAttr> arguments, results;
  function.getAllArgAttrs(arguments);
  function.getAllResultAttrs(results);
  mlir::Block &body = function.front();
  mlir::BlockArgument target = body.getArguments().back();
  target.replaceAllUsesWith(
      body.insertArgument(target.getArgNumber() - count, target.getType(), target.getLoc()));
  body.eraseArgument(target.getArgNumber());
  Operation *terminator = body.getTerminator();
  terminator->setOperands(moveLast(llvm::to_vector(terminator->getOperands())));
  function.setType(mlir::FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                           terminator->getOperandTypes()));
  function.setAllArgAttrs(moveLast(arguments));
  function.setAllResultAttrs(moveLast(results));
}

void carryStates(FuncOp function, unsigned first, Gradient &gradient) {
  unsigned count = gradient.states.size();
  if (count == 0)
    return;
  ValueRange results = function.front().getTerminator()->getOperands();
  ValueRange next = results.take_back(count);
  // The next states that vary with `values`. One more bit stands for the sources.
  auto follow = [&](ValueRange values) {
    llvm::SetVector<Value> varied = findVaried(values);
    llvm::BitVector reached(count + 1);
    for (unsigned state : llvm::seq(count))
      reached[state] = varied.contains(next[state]);
    reached[count] = llvm::any_of(gradient.sources,
                                  [&](int32_t source) { return varied.contains(results[source]); });
    return reached;
  };

  llvm::BitVector varies = follow(llvm::map_to_vector(
      gradient.targets, [&](int32_t target) -> Value { return function.getArgument(target); }));
  llvm::BitVector named(count + 1), matters(count + 1);
  SmallVector<llvm::BitVector> successors;
  for (unsigned state : llvm::seq(count)) {
    Value argument = function.getArgument(first + state);
    named[state] = llvm::is_contained(gradient.targets, int32_t(first + state));
    successors.push_back(isDifferentiable(elementTypeOf(argument)) ? follow(argument)
                                                                   : llvm::BitVector(count + 1));
  }
  varies |= named;
  matters |= named;
  matters.set(count);
  for (size_t before = 0;
       std::exchange(before, varies.count() + matters.count()) != varies.count() + matters.count();)
    for (unsigned state : llvm::seq(count)) {
      if (varies[state])
        varies |= successors[state];
      if (successors[state].anyCommon(matters))
        matters.set(state);
    }

  for (unsigned state : llvm::seq(count)) {
    if (!varies[state] || !matters[state])
      continue;
    if (!named[state])
      gradient.targets.push_back(int32_t(first + state));
    gradient.sources.push_back(int32_t(results.size() - count + state));
  }
}

} // namespace tenon::autodiff
