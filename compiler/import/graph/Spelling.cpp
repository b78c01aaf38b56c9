// Parses and prints extents, and looks up element types.
#include "compiler/import/graph/Spelling.h"

#include "compiler/dialect/ShapeRules.h"
#include "compiler/import/graph/Graph.h"

namespace tenon::graph {
namespace {

/// Far above what models need, and low enough to bound the stack and multiplying out.
constexpr unsigned maxDepth = 200;
constexpr uint64_t maxAtoms = 1 << 16;

struct ExtentFunction {
  StringRef name;
  Expr (*apply)(const Expr &, const Expr &);
  bool divides;
};
constexpr ExtentFunction functions[] = {{"min", min, false},
                                        {"max", max, false},
                                        {"floordiv", floorDiv, true},
                                        {"ceildiv", ceilDiv, true},
                                        {"mod", floorMod, true}};

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || !llvm::isASCII(c); }

class ExtentParser {
public:
  explicit ExtentParser(StringRef text) : rest(text) {}

  llvm::Expected<Expr> parse() {
    Expr result = parseSum();
    if (take("/"))
      fail("write a division as floordiv(a, b) or ceildiv(a, b)");
    if (!rest.empty())
      expect("+, - or *");
    if (!problem.empty())
      return llvm::createStringError(problem);
    return result;
  }

private:
  bool take(StringRef token) { return (rest = rest.ltrim()).consume_front(token); }

  /// Nothing is left to read afterwards, so every loop ends.
  Expr fail(const Twine &message) {
    if (problem.empty())
      problem = message.str();
    rest = "";
    return 0;
  }

  Expr expect(const Twine &what) {
    return fail("expected " + what +
                (rest.empty() ? " at its end" : " at \"" + rest.take_front(20).str() + "\""));
  }

  Expr parseSum() {
    if (++depth > maxDepth)
      return fail("it is nested too deeply");
    Expr sum = take("-") ? -parseProduct() : parseProduct();
    for (bool adds = false; (adds = take("+")) || take("-");)
      sum += adds ? parseProduct() : -parseProduct();
    --depth;
    return sum;
  }

  Expr parseProduct() {
    Expr result = parseFactor();
    while (take("*")) {
      Expr factor = parseFactor();
      if ((result.countAtoms() + 1) * (factor.countAtoms() + 1) > maxAtoms)
        return fail("it has too many terms");
      result *= factor;
    }
    return result;
  }

  Expr parseFactor() {
    if (take("(")) {
      Expr inner = parseSum();
      return take(")") ? inner : expect("\")\"");
    }
    if (take("'"))
      return parseQuotedName();
    if (!rest.empty() && llvm::isDigit(rest.front())) {
      // 2^63 is allowed for the sake of its negation.
      uint64_t number = 0;
      if (rest.consumeInteger(10, number) || number > uint64_t(1) << 63)
        return fail("a number is too large");
      return int64_t(number);
    }
    StringRef name = rest.take_while(isNameCharacter);
    if (name.empty())
      return expect("a number or a dimension");
    rest = rest.drop_front(name.size());
    return take("(") ? parseCall(name) : Expr::symbol(name);
  }

  /// A quote inside the name is doubled.
  Expr parseQuotedName() {
    std::string name;
    for (;; name += '\'') {
      if (!rest.contains('\''))
        return fail("a quoted name is not closed");
      name += rest.split('\'').first;
      rest = rest.split('\'').second;
      if (!rest.consume_front("'"))
        return name.empty() ? fail("a name is empty") : Expr::symbol(name);
    }
  }

  Expr parseCall(StringRef name) {
    const auto *function = std::ranges::find(functions, name, &ExtentFunction::name);
    if (function == std::end(functions))
      return fail("there is no function " + name + "; use min, max, floordiv, ceildiv or mod");
    Expr lhs = parseSum();
    if (!take(","))
      return expect("\",\"");
    Expr rhs = parseSum();
    if (!take(")"))
      return expect("\")\"");
    if (function->divides && rhs == 0)
      return fail("it divides by zero");
    if ((lhs.countAtoms() + 1) * (rhs.countAtoms() + 1) > maxAtoms)
      return fail("it has too many terms");
    return function->apply(lhs, rhs);
  }

  StringRef rest;
  std::string problem;
  unsigned depth = 0;
};

std::string printAtom(const Atom &atom) {
  if (atom.kind != Atom::Symbol) {
    StringRef name = atom.kind == Atom::Min ? "min" : atom.kind == Atom::Max ? "max" : "floordiv";
    return llvm::formatv("{0}({1}, {2})", name, printExtent(atom.lhs), printExtent(atom.rhs));
  }
  if (llvm::all_of(atom.name, isNameCharacter) && !llvm::isDigit(atom.name[0]))
    return atom.name;
  return "'" + llvm::join(llvm::split(atom.name, '\''), "''") + "'";
}

} // namespace

llvm::Expected<Expr> parseExtent(StringRef text) {
  llvm::Expected<Expr> extent = ExtentParser(text).parse();
  if (!extent)
    return makeError("cannot read the extent \"{0}\": {1}", text.take_front(60),
                     llvm::toString(extent.takeError()));
  return extent;
}

std::string printExtent(const Expr &extent) {
  std::string text;
  auto addTerm = [&](int64_t coefficient, ArrayRef<AtomRef> atoms) {
    text += text.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    SmallVector<std::string> factors;
    if (uint64_t size = llvm::AbsoluteValue(coefficient); size != 1 || atoms.empty())
      factors.push_back(std::to_string(size));
    for (const AtomRef &atom : atoms)
      factors.push_back(printAtom(*atom));
    text += llvm::join(factors, "*");
  };
  for (const Term &term : extent.getTerms())
    addTerm(term.coefficient, term.atoms);
  if (text.empty() || extent.getConstantTerm() != 0)
    addTerm(extent.getConstantTerm(), {});
  return text;
}

llvm::Expected<ElementType> findElementType(StringRef name) {
  if (std::optional<ElementType> type = parseElementType(name))
    return *type;
  auto names = llvm::map_to_vector(getAllElementTypes(), getName);
  return makeError("there is no element type \"{0}\"; use {1}", name, llvm::join(names, ", "));
}

llvm::Error checkVersion(int64_t version) {
  if (version < 1)
    return makeError("there is no version {0} of the graph format; the first is 1", version);
  if (version > formatVersion)
    return makeError(
        "this graph has version {0}, and needs a newer Tenon; this one reads up to {1}", version,
        formatVersion);
  return llvm::Error::success();
}

} // namespace tenon::graph
