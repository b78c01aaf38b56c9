// Integer expressions over named symbols and loop indices, kept in a normal form so that equal
// extents compare equal. Shapes, index maps and addresses are all made of them.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/raw_ostream.h"

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tenon {

struct Atom;
using AtomRef = std::shared_ptr<const Atom>;

/// A coefficient times a sorted, non-empty product of atoms.
struct Term {
  int64_t coefficient;
  llvm::SmallVector<AtomRef, 2> atoms;
};

/// A polynomial over atoms: an immutable value that is cheap to copy. Arithmetic wraps.
class Expr {
public:
  Expr(int64_t value = 0) : constant(value) {}
  explicit Expr(AtomRef atom);
  explicit Expr(Atom atom);

  /// A dimension that is known only at run time. It is never negative.
  static Expr symbol(llvm::StringRef name);
  /// A loop index that runs over [0, extent). `id` is below `maxIndices`.
  static Expr index(unsigned id, const Expr &extent);
  /// The same, but not replaced by 0 where the extent is 1.
  static Expr keptIndex(unsigned id, const Expr &extent);
  static constexpr unsigned maxIndices = 64;
  /// Normalizes `constant` plus the sum of `terms`.
  static Expr sum(std::vector<Term> terms, int64_t constant);

  bool isConstant() const { return !terms; }
  std::optional<int64_t> getConstant() const {
    return terms ? std::nullopt : std::optional(constant);
  }
  int64_t getConstantTerm() const { return constant; }
  llvm::ArrayRef<Term> getTerms() const {
    return terms ? llvm::ArrayRef(*terms) : llvm::ArrayRef<Term>();
  }
  /// The atom that this expression consists of, or null if it is anything more.
  const Atom *getAtom() const;
  /// The name of the symbol that this expression consists of; empty if it is anything else.
  llvm::StringRef getSymbol() const;
  bool mentions(llvm::StringRef symbol) const;

  /// How many atoms `walk` would visit, and how deep they nest. Neither takes a walk to find out.
  uint64_t countAtoms() const;
  unsigned getDepth() const;

  /// The ids of the loop indices in this expression, one bit each.
  uint64_t getIndexMask() const;
  /// How much the value grows per step of loop index `id`, if it is linear in that index.
  std::optional<Expr> getStride(unsigned id) const;

  /// Visits every atom, nested ones first.
  void walk(llvm::function_ref<void(const Atom &)> visit) const;
  /// Replaces the symbols and indices for which `lookup` has a value, and simplifies.
  Expr substitute(llvm::function_ref<std::optional<Expr>(const Atom &)> lookup) const;
  Expr substitute(llvm::StringRef symbol, const Expr &value) const;
  /// The value when every symbol is `value`. Cost models ask an Estimator instead.
  int64_t evaluateAt(int64_t value) const;

  std::string str() const;

  friend Expr operator+(const Expr &a, const Expr &b);
  friend Expr operator*(const Expr &a, const Expr &b);
  friend Expr operator-(const Expr &a) { return a * -1; }
  friend Expr operator-(const Expr &a, const Expr &b) { return a + -b; }
  Expr &operator+=(const Expr &other) { return *this = *this + other; }
  Expr &operator*=(const Expr &other) { return *this = *this * other; }

  /// Equality of normal forms. Expressions that differ may still agree at run time.
  friend bool operator==(const Expr &a, const Expr &b) { return compare(a, b) == 0; }
  /// An arbitrary but reproducible total order; see `provablyLess` for the numeric one.
  friend std::strong_ordering compare(const Expr &a, const Expr &b);
  friend llvm::hash_code hash_value(const Expr &expr); // NOLINT(readability-identifier-naming)

private:
  int64_t constant = 0;
  std::shared_ptr<const std::vector<Term>> terms;
};

/// A value for symbols at which expressions tend to have the order that they have for large ones.
constexpr int64_t genericExtent = 64;

/// What a polynomial cannot be broken down into.
struct Atom {
  enum Kind : uint8_t { Symbol, Index, FloorDiv, Min, Max };

  Atom(Kind kind, unsigned id, std::string name, Expr lhs = 0, Expr rhs = 0);

  Kind kind;
  unsigned id;      ///< of an Index; a Symbol that is no dimension may have one, to keep it apart
  std::string name; ///< of a Symbol
  Expr lhs, rhs;    ///< the operands; the extent of an Index is `lhs`

  // Operands are shared, so finding these anew could take exponential time.
  uint64_t indexMask, atomCount;
  unsigned depth;
  llvm::hash_code hash;
};

std::strong_ordering compare(const Atom &a, const Atom &b);

/// Orders the keys of a std::map.
struct ExprOrder {
  bool operator()(const Expr &a, const Expr &b) const { return compare(a, b) < 0; }
};

/// Division rounds down. A divisor that is not constant must not be negative. Where it is zero
/// the result is unspecified, but computing it is safe.
Expr floorDiv(const Expr &a, const Expr &b);
Expr ceilDiv(const Expr &a, const Expr &b);
Expr floorMod(const Expr &a, const Expr &b);
Expr min(const Expr &a, const Expr &b);
Expr max(const Expr &a, const Expr &b);
/// The quotient, if `b` divides `a` as a polynomial.
std::optional<Expr> exactDiv(const Expr &a, const Expr &b);
Expr product(llvm::ArrayRef<Expr> factors);

/// These hold for every value of the symbols and indices. False means "not proved".
bool provablyNonNegative(const Expr &expr);
inline bool provablyLessEqual(const Expr &a, const Expr &b) { return provablyNonNegative(b - a); }
inline bool provablyLess(const Expr &a, const Expr &b) { return provablyNonNegative(b - a - 1); }
inline bool provablyDifferent(const Expr &a, const Expr &b) {
  return provablyLess(a, b) || provablyLess(b, a);
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, const Expr &expr);

/// The extents of a tensor; also the coordinates of one of its elements, or its strides.
using Shape = llvm::SmallVector<Expr, 4>;
using ShapeRef = llvm::ArrayRef<Expr>;

/// "[batch, seq + 1, 384]"
std::string toString(ShapeRef shape);
Shape toShape(llvm::ArrayRef<int64_t> extents);
std::optional<llvm::SmallVector<int64_t>> getStaticShape(ShapeRef shape);
Shape rowMajorStrides(ShapeRef shape);
Expr dot(ShapeRef a, ShapeRef b);
uint64_t getIndexMask(ShapeRef exprs);
uint64_t countAtoms(ShapeRef exprs);

} // namespace tenon
