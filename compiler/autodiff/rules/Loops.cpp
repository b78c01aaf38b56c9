// The gradient of a loop. The loop stacks what its body's adjoints need, and a second loop reads
// that from the last iteration that ran to the first.
#include "compiler/autodiff/Preparation.h"
#include "compiler/autodiff/Replay.h"
#include "compiler/autodiff/SavedValues.h"
#include "compiler/autodiff/rules/Rules.h"
#include "compiler/transforms/Rewriting.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace tenon::autodiff {
namespace {

using mlir::Block;
using mlir::OpBuilder;

/// Gives the loop's results the types that go with what `body` yields.
LoopOp createLoop(OpBuilder &builder, LoopOp like, ValueRange initial, mlir::Region &body) {
  auto types = llvm::to_vector(initial.getTypes());
  for (Value item : getYielded(body.front()).drop_front(initial.size())) {
    Shape shape{like.getTripCount()};
    llvm::append_range(shape, shapeOf(item));
    types.push_back(typeOf(item).withShape(shape));
  }
  auto loop = LoopOp::create(builder, like.getLoc(), types, like.getCounter(), like.getCount(),
                             initial, like.getConditional());
  loop.getRegion().takeBody(body);
  return loop;
}

/// The reverse body is built in terms of the forward loop's counter, which is turned around last.
class ReverseLoop {
public:
  /// `count` is the number of iterations that ran.
  ReverseLoop(LoopOp loop, Expr count, Sweep &outer)
      : loop(loop), primal(loop.getRegion().front()), outer(outer), inner(outer.nest()),
        graph(outer.graph), builder(graph.getOpBuilder()), counter(loop.getCounter()),
        count(std::move(count)), ownSizes(loop) {}

  void run() {
    for (mlir::OpResult result : loop.getResults())
      adjoints.push_back(loop.getConditional() &&
                                 result.getResultNumber() >= primal.getNumArguments()
                             ? takeRowsThatRan(result)
                             : outer.take(result));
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
    stacks = results.drop_front(receivers.size());
    for (const Item &item : items)
      addStack(item, getStack(item.stacked));
    for (const Product &product : products)
      addProduct(product);
  }

private:
  /// A value of the reverse body that the loop stacks.
  struct Stacked {
    size_t position;
    TensorType type;
  };

  /// The gradient of a slice of `whole`, a value from outside, that moves with the counter.
  struct Item {
    Value whole;
    Piece piece;
    Stacked stacked;
  };

  /// A contribution to a weight: `lhs` transposed times `rhs`, and then `views`, last first. Summed
  /// over the iterations that is one deeper product.
  struct Product {
    Value weight;
    Stacked lhs, rhs;
    SmallVector<std::pair<TensorType, SmallVector<int64_t>>, 2> views;
  };

  /// The adjoint of a stack, without the zeros for the rest of the loop's count.
  Value takeRowsThatRan(Value stack) {
    Shape shape(shapeOf(stack));
    shape[0] = count;
    Contributions whole = std::exchange(outer.getContributions(stack), {});
    Value sum = whole.sum ? graph.refine(whole.sum, shape) : Value();
    for (Value term : joinPieces(graph, whole.pieces, shape))
      sum = sum ? graph.add(sum, graph.refine(term, shape)) : graph.refine(term, shape);
    return sum;
  }

  Stacked stack(Value value) {
    TensorType type = typeOf(value);
    if (auto reshape = value.getDefiningOp<ReshapeOp>();
        reshape && !ownSizes.occurIn(shapeOf(reshape.getInput())))
      value = reshape.getInput();
    return {stackedValues.try_emplace(value, stackedValues.size()).first->second, type};
  }
  /// The last iteration comes first.
  Value getStack(const Stacked &stacked) {
    Shape shape{count};
    llvm::append_range(shape, stacked.type.getShape());
    return graph.reshape(stacks[stacked.position], shape);
  }

  Expr getIteration() const { return Expr::symbol(counter); }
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
        if (llvm::none_of(piece.starts,
                          [&](const Expr &start) { return start.mentions(counter); }) ||
            ownSizes.occurIn(piece.starts) || ownSizes.occurIn(shapeOf(piece.value)))
          return false;
        items.push_back({captured, piece, stack(piece.value)});
        return true;
      });
      if (Value contribution = postponeProducts(captured, inner.take(captured)))
        yielded.push_back(graph.add(carry(captured, {}), contribution));
    }
    llvm::append_range(yielded, stackedValues.keys());
    YieldOp::create(builder, loop.getLoc(), yielded);
    eraseDeadOps(*body);
  }

  /// Takes the terms that are better computed after the loop out of a sum, which may leave null.
  Value postponeProducts(Value weight, Value sum) {
    SmallVector<Value> kept;
    while (sum) {
      // Contributions are added on the right.
      MapOp map = matchMap(sum, Function::Add);
      bool isSum = map && map->getBlock() == body;
      if (Value term = isSum ? map.getInputs()[1] : sum; !postponeProduct(weight, term))
        kept.push_back(term);
      sum = isSum ? map.getInputs()[0] : Value();
    }
    for (Value term : llvm::reverse(kept))
      sum = sum ? graph.add(sum, term) : term;
    return sum;
  }

  bool postponeProduct(Value weight, Value term) {
    Product product{weight};
    for (; llvm::isa_and_present<ReshapeOp, TransposeOp>(term.getDefiningOp());
         term = term.getDefiningOp()->getOperand(0)) {
      auto transpose = term.getDefiningOp<TransposeOp>();
      if (ownSizes.occurIn(shapeOf(term)))
        return false;
      product.views.emplace_back(typeOf(term), transpose ? transpose.getPermutation() : Axes());
    }
    auto matmul = term.getDefiningOp<MatMulOp>();
    if (!matmul || matmul->getBlock() != body || rankOf(matmul) != 2 ||
        ownSizes.occurIn(shapeOf(matmul.getLhs())) || ownSizes.occurIn(shapeOf(matmul.getRhs())))
      return false;
    // Stacking the operands must move less than updating the sum would.
    auto getSize = [](Value value) { return elementCountOf(value).evaluateAt(genericExtent); };
    if (getSize(matmul.getLhs()) + getSize(matmul.getRhs()) > getSize(matmul))
      return false;
    product.lhs = stack(graph.transpose(matmul.getLhs(), {1, 0}));
    product.rhs = stack(matmul.getRhs());
    products.push_back(product);
    return true;
  }

  void addProduct(const Product &product) {
    auto getRows = [&](const Stacked &stacked) {
      return reshapeAxes(graph, getStack(stacked), 0, 2, count * stacked.type.getShape()[0]);
    };
    Value lhs = graph.transpose(getRows(product.lhs), {1, 0});
    Value sum = graph.matmul(lhs, getRows(product.rhs));
    for (const auto &[type, permutation] : llvm::reverse(product.views))
      sum = permutation.empty() ? graph.reshape(sum, type.getShape())
                                : graph.transpose(sum, permutation);
    outer.add(product.weight, sum);
  }

  /// Has the forward loop stack what the reverse body cannot compute cheaply.
  void readSavedValues() {
    llvm::SetVector<Value> needed;
    for (mlir::OpOperand *use : findUses(draft, primal))
      needed.insert(use->get());
    for (SizeOp size : primal.getOps<SizeOp>())
      if (size.getValue().getParentBlock() == &primal)
        needed.insert(size.getValue());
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
        value = value.substitute(counter, count - 1 - getIteration());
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
      starts.push_back(start.substitute(counter, iteration));
      firsts.push_back(start.substitute(counter, 0));
      if (firsts.back() != start)
        moving.push_back(int64_t(axis));
    }
    int64_t axis = moving.front();
    Expr extent = item.stacked.type.getShape()[axis];
    std::optional<Expr> stride = starts[axis].getStride(0);
    bool isRow = stride && stride->isConstant() && extent == 1;
    if (moving.size() > 1 || (!isRow && stride != extent * item.piece.steps[axis]))
      return outer.add(item.whole, [&] { return scatterStack(item, stack); });
    Piece piece{graph.moveAxis(reverse(graph, stack, 0), 0, axis), firsts, item.piece.steps};
    piece.value = reshapeAxes(graph, piece.value, axis, 2, count * extent);
    if (isRow)
      piece.steps[axis] = stride->getConstantTerm();
    outer.add(item.whole, piece);
  }

  /// Pieces that may overlap. A loop works out where each one starts.
  Value scatterStack(const Item &item, Value stack) {
    SmallVector<Value> starts = graph.loop(count, {}, [&](const Expr &iteration, ValueRange) {
      return llvm::map_to_vector(item.piece.starts, [&](const Expr &start) {
        return graph.dims(start.substitute(counter, count - 1 - iteration),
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
  /// Those of the body. They differ between iterations, so nothing that has one can be stacked.
  Sizes ownSizes;
  /// Of the forward loop's results; null for zero.
  SmallVector<Value> adjoints;
  /// For each carried value of the reverse loop.
  SmallVector<Value> initial, receivers;
  SmallVector<Item, 0> items;
  SmallVector<Product, 0> products;
  /// The position of each among `stacks`, the last results of the reverse loop.
  llvm::MapVector<Value, size_t> stackedValues;
  ValueRange stacks;
};

void differentiateLoop(Operation *op, Sweep &sweep) {
  auto loop = cast<LoopOp>(op);
  SizeOp trips = loop.getConditional() ? findTrips(loop) : nullptr;
  assert(bool(trips) == loop.getConditional() && "countLoops comes right before the sweep");
  if (loop.getTripCount() != 0)
    return ReverseLoop(loop, trips ? Expr::symbol(trips.getSymbol()) : loop.getTripCount(), sweep)
        .run();
  for (auto [initial, result] : llvm::zip(loop.getInitial(), loop.getResults()))
    sweep.add(initial, sweep.take(result));
}

constexpr Rule rules[] = {{LoopOp::getOperationName(), differentiateLoop}};

} // namespace

const ArrayRef<Rule> loopRules = rules;

} // namespace tenon::autodiff
