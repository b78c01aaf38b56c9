// The emitter of depthwise convolutions and those of narrow groups. Vectors run across the groups,
// and neighbouring positions share each load of the input and of the filter:
//
//   for each row of the result, tile of positions in it, vector of channels:
//     for each row of the window, channel of a group, element under the tile's windows:
//       accumulators of the positions that read it += element * their tap
//     store epilogue(accumulators)
//
// Rows of the window that lie in the margins are left out, and so are elements that provably do.
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/GroupEmitter.h"
#include "compiler/dialect/IndexMaps.h"

namespace tenon {
namespace {

class SlidingEmitter : GroupEmitter {
public:
  SlidingEmitter(LoopBuilder &loops, ContractOp op, TilesAttr tiles, const Target &target)
      : GroupEmitter(loops, op, tiles, target), tileSize(tiles.getRows()),
        taps(op.getDepth().drop_back().back().getConstantTerm()), length(shape[shape.size() - 2]),
        tileCount(ceilDiv(length, tileSize)), margins(2 * op.getStrides().size()) {
    if (op.getMargins())
      llvm::copy(*op.getMargins(), margins.begin());
  }

  /// A share is a run of vectors in the order of the loops.
  void emitShare() {
    Shape extents(shape.drop_back(2));
    extents.push_back(tileCount);
    Expr tiles = product(extents), tile = Expr::index(ShareId, tiles);
    Expr vectors = ceilDiv(shape.back(), lanes);
    Shape coordinates = reshapeIndex(tile, tiles, extents);
    auto [begin, end] = loops.getShare(tiles * vectors);
    auto bindFrom = [&](auto &self, unsigned axis) -> void {
      if (axis == extents.size())
        return emitVectors(max(begin - tile * vectors, 0), end - tile * vectors);
      loops.bind(axis + 1 == extents.size() ? unsigned(TileId) : axis,
                 loops.emit(coordinates[axis]), [&] { self(self, axis + 1); });
    };
    loops.loop(ShareId, floorDiv(begin, vectors), ceilDiv(end, vectors),
               [&] { bindFrom(bindFrom, 0); });
  }

private:
  Expr getFirstPosition() const { return Expr::index(TileId, tileCount) * tileSize; }

  Shape getIndex(const Expr &position) const {
    Shape index = makeIndices(shape);
    index[index.size() - 2] = getFirstPosition() + position;
    index.back() = getChannels();
    return index;
  }

  /// Where a spatial axis of the input begins and ends without its margins.
  std::pair<Expr, Expr> getInterior(size_t axis) const {
    size_t rank = op.getStrides().size();
    return {margins[axis], shapeOf(op.getLhs()).take_back(rank + 1)[axis] - margins[rank + axis]};
  }

  void findWindowRows() {
    windowRows.clear();
    windowRow.clear();
    ShapeRef window = op.getDepth().drop_back(2);
    Shape index = makeIndices(shape);
    for (auto [axis, extent] : llvm::enumerate(window)) {
      auto [begin, end] = getInterior(axis);
      Expr start = ShapeRef(index).take_back(window.size() + 2)[axis] * op.getStrides()[axis];
      Expr first = 0, count = extent;
      if (extent != 1 && margins[axis] + margins[window.size() + 1 + axis] > 0) {
        int64_t dilation = op.getDilations()[axis];
        first = loops.capture(loops.emit(ceilDiv(max(begin - start, 0), dilation)));
        Expr last = min(ceilDiv(max(end - start, 0), dilation), extent);
        count = loops.capture(loops.emit(max(last - first, 0)));
      }
      Loop loop{unsigned(firstReductionId + axis), count};
      windowRow.push_back(first + loop.getIndex());
      if (count != 1)
        windowRows.push_back(loop);
    }
  }

  void emitVectors(const Expr &begin, const Expr &end) {
    findWindowRows();
    forEachVector(begin, end, [&] { emitTile(); });
  }

  /// The last tile of a row has code for its own size, so that it reads nothing past the row.
  void emitTile() {
    Expr count = min(length - getFirstPosition(), tileSize), rest = floorMod(length, tileSize);
    if (rest == 0)
      storeSums(tileSize);
    else
      for (int64_t size : llvm::seq_inclusive<int64_t>(1, tileSize))
        if (size == tileSize || !rest.isConstant() || rest == size)
          loops.when({count - size, size - count}, [&] { storeSums(size); });
    loops.loop(PositionId, 0, count,
               [&] { emitEpilogue(getIndex(Expr::index(PositionId, tileSize)), tileSize); });
  }

  void storeSums(int64_t size) {
    Values zeros(size, nodes.getIdentity(Function::Add, type, laneCount));
    auto addRow = [&](ValueRange carried) { return addWindowRow(carried); };
    int64_t blockRows = std::max(sumBlockDepth / (taps * channels), minBlockRows);
    Values sums = provablyLessEqual(matrices.depth, 2 * sumBlockDepth)
                      ? loops.nest(windowRows, 1, zeros, addRow)
                      : loops.sumInBlocks(windowRows, 1, blockRows, zeros, addRow);
    spillSums(sums);
  }

  Values addWindowRow(Values sums) {
    // As many taps at a time as there are registers for, beside the sums and an element.
    int64_t most = std::max<int64_t>(target.vectorRegisters - tileSize - 2, 1);
    int64_t run = llvm::divideCeilSigned(taps, llvm::divideCeilSigned(taps, most));
    for (int64_t channel : llvm::seq(channels))
      for (int64_t first = 0; first < taps; first += run)
        addTaps(sums, channel, first, std::min(first + run, taps));
    return sums;
  }

  void addTaps(Values &sums, int64_t channel, int64_t first, int64_t end) {
    struct Use {
      int64_t position, tap;
    };
    std::map<int64_t, SmallVector<Use>> usesByOffset;
    Values weights;
    for (int64_t tap : llvm::seq(first, end)) {
      Access weight = getFactors(0, tap, channel)[1];
      weights.push_back(nodes.memory.load(weight.slot, weight.address));
      for (int64_t position : llvm::seq(std::ssize(sums)))
        usesByOffset[position * op.getStrides().back() + tap * op.getDilations().back()].push_back(
            {position, tap});
    }
    auto [inside, outside] = getInterior(op.getStrides().size() - 1);
    for (const auto &[offset, uses] : usesByOffset) {
      Expr column = getFirstPosition() * op.getStrides().back() + offset;
      if (provablyLess(column, inside) || provablyLessEqual(outside, column))
        continue;
      Value element = loadInput(getFactors(uses[0].position, uses[0].tap, channel)[0],
                                getFactors(uses[0].position, uses[0].tap, 0)[0], channel);
      for (auto [position, tap] : uses)
        sums[position] = nodes.multiplyAdd(type, element, weights[tap - first], sums[position]);
    }
  }

  std::array<Access, 2> getFactors(int64_t position, int64_t tap, int64_t channel) const {
    Shape step = windowRow;
    step.append({tap, channel});
    return matrices.getFactors(getIndex(position), step);
  }

  /// The positions of a tile, and the taps along the window's last axis.
  int64_t tileSize, taps;
  /// Of a row of the result.
  Expr length, tileCount;
  SmallVector<int64_t> margins;
  /// Of the tile that is being emitted: its loops over the window's other axes, and the coordinates
  /// that those give.
  SmallVector<Loop> windowRows;
  Shape windowRow;
};

} // namespace

void emitSlidingKernel(LoopBuilder &loops, ContractOp contraction, const Target &target) {
  for (TilesAttr tiles : contraction.getScheduleAttr().getAsRange<TilesAttr>())
    if (tiles.getVariant() == target.name && !tiles.getUpToRows())
      loops.when(
          elementCountOf(contraction) - 1,
          [&] {
            if (isChunkedFilterGradient(contraction))
              emitFilterKernel(loops, contraction, tiles, target);
            else
              SlidingEmitter(loops, contraction, tiles, target).emitShare();
          },
          /*isBarrier=*/true);
}

} // namespace tenon
