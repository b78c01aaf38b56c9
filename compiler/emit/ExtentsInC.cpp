// A polynomial becomes sums and products, and its other atoms become calls.
#include "compiler/emit/ExtentsInC.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace tenon {
namespace {

using llvm::formatv;
using SymbolIdentifiers = llvm::StringMap<std::string>;

std::string toLiteral(int64_t value) {
  if (value == std::numeric_limits<int64_t>::min())
    return "INT64_MIN";
  return llvm::isInt<32>(value) ? std::to_string(value) : formatv("INT64_C({0})", value).str();
}

std::string spellAtom(const Atom &atom, const SymbolIdentifiers &identifiers) {
  if (atom.kind == Atom::Symbol)
    return identifiers.lookup(atom.name);
  llvm::StringRef function = atom.kind == Atom::Min   ? "min"
                             : atom.kind == Atom::Max ? "max"
                                                      : "floordiv";
  return formatv("tenon_{0}({1})", function, spellInC({atom.lhs, atom.rhs}, identifiers));
}

std::string spellSum(const Expr &expr, const SymbolIdentifiers &identifiers) {
  std::string text;
  auto addTerm = [&](int64_t coefficient, llvm::ArrayRef<AtomRef> atoms) {
    bool subtracts = coefficient < 0 && coefficient != std::numeric_limits<int64_t>::min();
    text += text.empty() ? (subtracts ? "-" : "") : (subtracts ? " - " : " + ");
    llvm::SmallVector<std::string> factors;
    if (int64_t size = subtracts ? -coefficient : coefficient; size != 1 || atoms.empty())
      factors.push_back(toLiteral(size));
    for (const AtomRef &atom : atoms)
      factors.push_back(spellAtom(*atom, identifiers));
    text += llvm::join(factors, " * ");
  };
  for (const Term &term : expr.getTerms())
    addTerm(term.coefficient, term.atoms);
  if (text.empty() || expr.getConstantTerm() != 0)
    addTerm(expr.getConstantTerm(), {});
  return text;
}

} // namespace

std::string spellInC(ShapeRef extents, const SymbolIdentifiers &identifiers) {
  return llvm::join(
      llvm::map_range(extents, [&](const Expr &extent) { return spellSum(extent, identifiers); }),
      ", ");
}

bool callsExtentFunctions(ShapeRef extents) {
  bool found = false;
  for (const Expr &extent : extents)
    extent.walk([&](const Atom &atom) { found |= atom.kind != Atom::Symbol; });
  return found;
}

llvm::StringRef getExtentFunctions() {
  return R"(#ifndef TENON_EXTENT_FUNCTIONS
#define TENON_EXTENT_FUNCTIONS
static inline int64_t tenon_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tenon_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t tenon_floordiv(int64_t a, int64_t b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
#endif

)";
}

} // namespace tenon
