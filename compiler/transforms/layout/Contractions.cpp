// Makes contractions of the products that run in a CPU's register tiles, and lays out their
// operands: a tile streams rows of the right-hand side with unit stride, and steps through the
// left-hand side linearly. All variants share one copy of the weights, so that serves the best of
// their micro-kernels, and the others make do.
#include "compiler/transforms/layout/Contractions.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/NarrowGroups.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/EqualOps.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/GatheredViews.h"
#include "compiler/transforms/layout/Panels.h"
#include "compiler/transforms/layout/SharedPanels.h"
#include "compiler/transforms/layout/SplitWindows.h"
#include "compiler/transforms/layout/StreamedProducts.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/PackedWeights.h"
#include "compiler/transforms/narrow/ShortSums.h"

#include <map>

namespace tenon {

#define GEN_PASS_DEF_LAYOUTFORCPU
#include "compiler/transforms/Passes.h.inc"

namespace {

/// Fewer columns in a group would leave most of each vector empty.
constexpr int64_t minGroupColumns = 4;
/// A computed operand is packed at run time if enough of the other operand reuses it, and it either
/// outgrows the first-level cache or has steps so long that they fall into few of the cache's sets.
constexpr int64_t minReuse = 32, minPackedStepBytes = 1 << 10;
/// Up to this reuse a kernel that stages a matrix reads it only once or twice, and a transposed one
/// needs this depth for its blocks to move by shuffles.
constexpr int64_t maxStagedReuse = 384, minStagedDepth = 16;

/// A window over planes of channels is better served by one pass that interleaves them. The
/// gradient of a filter is different: there the batch plays the channels, and rows lie side by
/// side.
bool isChannelsFirst(Value input, ArrayRef<std::optional<Expr>> strides) {
  return shapeOf(input).back() != 1 && strides.back() != Expr(1) && strides.front() != Expr(1);
}

/// Whether a convolution is better as a sliding kernel. A loop kernel unrolls a small depthwise
/// window whole, and with few channels has its vectors along the rows. A window as large as a
/// batch of images, as in the gradient of a filter, would be swept once for each vector.
bool suitsSliding(Operation *op) {
  constexpr int64_t maxUnrolledWindow = 9, maxWindow = 4096, minChannels = 16;
  if (!isa<ConvOp>(op) || !hasNarrowGroups(op) || elementCountOf(op->getResult(0)) == 0)
    return false;
  Shape depth = getReductionExtents(op);
  return provablyLessEqual(product(depth), maxWindow) &&
         provablyLessEqual(minChannels, shapeOf(op->getResult(0)).back()) &&
         (depth.back() != 1 || !provablyLessEqual(product(depth), maxUnrolledWindow));
}

/// A transposed operand is copied beside its view, so a view that no iteration changes leaves its
/// loop.
void hoistTransposes(FuncOp function) {
  bool hasMoved = false;
  for (Operation *op : listOps(function))
    while (isa<TransposeOp>(op) && isa<LoopOp>(op->getParentOp()) &&
           op->getOperand(0).getParentBlock() != op->getBlock() &&
           llvm::any_of(op->getUsers(), llvm::IsaPred<Product>)) {
      op->moveBefore(op->getParentOp());
      hasMoved = true;
    }
  if (hasMoved)
    mergeEqualOps(function);
}

/// What is asked of the layout of a matrix, [batch..., depth..., groups * columns].
struct Request {
  size_t batchRank;
  int64_t groups, panel, laneDepth = 1, run = 0;

  auto operator<=>(const Request &) const = default;
};

/// A matrix as it is stored: what #tenon.encoding describes.
struct Encoded {
  Value tensor;
  int64_t panel = 0, run = 0;
  SmallVector<Value, 3> spilled;
};

class Layouter {
public:
  Layouter(FuncOp function, TargetAttr target, SharedPanels &shared)
      : function(function), target(target), shared(shared), builder(function),
        graph(builder, function.getLoc()), estimate(function) {}

  void run() {
    bool isBackward = getRole(function) == Role::Backward;
    if (isBackward)
      narrow::unshieldCodes(function);
    eraseDeadOps(function.front());
    cutLongViewChains(function);
    hoistTransposes(function);
    function.walk([&](WinogradOutputOp op) {
      if (auto filter = op.getFilter().getDefiningOp<ConstantOp>())
        shared.addFilter(filter);
    });
    // Equal ops are not merged after this, so no transpose lasts from one product to another.
    if (isBackward)
      shared.shareWithProducts(function);
    eraseDeadOps(function.front());
    SmallVector<Operation *> products;
    for (Operation *op : listOps(function))
      if (isa<ContractOp>(op) ||
          (isa<Product>(op) && !tryStreaming(op, shared) && (suitsTiles(op) || suitsSliding(op))))
        products.push_back(op);
    for (Operation *op : products)
      layOut(isa<ContractOp>(op) ? cast<ContractOp>(op) : ContractOp::replace(op));
    shared.shareWithGathers(function);
    eraseDeadOps(function.front());
    function.walk([&](TransposeOp transpose) {
      if (shared.isView(transpose))
        packedViews.insert(transpose);
    });
    foldTransposedWeights(function, packedViews);
    eraseDeadOps(function.front());
    releaseUnusedWeights(function->getParentOfType<ModuleOp>());
  }

private:
  void layOut(ContractOp op) {
    graph.setLocation(op.getLoc());
    // Codes are in their panels already.
    if (EncodingAttr encoding = op.getEncoding(); encoding.getBlock())
      return layOutLhs(op, {0, 1, encoding.getPanel(), encoding.getLaneDepth()});
    Value rhs = op.getRhs(), matrix = getSharedMatrix(op, rhs);
    if (hasNarrowGroups(op))
      return layOutSliding(op);
    Request request = chooseRequest(op, matrix);
    layOutLhs(op, request);

    ShapeRef batch = shapeOf(rhs).take_front(request.batchRank);
    int64_t matrices = estimate(product(shapeOf(matrix).take_front(request.batchRank)));
    int64_t reuse = estimate(product(shapeOf(op).drop_back())) / std::max<int64_t>(matrices, 1);
    if (request.laneDepth == 1 && isLeftToKernel(op, matrix, reuse))
      return;
    Encoded encoded = encodeOutsideLoops(matrix, request, reuse, op->getBlock());
    Shape shape(batch);
    llvm::append_range(shape, shapeOf(encoded.tensor).drop_front(batch.size()));
    builder.setInsertionPoint(op);
    op.getRhsMutable().set(graph.broadcast(encoded.tensor, shape));
    op.getSpilledMutable().assign(encoded.spilled);
    op.setEncodingAttr(
        EncodingAttr::get(op.getContext(), encoded.panel, request.laneDepth, 0, encoded.run, 8, 0));
    releaseIfDead(rhs);
  }

  /// Both operands are read as vectors of channels. A weight is a view of panels that run across
  /// its groups, so that the taps of a vector lie side by side.
  void layOutSliding(ContractOp op) {
    Value filter = op.getRhs();
    if (auto pad = op.getLhs().getDefiningOp<PadOp>();
        pad && matchNumber(pad.getFill()) == 0.0 && isFiniteWeight(filter)) {
      SmallVector<int64_t> margins;
      for (ShapeRef amounts : {pad.getLow(), pad.getHigh()})
        for (const Expr &amount : amounts.drop_back().take_back(op.getStrides().size()))
          margins.push_back(amount.getConstant().value_or(0));
      op.setMargins(margins);
    }
    auto makeLinear = [](Value value) {
      SmallVector<std::optional<Expr>> strides = getStrides(value);
      bool isLinear = strides.back() == Expr(1) && !llvm::is_contained(strides, std::nullopt);
      return isLinear ? value : copyDensely(value);
    };
    op.getLhsMutable().set(makeLinear(op.getLhs()));
    std::optional<HostTensor> weight = readWeight(filter);
    if (!weight)
      return op.getRhsMutable().set(makeLinear(filter));
    int64_t panel = target.getCaches().getLine() / getByteSize(getComputeType(elementTypeOf(op)));
    int64_t columns = weight->getShape().back(), panels = llvm::divideCeilSigned(columns, panel);
    builder.setInsertionPoint(op);
    Value packed = graph.constant(
        packPanels(*weight, {1, 1, panels, weight->getElementCount() / columns, panel, 1}));
    op.getRhsMutable().set(decode({packed, panel}, {0, 1, panel}, shapeOf(filter)));
  }

  /// Whether a matrix that arrives at run time stays as it is, for its kernel to stage. A copy
  /// ahead of the kernel pays only if it is in panels and much used, if it is its producer's only
  /// result anyway, or if the iterations of a loop share it.
  bool isLeftToKernel(ContractOp op, Value matrix, int64_t reuse) {
    Value source = stripViews(matrix);
    if (op.hasWindow() || !isFloat(elementTypeOf(matrix)) || target.isMicrocontroller() ||
        source.getDefiningOp<ConstantOp>() ||
        (source.getParentBlock() != op->getBlock() && op->getParentOfType<LoopOp>()))
      return false;
    SmallVector<std::optional<Expr>> strides = getStrides(matrix);
    const std::optional<Expr> &down = strides[strides.size() - 2], &across = strides.back();
    ShapeRef shape = shapeOf(matrix).take_back(2);
    if (!down || !across ||
        (across != Expr(1) && (down != Expr(1) || estimate(shape[0]) < minStagedDepth)))
      return false;
    int64_t panel = target.getCaches().getLine() / getByteSize(getComputeType(elementTypeOf(op)));
    return !exactDiv(shape[1], panel) ||
           (isa<mlir::BlockArgument>(source) && reuse <= maxStagedReuse &&
            !provablyLessEqual(byteCountOf(matrix), target.getCaches().getSecond()));
  }

  /// The packing of the best micro-kernel that the operands' types and depth allow.
  Request chooseRequest(ContractOp op, Value matrix) {
    ElementType lhs = elementTypeOf(op.getLhs()), rhs = elementTypeOf(matrix),
                sums = elementTypeOf(op);
    Request request{op.getBatchRank(), op.getGroupCount()};
    const Expr &depth = op.getDepth()[op.getLaneAxis()];
    for (int64_t laneDepth : {8, 4, 2}) {
      LaneSupport support(target, lhs, rhs, sums, laneDepth);
      if (!exactDiv(depth, laneDepth))
        continue;
      if (std::optional<HostTensor> weights = support.wantsRuns ? readWeight(matrix) : std::nullopt)
        request.run =
            narrow::chooseRun(*weights, depth.getConstantTerm() / laneDepth, support.isNative)
                .value_or(0);
      if (support.isNative || request.run) {
        request.laneDepth = laneDepth;
        break;
      }
    }
    for (CpuAttr cpu : target.getCpus())
      if (MicroKernelAttr kernel =
              findMicroKernel(cpu, lhs, rhs, sums, request.laneDepth, request.run))
        request.panel = std::max(request.panel, kernel.getPacking().getPanel());
    return request;
  }

  /// Rows may lie anywhere, but the loops over depth must not divide.
  void layOutLhs(ContractOp op, const Request &request) {
    Value lhs = op.getLhs();
    SmallVector<std::optional<Expr>> strides = getStrides(lhs);
    int64_t rank = rankOf(lhs), laneAxis = rank - 1;
    while (laneAxis > 0 && shapeOf(lhs)[laneAxis] == 1)
      --laneAxis;
    // The elements of a lane are loaded as one.
    if (request.laneDepth > 1 && strides[laneAxis] != Expr(1))
      strides.back().reset();
    if (op.hasWindow() ? llvm::is_contained(strides, std::nullopt) || isChannelsFirst(lhs, strides)
                       : !strides.back())
      return op.getLhsMutable().set(copyDensely(lhs));
    // A transposed left-hand side, as in the gradient of a weight, is walked just like a right-hand
    // side, and gains as much from panels.
    if (op.hasWindow() || request.laneDepth > 1 || strides[rank - 2] != Expr(1) || isWeight(lhs))
      return;
    // A copy of a large input goes through memory, which short steps do not repay.
    if (isa<mlir::BlockArgument>(stripViews(lhs)) && getRole(function) == Role::Model &&
        provablyLess(*strides.back() * getByteSize(elementTypeOf(lhs)), minPackedStepBytes) &&
        !provablyLessEqual(byteCountOf(lhs), target.getCaches().getBand()))
      return;
    builder.setInsertionPoint(op);
    Value matrix = graph.moveAxis(lhs, -1, -2);
    Request transposed{size_t(rank - 2), 1, request.panel};
    // Its elements are read one at a time, so the copy takes more reuse to pay for.
    Encoded encoded = encode(matrix, transposed, estimate(shapeOf(op).back()) / 4);
    builder.setInsertionPoint(op);
    if (encoded.tensor != matrix)
      op.getLhsMutable().set(graph.moveAxis(decode(encoded, transposed, shapeOf(matrix)), -1, -2));
  }

  /// A loop that takes parts of a matrix, as the bands of attention do, has them encoded once for
  /// all.
  Encoded encodeOutsideLoops(Value matrix, const Request &request, int64_t reuse,
                             mlir::Block *block) {
    auto slice = matrix.getDefiningOp<SliceOp>();
    auto transpose = matrix.getDefiningOp<TransposeOp>();
    if (transpose)
      slice = transpose.getInput().getDefiningOp<SliceOp>();
    if (!slice || slice.getInput().getParentBlock() == block || getViewedConstant(slice) ||
        !isa<LoopOp>(block->getParentOp()) || request.laneDepth > 1 ||
        request.batchRank + 2 != size_t(rankOf(matrix)) ||
        llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      return encodeOnce(matrix, request, reuse);

    Value whole = slice.getInput();
    Shape starts(slice.getStarts()), shape(shapeOf(matrix));
    if (transpose) {
      builder.setInsertionPointAfterValue(whole);
      whole = graph.transpose(whole, transpose.getPermutation());
      starts = permute(starts, transpose.getPermutation());
    }
    std::optional<Expr> firstPanel = exactDiv(starts.back(), request.panel);
    if (!firstPanel)
      return encodeOnce(matrix, request, reuse);
    Encoded encoded = encodeOnce(whole, request, reuse);
    if (encoded.panel) {
      Expr firstStep = starts[request.batchRank], steps = shape[request.batchRank];
      Expr panels = ceilDiv(shape.back(), encoded.panel);
      starts.truncate(request.batchRank);
      shape.truncate(request.batchRank);
      starts.append({0, *firstPanel, firstStep, 0, 0});
      shape.append({1, panels, steps, encoded.panel, 1});
    }
    builder.setInsertionPointAfterValue(matrix);
    encoded.tensor =
        graph.slice(encoded.tensor, starts, SmallVector<int64_t>(shape.size(), 1), shape);
    return encoded;
  }

  Encoded encodeOnce(Value matrix, const Request &request, int64_t reuse) {
    Encoded &known = encodedMatrices[matrix][request];
    if (!known.tensor)
      known = encode(matrix, request, reuse);
    return known;
  }

  /// Each element of `matrix` is used `reuse` times.
  Encoded encode(Value matrix, const Request &request, int64_t reuse) {
    auto [batchRank, groups, width, laneDepth, run] = request;
    ShapeRef shape = shapeOf(matrix);
    Expr batch = product(shape.take_front(batchRank)),
         depth = product(shape.drop_front(batchRank).drop_back());
    Expr columns = floorDiv(shape.back(), groups), panels = ceilDiv(columns, width),
         steps = floorDiv(depth, laneDepth);
    Shape inner{groups, panels, steps, width, laneDepth}, packed(shape.take_front(batchRank));
    packed.append(inner);
    inner.insert(inner.begin(), batch);
    builder.setInsertionPointAfterValue(matrix);

    bool isShared = shared.isView(matrix);
    if (std::optional<HostTensor> weight = isShared ? std::nullopt : readWeight(matrix)) {
      HostTensor tensor = packPanels(*weight, *getStaticShape(inner));
      Encoded encoded{{}, width, run};
      for (const HostTensor &part :
           run ? narrow::spillLargeWeights(tensor, run) : SmallVector<HostTensor>())
        encoded.spilled.push_back(graph.constant(part));
      encoded.tensor = graph.constant(tensor.reshape(*getStaticShape(packed)));
      if (batch == 1 && groups == 1)
        shared.add(encoded.tensor.getDefiningOp<ConstantOp>(), columns.getConstantTerm());
      return encoded;
    }

    int64_t size = getByteSize(elementTypeOf(matrix)), near = target.getCaches().getFirst();
    SmallVector<std::optional<Expr>> strides = getStrides(matrix);
    bool canStream = strides.back() == Expr(1) &&
                     !llvm::is_contained(ArrayRef(strides).drop_front(batchRank), std::nullopt);
    const std::optional<Expr> &rowStride = strides[strides.size() - 2];
    bool isFar = near > 0 && (estimate(depth * columns) * size >= near * 8 / 3 ||
                              estimate(rowStride.value_or(0)) * size >= minPackedStepBytes);
    bool isPacked = rowStride == Expr(width) && columns == width;
    if (laneDepth == 1 && !isShared &&
        (columns != panels * width || (canStream && (!isFar || isPacked || reuse < minReuse))))
      return {canStream ? matrix : copyDensely(matrix)};
    // Whole panels let a micro-kernel read whole vectors at the edge.
    Value padded = padAxis(graph, graph.reshape(matrix, {batch, depth, groups, columns}), 3, 0,
                           panels * width - columns);
    padded = graph.reshape(padded, {batch, steps, laneDepth, groups, panels, width});
    Value copy = copyDensely(graph.transpose(padded, {0, 3, 4, 1, 5, 2}));
    builder.setInsertionPointAfterValue(copy);
    return {graph.reshape(copy, packed), width};
  }

  /// A view of the matrix, whose shape is `shape`, in its panels. Their lanes have one step.
  Value decode(const Encoded &encoded, const Request &request, ShapeRef shape) {
    if (!encoded.panel)
      return encoded.tensor;
    ShapeRef inner = shapeOf(encoded.tensor).take_back(5);
    Expr batch = product(shape.take_front(request.batchRank));
    Value view = graph.reshape(encoded.tensor, {batch, inner[0], inner[1], inner[2], inner[3]});
    packedViews.insert(view = graph.transpose(view, {0, 3, 1, 2, 4}));
    view = graph.reshape(view, {batch, inner[2], inner[0], inner[1] * inner[3]});
    return graph.reshape(graph.sliceAxis(view, 3, 0, floorDiv(shape.back(), inner[0])), shape);
  }

  /// Frees a weight as soon as it is packed, so that the model is not in memory twice.
  void releaseIfDead(Value value) {
    while (value.use_empty() && llvm::isa_and_present<View, ConstantOp>(value.getDefiningOp())) {
      Operation *op = value.getDefiningOp();
      encodedMatrices.erase(value);
      if (auto constant = dyn_cast<ConstantOp>(op)) {
        deadBytes += int64_t(getTensor(constant).getBytes().size());
        op->erase();
        break;
      }
      value = op->getOperand(0);
      op->erase();
    }
    if (deadBytes > 16 << 20) {
      releaseUnusedWeights(function->getParentOfType<ModuleOp>());
      deadBytes = 0;
    }
  }

  FuncOp function;
  TargetAttr target;
  SharedPanels &shared;
  mlir::OpBuilder builder;
  GraphBuilder graph;
  Estimator estimate;
  llvm::DenseMap<Value, std::map<Request, Encoded>> encodedMatrices;
  llvm::DenseSet<Value> packedViews;
  int64_t deadBytes = 0;
};

struct LayOutForCpuPass : impl::LayOutForCpuBase<LayOutForCpuPass> {
  void runOnOperation() override {
    TargetAttr target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    if (target.getGpu())
      return;
    SharedPanels shared;
    for (FuncOp function : getOperation().getOps<FuncOp>())
      Layouter(function, target, shared).run();
    for (FuncOp function : getOperation().getOps<FuncOp>())
      copyGatheredViews(function);
  }
};

} // namespace

bool suitsTiles(Operation *op) {
  ShapeRef shape = shapeOf(op->getResult(0));
  int64_t groups = getGroupCount(op),
          columns = shape.back().getConstant().value_or(INT32_MAX) / groups;
  if (columns < (groups > 1 ? minGroupColumns : 2) || product(getReductionExtents(op)) == 0 ||
      product(shape) == 0)
    return false;
  // An outer product has no sums to keep in registers.
  if (isa<MatMulOp>(op) && product(getReductionExtents(op)) == 1)
    return false;
  // One row times a transposed matrix is a set of dot products over contiguous memory.
  Value rhs = op->getOperand(1);
  return !isa<MatMulOp>(op) || shape[shape.size() - 2] != 1 ||
         stripViews(rhs).getDefiningOp<ConstantOp>() || getStrides(rhs).back() == Expr(1);
}

Value getSharedMatrix(Operation *op, Value rhs) {
  auto broadcast = rhs.getDefiningOp<BroadcastOp>();
  size_t batchRank = rankOf(rhs) - getReductionExtents(op).size() - 1;
  return broadcast && shapeOf(broadcast.getInput()).drop_front(batchRank) ==
                          shapeOf(rhs).drop_front(batchRank)
             ? broadcast.getInput()
             : rhs;
}

LaneSupport::LaneSupport(TargetAttr target, ElementType lhs, ElementType rhs, ElementType sums,
                         int64_t laneDepth) {
  for (CpuAttr cpu : target.getCpus()) {
    MicroKernelAttr kernel = findMicroKernel(cpu, lhs, rhs, sums, laneDepth, /*hasRuns=*/true);
    // Such lanes are of no use unless every variant can read them.
    if (!kernel) {
      isNative = wantsRuns = false;
      return;
    }
    if (!kernel.getFallback())
      (kernel.getPacking().getRun() ? wantsRuns : isNative) = true;
  }
}

} // namespace tenon
