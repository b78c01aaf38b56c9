// The table of micro-kernels. A new instruction is a row here, a line in Features.cpp that says
// which CPUs have it, and a case in codegen/cpu/MicroKernels.cpp, NeonProducts.cpp or
// StreamProducts.cpp.
#include "compiler/target/MicroKernels.h"

namespace tenon {
namespace {

using enum ElementType;
using enum Instruction;

/// A whole number of vectors on every CPU, so that all variants share the panels.
constexpr int64_t panelBytes = 64;

struct Row {
  Instruction instruction;
  /// What a CPU must have for it. Every CPU has a multiply-add.
  Instruction needs;
  ElementType lhs, rhs, sums;
  int64_t laneDepth;
  /// One for the left-hand side, one for a product that is not added at once, and more for a mask
  /// and for halves that wait their turn.
  int64_t spare;
};

// clang-format off
constexpr Row rows[] = {
    {UnsignedDots,  UnsignedDots,  U8,   I8,   I32, 4, 1}, // VPDPBUSD
    {MatrixBytes,   MatrixBytes,   I8,   I8,   I32, 8, 1}, // SMMLA
    {MatrixBytes,   MatrixBytes,   I8,   I8,   I32, 4, 1}, // the same, on the lanes of SDOT
    {SignedDots,    SignedDots,    I8,   I8,   I32, 4, 1}, // SDOT
    {WideningBytes, WideningBytes, I8,   I8,   I32, 4, 3}, // SMULL and SADALP
    {MatrixBytes,   MatrixBytes,   BF16, BF16, F32, 4, 1}, // BFMMLA
    {MatrixBytes,   MatrixBytes,   BF16, BF16, F32, 2, 1},
    {Bf16Dots,      Bf16Dots,      BF16, BF16, F32, 2, 1}, // VDPBF16PS, BFDOT
    {BytePairs,     BytePairs,     U8,   I8,   I32, 4, 2}, // PMADDUBSW, where it cannot saturate
    {Pairs,         Pairs,         I16,  I8,   I32, 2, 2}, // PMADDWD, on weights widened as loaded
    {SplitBytes,    Pairs,         U8,   I8,   I32, 4, 4}, // the even bytes, and then the odd ones
    {SplitBf16,     MultiplyAdd,   BF16, BF16, F32, 2, 4}, // likewise
    {MultiplyAdd,   MultiplyAdd,   F32,  F32,  F32, 1, 2},
    {MultiplyAdd,   MultiplyAdd,   F64,  F64,  F64, 1, 2},
    {MultiplyAdd,   MultiplyAdd,   I8,   I8,   I8,  1, 2},
    {MultiplyAdd,   MultiplyAdd,   I16,  I16,  I16, 1, 2},
    {MultiplyAdd,   MultiplyAdd,   I32,  I32,  I32, 1, 2},
    {MultiplyAdd,   MultiplyAdd,   I64,  I64,  I64, 1, 2},
};
// clang-format on

bool suits(const Row &row, const Target &target) {
  // These exist only for whole registers, and are not emulated.
  if ((row.needs == MatrixBytes || row.needs == WideningBytes) &&
      (target.vectorBytes != 16 || target.emulatesDots))
    return false;
  if (row.needs == MatrixBytes && row.lhs == BF16 && !target.has(Bf16Dots))
    return false;
  return row.needs == MultiplyAdd || target.has(row.needs);
}

/// A microcontroller's kernels for streams. A tile is `rows` by `vectors` sums of `lanes` each.
struct StreamRow {
  Instruction instruction;
  ElementType lhs, rhs, sums;
  int64_t laneDepth, lanes, rows, vectors;
  bool (*suits)(const Target &);
};

constexpr auto hasDsp = [](const Target &target) { return target.has(DualProducts); };
constexpr auto hasHelium = [](const Target &target) { return target.has(VectorSums); };
constexpr auto hasFloatVectors = [](const Target &target) {
  return hasHelium(target) && target.hasFma;
};
constexpr auto hasFloats = [](const Target &target) { return target.hasFma; };
template <unsigned Count>
constexpr auto hasRegisters = [](const Target &target) { return target.integerRegisters >= Count; };

// clang-format off
constexpr StreamRow streamRows[] = {
    {VectorSums,   I8,  I8,  I32, 16, 1, 3, 2, hasHelium}, // VMLADAVA, into the even general registers
    {MultiplyAdd,  I32, I32, I32, 1,  4, 3, 2, hasHelium},
    {MultiplyAdd,  F32, F32, F32, 1,  4, 3, 2, hasFloatVectors},
    {DualProducts, I8,  I8,  I32, 4,  1, 3, 2, hasDsp},    // two SMLAD, with every general register in use
    {DualProducts, U8,  I8,  I32, 4,  1, 3, 2, hasDsp},
    {MultiplyAdd,  I32, I32, I32, 1,  1, 4, 4, hasRegisters<28>},
    {MultiplyAdd,  I32, I32, I32, 1,  1, 3, 2, hasRegisters<14>},
    {MultiplyAdd,  I32, I32, I32, 1,  1, 2, 2, hasRegisters<0>},
    {MultiplyAdd,  F32, F32, F32, 1,  1, 6, 4, hasFloats},
    {MultiplyAdd,  F32, F32, F32, 1,  1, 1, 2, hasRegisters<0>},
};
// clang-format on

MicroKernelAttr describe(mlir::MLIRContext *context, const StreamRow &row) {
  return MicroKernelAttr::get(
      context, row.instruction, TensorType::get(context, row.lhs, Shape{1, row.laneDepth}),
      TensorType::get(context, row.rhs, Shape{row.lanes, row.laneDepth}),
      TensorType::get(context, row.sums, Shape{1, row.lanes}),
      EncodingAttr::get(context, row.lanes * row.vectors, row.laneDepth, 0, 0, 8, 0), 1, row.rows,
      row.vectors, /*fallback=*/false, /*streams=*/true);
}

MicroKernelAttr describe(mlir::MLIRContext *context, const Row &row, const Target &target) {
  int64_t size = getByteSize(row.sums), lanes = target.vectorBytes / size;
  int64_t maxRows = 8, maxVectors = 12;
  // Each lane is then a general register, and so is each row's address.
  if (target.integerRegisters && !isFloat(row.sums)) {
    constexpr int64_t forFactorsAndLoop = 8;
    maxRows = std::max<int64_t>((target.integerRegisters - forFactorsAndLoop) / (lanes + 1), 1);
    maxVectors = 1;
  }
  // The offsets of its runs take room on the stack for each vector.
  if (row.instruction == BytePairs)
    maxVectors = 2;
  int64_t panel = panelBytes / std::max(size, row.laneDepth * getByteSize(row.rhs));
  bool fusesProduct = row.needs == MultiplyAdd && isFloat(row.sums) && target.hasFma;
  return MicroKernelAttr::get(
      context, row.instruction, TensorType::get(context, row.lhs, Shape{1, row.laneDepth}),
      TensorType::get(context, row.rhs, Shape{lanes, row.laneDepth}),
      TensorType::get(context, row.sums, Shape{1, lanes}),
      EncodingAttr::get(context, panel, row.laneDepth, 0, row.instruction == BytePairs, 8, 0),
      row.spare - fusesProduct, maxRows, maxVectors, row.instruction != row.needs,
      /*streams=*/false);
}

} // namespace

mlir::ArrayAttr listMicroKernels(mlir::MLIRContext *context, const Target &target) {
  SmallVector<mlir::Attribute> kernels;
  for (const Row &row : rows)
    if (suits(row, target))
      kernels.push_back(describe(context, row, target));
  // With vectors of its own, a bare machine is better served by tiles.
  if (isFirmware(target.triple) && (target.integerRegisters || hasHelium(target)))
    for (const StreamRow &row : streamRows)
      if (row.suits(target))
        kernels.push_back(describe(context, row));
  return mlir::ArrayAttr::get(context, kernels);
}

} // namespace tenon
