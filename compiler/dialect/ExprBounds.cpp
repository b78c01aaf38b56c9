// What follows from the ranges of symbols and indices: the prover, and the operations that
// simplify with it (division, min and max).
#include "compiler/dialect/Expr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace tenon {
namespace {

Expr makeAtom(Atom::Kind kind, const Expr &lhs, const Expr &rhs) {
  return Expr(Atom(kind, 0, "", lhs, rhs));
}

/// The atoms of `term` that remain when those of `divisor` are taken out, if it has them all.
std::optional<Term> removeAtoms(Term term, llvm::ArrayRef<AtomRef> divisor) {
  for (const AtomRef &atom : divisor) {
    auto *found = llvm::find_if(term.atoms,
                                [&](const AtomRef &other) { return compare(*atom, *other) == 0; });
    if (found == term.atoms.end())
      return std::nullopt;
    term.atoms.erase(found);
  }
  return term;
}

struct Division {
  Expr quotient, remainder;
};

/// Polynomial long division by a divisor other than zero.
Division divide(const Expr &dividend, const Expr &divisor) {
  Term lead = divisor.isConstant() ? Term{divisor.getConstantTerm()} : divisor.getTerms().front();
  if (lead.coefficient < 0 && lead.coefficient != INT64_MIN) {
    Division negated = divide(dividend, -divisor);
    return {-negated.quotient, negated.remainder};
  }
  Division result{0, dividend};
  for (bool progress = true; std::exchange(progress, false);) {
    llvm::SmallVector<Term> terms(result.remainder.getTerms());
    terms.push_back({result.remainder.getConstantTerm()});
    for (const Term &term : terms) {
      std::optional<Term> step = removeAtoms(term, lead.atoms);
      if (!step || term.coefficient == 0 || term.coefficient % lead.coefficient != 0)
        continue;
      step->coefficient /= lead.coefficient;
      Expr factor = Expr::sum({*step}, 0);
      result = {result.quotient + factor, result.remainder - factor * divisor};
      progress = true;
      break;
    }
  }
  return result;
}

/// Proves `expr >= 0` by replacing one atom at a time with the bound that makes it smallest.
class Prover {
public:
  bool prove(const Expr &expr) {
    if (expr.isConstant())
      return expr.getConstantTerm() >= 0;
    if (--fuel < 0)
      return false;
    if (expr.getConstantTerm() >= 0 && llvm::all_of(expr.getTerms(), [&](const Term &term) {
          return term.coefficient > 0 && llvm::all_of(term.atoms, [&](const AtomRef &atom) {
                   return isNonNegative(*atom);
                 });
        }))
      return true;
    AtomRef atom = findOutermostAtom(expr);
    return atom && proveByBounding(expr, atom);
  }

private:
  bool isNonNegative(const Atom &atom) {
    switch (atom.kind) {
    case Atom::Symbol:
    case Atom::Index:
      return true;
    case Atom::FloorDiv:
      return prove(atom.lhs);
    case Atom::Min:
      return prove(atom.lhs) && prove(atom.rhs);
    case Atom::Max:
      return prove(atom.lhs) || prove(atom.rhs);
    }
    return false;
  }

  /// Bounding outer atoms first lets what is inside them cancel against the other terms.
  static AtomRef findOutermostAtom(const Expr &expr) {
    AtomRef outermost;
    unsigned deepest = 0;
    for (const Term &term : expr.getTerms())
      for (const AtomRef &atom : term.atoms)
        if (atom->depth > deepest)
          std::tie(outermost, deepest) = std::pair(atom, atom->depth);
    return outermost;
  }

  bool proveByBounding(const Expr &expr, const AtomRef &atom) {
    Division parts = divide(expr, Expr(atom));
    const Expr &factor = parts.quotient, &rest = parts.remainder;
    bool grows = prove(factor);
    if (!grows && !prove(-factor))
      return false;
    auto holdsAt = [&](const Expr &value) { return prove(rest + factor * value); };
    if (atom->kind == Atom::Index)
      return holdsAt(grows ? 0 : atom->lhs - 1);
    if (atom->kind != Atom::FloorDiv)
      return grows == (atom->kind == Atom::Min) ? holdsAt(atom->lhs) && holdsAt(atom->rhs)
                                                : holdsAt(atom->lhs) || holdsAt(atom->rhs);

    // For q = floor(a / d): a - d + 1 <= q * d <= a. The lower bound takes d to be at least 1,
    // which is known of a constant, and of any divisor of a loop index: that loop is running.
    const Expr &dividend = atom->lhs, &divisor = atom->rhs;
    if (grows && prove(dividend) && holdsAt(0))
      return true;
    if (!divisor.isConstant() && !atom->indexMask)
      return false;
    Expr bound = grows ? dividend - divisor + 1 : dividend;
    if (std::optional<Expr> reduced = exactDiv(factor, divisor))
      return prove(rest + *reduced * bound);
    return !wouldOverflow(rest, divisor) && !wouldOverflow(bound, factor) &&
           prove(rest * divisor + factor * bound + divisor - 1);
  }

  static bool wouldOverflow(const Expr &a, const Expr &b) {
    auto largest = [](const Expr &expr) {
      double value = std::abs(double(expr.getConstantTerm()));
      for (const Term &term : expr.getTerms())
        value = std::max(value, std::abs(double(term.coefficient)));
      return value;
    };
    return largest(a) * largest(b) > 0x1p60;
  }

  /// Case splits could otherwise take exponential time.
  int fuel = 256;
};

/// Simplifies floor(a / d) where no term of `a` is a multiple of the constant `d`.
Expr divideRemainder(const Expr &a, int64_t d) {
  // (g*x + y) / (g*k) is x / k when y is in [0, g).
  for (const Term &term : a.getTerms()) {
    auto factor = int64_t(std::gcd(uint64_t(d), llvm::AbsoluteValue(term.coefficient)));
    if (factor == 1)
      continue;
    Division parts = divide(a, factor);
    int64_t whole = llvm::divideFloorSigned(parts.remainder.getConstantTerm(), factor);
    Expr small = parts.remainder - whole * factor;
    if (provablyNonNegative(small) && provablyLess(small, factor))
      return floorDiv(parts.quotient + whole, d / factor);
  }
  // (x / c + k) / d is (x + k*c) / (c*d).
  Expr variable = a - a.getConstantTerm();
  if (const Atom *atom = variable.getAtom(); atom && atom->kind == Atom::FloorDiv) {
    int64_t divisor = 0;
    if (atom->rhs.isConstant() && !llvm::MulOverflow(atom->rhs.getConstantTerm(), d, divisor))
      return floorDiv(atom->lhs + atom->rhs * a.getConstantTerm(), divisor);
  }
  return makeAtom(Atom::FloorDiv, a, d);
}

Expr makeExtreme(Atom::Kind kind, const Expr &a, const Expr &b) {
  bool isMin = kind == Atom::Min;
  if (a.isConstant() && b.isConstant())
    return (a.getConstantTerm() < b.getConstantTerm()) == isMin ? a : b;
  // No extent comes near these, and a difference with them would wrap.
  constexpr int64_t huge = int64_t(1) << 62;
  for (const auto &[x, y] : {std::pair(a, b), std::pair(b, a)})
    if (x.isConstant() && (x.getConstantTerm() >= huge || x.getConstantTerm() <= -huge))
      return (x.getConstantTerm() < 0) == isMin ? x : y;
  if (provablyLessEqual(a, b))
    return isMin ? a : b;
  if (provablyLessEqual(b, a))
    return isMin ? b : a;
  // max(max(p, q) + c, y) is max(p + c, y) where y covers q + c, so that chains stay flat.
  for (const auto &[x, y] : {std::pair(a, b), std::pair(b, a)}) {
    int64_t shift = x.getConstantTerm();
    Expr variable = x - shift;
    const Atom *inner = variable.getAtom();
    if (!inner || inner->kind != kind || shift == 0)
      continue;
    for (const auto &[p, q] :
         {std::pair(inner->lhs, inner->rhs), std::pair(inner->rhs, inner->lhs)})
      if (isMin ? provablyLessEqual(y, q + shift) : provablyLessEqual(q + shift, y))
        return makeExtreme(kind, p + shift, y);
  }
  return compare(a, b) < 0 ? makeAtom(kind, a, b) : makeAtom(kind, b, a);
}

} // namespace

bool provablyNonNegative(const Expr &expr) {
  // A long sum that is false would use up all the fuel, and one try often shows that it is. An
  // index may have no value to try.
  constexpr size_t maxUntriedTerms = 8;
  if (expr.getTerms().size() > maxUntriedTerms && !expr.getIndexMask() && expr.evaluateAt(1) < 0)
    return false;
  return Prover().prove(expr);
}

std::optional<Expr> exactDiv(const Expr &a, const Expr &b) {
  if (b == 0)
    return std::nullopt;
  Division parts = divide(a, b);
  return parts.remainder == 0 ? std::optional(parts.quotient) : std::nullopt;
}

Expr floorDiv(const Expr &a, const Expr &b) {
  if (b == 0)
    return 0;
  if (b.isConstant() && b.getConstantTerm() < 0 && b != INT64_MIN)
    return floorDiv(-a, -b);
  if (a.isConstant() && b.isConstant())
    return llvm::divideFloorSigned(a.getConstantTerm(), b.getConstantTerm());

  auto [quotient, remainder] = divide(a, b);
  if (b.isConstant()) {
    int64_t whole = llvm::divideFloorSigned(remainder.getConstantTerm(), b.getConstantTerm());
    quotient += whole;
    remainder = remainder - b * whole;
  }
  if (remainder == 0 || (provablyNonNegative(remainder) && provablyLess(remainder, b)))
    return quotient;
  if (provablyLess(remainder, 0) && provablyLessEqual(-b, remainder))
    return quotient - 1;
  if (b.isConstant())
    return quotient + divideRemainder(remainder, b.getConstantTerm());
  return provablyNonNegative(remainder) ? quotient + makeAtom(Atom::FloorDiv, remainder, b)
                                        : makeAtom(Atom::FloorDiv, a, b);
}

Expr ceilDiv(const Expr &a, const Expr &b) { return floorDiv(a + b - 1, b); }
Expr floorMod(const Expr &a, const Expr &b) { return a - floorDiv(a, b) * b; }
Expr min(const Expr &a, const Expr &b) { return makeExtreme(Atom::Min, a, b); }
Expr max(const Expr &a, const Expr &b) { return makeExtreme(Atom::Max, a, b); }

} // namespace tenon
