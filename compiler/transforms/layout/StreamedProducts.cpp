// Packs the weights for the target's micro-kernel, and takes the padding into the contraction.
#include "compiler/transforms/layout/StreamedProducts.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/Streams.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/Panels.h"
#include "compiler/transforms/layout/Views.h"

namespace tenon {

bool suitsStreams(Operation *op) {
  // A window is gathered whole, and this many of its elements would take more RAM than they save.
  constexpr int64_t maxDepth = 1 << 16;
  if (!isa<MatMulOp, ConvOp>(op) || elementCountOf(op->getResult(0)) == 0 ||
      !findStreamKernel(getTarget(op), ElementType::I32, ElementType::I32, ElementType::I32))
    return false;
  std::optional<int64_t> depth = product(getReductionExtents(op)).getConstant();
  const Expr &columns = shapeOf(op->getResult(0)).back();
  return depth > 0 && depth <= maxDepth && columns.isConstant() &&
         elementCountOf(getSharedMatrix(op, op->getOperand(1))) == *depth * columns;
}

/// Takes a pad of the spatial axes off the left-hand side, if one byte over and over is its fill.
static StreamAttr takePadding(ContractOp op) {
  size_t axes = op.getStrides().size();
  auto describe = [&](ArrayRef<int64_t> amounts, int64_t fill) {
    return StreamAttr::get(op.getContext(), mlir::DenseI64ArrayAttr::get(op.getContext(), amounts),
                           fill);
  };
  StreamAttr none = describe(SmallVector<int64_t>(2 * axes), 0);
  auto pad = op.getLhs().getDefiningOp<PadOp>();
  std::optional<HostTensor> fill = pad ? getSplat(pad.getFill()) : std::nullopt;
  if (!fill || !llvm::all_equal(fill->getBytes()) || elementCountOf(pad.getInput()) == 0)
    return none;
  SmallVector<int64_t> amounts;
  for (ShapeRef side : {pad.getLow(), pad.getHigh()}) {
    std::optional<SmallVector<int64_t>> spatial = getStaticShape(side.drop_back().take_back(axes));
    if (!spatial || side.back() != 0 ||
        llvm::any_of(side.drop_back(axes + 1), [](const Expr &amount) { return amount != 0; }))
      return none;
    amounts.append(*spatial);
  }
  op.getLhsMutable().set(pad.getInput());
  return describe(amounts, uint8_t(fill->getBytes()[0]));
}

bool tryStreaming(Operation *op, SharedPanels &shared) {
  if (!suitsStreams(op))
    return false;
  Value matrix = getSharedMatrix(op, op->getOperand(1));
  MicroKernelAttr kernel = findStreamKernel(getTarget(op), elementTypeOf(op->getOperand(0)),
                                            elementTypeOf(matrix), elementTypeOf(op->getResult(0)));
  std::optional<HostTensor> weights =
      kernel && !shared.isView(matrix) ? readWeight(matrix) : std::nullopt;
  if (!weights)
    return false;

  ContractOp contraction = ContractOp::replace(op);
  bool isAcross = isDepthwise(contraction);
  int64_t groups = isAcross ? 1 : contraction.getGroupCount();
  int64_t panel = isAcross ? getDepthwisePanel(kernel) : kernel.getPacking().getPanel();
  int64_t laneDepth = isAcross ? 1 : kernel.getPacking().getLaneDepth();
  int64_t columns = weights->getShape().back() / groups,
          depth = product(contraction.getDepth()).getConstantTerm();
  SmallVector<int64_t> shape{1,
                             groups,
                             llvm::divideCeilSigned(columns, panel),
                             llvm::divideCeilSigned(depth, laneDepth),
                             panel,
                             laneDepth};
  mlir::OpBuilder builder(contraction);
  ConstantOp panels =
      createConstant(builder, contraction.getLoc(),
                     packPanels(*weights, shape).reshape(ArrayRef(shape).drop_front()));
  if (contraction.getGroupCount() == 1 && depth % laneDepth == 0)
    shared.add(panels, columns);
  contraction.getRhsMutable().set(panels);
  contraction.setEncodingAttr(
      EncodingAttr::get(builder.getContext(), panel, laneDepth, 0, 0, 8, 0));
  contraction.setStreamAttr(takePadding(contraction));
  // Rows may lie anywhere, but finding an element of a window must not take a division.
  SmallVector<std::optional<Expr>> strides = getStrides(contraction.getLhs());
  if (llvm::is_contained(ArrayRef(strides).take_back(contraction.getDepth().size()), std::nullopt))
    contraction.getLhsMutable().set(copyDensely(contraction.getLhs()));
  return true;
}

} // namespace tenon
