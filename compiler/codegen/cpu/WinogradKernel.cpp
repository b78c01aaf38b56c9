// The two transforms of Winograd's method. Each is straight-line code for one tile, with vectors
// along the channels:
//
//   for each tile, vector of channels:
//     apply a small matrix along each axis in turn; store the values, or their epilogue
//
// The second first tests the energy of the tile's patch, and sums a tile that fails directly.
#include "compiler/codegen/cpu/Emitters.h"
#include "compiler/codegen/cpu/NodeEmitter.h"
#include "compiler/codegen/program/Lowering.h"
#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/dialect/WinogradMatrices.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cfloat>

namespace tenon {
namespace {

enum LoopId : uint8_t { TileId, ChannelId, ElementId };

using Nodes = SmallVector<const ScalarOp *>;

class TransformEmitter {
public:
  TransformEmitter(LoopBuilder &loops, FuncOp kernel, Operation *transform,
                   ArrayRef<int64_t> window, ArrayRef<int64_t> tile, const Target &target)
      : loops(loops), nodes(loops, target), lowering(program, kernel), transform(transform),
        window(window), tile(tile), patch(getPatchShape(tile, window)),
        isInput(isa<WinogradInputOp>(transform)), lanes(target.vectorBytes / sizeof(float)) {}

  void emit() {
    ShapeRef planes = shapeOf(isInput ? transform->getResult(0) : transform->getOperand(0));
    ShapeRef tiles = planes.drop_front().drop_back();
    Expr count = product(tiles);
    Loop channels{ChannelId, planes.back()};
    channel = channels.getIndex();
    tileIndex = reshapeIndex(Expr::index(TileId, count), count, tiles);
    auto [begin, end] = loops.getShare(count);
    auto forChannels = [&](unsigned unroll, LoopBuilder::Body body) {
      nodes.vectorLoop(channels, 0, channels.extent, lanes, unroll, body);
      return LoopBuilder::Values();
    };
    auto emitTile = [&] {
      if (isInput) {
        forChannels(1, [&] { emitInput(); });
        return;
      }
      auto sumDirectly = [&] {
        loops.loop(ElementId, 0, llvm::product_of(tile), [&] {
          forChannels(exactDiv(channels.extent, 4 * lanes) ? 4 : 1, [&] { emitDirectSum(); });
        });
        return LoopBuilder::Values();
      };
      Value isCalm = mlir::vector::ExtractOp::create(loops.builder, nodes.emit(testEnergy()), 0);
      loops.branch(isCalm, [&] { return forChannels(1, [&] { emitOutput(); }); }, sumDirectly);
    };
    loops.when(count - 1, [&] { loops.loop(TileId, begin, end, emitTile); }, /*isBarrier=*/true);
  }

private:
  void emitInput() {
    Nodes values;
    for (int64_t plane : llvm::seq(llvm::product_of(patch)))
      values.push_back(load(transform->getOperand(0), getImageIndex(plane, patch)));
    values = applyMatrices(std::move(values));
    for (auto [plane, value] : llvm::enumerate(values))
      store(getPlaneIndex(int64_t(plane)), value);
  }

  /// An element past the edge goes to the last one that exists. Stores run backwards, so the true
  /// value follows it there, and tiles at the edge need no code of their own.
  void emitOutput() {
    Nodes values;
    for (int64_t plane : llvm::seq(llvm::product_of(patch)))
      values.push_back(load(transform->getOperand(0), getPlaneIndex(plane)));
    values = applyMatrices(std::move(values));
    for (int64_t element : llvm::reverse(llvm::seq(std::ssize(values))))
      store(getResultIndex(element), values[element]);
  }

  /// Whether the patch's energy is finite, and close enough to that of each window in the result.
  const ScalarOp *testEnergy() {
    using enum Function;
    auto output = cast<WinogradOutputOp>(transform);
    Nodes pixels;
    for (int64_t element : llvm::seq(llvm::product_of(patch))) {
      Shape index = getImageIndex(element, patch);
      index.back() = 0;
      pixels.push_back(load(output.getEnergy(), index));
    }
    Nodes windows = pixels;
    for (size_t axis : llvm::seq(patch.size())) {
      // Only these pixels are read in all of their phases.
      int64_t taps =
          shapeOf(output.getFilter())[axis].getConstantTerm() / output.getStrides()[axis];
      windows =
          mapLines(windows, axis, tile[axis], [&](ArrayRef<const ScalarOp *> line, size_t start) {
            return fold(Add, line.slice(start, taps));
          });
    }
    const ScalarOp *huge = program.constant(ElementType::F32, FLT_MAX / maxPatchEnergy);
    for (auto [element, energy] : llvm::enumerate(windows))
      for (auto [coordinate, extent, results] :
           llvm::zip(getImageIndex(int64_t(element), tile), shapeOf(output), surround(tile, 1)))
        if (!exactDiv(extent, results) && !provablyLess(coordinate, extent))
          energy = program.map(
              Select,
              {program.map(Lt, {program.index(coordinate), program.index(extent)}), energy, huge});
    // A NaN is in the total as well, so the minimum need not keep it.
    const ScalarOp *least = huge;
    for (const ScalarOp *energy : windows)
      least = program.map(Select, {program.map(Lt, {energy, least}), energy, least});
    return program.map(
        Le, {fold(Add, pixels),
             program.map(Mul, {least, program.constant(ElementType::F32, maxPatchEnergy)})});
  }

  /// In pairs, which keeps the chain short.
  const ScalarOp *fold(Function function, ArrayRef<const ScalarOp *> terms) {
    size_t half = terms.size() / 2;
    return half == 0 ? terms[0]
                     : program.map(function, {fold(function, terms.take_front(half)),
                                              fold(function, terms.drop_front(half))});
  }

  void emitDirectSum() {
    auto output = cast<WinogradOutputOp>(transform);
    Shape index = getResultIndex(Expr::index(ElementId, llvm::product_of(tile)));
    ShapeRef extents = shapeOf(output.getFilter()).drop_back();
    Shape tap = makeIndices(extents, firstReductionId), pixel = index;
    Expr phase;
    for (auto [axis, stride] : llvm::enumerate(output.getStrides())) {
      pixel[axis + 1] += floorDiv(tap[axis], stride);
      phase = phase * stride + floorMod(tap[axis], stride);
    }
    pixel.back() = phase * extents.back() + tap.back();
    tap.push_back(channel);
    ScalarOp sum{.kind = ScalarOp::Reduce,
                 .type = ElementType::F32,
                 .function = Function::Add,
                 .operands = {program.map(Function::Mul, {load(output.getImage(), pixel),
                                                          load(output.getFilter(), tap)})}};
    for (auto [position, extent] : llvm::enumerate(extents))
      if (extent != 1)
        sum.loops.push_back({unsigned(firstReductionId + position), extent});
    store(index, program.get(std::move(sum)));
  }

  Shape getResultIndex(const Expr &element) const {
    Shape index = getImageIndex(element, tile);
    for (auto [coordinate, extent] : llvm::zip(index, shapeOf(transform->getResult(0))))
      coordinate = min(coordinate, extent - 1);
    return index;
  }

  /// The coordinates of an element of a box of `shape` that starts where the tile does.
  Shape getImageIndex(const Expr &element, ArrayRef<int64_t> shape) const {
    Shape index = tileIndex,
          offsets = reshapeIndex({element}, {llvm::product_of(shape)}, toShape(shape));
    for (auto [coordinate, results, offset] : llvm::zip(llvm::drop_begin(index), tile, offsets))
      coordinate = coordinate * results + offset;
    index.push_back(channel);
    return index;
  }

  Shape getPlaneIndex(int64_t plane) const {
    Shape index{plane};
    llvm::append_range(index, tileIndex);
    index.push_back(channel);
    return index;
  }

  const ScalarOp *load(Value operand, ShapeRef index) {
    Access access = getAccess(transform->getParentOfType<FuncOp>(), {operand, Shape(index)});
    return program.get({.kind = ScalarOp::Load,
                        .type = ElementType::F32,
                        .slot = access.slot,
                        .expr = access.address});
  }

  void store(ShapeRef index, const ScalarOp *value) {
    Lowering epilogue = lowering;
    epilogue.define({transform->getResult(0), Shape(index)}, value);
    nodes.emitStores(epilogue.lowerResult(index));
  }

  /// Turns each line along `axis` of a box, which is as long as the patch from there on, into
  /// `count` values.
  Nodes
  mapLines(const Nodes &values, size_t axis, size_t count,
           llvm::function_ref<const ScalarOp *(ArrayRef<const ScalarOp *>, size_t)> compute) const {
    size_t run = llvm::product_of(ArrayRef(patch).drop_front(axis + 1));
    size_t lines = values.size() / patch[axis];
    Nodes results(lines * count);
    for (size_t line : llvm::seq(lines)) {
      Nodes terms;
      for (int64_t position : llvm::seq(patch[axis]))
        terms.push_back(values[(line / run * patch[axis] + position) * run + line % run]);
      for (size_t position : llvm::seq(count))
        results[(line / run * count + position) * run + line % run] = compute(terms, position);
    }
    return results;
  }

  /// All passes but the last are emitted here, line by line, so that few values are live at once.
  Nodes applyMatrices(Nodes values) {
    for (size_t axis : llvm::seq(patch.size())) {
      WinogradMatrices matrices(tile[axis], window[axis]);
      const WinogradMatrices::Matrix &matrix = isInput ? matrices.input : matrices.output;
      values =
          mapLines(values, axis, matrix.size(), [&](ArrayRef<const ScalarOp *> line, size_t row) {
            const ScalarOp *result = combineHalves(matrix[row], line);
            if (axis + 1 < patch.size())
              nodes.emit(result);
            return result;
          });
    }
    return values;
  }

  using Terms = SmallVector<std::pair<double, const ScalarOp *>>;

  /// Points of opposite signs give rows that share their even and odd terms in the input matrix,
  /// and columns that are only ever added or subtracted in the output matrix.
  const ScalarOp *combineHalves(ArrayRef<double> factors, ArrayRef<const ScalarOp *> values) {
    SmallVector<Terms> groups(factors.size());
    for (auto [position, factor, value] : llvm::enumerate(factors, values))
      if (factor != 0)
        groups[isInput ? position % 2 : (position + 1) / 2].emplace_back(factor, value);
    Terms sums;
    for (Terms &group : groups) {
      if (group.empty())
        continue;
      double common = (isInput ? group.back() : group.front()).first;
      for (double &factor : llvm::make_first_range(group))
        factor /= common;
      sums.emplace_back(common, combine(group));
    }
    return combine(sums);
  }

  const ScalarOp *combine(const Terms &terms) {
    ScalarOp sum{.kind = ScalarOp::Reduce, .type = ElementType::F32, .function = Function::Add};
    // A plain term starts the sum, so that each other one is a multiply-add.
    for (auto [factor, value] : terms)
      if (factor == 1)
        sum.operands.insert(sum.operands.begin(), value);
      else
        sum.operands.push_back(
            program.map(Function::Mul, {program.constant(ElementType::F32, factor), value}));
    return sum.operands.size() == 1 ? sum.operands[0] : program.get(std::move(sum));
  }

  LoopBuilder &loops;
  NodeEmitter nodes;
  Program program;
  Lowering lowering;
  Operation *transform;
  ArrayRef<int64_t> window, tile;
  SmallVector<int64_t> patch;
  bool isInput;
  unsigned lanes;
  /// The image and the tile in it.
  Shape tileIndex;
  Expr channel;
};

} // namespace

void emitWinogradKernel(LoopBuilder &loops, FuncOp kernel, Operation *transform,
                        const Target &target) {
  llvm::TypeSwitch<Operation *>(transform).Case<WinogradInputOp, WinogradOutputOp>([&](auto op) {
    TransformEmitter(loops, kernel, op, op.getWindow(), op.getTile(), target).emit();
  });
}

} // namespace tenon
