// The codes are in the CPU's panels, which suit a GPU too: a word has several steps of one column,
// and the words of 16 columns lie side by side for neighbouring threads.
#include "compiler/codegen/gpu/Blocks.h"

#include "compiler/codegen/program/Lowering.h"

namespace tenon::gpu {

using enum ElementType;
using enum Function;

/// The bytes of a word, which are those of a lane.
static constexpr int64_t wordBytes = 4;

BlockWeights::BlockWeights(Kernel &kernel, ContractOp contraction)
    : kernel(&kernel), contraction(contraction), words(kernel.slots.size()) {
  Value codes = contraction.getRhs();
  Slot bytes = kernel.slots[getAccess(kernel.function, {codes, Shape(rankOf(codes), 0)}).slot];
  kernel.slots.push_back({U32, bytes.memory, floorDiv(bytes.offset, wordBytes)});
}

const ScalarOp *BlockWeights::load(const Element &element) const {
  Access access = getAccess(kernel->function, element);
  const ScalarOp *node = kernel->program.get({.kind = ScalarOp::Load,
                                              .type = kernel->slots[access.slot].type,
                                              .slot = access.slot,
                                              .expr = access.address});
  return node->type == F32 ? node : kernel->program.cast(node, F32);
}

const ScalarOp *BlockWeights::loadOfBlock(Value panels, const Expr &column,
                                          const Expr &step) const {
  EncodingAttr encoding = contraction.getEncoding();
  return load({panels,
               {floorDiv(column, encoding.getPanel()), floorDiv(step, encoding.getBlock()),
                floorMod(column, encoding.getPanel())}});
}

/// By halves, since all threads then read the same entries, once.
const ScalarOp *BlockWeights::lookUp(const ScalarOp *code, int64_t first, int64_t count) const {
  if (count == 1)
    return load({contraction.getTable(), {first}});
  Program &program = kernel->program;
  int64_t half = count / 2;
  const ScalarOp *bit = program.map(And, {code, program.constant(U32, double(half))});
  return program.map(Select, {program.map(Eq, {bit, program.constant(U32, 0)}),
                              lookUp(code, first, half), lookUp(code, first + half, half)});
}

const ScalarOp *BlockWeights::getUnscaled(const Expr &column, const Expr &step) const {
  Program &program = kernel->program;
  EncodingAttr encoding = contraction.getEncoding();
  int64_t bits = encoding.getBits(), stored = encoding.getStoredDepth();
  Access access = getAccess(kernel->function,
                            {contraction.getRhs(),
                             {0, floorDiv(column, encoding.getPanel()), floorDiv(step, stored),
                              floorMod(column, encoding.getPanel()), 0}});
  const ScalarOp *word = program.get({.kind = ScalarOp::Load,
                                      .type = U32,
                                      .slot = words,
                                      .expr = floorDiv(access.address, wordBytes)});
  Expr shift = floorMod(step, wordBytes) * 8 + floorDiv(floorMod(step, stored), wordBytes) * bits;
  const ScalarOp *code = program.map(Shr, {word, program.cast(program.index(shift), U32)});
  code = program.map(And, {code, program.constant(U32, double((1 << bits) - 1))});
  if (contraction.getTable())
    return lookUp(code, 0, int64_t(1) << bits);
  const ScalarOp *zero = contraction.getZeroPoints()
                             ? loadOfBlock(contraction.getZeroPoints(), column, step)
                             : program.constant(F32, double(encoding.getZero()));
  return program.map(Sub, {program.cast(code, F32), zero});
}

const ScalarOp *BlockWeights::getScale(const Expr &column, const Expr &step) const {
  return loadOfBlock(contraction.getScales(), column, step);
}

/// The sum for one result. Each term has all the codes of a word, which share their scale.
static const ScalarOp *getDot(Kernel &kernel, const Matrices &matrices, const BlockWeights &weights,
                              ShapeRef index) {
  Program &program = kernel.program;
  int64_t stored = matrices.contraction.getEncoding().getStoredDepth();
  Loop word{firstReductionId, floorDiv(matrices.contraction.getDepth()[0], stored)};
  Expr first = word.getIndex() * stored;
  const ScalarOp *sum = nullptr;
  for (int64_t step : llvm::seq(stored)) {
    Access access = matrices.getFactors(index, first + step)[0];
    const ScalarOp *factor = program.get(
        {.kind = ScalarOp::Load, .type = F32, .slot = access.slot, .expr = access.address});
    const ScalarOp *term =
        program.map(Mul, {factor, weights.getUnscaled(index.back(), first + step)});
    sum = sum ? program.map(Add, {sum, term}) : term;
  }
  return program.get({.kind = ScalarOp::Reduce,
                      .type = F32,
                      .function = Add,
                      .operands = {program.map(Mul, {sum, weights.getScale(index.back(), first)})},
                      .loops = {word}});
}

void addDots(Kernel &kernel, const Matrices &matrices, const BlockWeights &weights,
             const Expr &runs) {
  int64_t panel = matrices.contraction.getEncoding().getPanel();
  int64_t whole = matrices.columns.getConstantTerm() / panel;
  size_t firstPhase = kernel.phases.size();
  Phase phase;
  auto addPanels = [&](int64_t first, int64_t count, int64_t width) {
    if (count * width == 0)
      return;
    Loop rows{0, min(matrices.rows, maxDottedRows)}, panels{1, count}, columns{2, width};
    Shape index = matrices.getIndex(0, rows.getIndex(),
                                    (panels.getIndex() + first) * panel + columns.getIndex());
    Lowering lowering(kernel.program, kernel.function);
    lowering.define({matrices.contraction, index}, getDot(kernel, matrices, weights, index));
    Nest nest{{rows, panels, columns}, {lowering.lowerResult(index)}};
    llvm::erase_if(nest.loops, [](const Loop &loop) { return loop.extent == 1; });
    phase.tasks.push_back(getReductionTask(kernel, std::move(nest)));
  };
  addPanels(0, whole, panel);
  addPanels(whole, 1, matrices.columns.getConstantTerm() % panel);
  kernel.phases.push_back(std::move(phase));
  for (Phase &added : llvm::drop_begin(kernel.phases, firstPhase))
    added.runs = runs;
}

} // namespace tenon::gpu
