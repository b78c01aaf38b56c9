// The gradients of if and loop. A branch is run again where its adjoints are derived. A loop stacks
// what its body's adjoints need, and a second loop reads that from the last iteration to the first.
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/SavedValues.h"
#include "compiler/autodiff/rules/Rules.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace tenon::autodiff {
namespace {

using mlir::Block;
using mlir::OpBuilder;

ValueRange getYielded(Block &block) { return block.getTerminator()->getOperands(); }

/// The uses in `op`, at any depth, of the values that `block` defines.
SmallVector<mlir::OpOperand *> findUses(Operation *op, Block &block) {
  SmallVector<mlir::OpOperand *> uses;
  op->walk([&](Operation *user) {
    for (mlir::OpOperand &use : user->getOpOperands())
      if (use.get().getParentBlock() == &block)
        uses.push_back(&use);
  });
  return uses;
}

/// The rules have used values of `primal` in `derived`, where they are out of scope. This computes
/// them again there, but for those that `known` has.
void replayInto(Block &derived, Block &primal, mlir::IRMapping &known, OpBuilder &builder) {
  OpBuilder::InsertionGuard guard(builder);
  auto ops = llvm::to_vector(llvm::make_pointer_range(derived));
  builder.setInsertionPointToStart(&derived);
  for (RequireOp require : primal.getOps<RequireOp>())
    builder.clone(*require);
  for (Operation *op : ops) {
    builder.setInsertionPoint(op);
    for (mlir::OpOperand *use : findUses(op, primal)) {
      replay(builder, primal, use->get(), known);
      use->set(known.lookup(use->get()));
    }
  }
}

//===--- If ---===//

void differentiateIf(Operation *op, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  OpBuilder &builder = graph.getOpBuilder();
  auto adjoints = llvm::map_to_vector(op->getResults(), [&](Value x) { return sweep.take(x); });
  auto draft = IfOp::create(builder, op->getLoc(), mlir::TypeRange(), op->getOperand(0));

  SmallVector<Sweep, 2> branches;
  llvm::SetVector<Value> captured;
  for (auto [primal, derived] : llvm::zip(op->getRegions(), draft->getRegions())) {
    builder.createBlock(&derived);
    Sweep &branch = branches.emplace_back(sweep.nest());
    for (auto [value, adjoint] : llvm::zip(getYielded(primal.front()), adjoints))
      branch.add(value, adjoint);
    branch.run(primal.front());
    captured.insert_range(branch.getPending());
  }
  for (auto [primal, derived, branch] :
       llvm::zip(op->getRegions(), draft->getRegions(), branches)) {
    builder.setInsertionPointToEnd(&derived.front());
    SmallVector<Value> results;
    for (Value value : captured)
      results.push_back(branch.takeOrZeros(value));
    YieldOp::create(builder, op->getLoc(), results);
    mlir::IRMapping known;
    replayInto(derived.front(), primal.front(), known, builder);
  }

  builder.setInsertionPointAfter(draft);
  auto result = IfOp::create(builder, op->getLoc(), ValueRange(captured.getArrayRef()).getTypes(),
                             op->getOperand(0));
  result.getThenRegion().takeBody(draft.getThenRegion());
  result.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  for (auto [value, adjoint] : llvm::zip(captured, result.getResults()))
    sweep.add(value, adjoint);
}

//===--- Loop ---===//

/// Gives the loop's results the types that go with what `body` yields.
LoopOp createLoop(OpBuilder &builder, LoopOp like, ValueRange initial, mlir::Region &body) {
  auto types = llvm::to_vector(initial.getTypes());
  for (Value item : getYielded(body.front()).drop_front(initial.size())) {
    Shape shape{like.getTripCount()};
    llvm::append_range(shape, shapeOf(item));
    types.push_back(typeOf(item).withShape(shape));
  }
  auto loop =
      LoopOp::create(builder, like.getLoc(), types, like.getCounter(), like.getCount(), initial);
  loop.getRegion().takeBody(body);
  return loop;
}

/// The reverse body is built in terms of the forward loop's counter, which is turned around last.
class ReverseLoop {
public:
  ReverseLoop(LoopOp loop, Sweep &outer)
      : loop(loop), primal(loop.getRegion().front()), outer(outer), inner(outer.nest()),
        graph(outer.graph), builder(graph.getOpBuilder()), counter(loop.getCounter()),
        count(loop.getTripCount()) {}

  void run() {
    for (Value result : loop.getResults())
      adjoints.push_back(outer.take(result));
    draft = LoopOp::create(builder, loop.getLoc(), mlir::TypeRange(), counter, count, ValueRange());
    body = builder.createBlock(&draft.getRegion());
    seed();
    inner.run(primal);
    graph.setLocation(loop.getLoc());
    finishBody();
    readSavedValues();
    turnAround();

    builder.setInsertionPointAfter(draft);
    ValueRange results = createLoop(builder, draft, initial, draft.getRegion()).getResults();
    draft.erase();
    for (auto [receiver, adjoint] : llvm::zip(receivers, results))
      outer.add(receiver, adjoint);
    for (auto [item, stack] : llvm::zip(items, results.drop_front(receivers.size())))
      addStack(item, stack);
  }

private:
  /// The gradient of a slice of `whole`, a value from outside, that moves with the counter.
  struct Item {
    Value whole;
    Piece piece;
  };

  Expr getIteration() const { return Expr::symbol(counter); }
  Expr atIteration(const Expr &expr, const Expr &iteration) const {
    return expr.substitute([&](const Atom &atom) -> std::optional<Expr> {
      return atom.kind == Atom::Symbol && atom.name == counter ? std::optional(iteration)
                                                               : std::nullopt;
    });
  }
  Value readIteration(Value stack) {
    return graph.reshape(graph.sliceAxis(stack, 0, getIteration(), 1), shapeOf(stack).drop_front());
  }

  /// Adds a carried value that starts as `start`, or zeros, and ends in the adjoint of `receiver`.
  Value carry(Value receiver, Value start) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(draft);
    initial.push_back(start ? start : outer.zerosLike(receiver));
    receivers.push_back(receiver);
    return body->addArgument(receiver.getType(), loop.getLoc());
  }

  void seed() {
    for (auto [position, value, adjoint] : llvm::enumerate(getYielded(primal), adjoints)) {
      if (position >= primal.getNumArguments()) {
        if (adjoint)
          inner.add(value, readIteration(adjoint));
      } else if (outer.wants(primal.getArgument(position))) {
        inner.add(value, carry(loop.getInitial()[position], adjoint));
      }
    }
  }

  void finishBody() {
    SmallVector<Value> yielded;
    for (Value argument : primal.getArguments())
      if (outer.wants(argument))
        yielded.push_back(inner.takeOrZeros(argument));
    for (Value captured : inner.getPending()) {
      llvm::erase_if(inner.getContributions(captured).pieces, [&](const Piece &piece) {
        if (isFixed(piece, counter))
          return false;
        items.push_back({captured, piece});
        return true;
      });
      if (Value contribution = inner.take(captured))
        yielded.push_back(graph.add(carry(captured, {}), contribution));
    }
    for (const Item &item : items)
      yielded.push_back(item.piece.value);
    YieldOp::create(builder, loop.getLoc(), yielded);
  }

  /// Has the forward loop stack what the reverse body cannot compute cheaply.
  void readSavedValues() {
    llvm::SetVector<Value> needed;
    for (mlir::OpOperand *use : findUses(draft, primal))
      needed.insert(use->get());
    SmallVector<Value> saved = chooseSavedValues(primal, getYielded(primal), needed.getArrayRef());
    Operation *yield = primal.getTerminator();
    yield->insertOperands(yield->getNumOperands(), saved);
    builder.setInsertionPoint(loop);
    LoopOp stacking = createLoop(builder, loop, loop.getInitial(), loop.getRegion());
    loop->replaceAllUsesWith(stacking.getResults().drop_back(saved.size()));
    outer.retire(loop);

    mlir::IRMapping known;
    builder.setInsertionPointToStart(body);
    for (auto [value, stack] : llvm::zip(saved, stacking.getResults().take_back(saved.size())))
      known.map(value, readIteration(stack));
    replayInto(*body, primal, known, builder);
  }

  void turnAround() {
    mlir::AttrTypeReplacer replacer;
    replacer.addReplacement([&](ExprsAttr exprs) -> mlir::Attribute {
      Shape values(exprs.getValue());
      for (Expr &value : values)
        value = atIteration(value, count - 1 - getIteration());
      return ExprsAttr::get(exprs.getContext(), values);
    });
    body->walk([&](Operation *op) { replacer.replaceElementsIn(op); });
  }

  /// `stack` has the piece of each iteration, last first. Where they are a step apart on one axis
  /// they are a piece together.
  void addStack(const Item &item, Value stack) {
    Expr iteration = Expr::index(0, count);
    Shape starts, firsts;
    SmallVector<int64_t> moving;
    for (auto [axis, start] : llvm::enumerate(item.piece.starts)) {
      starts.push_back(atIteration(start, iteration));
      firsts.push_back(atIteration(start, 0));
      if (firsts.back() != start)
        moving.push_back(int64_t(axis));
    }
    int64_t axis = moving.front();
    Expr extent = shapeOf(item.piece.value)[axis];
    std::optional<Expr> stride = starts[axis].getStride(0);
    bool isRow = stride && stride->isConstant() && extent == 1;
    if (moving.size() > 1 || (!isRow && stride != extent * item.piece.steps[axis]))
      return outer.add(item.whole, [&] { return scatterStack(item, stack); });
    Piece piece{graph.moveAxis(reverseAxis(graph, stack, 0), 0, axis), firsts, item.piece.steps};
    piece.value = replaceAxes(graph, piece.value, axis, 2, count * extent);
    if (isRow)
      piece.steps[axis] = stride->getConstantTerm();
    outer.add(item.whole, piece);
  }

  /// Pieces that may overlap. A loop works out where each one starts.
  Value scatterStack(const Item &item, Value stack) {
    SmallVector<Value> starts = graph.loop(count, {}, [&](const Expr &iteration, ValueRange) {
      return llvm::map_to_vector(item.piece.starts, [&](const Expr &start) {
        return graph.dims(atIteration(start, count - 1 - iteration),
                          SmallVector<int64_t>(item.piece.starts.size(), 1));
      });
    });
    return scatterPiece(graph, stack, starts, item.piece.steps, shapeOf(item.whole));
  }

  LoopOp loop, draft;
  Block &primal, *body = nullptr;
  Sweep &outer, inner;
  GraphBuilder &graph;
  OpBuilder &builder;
  StringRef counter;
  Expr count;
  /// Of the forward loop's results; null for zero.
  SmallVector<Value> adjoints;
  /// For each carried value of the reverse loop.
  SmallVector<Value> initial, receivers;
  SmallVector<Item, 0> items;
};

void differentiateLoop(Operation *op, Sweep &sweep) { ReverseLoop(cast<LoopOp>(op), sweep).run(); }

constexpr Rule rules[] = {{IfOp::getOperationName(), differentiateIf},
                          {LoopOp::getOperationName(), differentiateLoop}};

} // namespace

const ArrayRef<Rule> controlFlowRules = rules;

} // namespace tenon::autodiff
