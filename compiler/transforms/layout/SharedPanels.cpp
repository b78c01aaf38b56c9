// Finds a weight among the panels of the products, and spells it as a view of those.
#include "compiler/transforms/layout/SharedPanels.h"

#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Contractions.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/Moves.h"
#include "compiler/transforms/narrow/PackedWeights.h"

namespace tenon {
namespace {

/// Below this many elements in all, a second copy costs less than the time to make it in each call.
constexpr int64_t minSharedElements = 1 << 22;
/// A part this large is still in the last cache when its product reads it.
constexpr int64_t partElements = 1 << 20;
/// Each part is a kernel or two.
constexpr int64_t maxParts = 40;
/// A part with fewer steps would spend too much of its time on the sums of those before it.
constexpr int64_t minPartDepth = 256;
/// Parts start where panels of every width do.
constexpr int64_t partAlignment = 64;

/// Whether `panels` hold the matrix that starts at `first`, less `shift` in each byte.
bool holdMatrix(const HostTensor &panels, std::array<int64_t, 4> extents, int64_t columns,
                const char *first, int64_t rowStride, int64_t columnStride, uint8_t shift) {
  auto [count, steps, width, laneDepth] = extents;
  int64_t size = getByteSize(panels.getElementType());
  for (int64_t start = 0; start < columns; start += width)
    for (int64_t row : llvm::seq(steps * laneDepth)) {
      int64_t position = (start * steps + row / laneDepth * width) * laneDepth + row % laneDepth;
      for (int64_t column : llvm::seq(std::min(width, columns - start))) {
        const char *own = first + (row * rowStride + (start + column) * columnStride) * size;
        const char *packed = panels.getData() + (position + column * laneDepth) * size;
        for (int64_t byte = 0; byte < size; ++byte)
          if (uint8_t(own[byte] - packed[byte]) != shift)
            return false;
      }
    }
  return true;
}

} // namespace

bool hasLargeWeights(FuncOp function) {
  llvm::DenseSet<Value> seen;
  int64_t elements = 0;
  function.walk([&](Operation *op) {
    auto transform = dyn_cast<WinogradOutputOp>(op);
    if (!isa<MatMulOp, ConvOp>(op) && !transform)
      return;
    Value source = stripViews(transform ? transform.getFilter() : op->getOperand(1));
    // Down to the codes of a quantized weight, which may index a table.
    for (int depth = 0; depth < 8; ++depth)
      if (llvm::isa_and_present<MapOp, CopyOp>(source.getDefiningOp()))
        source = stripViews(source.getDefiningOp()->getOperand(0));
      else if (auto gather = source.getDefiningOp<GatherOp>();
               gather && rankOf(gather.getInput()) == 1 && !gather.getIndices().empty())
        source = stripViews(gather.getIndices()[0]);
    if (source.getDefiningOp<ConstantOp>() && seen.insert(source).second)
      elements += elementCountOf(source).getConstantTerm();
  });
  return elements >= minSharedElements;
}

Value multiplyInParts(
    GraphBuilder &graph, MatMulOp op,
    llvm::function_ref<Value(ArrayRef<int64_t> starts, ArrayRef<int64_t> shape)> takePart) {
  mlir::OpBuilder &builder = graph.getOpBuilder();
  SmallVector<int64_t> whole = *getStaticShape(shapeOf(op.getRhs()).take_back(2));
  // What no iteration changes is made before the loop.
  Operation *place = op;
  for (auto loop = op->getParentOfType<LoopOp>(); loop; loop = loop->getParentOfType<LoopOp>())
    place = loop;
  int64_t count = std::min(llvm::divideCeilSigned(whole[0] * whole[1], partElements), maxParts);
  // Parts of the depth lie together in the panels, and the last still takes an epilogue.
  bool cutsDepth = whole[0] >= std::min(whole[1], count * minPartDepth);
  int64_t axis = cutsDepth ? 0 : 1;
  auto length = int64_t(llvm::alignTo(llvm::divideCeil(whole[axis], count), partAlignment));

  SmallVector<Value> parts;
  for (SmallVector<int64_t> starts{0, 0}, shape = whole; starts[axis] < whole[axis];
       starts[axis] += shape[axis]) {
    shape[axis] = std::min(length, whole[axis] - starts[axis]);
    // A panel that is not full would slow the copy of all the others.
    if (shape[axis] > partAlignment && shape[axis] % 16 != 0)
      shape[axis] -= shape[axis] % partAlignment;
    builder.setInsertionPoint(place);
    Value matrix = takePart(starts, shape);
    builder.setInsertionPoint(op);
    Shape rhs(shapeOf(op.getRhs()).drop_back(2)), result(shapeOf(op));
    rhs.append({shape[0], shape[1]});
    result.back() = shape[1];
    Value lhs = graph.sliceAxis(op.getLhs(), -1, starts[0], shape[0]);
    Value part = cloneWith(builder, op, {lhs, graph.broadcast(matrix, rhs)}, result)->getResult(0);
    if (cutsDepth && !parts.empty())
      part = graph.add(parts.pop_back_val(), part);
    parts.push_back(part);
  }
  return parts.size() == 1 ? parts[0] : graph.concat(parts, rankOf(op) - 1);
}

void SharedPanels::add(ConstantOp panels, int64_t columns) {
  SmallVector<int64_t> shape = *getStaticShape(shapeOf(panels).take_back(4));
  matrices[{shape[1] * shape[3], columns}].push_back(
      {panels.getValue(), panels.getType(), columns, {shape[0], shape[1], shape[2], shape[3]}});
}

void SharedPanels::addFilter(ConstantOp filter) {
  int64_t depth = product(shapeOf(filter).drop_back()).getConstantTerm(),
          columns = shapeOf(filter).back().getConstantTerm();
  matrices[{depth, columns}].push_back(
      {filter.getValue(), filter.getType(), columns, {1, depth, columns, 1}});
}

std::optional<SharedPanels::Match> SharedPanels::find(Value weight,
                                                      ArrayRef<bool> transpositions) const {
  if (rankOf(weight) != 2 || !isWeight(weight))
    return std::nullopt;
  auto [source, index] = resolveViews({weight, makeIndices(shapeOf(weight))});
  std::optional<Layout> layout =
      Layout::fromAddress(dot(index, rowMajorStrides(shapeOf(source))), shapeOf(weight));
  if (!layout)
    return std::nullopt;
  HostTensor tensor = getTensor(source.getDefiningOp<ConstantOp>());
  ElementType type = tensor.getElementType();
  const char *first = tensor.getData() + layout->offset.getConstantTerm() * getByteSize(type);
  SmallVector<int64_t> shape = *getStaticShape(shapeOf(weight));
  SmallVector<int64_t> strides = *getStaticShape(layout->strides);
  for (bool isTransposed : transpositions) {
    size_t rows = isTransposed ? 1 : 0, columns = 1 - rows;
    auto candidates = matrices.find({shape[rows], shape[columns]});
    if (candidates == matrices.end())
      continue;
    for (const Packed &packed : candidates->second) {
      HostTensor panels = getTensor(packed.value, packed.type);
      bool areBytes = narrow::isByte(type) && narrow::isByte(panels.getElementType());
      auto shift = uint8_t(areBytes ? *first - *panels.getData() : 0);
      if ((areBytes || type == panels.getElementType()) &&
          holdMatrix(panels, packed.extents, packed.columns, first, strides[rows], strides[columns],
                     shift))
        return Match{packed, isTransposed, shift};
    }
  }
  return std::nullopt;
}

Value SharedPanels::view(GraphBuilder &graph, const Match &match, ArrayRef<int64_t> starts,
                         ArrayRef<int64_t> shape) {
  auto [value, type, columns, extents] = match.packed;
  auto [count, steps, width, laneDepth] = extents;
  viewed.insert(value);
  Value matrix = ConstantOp::create(graph.getOpBuilder(), graph.getLocation(), type, value,
                                    mlir::StringAttr());
  matrix = graph.transpose(graph.reshape(matrix, {count, steps, width, laneDepth}), {1, 3, 0, 2});
  matrix = graph.reshape(matrix, {steps * laneDepth, count * width});
  if (match.isTransposed)
    matrix = graph.transpose(matrix, {1, 0});
  return graph.slice(matrix, toShape(starts), {1, 1}, toShape(shape));
}

Value SharedPanels::undoShift(GraphBuilder &graph, Value bytes, const Match &match,
                              ElementType type) {
  if (match.shift)
    bytes = graph.add(graph.convert(bytes, ElementType::U8), double(match.shift));
  return graph.convert(bytes, type);
}

bool SharedPanels::isView(Value value) const {
  ConstantOp constant = getViewedConstant(value);
  return constant && viewed.contains(constant.getValue());
}

void SharedPanels::shareWithGathers(FuncOp function) {
  mlir::OpBuilder builder(function);
  llvm::DenseMap<Value, std::optional<Match>> matches;
  for (Operation *op : listOps(function)) {
    auto gather = dyn_cast<GatherOp>(op);
    if (!gather)
      continue;
    Value table = gather.getInput();
    auto [entry, isNew] = matches.try_emplace(table);
    if (isNew)
      entry->second = find(table, {true, false});
    const std::optional<Match> &match = entry->second;
    if (!match)
      continue;
    builder.setInsertionPoint(op);
    GraphBuilder graph(builder, op->getLoc());
    Value rows = graph.gather(view(graph, *match, {0, 0}, *getStaticShape(shapeOf(table))),
                              gather.getIndices(), gather.getAxes(), shapeOf(gather));
    gather.replaceAllUsesWith(undoShift(graph, rows, *match, elementTypeOf(gather)));
  }
}

std::optional<SharedPanels::Match> SharedPanels::findAsMatrix(GraphBuilder &graph,
                                                              Value weight) const {
  if (!isWeight(weight))
    return std::nullopt;
  std::array shape{product(shapeOf(weight).drop_back()).getConstantTerm(),
                   shapeOf(weight).back().getConstantTerm()};
  std::optional<HostTensor> tensor =
      matrices.contains({shape[0], shape[1]}) ? readWeight(weight) : std::nullopt;
  return tensor ? find(graph.constant(tensor->reshape(shape)), {false}) : std::nullopt;
}

bool SharedPanels::shareTranspose(GraphBuilder &graph, MatMulOp op) {
  // Sums of f16 would be rounded after each part.
  if (getComputeType(elementTypeOf(op)) != elementTypeOf(op))
    return false;
  // This is [columns, depth], as the forward pass has it.
  Value transposed = narrow::viewSharedMatrix(graph, op);
  std::optional<Match> match = transposed ? find(transposed, {false}) : std::nullopt;
  if (!match || match->shift || match->packed.type.getElementType() != elementTypeOf(transposed))
    return false;
  match->isTransposed = true;
  op.replaceAllUsesWith(
      multiplyInParts(graph, op, [&](ArrayRef<int64_t> starts, ArrayRef<int64_t> shape) {
        return view(graph, *match, starts, shape);
      }));
  return true;
}

/// The gradient of a convolution reverses the filter and picks its phases, and bytes may have their
/// zero points to lose. All that stays as it is, and the constant beneath it becomes a view.
void SharedPanels::shareSource(GraphBuilder &graph, mlir::OpOperand &operand, bool sharesFloats) {
  constexpr size_t maxOps = 32;
  SmallVector<Operation *> chain;
  Value source = operand.get();
  for (;
       chain.size() < maxOps && (source.getDefiningOp<View>() || matchMap(source, Function::Cast) ||
                                 matchMap(source, Function::Sub));
       source = chain.back()->getOperand(0))
    chain.push_back(source.getDefiningOp());
  int64_t rank = rankOf(source);
  if (!source.getDefiningOp<ConstantOp>() || rank < 2 ||
      !(sharesFloats || narrow::isByte(elementTypeOf(source))))
    return;
  // A product that the backward pass repeats gets the same panels again.
  if (Operation *op = operand.getOwner();
      isa<Product>(op) && findAsMatrix(graph, getSharedMatrix(op, operand.get())))
    return;

  // Files have a filter as [window..., C, F], as [F, window..., C] or as [F, C, window...].
  SmallVector<int64_t> orders[] = {axisRange(0, rank), axisRange(1, rank), axisRange(2, rank)};
  orders[1].push_back(0);
  orders[2].append({1, 0});
  for (Axes order : orders) {
    Value ordered = graph.transpose(source, order);
    std::optional<Match> match = findAsMatrix(graph, ordered);
    if (!match)
      continue;
    int64_t columns = match->packed.columns;
    Value weight =
        view(graph, *match, {0, 0}, {elementCountOf(source).getConstantTerm() / columns, columns});
    weight = graph.transpose(graph.reshape(weight, shapeOf(ordered)), invertPermutation(order));
    weight = undoShift(graph, weight, *match, elementTypeOf(source));
    for (Operation *step : llvm::reverse(chain)) {
      Operation *copy = graph.getOpBuilder().clone(*step);
      copy->setOperand(0, weight);
      weight = copy->getResult(0);
    }
    return operand.set(weight);
  }
}

void SharedPanels::shareWithProducts(FuncOp function) {
  mlir::OpBuilder builder(function);
  bool sharesFloats = hasLargeWeights(function);
  for (Operation *op : listOps(function)) {
    // A filter that the call transforms for Winograd's method is copied first.
    bool isProduct = isa<MatMulOp, ConvOp>(op) && suitsTiles(op);
    if (!(isProduct || isa<CopyOp>(op)) || !isFloat(elementTypeOf(op->getResult(0))))
      continue;
    builder.setInsertionPoint(op);
    GraphBuilder graph(builder, op->getLoc());
    auto matmul = dyn_cast<MatMulOp>(op);
    if (matmul && (sharesFloats || narrow::isByte(elementTypeOf(matmul.getRhs()))) &&
        shareTranspose(graph, matmul))
      continue;
    shareSource(graph, op->getOpOperand(isProduct ? 1 : 0), sharesFloats && !matmul);
  }
}

} // namespace tenon
