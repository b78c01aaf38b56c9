// Picks the codes and the scale of each block. docs/quantization.md has the method and its error.
#include "compiler/transforms/narrow/Quantize.h"

#include "compiler/dialect/Compounds.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/layout/Views.h"
#include "compiler/transforms/narrow/BlockMatrix.h"
#include "compiler/transforms/narrow/PackedWeights.h"

#include "llvm/Support/Parallel.h"

#include <cmath>

namespace tenon {
namespace {

using enum ElementType;
using namespace narrow;

constexpr int64_t blockLength = 32;
/// A smaller matrix saves nothing, and a narrower table tends to hold positions' sines.
constexpr int64_t minColumns = 16, minTableWidth = 256;
/// A matrix with so many columns for each step of depth scores a vocabulary.
constexpr int64_t vocabularyRatio = 12;

using Block = std::array<float, blockLength>;

/// The nearest whole number in [-limit, limit - 1], in a form that vectorizes on any CPU.
float toCode(float value, float limit) {
  constexpr float shifter = 0x1.8p23F;
  return std::min(std::max(value, -limit), limit - 1) + shifter - shifter;
}

/// Of several divisions of the block's range, takes the codes that fit it best with their own
/// least-squares scale. Large weights count for more, as a model is the most sensitive to those.
float fitScale(const Block &block, float extreme) {
  constexpr float limit = 8;
  float best = extreme / -limit, mostExplained = 0;
  for (float division : {8.0F, 7.0F, 7.25F, 7.5F, 7.75F, 8.25F, 8.5F, 8.75F, 9.0F}) {
    std::array<float, 4> products{}, squares{};
    for (int64_t first = 0; first < blockLength; first += 4)
      for (int64_t lane : llvm::seq(4)) {
        float share = block[first + lane] / extreme, code = toCode(share * -division, limit);
        float importance = share * share;
        products[lane] += importance * code * share;
        squares[lane] += importance * code * code;
      }
    float product = llvm::sum_of(products), square = llvm::sum_of(squares);
    if (float explained = product * product / square; explained > mostExplained)
      std::tie(best, mostExplained) = std::pair(product / square * extreme, explained);
  }
  return best;
}

/// `matrix` is a view of a weight, [columns, depth]. Null if one of its elements is not finite.
Value quantize(GraphBuilder &graph, Value matrix, int64_t bits) {
  std::optional<HostTensor> weights = readWeight(matrix);
  if (!weights)
    return {};
  int64_t columns = weights->getShape()[0], depth = weights->getShape()[1];
  int64_t blocks = llvm::divideCeilSigned(depth, blockLength);
  HostTensor codes(I8, {columns, blocks, blockLength}), scales(BF16, {columns, blocks, 1});
  std::atomic<bool> isFinite = true;
  llvm::parallelFor(0, columns * blocks, [&](size_t position) {
    auto number = int64_t(position);
    int64_t first = number % blocks * blockLength, start = number / blocks * depth + first;
    Block block{};
    float extreme = 0;
    for (int64_t step : llvm::seq(std::min(blockLength, depth - first))) {
      block[step] = weights->getElementType() == F32 ? weights->getData<float>()[start + step]
                                                     : float(weights->getDouble(start + step));
      if (!std::isfinite(block[step]))
        isFinite = false;
      extreme = std::abs(block[step]) > std::abs(extreme) ? block[step] : extreme;
    }
    if (extreme == 0 || !isFinite)
      return;
    // The largest magnitude gets the code that has no opposite.
    auto limit = float(1 << (bits - 1));
    scales.set(number, bits == 4 ? fitScale(block, extreme) : extreme / -(limit - 0.5F));
    auto scale = float(scales.getDouble(number));
    for (int64_t step : llvm::seq(scale == 0 ? 0 : blockLength))
      codes.getMutableData<int8_t>()[number * blockLength + step] =
          int8_t(toCode(block[step] / scale, limit));
  });
  if (!isFinite)
    return {};
  Value values = graph.convert(graph.constant(codes), F32);
  return joinBlocks(graph, graph.mul(values, widen(graph, graph.constant(scales))), depth);
}

/// Matrices that an importer has made, as for a Fourier transform, are no weights of the model.
Value findFloatWeight(GraphBuilder &graph, Value matrix, const llvm::StringSet<> &kept) {
  matrix = skipWidening(graph, matrix);
  ConstantOp constant = matrix ? getViewedConstant(matrix) : ConstantOp();
  bool suits = constant && constant.getWeight() && !kept.contains(*constant.getWeight()) &&
               getComputeType(elementTypeOf(matrix)) == F32 &&
               provablyLessEqual(minColumns, shapeOf(matrix)[0]) &&
               provablyLessEqual(blockLength, shapeOf(matrix)[1]);
  return suits ? matrix : Value();
}

void rewriteOps(ModuleOp module, llvm::function_ref<void(GraphBuilder &, Operation *)> rewrite) {
  for (FuncOp function : module.getOps<FuncOp>()) {
    for (Operation *op : listOps(function)) {
      mlir::OpBuilder builder(op);
      GraphBuilder graph(builder, op->getLoc());
      rewrite(graph, op);
    }
    eraseDeadOps(function.front());
  }
  releaseUnusedWeights(module);
}

} // namespace

bool quantizeWeights(ModuleOp module, int64_t bits, const llvm::StringSet<> &kept) {
  // Embeddings, and the heads that are tied to them, lose too much in 4 bits.
  llvm::DenseSet<Operation *> tables;
  rewriteOps(module, [&](GraphBuilder &graph, Operation *op) {
    auto gather = dyn_cast<GatherOp>(op);
    Value table = gather && findRowIndices(graph, gather)
                      ? findFloatWeight(graph, gather.getInput(), kept)
                      : Value();
    if (!table || !provablyLessEqual(minTableWidth, shapeOf(table)[1]))
      return;
    if (Value rounded = quantize(graph, table, 8)) {
      tables.insert(getViewedConstant(table));
      gather.getInputMutable().set(graph.convert(rounded, elementTypeOf(gather)));
    }
  });
  bool hasRounded = !tables.empty();
  rewriteOps(module, [&](GraphBuilder &graph, Operation *op) {
    auto matmul = dyn_cast<MatMulOp>(op);
    Value matrix = matmul ? findFloatWeight(graph, viewSharedMatrix(graph, matmul), kept) : Value();
    if (!matrix)
      return;
    bool isHead = tables.contains(getViewedConstant(matrix)) ||
                  provablyLessEqual(shapeOf(matrix)[1] * vocabularyRatio, shapeOf(matrix)[0]);
    if (Value rounded = quantize(graph, matrix, isHead ? 8 : bits)) {
      rounded = graph.convert(graph.transpose(rounded, {1, 0}), elementTypeOf(matmul.getRhs()));
      matmul.getRhsMutable().set(graph.broadcast(rounded, shapeOf(matmul.getRhs())));
      hasRounded = true;
    }
  });
  return hasRounded;
}

void quantizeActivations(ModuleOp module) {
  rewriteOps(module, [](GraphBuilder &graph, Operation *op) {
    auto matmul = dyn_cast<MatMulOp>(op);
    Value matrix = matmul && getComputeType(elementTypeOf(matmul)) == F32
                       ? viewSharedMatrix(graph, matmul)
                       : Value();
    std::optional<BlockMatrix> weights = matrix ? BlockMatrix::match(graph, matrix) : std::nullopt;
    if (!weights || weights->getBlock() <= 1)
      return;
    Value lhs = matmul.getLhs(),
          codes = skipWidening(graph, getViewedInput(graph, lhs, Function::Mul));
    if (codes && elementTypeOf(codes) == I8)
      return;
    Value rhs =
        elementTypeOf(matrix) == F32 ? matrix : getViewedInput(graph, matrix, Function::Cast);
    Value sums =
        graph.matmul(roundByBlocks(graph, lhs, weights->getBlock()), graph.transpose(rhs, {1, 0}));
    matmul.replaceAllUsesWith(graph.convert(sums, elementTypeOf(matmul)));
  });
}

} // namespace tenon
