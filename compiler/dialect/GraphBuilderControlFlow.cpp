// GraphBuilder's ops with regions.
#include "compiler/dialect/GraphBuilder.h"

#include "llvm/ADT/StringSet.h"

namespace tenon {

/// A name for the counter of a loop in `block`. Loops at one depth share theirs, so that their
/// kernels can be shared too.
static std::string pickCounterName(mlir::Block *block) {
  llvm::StringSet<> taken;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp()) {
    if (auto loop = dyn_cast<LoopOp>(op))
      taken.insert(loop.getCounter().str());
    if (auto function = dyn_cast<FuncOp>(op))
      for (Value argument : function.getArguments())
        for (const Expr &extent : shapeOf(argument))
          extent.walk([&](const Atom &atom) { taken.insert(atom.name); });
  }
  for (unsigned number = 0;; ++number)
    if (std::string name = "step" + std::to_string(number); !taken.contains(name))
      return name;
}

Value GraphBuilder::conform(Value value, TensorType type, const Twine &what) {
  if (elementTypeOf(value) != type.getElementType() || rankOf(value) != type.getRank())
    return fail("{0} is {1} but must be {2}", what.str(), typeOf(value).str(), type.str());
  for (auto [axis, have, want] : llvm::enumerate(shapeOf(value), type.getShape()))
    unify(have, want, what + " has extent {0} on axis " + Twine(axis) + " but must have {1}");
  return refine(value, type.getShape());
}

SmallVector<Value> GraphBuilder::ifElse(Value condition,
                                        llvm::function_ref<SmallVector<Value>()> then,
                                        llvm::function_ref<SmallVector<Value>()> otherwise) {
  Location start = location;
  condition = reshape(convert(condition, ElementType::Bool), {});
  // The result types are known only once a branch is built, so the regions move to a second op.
  auto draft = IfOp::create(builder, start, mlir::TypeRange(), condition);
  builder.createBlock(&draft.getThenRegion());
  SmallVector<Value> first = then();
  YieldOp::create(builder, start, first);
  builder.createBlock(&draft.getElseRegion());
  SmallVector<Value> second = otherwise();
  location = start;
  if (first.size() != second.size())
    fail("the branches give {0} and {1} values", first.size(), second.size());
  for (auto [position, pair] : llvm::enumerate(llvm::zip(first, second)))
    std::get<1>(pair) = conform(std::get<1>(pair), typeOf(std::get<0>(pair)),
                                "value " + Twine(position) + " of the else branch");
  YieldOp::create(builder, start, second);

  builder.setInsertionPointAfter(draft);
  auto op = IfOp::create(builder, start, ValueRange(first).getTypes(), condition);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op.getResults();
}

SmallVector<Value> GraphBuilder::loop(
    const Expr &count, ValueRange initial,
    llvm::function_ref<SmallVector<Value>(const Expr &iteration, ValueRange carried)> body) {
  Location start = location;
  require(count, "the loop would run {0} times", count);
  std::string counter = pickCounterName(builder.getInsertionBlock());
  auto draft = LoopOp::create(builder, start, mlir::TypeRange(), counter, count, initial);
  auto types = llvm::to_vector(initial.getTypes());
  mlir::Block *block = builder.createBlock(&draft.getRegion(), {}, types,
                                           SmallVector<Location>(types.size(), start));
  SmallVector<Value> yielded = body(draft.getIteration(), block->getArguments());
  location = start;
  if (yielded.size() < initial.size())
    fail("the body gives {0} values but must carry {1}", yielded.size(), initial.size());
  block->walk([&](Operation *op) {
    for (Value result : op->getResults())
      for (const Expr &extent : shapeOf(result))
        extent.walk([&](const Atom &atom) {
          if (atom.name == counter && !hasFailed())
            fail("a shape in the body depends on the iteration: {0}", typeOf(result).str());
        });
  });
  for (auto [position, value] : llvm::enumerate(yielded)) {
    if (position < initial.size()) {
      value = conform(value, typeOf(initial[position]), "carried value " + Twine(position));
      continue;
    }
    Shape shape{count};
    llvm::append_range(shape, shapeOf(value));
    types.push_back(typeOf(value).withShape(shape));
    if (llvm::Error cause = checkType(typeOf(value).withShape(shape)))
      fail(std::move(cause));
  }
  YieldOp::create(builder, start, yielded);

  builder.setInsertionPointAfter(draft);
  auto op = LoopOp::create(builder, start, types, counter, count, initial);
  op.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return op.getResults();
}

} // namespace tenon
