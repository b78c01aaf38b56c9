// Folders: the identities that remove an op or merge it with its producer, and create nothing.
#include "compiler/dialect/ShapeRules.h"

namespace tenon {

using mlir::OpFoldResult;

/// The first operand, for an op that changes nothing whenever it keeps the type.
static OpFoldResult foldIfSameType(Operation *op) {
  Value input = op->getOperand(0);
  return input.getType() == op->getResult(0).getType() ? input : OpFoldResult();
}

/// Two views that rely on requirements may make one that is plainly wrong, if those never hold
/// together. They then stay apart, for the call to fail.
static bool isValid(TypeOrError merged) { return !llvm::errorToBool(merged.takeError()); }

/// For an op that its result type alone describes, so that two in a row are one.
template <typename Op>
static OpFoldResult foldChain(Op op, TypeOrError (*infer)(TensorType, ShapeRef)) {
  if (auto producer = op.getInput().template getDefiningOp<Op>();
      producer && isValid(infer(typeOf(producer.getInput()), shapeOf(op)))) {
    op.getInputMutable().assign(producer.getInput());
    return op.getResult();
  }
  return foldIfSameType(op);
}

OpFoldResult MapOp::fold(FoldAdaptor) {
  Function function = getFunction();
  if (function == Function::Cast) {
    // Such a cast still rounds a value that was computed in a wider type.
    ElementType type = getType().getElementType();
    return getComputeType(type) == type ? foldIfSameType(*this) : OpFoldResult();
  }
  auto producer = getInputs()[0].getDefiningOp<MapOp>();
  if (!producer)
    return {};
  if (function == producer.getFunction() &&
      llvm::is_contained({Function::Neg, Function::Not, Function::Conj}, function))
    return producer.getInputs()[0];
  if (producer.getFunction() == Function::Complex &&
      (function == Function::Real || function == Function::Imag))
    return producer.getInputs()[function == Function::Imag];
  return {};
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldChain(*this, inferReshape); }
OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this, inferBroadcast); }

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  auto producer = getInput().getDefiningOp<TransposeOp>();
  if (!producer)
    return {};
  SmallVector<int64_t> permutation;
  for (int64_t axis : getPermutation())
    permutation.push_back(producer.getPermutation()[axis]);
  setPermutation(permutation);
  getInputMutable().assign(producer.getInput());
  return getResult();
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  // Starts add up, and those of a long chain would each repeat all that came before.
  constexpr uint64_t maxStartAtoms = 256;
  if (auto producer = getInput().getDefiningOp<SliceOp>();
      producer &&
      (countAtoms(getStarts()) == 0 || countAtoms(producer.getStarts()) <= maxStartAtoms)) {
    SmallVector<int64_t> steps;
    for (auto [extent, outer, inner] :
         llvm::zip(getType().getShape(), getSteps(), producer.getSteps()))
      if (steps.emplace_back(1); extent != 1 && llvm::MulOverflow(outer, inner, steps.back()))
        return {};
    Shape starts = producer.getSourceIndex(getStarts());
    if (!isValid(inferSlice(typeOf(producer.getInput()), starts, steps, getType().getShape())))
      return {};
    setStartsAttr(ExprsAttr::get(getContext(), starts));
    setSteps(steps);
    getInputMutable().assign(producer.getInput());
    return getResult();
  }
  bool isWhole = llvm::all_of(getStarts(), [](const Expr &start) { return start == 0; }) &&
                 llvm::all_of(getSteps(), [](int64_t step) { return step == 1; });
  return isWhole ? foldIfSameType(*this) : OpFoldResult();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  if (getInputs().size() == 1)
    return getInputs()[0];
  SmallVector<Value> kept;
  for (Value input : getInputs())
    if (shapeOf(input)[getAxis()] != 0)
      kept.push_back(input);
  if (kept.empty())
    return getInputs()[0];
  if (kept.size() == getInputs().size())
    return {};
  getInputsMutable().assign(kept);
  return getResult();
}

OpFoldResult PadOp::fold(FoldAdaptor) { return foldIfSameType(*this); }
OpFoldResult ReduceOp::fold(FoldAdaptor) { return foldIfSameType(*this); }

} // namespace tenon
