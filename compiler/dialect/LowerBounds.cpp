// Slices clamp, so each leaves a min or a max in an extent. Most cancel against another, or are
// decided by what a convolution or a reshape has required. Left alone, they double with each layer.
#include "compiler/dialect/LowerBounds.h"

namespace tenon {
namespace {

/// A condition is tried for so many values of its symbol.
constexpr int64_t maxLowerBound = 1 << 14;
/// A longer expression could grow exponentially as it is rewritten.
constexpr uint64_t maxRewrittenAtoms = 48;

/// Writes each min and max with min(d, 0), for a d whose first term is positive. So
/// min(n, 1) + max(n - 1, 0) has two of min(n - 1, 0), which cancel.
Expr normalizeExtremes(const Expr &expr) {
  Expr sum = expr.getConstantTerm();
  for (const Term &term : expr.getTerms()) {
    Expr value = term.coefficient;
    for (const AtomRef &atom : term.atoms) {
      if (atom->kind == Atom::Symbol || atom->kind == Atom::Index) {
        value *= Expr(atom);
        continue;
      }
      Expr a = normalizeExtremes(atom->lhs), b = normalizeExtremes(atom->rhs);
      if (atom->kind == Atom::FloorDiv) {
        value *= floorDiv(a, b);
        continue;
      }
      if (Expr gap = a - b; !gap.isConstant() && gap.getTerms().front().coefficient < 0)
        std::swap(a, b);
      value *= atom->kind == Atom::Min ? b + min(a - b, 0) : a - min(a - b, 0);
    }
    sum += value;
  }
  return sum;
}

} // namespace

void LowerBounds::assume(const Expr &condition) {
  llvm::StringRef symbol;
  bool hasOthers = condition.countAtoms() > maxRewrittenAtoms;
  if (!hasOthers)
    condition.walk([&](const Atom &atom) {
      if (atom.kind != Atom::Symbol)
        return;
      hasOthers |= !symbol.empty() && symbol != atom.name;
      symbol = atom.name;
    });
  if (hasOthers || symbol.empty())
    return;
  for (int64_t &value = least[symbol]; value < maxLowerBound && condition.evaluateAt(value) < 0;)
    ++value;
}

Expr LowerBounds::shorten(const Expr &expr) const {
  bool hasExtremes = false;
  if (expr.countAtoms() <= maxRewrittenAtoms)
    expr.walk(
        [&](const Atom &atom) { hasExtremes |= atom.kind == Atom::Min || atom.kind == Atom::Max; });
  if (!hasExtremes)
    return expr;
  // The prover takes each symbol to start at 0.
  auto shift = [&](const Expr &value, int64_t sign) {
    return value.substitute([&](const Atom &atom) {
      int64_t offset = atom.kind == Atom::Symbol ? least.lookup(atom.name) : 0;
      return offset ? std::optional(Expr::symbol(atom.name) + sign * offset) : std::nullopt;
    });
  };
  Expr best = expr, shifted = shift(expr, 1);
  for (const Expr &candidate : {shift(shifted, -1), shift(normalizeExtremes(shifted), -1)})
    if (candidate.countAtoms() < best.countAtoms())
      best = candidate;
  return best;
}

} // namespace tenon
