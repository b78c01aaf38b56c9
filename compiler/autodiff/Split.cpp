// What depends on a cotangent belongs to @backward. Of the rest, @forward computes what the outputs
// and the saved values need, and @backward recomputes each value just before it first uses it.
//
// @forward also saves the value of each size, and @backward starts by defining them all again. Its
// arguments cannot have them in their shapes, so those are unpacked next.
#include "compiler/autodiff/Split.h"

#include "compiler/autodiff/Differentiate.h"
#include "compiler/autodiff/Recomputation.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/SavedValues.h"
#include "compiler/dialect/GraphBuilder.h"
#include "compiler/dialect/NamedExtents.h"

#include <map>

namespace tenon::autodiff {

void renameRepeatedSizes(FuncOp function) {
  llvm::StringSet<> taken;
  for (SizeOp size : function.getOps<SizeOp>())
    taken.insert(size.getSymbol());
  function.front().walk([&](Operation *op) {
    bool isRepeat = false;
    for (mlir::Region &region : op->getRegions())
      for (SizeOp size : region.getOps<SizeOp>()) {
        isRepeat |= taken.contains(size.getSymbol());
        if (!size.isBounded())
          taken.insert(size.getSymbol());
      }
    if (!isRepeat)
      return;
    mlir::OpBuilder builder(op);
    op->replaceAllUsesWith(cloneWithNewSizes(builder, op));
    op->erase();
  });
}

namespace {

/// Gives a dimension of its own to each extent of a cotangent that has a size.
class CotangentDims {
public:
  CotangentDims(FuncOp joint, const Sizes &sizes) : sizes(sizes) {
    for (Value argument : joint.getArguments())
      for (const Expr &extent : shapeOf(argument))
        extent.walk([&](const Atom &atom) { taken.insert(atom.name); });
    for (NamedExtentAttr extent : getNamedExtents(joint))
      taken.insert(extent.getName());
    joint.walk([&](SizeOp size) { taken.insert(size.getSymbol()); });
  }

  Shape replaceIn(ShapeRef given, StringRef cotangent) {
    Shape shape(given);
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (!sizes.occurIn(extent))
        continue;
      auto [entry, isNew] = names.try_emplace(extent, (cotangent + "_axis" + Twine(axis)).str());
      while (isNew && !taken.insert(entry->second).second)
        entry->second += '_';
      extent = Expr::symbol(entry->second);
    }
    return shape;
  }

private:
  const Sizes &sizes;
  llvm::StringSet<> taken;
  std::map<Expr, std::string, ExprOrder> names;
};

class Splitter {
public:
  Splitter(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module)
      : joint(joint), block(joint.front()), seed(seed), module(module),
        builder(module.getContext()), sizes(joint),
        inputs(block.getArguments().take_front(inputCount)),
        outputs(block.getTerminator()->getOperands().take_front(outputCount)),
        gradients(block.getTerminator()->getOperands().drop_front(outputCount)) {}

  void run(std::optional<int64_t> allowance) {
    SmallVector<Value> cut = chooseSavedValues(block, outputs, findNeeded().getArrayRef());
    if (allowance)
      cut = fitSavedValues(block, outputs, gradients, backwardOps, cut, *allowance);
    llvm::SetVector<Value> chosen(llvm::from_range, cut);
    // Computed again, a size might round the other way.
    for (SizeOp size : joint.getOps<SizeOp>())
      if (Operation *op = size.getValue().getDefiningOp(); op && !isa<DimsOp, ConstantOp>(op))
        chosen.insert(size.getValue());
    if (seed)
      chosen.insert(seed);
    saved = chosen.takeVector();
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
    cloneRequirements(/*haveSizes=*/false);
    return function;
  }

  /// Those that have sizes must follow them.
  void cloneRequirements(bool haveSizes) {
    for (RequireOp require : joint.getOps<RequireOp>())
      if (sizes.occurIn(require) == haveSizes)
        builder.clone(*require);
  }

  void finish(FuncOp function, ValueRange results, mlir::IRMapping &known) {
    replay(builder, block, results, known);
    auto values = llvm::map_to_vector(results, [&](Value value) { return known.lookup(value); });
    mlir::func::ReturnOp::create(builder, joint.getLoc(), values);
    function.setType(builder.getFunctionType(function.front().getArgumentTypes(), results));
    renameRepeatedSizes(function);
  }

  /// The attributes of the joint function's ports [first, first + count), then of the saved values.
  SmallVector<mlir::Attribute> getAttributes(mlir::ArrayAttr ports, size_t first, size_t count,
                                             size_t savedCount = 0) {
    SmallVector<mlir::Attribute> attributes(ports.getValue().slice(first, count));
    attributes.append(savedCount,
                      builder.getDictionaryAttr({{savedAttribute, builder.getUnitAttr()}}));
    return attributes;
  }

  /// An op that only serves a saved value runs as soon as it can, which frees its operands. One
  /// that has a size keeps its turn.
  SmallVector<Operation *> scheduleForward(ValueRange results) {
    llvm::DenseSet<Operation *> primal = findProducers(block, outputs),
                                all = findProducers(block, results);
    for (SizeOp size : joint.getOps<SizeOp>()) {
      all.insert(size);
      primal.insert(size);
    }
    llvm::DenseMap<Operation *, size_t> times;
    SmallVector<Operation *> ops;
    for (Operation &op : block) {
      if (!all.contains(&op))
        continue;
      ops.push_back(&op);
      size_t time = primal.contains(&op) || mentions(&op, sizes) ? ops.size() : 0;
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
    SmallVector<Value> wanted(results);
    for (SizeOp size : joint.getOps<SizeOp>())
      wanted.push_back(size.getValue());
    for (Operation *op : scheduleForward(wanted))
      builder.clone(*op, known);
    cloneRequirements(/*haveSizes=*/true);
    finish(forward, results, known);
    forward.setAllArgAttrs(getAttributes(joint.getAllArgAttrs(), 0, inputs.size()));
    forward.setAllResultAttrs(
        getAttributes(joint.getAllResultAttrs(), 0, outputs.size(), saved.size()));
  }

  /// Gives the arguments of `backward` types without sizes, and maps `originals` to views of them.
  /// A saved value is a vector of its largest size, and a cotangent has dimensions of its own.
  void unpackArguments(FuncOp backward, ValueRange originals, mlir::IRMapping &known) {
    GraphBuilder graph(builder, joint.getLoc());
    CotangentDims dims(joint, sizes);
    for (auto [original, argument] : llvm::zip_equal(originals, backward.getArguments())) {
      TensorType type = typeOf(original);
      ShapeRef shape = type.getShape();
      if (!sizes.occurIn(shape))
        continue;
      if (original.getDefiningOp()) {
        argument.setType(type.withShape(product(sizes.getLargestShape(shape))));
        known.map(original, graph.reshape(graph.refine(argument, product(shape)), shape));
        continue;
      }
      std::string name = getArgumentName(joint, argument.getArgNumber());
      argument.setType(type.withShape(dims.replaceIn(shape, name)));
      graph.setLocation(getNodeLocation(joint.getContext(), name, "cotangent"));
      for (auto [axis, given, real] : llvm::enumerate(shapeOf(argument), shape))
        graph.unify(given, real,
                    "axis " + Twine(axis) + " is {0}, but in the forward pass it was {1}");
      known.map(original, graph.refine(argument, shape));
      graph.setLocation(joint.getLoc());
    }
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
    for (SizeOp size : joint.getOps<SizeOp>()) {
      replay(builder, block, size.getValue(), known);
      builder.clone(*size, known);
    }
    cloneRequirements(/*haveSizes=*/true);
    unpackArguments(backward, arguments, known);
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
  Sizes sizes;
  ValueRange inputs, outputs, gradients;
  SmallVector<Operation *> backwardOps;
  SmallVector<Value> saved;
};

} // namespace

void split(FuncOp joint, size_t inputCount, size_t outputCount, Value seed, ModuleOp module,
           std::optional<int64_t> allowance) {
  Splitter(joint, inputCount, outputCount, seed, module).run(allowance);
}

} // namespace tenon::autodiff
