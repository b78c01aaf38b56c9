// Counts what the emitter of AArch64's tiles holds and issues, for each of its forms.
#include "compiler/target/NeonTiles.h"

#include "compiler/dialect/Annotations.h"

#include "llvm/TargetParser/Triple.h"

namespace tenon {

using enum Instruction;

constexpr int64_t registers = 32, vectorBytes = 16, maxStageBytes = 64 << 10;
/// With many threads, no more rows than these go down the same columns together.
constexpr int64_t maxSharingRows = 96;

std::optional<NeonTiles> NeonTiles::find(ContractOp op, MicroKernelAttr kernel) {
  TargetAttr target = getTarget(op);
  bool hasWords =
      kernel.getInstruction() != MultiplyAdd ||
      (elementTypeOf(op.getLhs()) == ElementType::F32 && elementTypeOf(op) == ElementType::F32);
  if (!llvm::Triple(target.getTriple()).isAArch64() || !hasWords || kernel.getLanes() != 4 ||
      (*target.getCpus().begin()).getEmulatesDots())
    return std::nullopt;
  return NeonTiles(op, kernel);
}

NeonTiles::NeonTiles(ContractOp op, MicroKernelAttr kernel)
    : form(kernel.getInstruction()), encoding(op.getEncoding()),
      hasWideLanes(encoding.getLaneDepth() * getByteSize(kernel.getRhs().getElementType()) == 8),
      converts(elementTypeOf(op.getRhs()) != kernel.getRhs().getElementType()),
      hasZeroPoints(op.getZeroPoints()), hasTable(op.getTable()),
      stagedSteps(kernel.getPacking().getLaneDepth() > encoding.getLaneDepth()
                      ? product(op.getLaneSteps()).getConstantTerm()
                      : 0) {}

int64_t NeonTiles::countSums(int64_t rows, int64_t vectors) const {
  return (form == MatrixBytes ? rows + rows % 2 : rows) * vectors;
}

int64_t NeonTiles::countRegisters(int64_t rows, int64_t vectors) const {
  int64_t sums = countSums(rows, vectors), pairs = (rows + 1) / 2;
  if (!encoding.getBlock()) {
    if (form == MatrixBytes)
      return sums + pairs + 3;
    if (form == WideningBytes)
      return 2 * sums + vectors + 3;
    return sums + rows + vectors + (form == SplitBf16 ? 2 : converts);
  }
  // Three stages of decoding, and their constants.
  if (form == MultiplyAdd)
    return sums + rows + vectors * (1 + hasZeroPoints) + (hasTable ? 12 : 7);
  // Until its first product, each row has a register with what its sums start from.
  if (form == MatrixBytes)
    return sums + pairs * (8 / encoding.getBits() + 1) + 4;
  if (form == SignedDots)
    return sums + rows + 4;
  // The sums of a long block wait in 32 bits beside those in 16.
  if (encoding.getBits() < 8)
    return (encoding.getBlock() > 32 ? 3 * sums : 2 * sums + rows) + 2 * vectors + 3;
  return 2 * sums + vectors + 6;
}

bool NeonTiles::fits(int64_t rows, int64_t vectors) const {
  // A row of bytes takes three general registers, for itself, its scales and its sums.
  int64_t maxScaledRows = form == MatrixBytes ? 6 : 5;
  if (encoding.getBlock() && form != MultiplyAdd && rows > maxScaledRows)
    return false;
  return countRegisters(rows, vectors) <= registers &&
         stagedSteps * vectors * vectorBytes <= maxStageBytes;
}

bool NeonTiles::holdsTotals(int64_t rows, int64_t vectors) const {
  return countRegisters(rows, vectors) + countSums(rows, vectors) + 1 <= registers;
}

double NeonTiles::countInstructions(int64_t height, int64_t width, int64_t allRows) const {
  auto rows = double(height), vectors = double(width), pairs = std::ceil(rows / 2);
  auto sums = double(countSums(height, width));
  if (!encoding.getBlock()) {
    // A stage costs a store too, but once for all rows.
    double share = stagedSteps ? 3 * rows / double(std::min(allRows, maxSharingRows)) : 1;
    if (form == MatrixBytes)
      return hasWideLanes ? sums + pairs : (sums + pairs) / 2 + vectors * share;
    if (form == WideningBytes)
      return 4 * sums + rows;
    return form == SplitBf16 ? 2 * (sums + vectors + rows / 4) : sums + (converts ? vectors : 0);
  }
  // For each block, every sum is started, converted, scaled and added to its total.
  double perSum = (form == MultiplyAdd ? 2 : 4) + (holdsTotals(height, width) ? 0 : 2);
  double scaling = (perSum * sums + vectors) * 4 / double(encoding.getBlock());
  if (form == MultiplyAdd)
    return 4 * (sums + 2.75 * vectors) + scaling;
  if (form == MatrixBytes)
    return (sums + pairs) / 2 + vectors * (encoding.getBits() < 8 ? 1.5 : 1) + scaling;
  if (form == WideningBytes)
    return (encoding.getBits() < 8 ? 2 : 4) * sums + rows + vectors + scaling;
  // The first sum of a row starts from a general register.
  return sums + vectors + scaling - rows * 4 / double(encoding.getBlock());
}

} // namespace tenon
