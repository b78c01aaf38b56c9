// The emitter of the gradient of a filter that has narrow groups. That is a convolution with few
// results, the taps, under a huge window, the adjoint. So a tile of taps stays in registers while
// both operands stream past, and neighbouring steps share their loads of the image:
//
//   for each chunk of the batch, vector of channels, tile of taps:
//     for each row of the adjoint, run of elements in it:
//       accumulators += the image under each tap * element
//     store epilogue(accumulators)
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/GroupEmitter.h"
#include "compiler/dialect/HostTensor.h"
#include "compiler/dialect/IndexMaps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tenon {
namespace {

class FilterEmitter : GroupEmitter {
public:
  FilterEmitter(LoopBuilder &loops, ContractOp op, TilesAttr tiles, const Target &target)
      : GroupEmitter(loops, op, tiles, target), window(op.getDepth().drop_back(2)),
        rowAxis(shape.size() - 3), tile(shape.size() - 1, 1),
        run(std::max<int64_t>(target.vectorRegisters / 8, 1)) {
    int64_t room = std::max<int64_t>(target.vectorRegisters - run - 2, 1);
    int64_t taps = shape[rowAxis].getConstantTerm();
    tile[rowAxis] = llvm::divideCeilSigned(taps, llvm::divideCeilSigned(taps, room));
    room /= tile[rowAxis];
    for (size_t axis : llvm::seq(op.getBatchRank(), tile.size()))
      if (axis != rowAxis) {
        for (tile[axis] = room; !exactDiv(shape[axis], tile[axis]);)
          --tile[axis];
        room /= tile[axis];
      }
    for (auto [extent, size] : llvm::zip(shape, tile))
      tileCounts.push_back(ceilDiv(extent, size));
  }

  /// A share is a run of vectors in the order of the loops.
  void emitShare() {
    ShapeRef batch = shape.take_front(op.getBatchRank());
    Expr chunks = product(batch), chunk = Expr::index(ShareId, chunks);
    Expr vectors = ceilDiv(shape.back(), lanes);
    ShapeRef counts = ShapeRef(tileCounts).drop_front(batch.size());
    Expr tiles = product(counts);
    Shape coordinates = reshapeIndex(chunk, chunks, batch);
    coordinates.append(reshapeIndex(Expr::index(TileId, tiles), tiles, counts));
    auto bindFrom = [&](auto &self, unsigned axis) -> void {
      if (axis == coordinates.size())
        return emitTile();
      loops.bind(axis, loops.emit(coordinates[axis]), [&] { self(self, axis + 1); });
    };
    auto [begin, end] = loops.getShare(chunks * vectors);
    loops.loop(ShareId, floorDiv(begin, vectors), ceilDiv(end, vectors), [&] {
      forEachVector(max(begin - chunk * vectors, 0), end - chunk * vectors,
                    [&] { loops.loop(TileId, 0, tiles, [&] { bindFrom(bindFrom, 0); }); });
    });
  }

private:
  /// The last tile of a row of taps moves back to end with it, and so has the code of the others.
  Shape getIndex(const Expr &position) const {
    Shape index = reshapeIndex(position, Expr(countElements(tile)), toShape(tile));
    for (auto [axis, size, count] : llvm::enumerate(tile, tileCounts)) {
      Expr start = Expr::index(axis, count) * size;
      index[axis] += exactDiv(shape[axis], size) ? start : min(start, shape[axis] - size);
    }
    index.push_back(getChannels());
    return index;
  }

  void emitTile() {
    int64_t positions = countElements(tile);
    Values zeros(positions, nodes.getIdentity(Function::Add, type, laneCount));
    SmallVector<Loop> rows;
    for (auto [axis, extent] : llvm::enumerate(window.drop_back()))
      if (extent != 1)
        rows.push_back({unsigned(firstReductionId + axis), extent});
    int64_t blockRows = sumBlockDepth / window.back().getConstant().value_or(sumBlockDepth);
    spillSums(loops.sumInBlocks(rows, 1, std::max(blockRows, minBlockRows), zeros,
                                [&](ValueRange sums) { return addRow(sums, zeros); }));
    loops.loop(PositionId, 0, positions, [&] {
      Shape index = getIndex(Expr::index(PositionId, positions));
      Expr ownStart = Expr::index(rowAxis, tileCounts[rowAxis]) * tile[rowAxis];
      loops.when(index[rowAxis] - ownStart, [&] { emitEpilogue(index, positions); });
    });
  }

  Values addRow(Values sums, ValueRange zeros) {
    auto id = unsigned(firstReductionId + window.size() - 1);
    Expr length = window.back(), runs = floorDiv(length, run), rest = length - runs * run;
    auto addRun = [&](ValueRange carried) {
      return addSteps(carried, Expr::index(id, runs) * run, run);
    };
    if (provablyLessEqual(length, sumBlockDepth)) {
      if (runs != 0)
        sums = loops.loop(id, 0, runs, 1, sums, addRun);
    } else {
      Values row = loops.sumInBlocks({{id, runs}}, 1, sumBlockDepth / run, zeros, addRun);
      for (auto [sum, term] : llvm::zip(sums, row))
        sum = mlir::LLVM::FAddOp::create(builder, sum, term);
    }
    if (rest.isConstant())
      return addSteps(sums, runs * run, rest.getConstantTerm());
    return loops.loop(id, 0, rest, 1, sums, [&](ValueRange carried) {
      return addSteps(carried, runs * run + Expr::index(id, rest), 1);
    });
  }

  Values addSteps(Values sums, const Expr &first, int64_t count) {
    struct Use {
      int64_t position, step;
    };
    // Each element of the image is done with before the next is loaded.
    SmallVector<std::pair<Access, SmallVector<Use>>> elements;
    std::map<Expr, size_t, ExprOrder> places;
    Values adjoints(count);
    for (int64_t position : llvm::seq(std::ssize(sums)))
      for (int64_t step : llvm::seq(count)) {
        Shape at = makeIndices(window.drop_back(), firstReductionId);
        at.append({first + step, 0, 0});
        auto [image, adjoint] = matrices.getFactors(getIndex(position), at);
        if (position == 0)
          adjoints[step] = nodes.memory.load(adjoint.slot, adjoint.address);
        auto [place, isNew] = places.try_emplace(image.address, elements.size());
        if (isNew)
          elements.push_back({image, {}});
        elements[place->second].second.push_back({position, step});
      }
    for (const auto &[image, uses] : elements) {
      Value element = loadInput(image, image, 0);
      for (auto [position, step] : uses)
        sums[position] = nodes.multiplyAdd(type, element, adjoints[step], sums[position]);
    }
    return sums;
  }

  /// The images of a chunk and their positions.
  ShapeRef window;
  /// The axis of the result that goes with the window's rows.
  size_t rowAxis;
  /// For each axis of the result but the last.
  SmallVector<int64_t> tile;
  Shape tileCounts;
  /// The elements of the adjoint that are in registers together.
  int64_t run;
};

} // namespace

bool isChunkedFilterGradient(ContractOp op) {
  ShapeRef depth = op.getDepth(), taps = shapeOf(op).drop_front(op.getBatchRank());
  return op.getBatchRank() > 0 && depth.size() > 2 && product(depth.take_back(2)) == 1 &&
         getStaticShape(taps) && product(taps) != 0;
}

void emitFilterKernel(LoopBuilder &loops, ContractOp contraction, TilesAttr tiles,
                      const Target &target) {
  FilterEmitter(loops, contraction, tiles, target).emitShare();
}

} // namespace tenon
