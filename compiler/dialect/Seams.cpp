// The seams of piecewise ops, and the loop cuts that follow them.
#include "compiler/dialect/Seams.h"

#include "compiler/dialect/IndexMaps.h"

namespace tenon {

SmallVector<Seam> getSeams(Operation *op) {
  SmallVector<Seam> seams;
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    unsigned axis = concat.getAxis();
    Expr position;
    for (Value input : concat.getInputs().drop_back())
      seams.push_back({axis, position += shapeOf(input)[axis]});
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    for (auto [axis, low, high] : llvm::enumerate(pad.getLow(), pad.getHigh()))
      if (low != 0 || high != 0)
        seams.append(
            {{unsigned(axis), low}, {unsigned(axis), low + shapeOf(pad.getInput())[axis]}});
  }
  return seams;
}

SmallVector<Shape> getPieceOrigins(Operation *op) {
  if (auto pad = dyn_cast<PadOp>(op))
    return {Shape(pad.getLow())};
  SmallVector<Shape> origins(op->getNumOperands(), Shape(rankOf(op->getResult(0)), 0));
  for (auto [origin, seam] : llvm::zip_equal(llvm::drop_begin(origins), getSeams(op)))
    origin[seam.axis] = seam.position;
  return origins;
}

Shape getDomainIndices(Value root) {
  Shape indices = makeIndices(shapeOf(root));
  // An axis of extent 1 has no loop, but needs one to cut if a symbol decides who supplies it.
  if (Operation *op = root.getDefiningOp())
    for (const Seam &seam : getSeams(op))
      if (indices[seam.axis] == 0 && !isPastSeam(0, seam.position))
        indices[seam.axis] = Expr::keptIndex(seam.axis, 1);
  return indices;
}

std::optional<bool> isPastSeam(const Expr &coordinate, const Expr &seam) {
  if (provablyLessEqual(seam, coordinate))
    return true;
  if (provablyLess(coordinate, seam))
    return false;
  return std::nullopt;
}

std::optional<Cut> findCut(const Expr &coordinate, const Expr &seam) {
  Expr variable = coordinate - coordinate.getConstantTerm();
  if (const Atom *atom = variable.getAtom(); atom && atom->kind == Atom::FloorDiv)
    return findCut(atom->lhs, (seam - coordinate.getConstantTerm()) * atom->rhs);

  for (uint64_t mask = coordinate.getIndexMask(); mask; mask &= mask - 1) {
    unsigned id = llvm::countr_zero(mask);
    std::optional<Expr> stride = coordinate.getStride(id);
    if (!stride || !stride->isConstant())
      continue;
    // Dividing by the stride keeps the sign, and drops the indices that move less than one step.
    bool isAscending = stride->getConstantTerm() > 0;
    Expr distance = floorDiv(coordinate - seam, isAscending ? *stride : -*stride);
    if (distance.getIndexMask() != uint64_t(1) << id || !distance.getStride(id))
      continue;
    Expr atZero = distance.substitute([](const Atom &atom) {
      return atom.kind == Atom::Index ? std::optional<Expr>(0) : std::nullopt;
    });
    return Cut{id, isAscending ? -atZero : atZero + 1, isAscending};
  }
  return std::nullopt;
}

} // namespace tenon
