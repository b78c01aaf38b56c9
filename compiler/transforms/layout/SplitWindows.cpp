// Takes the windows of pools and convolutions apart where that is less work for a CPU. The rewrite
// here is for a convolution to a few channels, which would leave most of each vector empty: its
// taps become further columns of one product, whose shifted slices are then added up.
#include "compiler/transforms/layout/SplitWindows.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

#define GEN_PASS_DEF_SPLITWINDOWS
#include "compiler/transforms/Passes.h.inc"

namespace {

/// These bound the product's buffer, and the code that adds its slices.
constexpr int64_t maxColumns = 64, maxFoldedTaps = 32;
/// Adding one tap's slice costs as much as this many steps of depth for a vector.
constexpr int64_t foldedTapDepth = 8;

/// A convolution of which the last `axes` of the window become columns.
struct Folding {
  ConvOp conv;
  size_t axes;
  /// Where the convolution's input lies in the tensor that is multiplied.
  Shape starts;

  ShapeRef getWindow() { return shapeOf(conv.getFilter()).drop_back(2); }
  int64_t countTaps() { return product(getWindow().take_back(axes)).getConstantTerm(); }
  int64_t countFeatures() { return shapeOf(conv).back().getConstantTerm(); }
};

std::optional<Folding> chooseFolding(ConvOp conv, int64_t lanes) {
  std::optional<SmallVector<int64_t>> filter = getStaticShape(shapeOf(conv.getFilter()));
  if (!filter || conv.getGroups() != 1 || !isFloat(elementTypeOf(conv)) ||
      elementTypeOf(conv) != getComputeType(elementTypeOf(conv)) || !isWeight(conv.getFilter()) ||
      elementCountOf(conv) == 0 || filter->back() < 2 || filter->back() > lanes / 2 ||
      llvm::any_of(conv.getStrides(), [](int64_t stride) { return stride > 1; }))
    return std::nullopt;
  for (size_t axes : {conv.getStrides().size(), size_t(1)})
    if (Folding folding{conv, axes, Shape(rankOf(conv), 0)};
        axes > 0 && axes <= conv.getStrides().size() && folding.countTaps() <= maxFoldedTaps &&
        folding.countTaps() * filter->back() <= maxColumns)
      return folding;
  return std::nullopt;
}

/// Whether `whole` has at most one more element on each spatial axis.
bool isNearlyAll(Value part, Value whole) {
  ShapeRef less = shapeOf(part), more = shapeOf(whole);
  return less.front() == more.front() && less.back() == more.back() &&
         llvm::all_of(llvm::seq(less.size()),
                      [&](size_t axis) { return provablyLessEqual(more[axis], less[axis] + 1); });
}

/// The tensor that `folding` multiplies. The phases of a transposed convolution are slices of one
/// pad, or its very input.
Value findSource(Folding &folding) {
  Value source = folding.conv.getInput();
  if (product(folding.getWindow()) == 1)
    for (Operation *user : source.getUsers())
      if (auto pad = dyn_cast<PadOp>(user);
          pad && pad.getInput() == source && pad->getBlock() == folding.conv->getBlock() &&
          pad->isBeforeInBlock(folding.conv) && isNearlyAll(source, pad)) {
        folding.starts.assign(pad.getLow().begin(), pad.getLow().end());
        return pad;
      }
  while (auto slice = source.getDefiningOp<SliceOp>()) {
    if (folding.axes < folding.getWindow().size() || !isNearlyAll(slice, slice.getInput()) ||
        llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      break;
    for (auto [start, further] : llvm::zip(folding.starts, slice.getStarts()))
      start += further;
    source = slice.getInput();
  }
  return source;
}

/// The filter as [window..., C, taps * F], with extents of 1 for the folded axes.
HostTensor getColumns(GraphBuilder &graph, Folding &folding) {
  Value filter = folding.conv.getFilter();
  auto kept = int64_t(folding.getWindow().size() - folding.axes);
  Shape shape(shapeOf(filter));
  std::fill_n(shape.begin() + kept, folding.axes, 1);
  shape.back() *= folding.countTaps();
  filter = graph.moveAxis(mergeAxes(graph, filter, kept, int64_t(folding.axes)), kept, -2);
  return *readWeight(graph.reshape(filter, shape));
}

/// Joins tensors that differ only in their last axis.
HostTensor joinColumns(ArrayRef<HostTensor> parts) {
  SmallVector<int64_t> shape(parts[0].getShape());
  shape.back() = 0;
  for (const HostTensor &part : parts)
    shape.back() += part.getShape().back();
  HostTensor joined(parts[0].getElementType(), shape);
  char *next = joined.getMutableData();
  for (int64_t row : llvm::seq(countElements(ArrayRef(shape).drop_back())))
    for (const HostTensor &part : parts) {
      int64_t bytes = part.getShape().back() * getByteSize(part.getElementType());
      next = std::copy_n(part.getData() + row * bytes, bytes, next);
    }
  return joined;
}

/// `foldings` keep the same window over `source`, and are in the order of their block.
void foldTaps(Value source, llvm::MutableArrayRef<Folding> foldings, int64_t lanes) {
  ConvOp first = foldings[0].conv;
  int64_t taps = 0, columns = 0;
  for (Folding &folding : foldings) {
    taps += folding.countTaps();
    columns += folding.countTaps() * folding.countFeatures();
  }
  int64_t depth =
      product(shapeOf(first.getFilter()).drop_back()).getConstantTerm() / foldings[0].countTaps();
  if (3 * (depth * llvm::divideCeilSigned(columns, lanes) + taps * foldedTapDepth) >
      2 * depth * taps)
    return;

  mlir::OpBuilder builder(first);
  GraphBuilder graph(builder, first.getLoc());
  Value filter = graph.constant(joinColumns(
      llvm::map_to_vector(foldings, [&](Folding &folding) { return getColumns(graph, folding); })));
  Shape shape(shapeOf(source));
  for (auto [axis, dilation] : llvm::enumerate(first.getDilations()))
    shape[axis + 1] = countWindows(shape[axis + 1], shapeOf(filter)[axis], 1, dilation);
  shape.back() = columns;
  Value products = cloneWith(builder, first, {source, filter}, shape)->getResult(0);

  int64_t column = 0;
  for (Folding &folding : foldings) {
    builder.setInsertionPoint(folding.conv);
    graph.setLocation(folding.conv.getLoc());
    size_t kept = folding.getWindow().size() - folding.axes;
    Value sum;
    for (Axes tap : listCoordinates(*getStaticShape(folding.getWindow().drop_front(kept)))) {
      Shape starts = folding.starts;
      for (auto [axis, position] : llvm::enumerate(tap))
        starts[1 + kept + axis] += position * folding.conv.getDilations()[kept + axis];
      starts.back() = std::exchange(column, column + folding.countFeatures());
      Value term = graph.slice(products, starts, SmallVector<int64_t>(starts.size(), 1),
                               shapeOf(folding.conv));
      sum = sum ? graph.add(sum, term) : term;
    }
    folding.conv.replaceAllUsesWith(sum);
  }
}

void foldTaps(FuncOp function, TargetAttr target) {
  int64_t vectorBytes = (*target.getCpus().begin()).getVectorBytes();
  auto countLanes = [&](Value value) { return vectorBytes / getByteSize(elementTypeOf(value)); };
  // Folding one convolution replaces the source of the next, so the later ones go first.
  using Key = std::tuple<Value, mlir::Block *, Operation *>;
  llvm::MapVector<Key, SmallVector<Folding>> groups;
  function.walk([&](ConvOp conv) {
    if (std::optional<Folding> folding = chooseFolding(conv, countLanes(conv))) {
      Operation *alone = folding->axes < folding->getWindow().size() ? conv : nullptr;
      Value source = findSource(*folding);
      groups[{source, conv->getBlock(), alone}].push_back(*folding);
    }
  });
  for (auto &[key, foldings] : llvm::reverse(groups))
    foldTaps(std::get<Value>(key), foldings, countLanes(foldings[0].conv));
}

template <typename Op>
void rewriteEach(FuncOp function, Value (*rewrite)(GraphBuilder &, Op)) {
  for (Operation *op : listOps(function))
    if (isa<Op>(op)) {
      mlir::OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      if (Value result = rewrite(graph, cast<Op>(op))) {
        op->getResult(0).replaceAllUsesWith(result);
        op->erase();
      }
    }
}

/// A pool widens bytes as it loads them, so those are what is padded and stored.
Value padBytes(GraphBuilder &graph, PadOp pad) {
  MapOp cast = matchMap(pad.getInput(), Function::Cast);
  if (!cast || getByteSize(elementTypeOf(cast.getInputs()[0])) != 1 ||
      matchNumber(pad.getFill()) != 0.0 || !isInteger(elementTypeOf(pad)) ||
      !llvm::all_of(pad->getUsers(), llvm::IsaPred<PoolOp>))
    return {};
  Value bytes = cast.getInputs()[0];
  bytes = graph.pad(bytes, graph.scalar(elementTypeOf(bytes), 0), pad.getLow(), pad.getHigh());
  return graph.convert(bytes, elementTypeOf(pad));
}

struct SplitWindowsPass : impl::SplitWindowsBase<SplitWindowsPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.getGpu())
      return;
    for (FuncOp function : getOperation().getOps<FuncOp>()) {
      rewriteEach(function, dropPaddedTaps);
      // The others take memory, which a microcontroller is shorter of than time.
      if (target.isMicrocontroller()) {
        rewriteEach(function, padBytes);
      } else {
        rewriteEach(function, multiplyTapsApart);
        rewriteEach(function, multiplyPlanes);
        rewriteEach(function, poolPlanes);
        rewriteEach(function, separatePool);
        foldTaps(function, target);
      }
      eraseDeadOps(function.front());
    }
  }
};

} // namespace
} // namespace tenon
