// The steps of a register tile on AArch64, whose multiplications take one lane of a register, or
// two rows at once.
#pragma once

#include "compiler/codegen/cpu/MicroKernels.h"

namespace tenon {

/// A *word* is 4 bytes of a row or a column: one f32, two bf16 or four i8. Between `arrange` and
/// `collect` a tile's sums lie as the instruction wants them, and otherwise by row and then vector.
class NeonEmitter {
public:
  using Values = LoopBuilder::Values;

  NeonEmitter(LoopBuilder &loops, VectorMemory &memory, ProductEmitter &products,
              ContractOp contraction, MicroKernelAttr kernel);

  Values arrange(ValueRange sums, int64_t vectors);
  Values collect(ValueRange sums, int64_t rows, int64_t vectors);

  /// If the schedule asks for it, interleaves the steps of the columns that begin at `vectors` on
  /// the stack, for all the tiles down them. Those have at most `maxVectors`.
  void beginColumns(ArrayRef<Access> vectors, int64_t maxVectors);
  /// How many steps of the innermost loop go together.
  int64_t chooseUnroll(const Factors &factors) const;
  /// Adds `count` steps of the innermost loop, from its index on.
  Values emitSteps(const Factors &factors, int64_t count, ValueRange sums);

  //===--- Instructions ---===//

  Value shuffle(Value a, Value b, ArrayRef<int64_t> lanes);
  /// The first words of `a` and `b` in turn, and then the last.
  std::array<Value, 2> interleave(Value a, Value b);
  /// An intrinsic, by its name after "llvm.aarch64.neon.".
  Value call(StringRef name, mlir::Type result, ValueRange operands);
  Value pin(Value x) { return instructions.pin(x); }
  Value asBytes(Value x) { return instructions.reinterpret(x, builder.getI8Type()); }
  /// Up to four words, in the first lanes of a vector of i32.
  Value loadWords(ArrayRef<Access> elements);
  /// sum + `weights` times one word of `words`, in the forms that keep a sum in one lane.
  Value addProduct(Value sum, Value weights, Value words, int64_t word);
  /// The i16 products of the first or the second 8 bytes.
  Value multiplyLong(Value a, Value b, int64_t half);
  /// Adds the products of a vector of weights and a repeated word to `sums`, which are two.
  void addWidened(Value *sums, Value weights, Value word);
  /// The words `first` and `second` of one row, and then those of another.
  Value pairUp(Value upper, Value lower, int64_t first, int64_t second);
  /// Adds the products of two columns and each of `pairs` of rows to every `stride`th of `sums`.
  void addMatrices(Value *sums, int64_t stride, Value columns, ValueRange pairs);

private:
  Value loadRow(const Factors &factors, size_t row, int64_t first, int64_t count);
  /// Two words of each column of a vector, in two registers.
  std::array<Value, 2> loadColumns(const Factors &factors, size_t vector, int64_t step);
  /// Vector number `position` of the stage.
  Access locateInStage(const Expr &position) const;
  void addByLane(const Factors &factors, int64_t count, Values &sums);
  void addByWidening(const Factors &factors, int64_t step, Values &sums);
  void addByMatrices(const Factors &factors, int64_t step, Values &sums);

  LoopBuilder &loops;
  mlir::ImplicitLocOpBuilder &builder;
  VectorMemory &memory;
  ProductEmitter &products;
  DotInstructions &instructions;
  ContractOp contraction;
  EncodingAttr encoding;
  Instruction form;
  /// The words in a step of depth.
  int64_t stepWords;
  /// Whether there are two registers for a vector of sums.
  bool hasHalves;
  bool stages;
  std::optional<unsigned> stage;
};

} // namespace tenon
