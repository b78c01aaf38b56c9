// A window with little arithmetic spends its time on the transposes to and from channels-last.
// Where the tensors around it are channels-first, these rewrites keep to those planes, and vectors
// run along the positions.
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/SplitWindows.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {
namespace {

constexpr size_t maxMaps = 32;
/// Shorter rows leave too much of their vectors empty. A map of unknown size that has this many
/// channels is late in its network, and so taken to be small.
constexpr int64_t minRow = 24, manyChannels = 1024;
/// A deeper product is not bound by writing its result. The taps bound the code of the patches.
constexpr int64_t maxDepth = 64, maxTaps = 32;

/// The permutation from channels-last to channels-first.
SmallVector<int64_t> toPlanes(int64_t rank) {
  SmallVector<int64_t> order = axisRange(1, rank - 1);
  order.insert(order.begin(), {0, rank - 1});
  return order;
}

/// The maps that follow from `window`, in their order, if all that they give goes into planes.
std::optional<SmallVector<Operation *>> findMapsToPlanes(Operation *window) {
  SmallVector<int64_t> order = toPlanes(rankOf(window->getResult(0)));
  llvm::SetVector<Operation *> ops;
  ops.insert(window);
  for (size_t next = 0; next < ops.size(); ++next)
    for (Operation *user : ops[next]->getUsers()) {
      auto transpose = dyn_cast<TransposeOp>(user);
      if (isa<MapOp>(user) && user->getBlock() == window->getBlock() && ops.size() <= maxMaps)
        ops.insert(user);
      else if (!transpose || transpose.getPermutation() != ArrayRef(order))
        return std::nullopt;
    }
  auto maps = llvm::to_vector(llvm::drop_begin(ops));
  llvm::sort(maps, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return maps;
}

/// Whether `value` is a view of planes, or padding and a cast of one.
bool comesFromPlanes(Value value) {
  while (value.getDefiningOp<PadOp>() || matchMap(value, Function::Cast))
    value = value.getDefiningOp()->getOperand(0);
  return shapeOf(value).back() == 1 || getStrides(value)[rankOf(value) - 2] == Expr(1);
}

/// `value` in planes. Its padding is stored, and so has to follow the transpose.
Value viewPlanes(GraphBuilder &graph, Value value) {
  SmallVector<int64_t> order = toPlanes(rankOf(value));
  mlir::OpBuilder &builder = graph.getOpBuilder();
  Shape shape = permute(shapeOf(value), order);
  if (MapOp cast = matchMap(value, Function::Cast))
    return cloneWith(builder, cast, viewPlanes(graph, cast->getOperand(0)), shape)->getResult(0);
  auto pad = value.getDefiningOp<PadOp>();
  if (!pad)
    return graph.transpose(value, order);
  return PadOp::create(builder, pad.getLoc(), typeOf(pad).withShape(shape),
                       viewPlanes(graph, pad.getInput()), pad.getFill(),
                       permute(pad.getLow(), order), permute(pad.getHigh(), order));
}

/// Computes `maps` from `planes` in place of the result of `window`, so that they can fuse with it.
/// Gives a channels-last view for that result.
Value continueInPlanes(GraphBuilder &graph, Operation *window, Value planes,
                       ArrayRef<Operation *> maps) {
  SmallVector<int64_t> order = toPlanes(rankOf(planes)), back = invertPermutation(order);
  Value result = graph.transpose(planes, back);
  llvm::DenseMap<Value, Value> inPlanes{{window->getResult(0), planes}};
  for (Operation *map : maps) {
    graph.getOpBuilder().setInsertionPoint(map);
    auto operands = llvm::map_to_vector(map->getOperands(), [&](Value operand) {
      Value known = inPlanes.lookup(operand);
      return known ? known : transposeUnderBroadcast(graph, operand, order);
    });
    inPlanes[map->getResult(0)] =
        cloneWith(graph.getOpBuilder(), map, operands, shapeOf(planes))->getResult(0);
  }
  for (auto [old, replacement] : inPlanes)
    for (Operation *user : old.getUsers())
      if (isa<TransposeOp>(user))
        user->getResult(0).replaceAllUsesWith(replacement);
  return result;
}

} // namespace

Value poolPlanes(GraphBuilder &graph, PoolOp pool) {
  int64_t rank = rankOf(pool);
  if (rank < 3 || pool.getWindow().back() != 1 || elementCountOf(pool) == 0 ||
      !comesFromPlanes(pool.getInput()))
    return nullptr;
  Expr row = shapeOf(pool)[rank - 2];
  int64_t channels = estimate(shapeOf(pool).back(), pool);
  if (shapeOf(pool).back() == 1 || estimate(row, pool) < std::min(minRow, channels) ||
      (!row.isConstant() && channels >= manyChannels))
    return nullptr;
  std::optional<SmallVector<Operation *>> maps = findMapsToPlanes(pool);
  if (!maps)
    return nullptr;
  SmallVector<int64_t> order = toPlanes(rank);
  Value planes = PoolOp::create(
      graph.getOpBuilder(), pool.getLoc(), typeOf(pool).withShape(permute(shapeOf(pool), order)),
      pool.getFunction(), viewPlanes(graph, pool.getInput()), permute(pool.getWindow(), order),
      permute(pool.getStrides(), order), permute(pool.getDilations(), order));
  return continueInPlanes(graph, pool, planes, *maps);
}

Value multiplyPlanes(GraphBuilder &graph, ConvOp conv) {
  std::optional<SmallVector<int64_t>> filter = getStaticShape(shapeOf(conv.getFilter()));
  if (!filter || rankOf(conv) < 3 || conv.getGroups() != 1 || !isWeight(conv.getFilter()) ||
      elementTypeOf(conv) != ElementType::F32 || !comesFromPlanes(conv.getInput()))
    return nullptr;
  Axes window = ArrayRef(*filter).drop_back(2);
  int64_t features = filter->back(), depth = countElements(ArrayRef(*filter).drop_back());
  SmallVector<int64_t> order = toPlanes(rankOf(conv));
  Shape shape = permute(shapeOf(conv), order);
  Expr positions = product(ShapeRef(shape).drop_front(2));
  // The patches must cost far less than the transpose of a result that outgrows the cache.
  if (depth == 0 || depth > std::min(maxDepth, features / 2) || countElements(window) > maxTaps ||
      provablyLessEqual(positions * features * int64_t(sizeof(float)),
                        getTarget(conv).getCaches().getSecond()))
    return nullptr;
  std::optional<SmallVector<Operation *>> maps = findMapsToPlanes(conv);
  if (!maps)
    return nullptr;

  Value input = viewPlanes(graph, conv.getInput());
  Shape part = shape;
  part[1] = shapeOf(input)[1];
  SmallVector<int64_t> steps{1, 1};
  llvm::append_range(steps, conv.getStrides());
  SmallVector<Value> taps;
  for (Axes tap : listCoordinates(window)) {
    Shape starts{0, 0};
    for (auto [position, dilation] : llvm::zip(tap, conv.getDilations()))
      starts.push_back(position * dilation);
    taps.push_back(graph.slice(input, starts, steps, part));
  }
  Value patches = graph.reshape(graph.concat(taps, 1), {shape[0], depth, positions});
  Value weights = graph.transpose(graph.reshape(conv.getFilter(), {depth, features}), {1, 0});
  Value planes = graph.matmul(graph.constant(*readWeight(weights)), patches);
  return continueInPlanes(graph, conv, graph.reshape(planes, shape), *maps);
}

} // namespace tenon
