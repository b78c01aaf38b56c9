// The emitter of streamed contractions; see dialect/Streams.h.
//
//   for each tile of rows, part of the columns:
//     gather the window of each row into a line, unless it can be read where it lies
//     for each block of the part's columns:
//       for each panel: sums = lines * panel
//       for each column: store epilogue(sums)
//
// The sums wait in the scratch, so that the products and the epilogue each have all the registers.
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/StreamProducts.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Contract.h"
#include "compiler/dialect/Streams.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {
namespace {

namespace LLVM = mlir::LLVM;
using Values = LoopBuilder::Values;

enum LoopId : uint8_t {
  TileId,
  PartId,
  BlockId,
  RowId,
  PanelId,
  ColumnId,
  ChunkId,
  FirstTapId = firstReductionId
};

/// A copy of up to twice as many bytes needs no loop.
constexpr int64_t chunkBytes = 32;
/// With a smaller share of windows clear of the padding, those get no code of their own.
constexpr double minInteriorShare = 0.3;

class StreamEmitter {
public:
  StreamEmitter(LoopBuilder &loops, ContractOp op, TilesAttr tiles, const Target &target)
      : loops(loops), builder(loops.builder), op(op), matrices(op), tiles(tiles),
        scratch(op, tiles.getKernel(), tiles.getRows()), nodes(loops, target),
        products(loops, nodes, op, tiles, target), shape(shapeOf(op)),
        rows(product(shape.drop_back())), tileCount(ceilDiv(rows, tiles.getRows())),
        padding(op.getStream()->getPadding()),
        elementBytes(getByteSize(elementTypeOf(op.getLhs()))),
        sumsPitch(scratch.linesOffset / tiles.getRows() /
                  getByteSize(getComputeType(elementTypeOf(op)))),
        vectorWords(target.has(Instruction::VectorSums) ? 4 : 1),
        sumsSlot(loops.addScratchSlot(getComputeType(elementTypeOf(op)), 0)),
        linesSlot(loops.addScratchSlot(elementTypeOf(op.getLhs()), scratch.linesOffset)) {}

  void emit() {
    loops.loop(TileId, 0, tileCount, [&] {
      loops.loop(PartId, 0, scratch.parts,
                 [&] { isDepthwise(op) ? emitDepthwise() : emitDense(); });
    });
  }

private:
  //===--- Where things are ---===//

  /// The coordinates in the result. The last tile starts early enough to be whole, or repeats the
  /// last row if there may be too few for that.
  Shape getIndex(const Expr &rowInTile, const Expr &columnInPart) const {
    Expr first = Expr::index(TileId, tileCount) * tiles.getRows(), row = first + rowInTile;
    if (!exactDiv(rows, tiles.getRows()))
      row = provablyLessEqual(tiles.getRows(), rows)
                ? min(first, rows - tiles.getRows()) + rowInTile
                : min(row, rows - 1);
    Shape index = reshapeIndex(row, rows, shape.drop_back());
    index.push_back(Expr::index(PartId, scratch.parts) * scratch.partColumns + columnInPart);
    return index;
  }

  Expr getRow() const { return Expr::index(RowId, tiles.getRows()); }

  /// The factors of the first step of depth.
  std::array<Access, 2> getFirstFactors(const Expr &rowInTile, const Expr &columnInPart) const {
    return matrices.getFactors(getIndex(rowInTile, columnInPart), Shape(op.getDepth().size(), 0));
  }

  /// None is negative if the elements of a window from `first` to `last` lie clear of the padding.
  Shape getMargins(ShapeRef index, ShapeRef first, ShapeRef last) const {
    Shape from = op.getTerms(index, first)[0].index, to = op.getTerms(index, last)[0].index,
          margins;
    size_t axes = op.getStrides().size();
    for (size_t spatial : llvm::seq(axes)) {
      size_t axis = index.size() - 1 - axes + spatial;
      if (padding[spatial])
        margins.push_back(from[axis]);
      if (padding[axes + spatial])
        margins.push_back(shapeOf(op.getLhs())[axis] - 1 - to[axis]);
    }
    llvm::erase_if(margins, provablyNonNegative);
    return margins;
  }

  void branch(ShapeRef conditions, LoopBuilder::Body then, LoopBuilder::Body otherwise) {
    auto run = [](LoopBuilder::Body body) { return body(), Values(); };
    if (conditions.empty())
      return then();
    loops.branch(
        loops.emitNonNegative(conditions), [&] { return run(then); },
        [&] { return run(otherwise); });
  }

  /// Runs `interior` if the window of the open row is clear of the padding, and else `border`.
  void branchOnWindow(LoopBuilder::Body interior, LoopBuilder::Body border) {
    Shape last =
        llvm::map_to_vector<4>(op.getDepth(), [](const Expr &extent) { return extent - 1; });
    Shape margins = getMargins(getIndex(getRow(), 0), Shape(last.size(), 0), last);
    double share = 1;
    size_t axes = op.getStrides().size();
    for (auto [axis, extent] : llvm::enumerate(shape.drop_back().take_back(axes))) {
      int64_t stride = op.getStrides()[axis];
      auto borders = double(llvm::divideCeilSigned(padding[axis], stride) +
                            llvm::divideCeilSigned(padding[axes + axis], stride));
      share *= std::max(1 - borders / double(extent.evaluateAt(genericExtent)), 0.0);
    }
    margins.empty() || share >= minInteriorShare ? branch(margins, interior, border) : border();
  }

  //===--- Gathering windows ---===//

  Value getPointer(const Access &access, const Expr &offset) {
    return loops.getPointer(access.slot, access.address + offset);
  }

  mlir::IntegerAttr getFill() {
    return builder.getI8IntegerAttr(int8_t(op.getStream()->getFill()));
  }

  /// These write padding if `from` is null.
  void copyVector(Value from, Value to) {
    auto type = mlir::VectorType::get(int64_t(vectorWords) * 4, builder.getI8Type());
    Value bytes = from ? Value(LLVM::LoadOp::create(builder, type, from, /*alignment=*/1))
                       : mlir::arith::ConstantOp::create(
                             builder, mlir::DenseElementsAttr::get(type, getFill()));
    LLVM::StoreOp::create(builder, bytes, to, /*alignment=*/1);
  }

  void copyBytes(Value from, Value to, int64_t count) {
    mlir::IntegerAttr length = builder.getI32IntegerAttr(int32_t(count));
    if (from)
      LLVM::MemcpyInlineOp::create(builder, to, from, length, /*isVolatile=*/false);
    else
      LLVM::MemsetInlineOp::create(builder, to, mlir::arith::ConstantOp::create(builder, getFill()),
                                   length, /*isVolatile=*/false);
  }

  /// Copies `count` elements, or without a `source` writes as many of padding.
  void copyRun(const std::optional<Access> &source, const Expr &to, int64_t count) {
    auto copy = [&](const Expr &offset, int64_t length) {
      // LLVM would copy words, though Helium's vectors need no alignment either.
      int64_t unit = vectorWords * 4 / elementBytes, done = 0;
      for (; vectorWords > 1 && done + unit <= length; done += unit)
        copyVector(source ? getPointer(*source, offset + done) : Value(),
                   loops.getPointer(linesSlot, to + offset + done));
      if (done < length)
        copyBytes(source ? getPointer(*source, offset + done) : Value(),
                  loops.getPointer(linesSlot, to + offset + done), (length - done) * elementBytes);
    };
    int64_t chunk = chunkBytes / elementBytes, chunks = count > 2 * chunk ? count / chunk : 0;
    loops.loop(ChunkId, 0, chunks, [&] { copy(Expr::index(ChunkId, chunks) * chunk, chunk); });
    if (count > chunks * chunk)
      copy(chunks * chunk, count - chunks * chunk);
  }

  /// Copies what `nest` runs over, in runs that are as long as both sides allow.
  void copyNest(SmallVector<Loop> nest, Access source, Expr to) {
    llvm::erase_if(nest, [](const Loop &loop) { return loop.extent == 1; });
    Substitution merged = collapseLoops(nest, {source.address, to});
    source.address = substitute(source.address, merged);
    to = substitute(to, merged);
    int64_t run = 1;
    if (!nest.empty() && source.address.getStride(nest.back().id) == Expr(1) &&
        to.getStride(nest.back().id) == Expr(1)) {
      Loop inner = nest.pop_back_val();
      run = inner.extent.getConstantTerm();
      source.address = substitute(source.address, {{inner.id, 0}});
      to = substitute(to, {{inner.id, 0}});
    }
    // Short runs, as of an image's first layer, would be mostly loop.
    int64_t repeats = nest.empty() ? 1 : nest.back().extent.getConstantTerm();
    std::optional<Loop> unrolled;
    if (!nest.empty() && repeats * std::max<int64_t>(run * elementBytes, 4) <= 2 * chunkBytes)
      unrolled = nest.pop_back_val();
    loops.nest(nest, 1, {}, [&](ValueRange) {
      for (int64_t step : llvm::seq(unrolled ? repeats : 1)) {
        Substitution shift;
        if (unrolled)
          shift[unrolled->id] = step;
        copyRun(Access{source.slot, substitute(source.address, shift)}, substitute(to, shift), run);
      }
      return Values();
    });
  }

  /// Puts the window of the open row into the line at `start`. Only a `border` has padding.
  void gather(const Expr &start, bool isBorder) {
    Shape extents(op.getDepth());
    bool isAcross = isDepthwise(op);
    if (isAcross)
      extents.back() = scratch.partColumns;
    Shape step = makeIndices(extents, FirstTapId);
    SmallVector<Loop> nest;
    for (auto [axis, extent] : llvm::enumerate(extents))
      nest.push_back({unsigned(FirstTapId + axis), extent});
    Expr to = start + dot(step, rowMajorStrides(extents));
    Shape index = getIndex(getRow(), isAcross ? std::exchange(step.back(), 0) : 0);
    Access source = matrices.getFactors(index, step)[0];
    if (!isBorder)
      return copyNest(nest, source, to);
    Loop channels = nest.pop_back_val();
    loops.nest(nest, 1, {}, [&](ValueRange) {
      branch(
          getMargins(index, step, step), [&] { copyNest({channels}, source, to); },
          [&] {
            copyRun(std::nullopt, substitute(to, {{channels.id, 0}}),
                    channels.extent.getConstantTerm());
          });
      return Values();
    });
  }

  //===--- Products ---===//

  void storeSums(ValueRange sums, const Expr &row, Expr column) {
    for (Value sum : sums) {
      LLVM::StoreOp::create(builder, sum, loops.getPointer(sumsSlot, row * sumsPitch + column),
                            /*alignment=*/4);
      column += isa<mlir::VectorType>(sum.getType()) ? getLaneCount(sum) : 1;
    }
  }

  void emitDense() {
    if (scratch.hasLines)
      loops.loop(RowId, 0, tiles.getRows(), [&] {
        Expr start = getRow() * scratch.linePitch;
        branchOnWindow([&] { gather(start, false); }, [&] { gather(start, true); });
      });
    SmallVector<Access> starts;
    for (int64_t row : llvm::seq(tiles.getRows()))
      starts.push_back(scratch.hasLines ? Access{linesSlot, row * scratch.linePitch}
                                        : getFirstFactors(row, 0)[0]);
    products.beginRows(starts, scratch.pairsOffset);

    int64_t blocks = llvm::divideCeilSigned(scratch.partColumns, scratch.blockColumns);
    int64_t width = tiles.getVectors() * tiles.getKernel().getLanes();
    loops.loop(BlockId, 0, blocks, [&] {
      Expr first = Expr::index(BlockId, blocks) * scratch.blockColumns;
      Expr count = scratch.partColumns % scratch.blockColumns
                       ? min(scratch.partColumns - first, scratch.blockColumns)
                       : scratch.blockColumns;
      Expr column = Expr::index(PanelId, ceilDiv(scratch.blockColumns, width)) * width;
      loops.loop(PanelId, 0, ceilDiv(count, width), [&] {
        Access weights = getFirstFactors(0, 0)[1];
        weights.address +=
            (first + column) * shapeOf(op.getRhs())[2] * op.getEncoding().getLaneDepth();
        Values sums = products.multiply(weights);
        for (int64_t row : llvm::seq(tiles.getRows()))
          storeSums(ArrayRef(sums).slice(row * tiles.getVectors(), tiles.getVectors()), row,
                    column);
      });
      emitEpilogue(first, count);
    });
  }

  void emitDepthwise() {
    int64_t panel = op.getEncoding().getPanel(), whole = scratch.partColumns / panel;
    Expr taps = product(op.getDepth());
    auto multiply = [&](llvm::function_ref<Access(const Expr &tap, const Expr &channel)> find) {
      auto emitPanel = [&](const Expr &first, int64_t count) {
        auto getTap = [&](const Expr &tap) { return find(tap, first); };
        storeSums(products.multiplyDepthwise(getTap, getFirstFactors(0, first)[1], count), getRow(),
                  first);
      };
      loops.loop(PanelId, 0, whole, [&] { emitPanel(Expr::index(PanelId, whole) * panel, panel); });
      if (scratch.partColumns > whole * panel)
        emitPanel(whole * panel, scratch.partColumns - whole * panel);
    };
    auto findInLine = [&](const Expr &tap, const Expr &channel) {
      return Access{linesSlot, tap * scratch.partColumns + channel};
    };
    auto findInPlace = [&](const Expr &tap, const Expr &channel) {
      return matrices.getFactors(getIndex(getRow(), channel),
                                 reshapeIndex(tap, taps, op.getDepth()))[0];
    };
    bool isReadInPlace =
        provablyLessEqual(taps, StreamProducts::maxUnrolledTaps) &&
        findInPlace(0, Expr::index(ColumnId, scratch.partColumns)).address.getStride(ColumnId) ==
            Expr(1);
    loops.loop(RowId, 0, tiles.getRows(), [&] {
      if (isReadInPlace)
        return branchOnWindow([&] { multiply(findInPlace); },
                              [&] { gather(0, true), multiply(findInLine); });
      branchOnWindow([&] { gather(0, false); }, [&] { gather(0, true); });
      multiply(findInLine);
    });
    emitEpilogue(0, scratch.partColumns);
  }

  //===--- The epilogue ---===//

  /// For the `count` columns of a block, which starts at column `first` of its part.
  void emitEpilogue(const Expr &first, const Expr &count) {
    // The sums are loaded here, however few indices their addresses have.
    loops.when({}, [&] { emitColumns(first, count); }, /*isBarrier=*/true);
  }

  void emitColumns(const Expr &first, const Expr &count) {
    Loop loop{ColumnId, count};
    auto emitRow = [&](const Expr &row) {
      Shape index = getIndex(row, first + loop.getIndex());
      Lowering lowering(program, op->getParentOfType<FuncOp>());
      lowering.define({op, index}, program.get({.kind = ScalarOp::Load,
                                                .type = elementTypeOf(op),
                                                .slot = sumsSlot,
                                                .expr = row * sumsPitch + loop.getIndex()}));
      nodes.emitStores(lowering.lowerResult(index));
    };
    nodes.vectorLoop(loop, 0, count, vectorWords, 1, [&] {
      if (tiles.getLoopedEpilogue())
        return loops.loop(RowId, 0, tiles.getRows(), [&] { emitRow(getRow()); });
      for (int64_t row : llvm::seq(tiles.getRows()))
        emitRow(row);
    });
  }

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  mutable ContractOp op;
  Matrices matrices;
  TilesAttr tiles;
  StreamScratch scratch;
  NodeEmitter nodes;
  StreamProducts products;
  Program program;
  ShapeRef shape;
  Expr rows, tileCount;
  ArrayRef<int64_t> padding;
  int64_t elementBytes, sumsPitch;
  unsigned vectorWords, sumsSlot, linesSlot;
};

} // namespace

void emitStreamKernel(LoopBuilder &loops, ContractOp contraction, const Target &target) {
  StreamEmitter(loops, contraction, cast<TilesAttr>(contraction.getScheduleAttr()[0]), target)
      .emit();
}

} // namespace tenon
