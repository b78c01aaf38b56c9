// The polynomial normal form of expressions: construction, order, substitution and printing.
#include "compiler/dialect/Expr.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace tenon {
namespace {

int64_t wrappingAdd(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
int64_t wrappingMul(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

/// Higher degrees come first, so that the first term leads in polynomial division.
std::strong_ordering compareProducts(const Term &a, const Term &b) {
  if (auto order = b.atoms.size() <=> a.atoms.size(); order != 0)
    return order;
  for (auto [x, y] : llvm::zip_equal(a.atoms, b.atoms))
    if (auto order = compare(*x, *y); order != 0)
      return order;
  return std::strong_ordering::equal;
}

void printSymbol(llvm::raw_ostream &stream, llvm::StringRef name) {
  bool isBare = !name.empty() && !llvm::isDigit(name[0]) && name != "min" && name != "max" &&
                name != "floordiv" &&
                llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
  if (isBare) {
    stream << name;
    return;
  }
  stream << '"';
  llvm::printEscapedString(name, stream);
  stream << '"';
}

void printAtom(llvm::raw_ostream &stream, const Atom &atom) {
  if (atom.kind == Atom::Symbol)
    return printSymbol(stream, atom.name);
  if (atom.kind == Atom::Index) {
    stream << '$' << atom.id;
    return;
  }
  stream << (atom.kind == Atom::Min   ? "min"
             : atom.kind == Atom::Max ? "max"
                                      : "floordiv")
         << '(' << atom.lhs << ", " << atom.rhs << ')';
}

Expr substituteAtom(const AtomRef &atom,
                    llvm::function_ref<std::optional<Expr>(const Atom &)> lookup) {
  if (atom->kind == Atom::Symbol || atom->kind == Atom::Index)
    return lookup(*atom).value_or(Expr(atom));
  Expr lhs = atom->lhs.substitute(lookup), rhs = atom->rhs.substitute(lookup);
  if (lhs == atom->lhs && rhs == atom->rhs)
    return Expr(atom);
  return atom->kind == Atom::Min   ? min(lhs, rhs)
         : atom->kind == Atom::Max ? max(lhs, rhs)
                                   : floorDiv(lhs, rhs);
}

} // namespace

Atom::Atom(Kind kind, unsigned id, std::string name, Expr left, Expr right)
    : kind(kind), id(id), name(std::move(name)), lhs(std::move(left)), rhs(std::move(right)),
      indexMask(kind == Index ? uint64_t(1) << id : lhs.getIndexMask() | rhs.getIndexMask()),
      atomCount(
          kind == Index ? 1 : llvm::SaturatingAdd<uint64_t>(lhs.countAtoms(), rhs.countAtoms(), 1)),
      depth(kind == Symbol ? 0 : 1 + std::max(lhs.getDepth(), rhs.getDepth())),
      hash(llvm::hash_combine(kind, id, this->name, lhs, rhs)) {}

Expr::Expr(Atom atom) : Expr(std::make_shared<const Atom>(std::move(atom))) {}

Expr::Expr(AtomRef atom)
    : terms(std::make_shared<std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Expr Expr::symbol(llvm::StringRef name) { return Expr(Atom(Atom::Symbol, 0, name.str())); }

Expr Expr::index(unsigned id, const Expr &extent) {
  return extent == 1 ? 0 : keptIndex(id, extent);
}

Expr Expr::keptIndex(unsigned id, const Expr &extent) {
  return Expr(Atom(Atom::Index, id, "", extent));
}

Expr Expr::sum(std::vector<Term> terms, int64_t constant) {
  llvm::sort(terms, [](const Term &a, const Term &b) { return compareProducts(a, b) < 0; });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.atoms.empty())
      constant = wrappingAdd(constant, term.coefficient);
    else if (!merged.empty() && compareProducts(merged.back(), term) == 0)
      merged.back().coefficient = wrappingAdd(merged.back().coefficient, term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  llvm::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  Expr result(constant);
  if (!merged.empty())
    result.terms = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

Expr operator+(const Expr &a, const Expr &b) {
  int64_t constant = wrappingAdd(a.constant, b.constant);
  if (a.isConstant() || b.isConstant()) {
    Expr result = a.isConstant() ? b : a;
    result.constant = constant;
    return result;
  }
  // Both are in order already.
  std::vector<Term> terms;
  terms.reserve(a.terms->size() + b.terms->size());
  llvm::ArrayRef<Term> left = *a.terms, right = *b.terms;
  while (!left.empty() && !right.empty()) {
    std::strong_ordering order = compareProducts(left.front(), right.front());
    if (order != 0) {
      terms.push_back((order < 0 ? left : right).consume_front());
      continue;
    }
    const Term &x = left.consume_front(), &y = right.consume_front();
    if (int64_t coefficient = wrappingAdd(x.coefficient, y.coefficient))
      terms.push_back({coefficient, x.atoms});
  }
  llvm::append_range(terms, left.empty() ? right : left);
  Expr result(constant);
  if (!terms.empty())
    result.terms = std::make_shared<std::vector<Term>>(std::move(terms));
  return result;
}

Expr operator*(const Expr &a, const Expr &b) {
  if (a.isConstant() && b.isConstant())
    return wrappingMul(a.constant, b.constant);
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> terms;
  // A number leaves the terms in their order.
  if (a.isConstant() || b.isConstant()) {
    auto [scaled, factor] = a.isConstant() ? std::pair(&b, a.constant) : std::pair(&a, b.constant);
    terms.reserve(scaled->terms->size());
    for (const Term &term : *scaled->terms)
      if (int64_t coefficient = wrappingMul(term.coefficient, factor))
        terms.push_back({coefficient, term.atoms});
    Expr result(wrappingMul(a.constant, b.constant));
    if (!terms.empty())
      result.terms = std::make_shared<std::vector<Term>>(std::move(terms));
    return result;
  }
  for (const Term &x : a.getTerms()) {
    terms.push_back({wrappingMul(x.coefficient, b.constant), x.atoms});
    for (const Term &y : b.getTerms()) {
      Term &term = terms.emplace_back(Term{wrappingMul(x.coefficient, y.coefficient)});
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                 std::back_inserter(term.atoms),
                 [](const AtomRef &p, const AtomRef &q) { return compare(*p, *q) < 0; });
    }
  }
  for (const Term &y : b.getTerms())
    terms.push_back({wrappingMul(y.coefficient, a.constant), y.atoms});
  return Expr::sum(std::move(terms), wrappingMul(a.constant, b.constant));
}

std::strong_ordering compare(const Atom &a, const Atom &b) {
  if (&a == &b)
    return std::strong_ordering::equal;
  if (auto order = std::tie(a.kind, a.id, a.name) <=> std::tie(b.kind, b.id, b.name); order != 0)
    return order;
  if (auto order = compare(a.lhs, b.lhs); order != 0)
    return order;
  return compare(a.rhs, b.rhs);
}

std::strong_ordering compare(const Expr &a, const Expr &b) {
  if (a.terms != b.terms) {
    if (auto order = b.getTerms().size() <=> a.getTerms().size(); order != 0)
      return order;
    for (auto [x, y] : llvm::zip_equal(a.getTerms(), b.getTerms())) {
      if (auto order = compareProducts(x, y); order != 0)
        return order;
      if (auto order = x.coefficient <=> y.coefficient; order != 0)
        return order;
    }
  }
  return a.constant <=> b.constant;
}

llvm::hash_code hash_value(const Expr &expr) {
  llvm::hash_code hash = llvm::hash_value(expr.constant);
  for (const Term &term : expr.getTerms())
    for (const AtomRef &atom : term.atoms)
      hash = llvm::hash_combine(hash, term.coefficient, atom->hash);
  return hash;
}

const Atom *Expr::getAtom() const {
  if (constant != 0 || getTerms().size() != 1)
    return nullptr;
  const Term &term = terms->front();
  return term.coefficient == 1 && term.atoms.size() == 1 ? term.atoms[0].get() : nullptr;
}

llvm::StringRef Expr::getSymbol() const {
  const Atom *atom = getAtom();
  return atom && atom->kind == Atom::Symbol ? llvm::StringRef(atom->name) : "";
}

bool Expr::mentions(llvm::StringRef symbol) const {
  bool found = false;
  walk([&](const Atom &atom) { found |= atom.kind == Atom::Symbol && atom.name == symbol; });
  return found;
}

uint64_t Expr::countAtoms() const {
  uint64_t count = 0;
  for (const Term &term : getTerms())
    for (const AtomRef &atom : term.atoms)
      count = llvm::SaturatingAdd(count, atom->atomCount);
  return count;
}

unsigned Expr::getDepth() const {
  unsigned depth = 0;
  for (const Term &term : getTerms())
    for (const AtomRef &atom : term.atoms)
      depth = std::max(depth, atom->depth);
  return depth;
}

uint64_t Expr::getIndexMask() const {
  uint64_t mask = 0;
  for (const Term &term : getTerms())
    for (const AtomRef &atom : term.atoms)
      mask |= atom->indexMask;
  return mask;
}

std::optional<Expr> Expr::getStride(unsigned id) const {
  auto usesIndex = [&](const AtomRef &atom) { return atom->indexMask >> id & 1; };
  std::vector<Term> strides;
  for (const Term &term : getTerms()) {
    const auto *use = llvm::find_if(term.atoms, usesIndex);
    if (use == term.atoms.end())
      continue;
    if ((*use)->kind != Atom::Index || llvm::count_if(term.atoms, usesIndex) > 1)
      return std::nullopt;
    llvm::erase_if(strides.emplace_back(term).atoms, usesIndex);
  }
  return sum(std::move(strides), 0);
}

void Expr::walk(llvm::function_ref<void(const Atom &)> visit) const {
  for (const Term &term : getTerms())
    for (const AtomRef &atom : term.atoms) {
      if (atom->kind != Atom::Index) {
        atom->lhs.walk(visit);
        atom->rhs.walk(visit);
      }
      visit(*atom);
    }
}

Expr Expr::substitute(llvm::function_ref<std::optional<Expr>(const Atom &)> lookup) const {
  std::vector<Term> results;
  int64_t number = constant;
  for (const Term &term : getTerms()) {
    Expr value = term.coefficient;
    for (const AtomRef &atom : term.atoms)
      value *= substituteAtom(atom, lookup);
    llvm::append_range(results, value.getTerms());
    number = wrappingAdd(number, value.constant);
  }
  return sum(std::move(results), number);
}

Expr Expr::substitute(llvm::StringRef symbol, const Expr &value) const {
  return substitute([&](const Atom &atom) {
    return atom.kind == Atom::Symbol && atom.name == symbol ? std::optional(value) : std::nullopt;
  });
}

int64_t Expr::evaluateAt(int64_t value) const {
  return substitute([&](const Atom &atom) { return Expr(atom.kind == Atom::Symbol ? value : 0); })
      .constant;
}

std::string Expr::str() const {
  std::string text;
  llvm::raw_string_ostream(text) << *this;
  return text;
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, const Expr &expr) {
  bool isFirst = true;
  auto printSign = [&](int64_t value) {
    if (!std::exchange(isFirst, false))
      stream << (value < 0 ? " - " : " + ");
    else if (value < 0)
      stream << '-';
    return value < 0 ? -uint64_t(value) : uint64_t(value);
  };
  for (const Term &term : expr.getTerms()) {
    if (uint64_t magnitude = printSign(term.coefficient); magnitude != 1)
      stream << magnitude << '*';
    llvm::interleave(term.atoms, stream, [&](const AtomRef &a) { printAtom(stream, *a); }, "*");
  }
  if (isFirst || expr.getConstantTerm() != 0) {
    uint64_t magnitude = printSign(expr.getConstantTerm());
    stream << magnitude;
  }
  return stream;
}

Expr product(llvm::ArrayRef<Expr> factors) {
  Expr result = 1;
  for (const Expr &factor : factors)
    result *= factor;
  return result;
}

std::string toString(ShapeRef shape) {
  return "[" + llvm::join(llvm::map_range(shape, [](const Expr &e) { return e.str(); }), ", ") +
         "]";
}

Shape toShape(llvm::ArrayRef<int64_t> extents) { return Shape(extents.begin(), extents.end()); }

std::optional<llvm::SmallVector<int64_t>> getStaticShape(ShapeRef shape) {
  llvm::SmallVector<int64_t> extents;
  for (const Expr &extent : shape) {
    if (!extent.isConstant())
      return std::nullopt;
    extents.push_back(extent.getConstantTerm());
  }
  return extents;
}

Shape rowMajorStrides(ShapeRef shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Expr dot(ShapeRef a, ShapeRef b) {
  Expr result;
  for (auto [x, y] : llvm::zip_equal(a, b))
    result += x * y;
  return result;
}

uint64_t getIndexMask(ShapeRef exprs) {
  uint64_t mask = 0;
  for (const Expr &expr : exprs)
    mask |= expr.getIndexMask();
  return mask;
}

uint64_t countAtoms(ShapeRef exprs) {
  uint64_t count = 0;
  for (const Expr &expr : exprs)
    count = llvm::SaturatingAdd(count, expr.countAtoms());
  return count;
}

} // namespace tenon
