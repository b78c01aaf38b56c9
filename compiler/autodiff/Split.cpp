// What depends on a cotangent belongs to @backward. Of the rest, @forward computes what the outputs
// and the saved values need, and @backward recomputes each value just before it first uses it.
#include "compiler/autodiff/Split.h"

#include "compiler/autodiff/Differentiate.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/SavedValues.h"

namespace tenon::autodiff {
namespace {

class Splitter {
public:
  Splitter(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module)
      : joint(joint), block(joint.front()), seed(seed), module(module),
        builder(module.getContext()), inputs(block.getArguments().take_front(inputCount)),
        outputs(block.getTerminator()->getOperands().take_front(outputCount)),
        gradients(block.getTerminator()->getOperands().drop_front(outputCount)) {}

  void run() {
    saved = chooseSavedValues(block, outputs, findNeeded().getArrayRef());
    if (seed)
      saved.push_back(seed);
    buildForward();
    buildBackward();
  }

private:
  /// Lists the ops that depend on cotangents, and gives the other values that they use.
  llvm::SetVector<Value> findNeeded() {
    llvm::DenseSet<Value> late(llvm::from_range, block.getArguments().drop_front(inputs.size()));
    auto isLate = [&](Value value) { return late.contains(value); };
    llvm::SetVector<Value> needed;
    auto need = [&](ValueRange values) {
      needed.insert_range(llvm::make_filter_range(values, std::not_fn(isLate)));
    };
    llvm::DenseSet<Operation *> live = findProducers(block, gradients);
    for (Operation &op : block)
      if (SmallVector<Value> used = getDependencies(&op);
          live.contains(&op) && llvm::any_of(used, isLate)) {
        need(used);
        late.insert_range(op.getResults());
        backwardOps.push_back(&op);
      }
    need(gradients);
    return needed;
  }

  /// Opens a function whose arguments stand for `arguments`.
  FuncOp begin(Role role, ValueRange arguments, mlir::IRMapping &known) {
    builder.setInsertionPointToEnd(module.getBody());
    auto function = FuncOp::create(builder, joint.getLoc(), stringifyRole(role),
                                   builder.getFunctionType(arguments, {}));
    function->setAttr(roleAttribute, builder.getAttr<RoleAttr>(role));
    if (mlir::Attribute extents = joint->getAttr(extentsAttribute))
      function->setAttr(extentsAttribute, extents);
    builder.setInsertionPointToEnd(function.addEntryBlock());
    known.map(arguments, function.getArguments());
    for (RequireOp require : joint.getOps<RequireOp>())
      builder.clone(*require);
    return function;
  }

  void finish(FuncOp function, ValueRange results, mlir::IRMapping &known) {
    replay(builder, block, results, known);
    auto values = llvm::map_to_vector(results, [&](Value value) { return known.lookup(value); });
    mlir::func::ReturnOp::create(builder, joint.getLoc(), values);
    function.setType(builder.getFunctionType(function.getArgumentTypes(), results));
  }

  /// The attributes of the joint function's ports [first, first + count), then of the saved values.
  SmallVector<mlir::Attribute> getAttributes(mlir::ArrayAttr ports, size_t first, size_t count,
                                             size_t savedCount = 0) {
    SmallVector<mlir::Attribute> attributes(ports.getValue().slice(first, count));
    attributes.append(savedCount,
                      builder.getDictionaryAttr({{savedAttribute, builder.getUnitAttr()}}));
    return attributes;
  }

  /// An op that only serves a saved value runs as soon as it can, which frees its operands.
  SmallVector<Operation *> scheduleForward(ValueRange results) {
    llvm::DenseSet<Operation *> primal = findProducers(block, outputs),
                                all = findProducers(block, results);
    llvm::DenseMap<Operation *, size_t> times;
    SmallVector<Operation *> ops;
    for (Operation &op : block) {
      if (!all.contains(&op))
        continue;
      ops.push_back(&op);
      size_t time = primal.contains(&op) ? ops.size() : 0;
      for (Value input : getDependencies(&op))
        time = std::max(time, times.lookup(input.getDefiningOp()));
      times[&op] = time;
    }
    llvm::sort(ops, [&](Operation *a, Operation *b) {
      return times[a] != times[b] ? times[a] < times[b] : a->isBeforeInBlock(b);
    });
    return ops;
  }

  void buildForward() {
    mlir::IRMapping known;
    FuncOp forward = begin(Role::Forward, inputs, known);
    SmallVector<Value> results(outputs);
    llvm::append_range(results, saved);
    for (Operation *op : scheduleForward(results))
      builder.clone(*op, known);
    finish(forward, results, known);
    forward.setAllArgAttrs(getAttributes(joint.getAllArgAttrs(), 0, inputs.size()));
    forward.setAllResultAttrs(
        getAttributes(joint.getAllResultAttrs(), 0, outputs.size(), saved.size()));
  }

  void buildBackward() {
    mlir::IRMapping known;
    SmallVector<Value> arguments(block.getArguments());
    auto attributes = getAttributes(joint.getAllArgAttrs(), 0, arguments.size(), saved.size());
    if (seed) {
      attributes.erase(attributes.begin() + cast<mlir::BlockArgument>(seed).getArgNumber());
      llvm::erase(arguments, seed);
    }
    llvm::append_range(arguments, saved);
    FuncOp backward = begin(Role::Backward, arguments, known);
    for (Operation *op : backwardOps)
      replay(builder, block, op->getResults(), known);
    finish(backward, gradients, known);
    backward.setAllArgAttrs(attributes);
    backward.setAllResultAttrs(
        getAttributes(joint.getAllResultAttrs(), outputs.size(), gradients.size()));
  }

  FuncOp joint;
  mlir::Block &block;
  Value seed;
  ModuleOp module;
  mlir::OpBuilder builder;
  ValueRange inputs, outputs, gradients;
  SmallVector<Operation *> backwardOps;
  SmallVector<Value> saved;
};

} // namespace

void split(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module) {
  Splitter(joint, inputCount, outputCount, seed, module).run();
}

} // namespace tenon::autodiff
