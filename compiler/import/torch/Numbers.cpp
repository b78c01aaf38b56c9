// Each function has a form for formulas and one for tensors, and a row with its names.
#include "compiler/import/torch/Numbers.h"

#include "compiler/dialect/Limits.h"

namespace tenon::torch {
namespace {

using enum Function;
using enum ElementType;

/// Beyond this a formula stays a tensor, so that nesting cannot make it grow exponentially.
constexpr uint64_t maxAtoms = 256;

using E = const Expr &;
using G = GraphBuilder &;

Number truth(const Expr &margin) { return {margin, true}; }
Value toFloat(G graph, Value x) { return graph.convert(x, F64); }

template <Function Applied>
Value plain(G graph, Value a, Value b) {
  return getInfo(Applied).operandCount == 1 ? graph.map(Applied, {a}) : graph.map(Applied, {a, b});
}

template <Function Rounding>
Value toInteger(G graph, Value a, Value) {
  return graph.convert(isFloat(elementTypeOf(a)) ? graph.map(Rounding, {a}) : a, I64);
}

Value divideDown(G graph, Value a, Value b) {
  return graph.div(graph.sub(a, graph.map(Mod, {a, b})), b);
}

Number raise(E base, E exponent) {
  std::optional<int64_t> count = exponent.getConstant();
  if (!count || *count < 0 || *count > (base.isConstant() ? 62 : 4))
    return {};
  return product(Shape(*count, base));
}

Number identity(E a, E) { return a; }

struct Row {
  StringRef names;
  unsigned operandCount;
  /// For integers, or with `takesTruths` for those. It may give null.
  Number (*ofFormulas)(E, E);
  Value (*ofTensors)(G, Value, Value);
  bool takesTruths = false;
};

// clang-format off
const Row rows[] = {
    {"add + Add sym_sum",  2, [](E a, E b) -> Number { return a + b; }, plain<Add>},
    {"sub -",              2, [](E a, E b) -> Number { return a - b; }, plain<Sub>},
    {"mul * Mul",          2, [](E a, E b) -> Number { return a * b; }, plain<Mul>},
    {"floordiv // FloorDiv CleanDiv", 2,
     [](E a, E b) { return provablyNonNegative(b) && b != 0 ? Number(floorDiv(a, b)) : Number(); }, divideDown},
    {"mod % Mod PythonMod", 2,
     [](E a, E b) { return provablyNonNegative(b) && b != 0 ? Number(floorMod(a, b)) : Number(); }, plain<Mod>},
    {"truediv / IntTrueDiv FloatTrueDiv Rational", 2, nullptr,
     [](G graph, Value a, Value b) { return graph.div(toFloat(graph, a), b); }},
    {"pow ** Pow PowByNatural FloatPow", 2, raise, plain<Pow>},
    {"max sym_max Max",    2, [](E a, E b) -> Number { return max(a, b); }, plain<Max>},
    {"min sym_min Min",    2, [](E a, E b) -> Number { return min(a, b); }, plain<Min>},
    {"lshift <<",          2, nullptr, plain<Shl>},
    {"rshift >>",          2, nullptr, plain<Shr>},
    {"neg",                1, [](E a, E) -> Number { return -a; }, plain<Neg>},
    {"abs Abs",            1, [](E a, E) -> Number { return max(a, -a); }, plain<Abs>},
    {"pos Integer Identity", 1, identity, [](G, Value a, Value) { return a; }},
    {"float sym_float ToFloat Float", 1, nullptr, [](G graph, Value a, Value) { return toFloat(graph, a); }},
    {"int sym_int trunc TruncToInt", 1, identity, toInteger<Trunc>},
    {"floor FloorToInt",   1, identity, toInteger<Floor>},
    {"ceil ceiling CeilToInt", 1, identity, toInteger<Ceil>},
    {"round RoundToInt",   1, identity, toInteger<Round>},
    {"sqrt sym_sqrt _sym_sqrt OpaqueUnaryFn_sqrt", 1, nullptr,
     [](G graph, Value a, Value) { return graph.map(Sqrt, {toFloat(graph, a)}); }},
    {"eq == Eq Equality",  2, [](E a, E b) { return truth(min(a - b, b - a)); }, plain<Eq>},
    {"ne != Ne Unequality", 2, [](E a, E b) { return truth(max(a - b, b - a) - 1); }, plain<Ne>},
    {"ge >= GreaterThan",  2, [](E a, E b) { return truth(a - b); }, plain<Ge>},
    {"gt > StrictGreaterThan", 2, [](E a, E b) { return truth(a - b - 1); }, plain<Gt>},
    {"le <= LessThan",     2, [](E a, E b) { return truth(b - a); }, plain<Le>},
    {"lt < StrictLessThan", 2, [](E a, E b) { return truth(b - a - 1); }, plain<Lt>},
    {"and and_ & And",     2, [](E a, E b) { return truth(min(a, b)); }, plain<And>, true},
    {"or or_ | Or",        2, [](E a, E b) { return truth(max(a, b)); }, plain<Or>, true},
    {"not sym_not Not",    1, [](E a, E) { return truth(-a - 1); },
     [](G graph, Value a, Value) { return graph.map(Eq, {a, 0}); }, true},
};
// clang-format on

Number apply(G graph, const Row &row, const Number &a, const Number &b) {
  auto suits = [&](const Number &x) { return x.formula && x.isTruth == row.takesTruths; };
  if (row.ofFormulas && suits(a) && suits(b) && countAtoms({*a.formula, *b.formula}) < maxAtoms)
    if (Number result = row.ofFormulas(*a.formula, *b.formula))
      return result;
  return row.ofTensors(graph, a.toTensor(graph), b.toTensor(graph));
}

/// Precedence climbing, which evaluates as it goes.
class Parser {
public:
  Parser(G graph, StringRef text, const Vocabulary &vocabulary)
      : graph(graph), rest(text), vocabulary(vocabulary) {}

  Number parseAll() {
    Number result = parse(0);
    return rest.trim().empty() ? result : Number();
  }

private:
  static constexpr int negationLevel = 2, signLevel = 9;

  bool take(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  StringRef takeWhile(llvm::function_ref<bool(char)> belongs) {
    rest = rest.ltrim();
    StringRef word = rest.take_while(belongs);
    rest = rest.drop_front(word.size());
    return word;
  }
  StringRef takeWord() {
    return takeWhile([](char c) { return llvm::isAlnum(c) || c == '_'; });
  }
  /// After its opening quote.
  StringRef takeString() {
    auto [text, after] = rest.split('\'');
    rest = after;
    return text;
  }

  Number parse(int lowestLevel) {
    // Each is in front of those that it starts with.
    static constexpr std::pair<StringRef, int> operators[] = {
        {"or", 0}, {"and", 1}, {"**", 10}, {"<<", 6}, {">>", 6}, {"==", 3}, {"!=", 3},
        {"<=", 3}, {">=", 3},  {"<", 3},   {">", 3},  {"|", 4},  {"&", 5},  {"+", 7},
        {"-", 7},  {"*", 8},   {"//", 8},  {"/", 8},  {"%", 8}};
    if (++depth > 4 * maxNesting)
      return {};
    Number left = parseOperand();
    while (left) {
      rest = rest.ltrim();
      const auto *next =
          llvm::find_if(operators, [&](auto &entry) { return rest.starts_with(entry.first); });
      if (next == std::end(operators) || next->second < lowestLevel)
        break;
      take(next->first);
      left = applyFunction(graph, next->first, {left, parse(next->second + 1)});
    }
    --depth;
    return left;
  }

  Number parseLiteral(StringRef text) {
    if (int64_t whole = 0; !text.getAsInteger(10, whole))
      return Expr(whole);
    double real = 0;
    return text.getAsDouble(real) ? Number() : Number(graph.scalar(F64, real));
  }

  Number parseOperand() {
    if (take("(")) {
      Number inner = parse(0);
      return take(")") ? inner : Number();
    }
    if (take("-"))
      return applyFunction(graph, "neg", parse(signLevel));
    if (take("not "))
      return applyFunction(graph, "not", parse(negationLevel));
    if (take("'"))
      return parseLiteral(takeString());
    if (take("L["))
      return parseInput();
    if (!rest.empty() && llvm::isDigit(rest[0]))
      return parseLiteral(takeWhile([previous = '0'](char c) mutable {
        return (std::exchange(previous, c) == 'e' && (c == '-' || c == '+')) || llvm::isDigit(c) ||
               c == '.' || c == 'e';
      }));
    StringRef name = takeWord();
    while (take("."))
      name = takeWord();
    if (name.equals_insensitive("true") || name.equals_insensitive("false"))
      return truth(name.equals_insensitive("true") ? 0 : -1);
    if (!take("("))
      return vocabulary.findSymbol(name);
    SmallVector<Number> operands;
    bool isSymbol = name == "Symbol" && take("'");
    operands.push_back(isSymbol ? vocabulary.findSymbol(takeString()) : parse(0));
    // What else SymPy says of these two are keywords that do not change the value.
    if (isSymbol || name == "Float")
      rest = rest.drop_until([](char c) { return c == ')'; });
    while (operands.back() && take(","))
      operands.push_back(parse(0));
    if (!take(")"))
      return {};
    return isSymbol ? operands[0] : applyFunction(graph, name, operands);
  }

  /// As in L['cache'].layers[0].size()[2], after its first bracket.
  Number parseInput() {
    SmallVector<StringRef> path;
    for (bool isKey = true; isKey || take("."); isKey = take("[")) {
      if (!isKey && take("size()[")) {
        int64_t axis = 0;
        bool isSound = !takeWord().getAsInteger(10, axis) && take("]");
        return isSound ? vocabulary.findInput(path, axis) : Number();
      }
      path.push_back(take("'") ? takeString() : takeWord());
      if (isKey && !take("]"))
        return {};
    }
    return vocabulary.findInput(path, std::nullopt);
  }

  GraphBuilder &graph;
  StringRef rest;
  const Vocabulary &vocabulary;
  int64_t depth = 0;
};

} // namespace

ElementType Number::getType() const {
  return !formula ? elementTypeOf(value) : isTruth ? Bool : I64;
}

Value Number::toTensor(GraphBuilder &graph) const {
  if (!formula)
    return value;
  return isTruth ? graph.map(Ge, {graph.dim(*formula), 0}) : graph.dim(*formula);
}

Number applyFunction(GraphBuilder &graph, StringRef name, ArrayRef<Number> operands) {
  if (operands.empty() || !llvm::all_of(operands, [](const Number &x) { return bool(x); }))
    return {};
  if (name == "sym_ite" && operands.size() == 3)
    return graph.select(operands[0].toTensor(graph), operands[1].toTensor(graph),
                        operands[2].toTensor(graph));
  const Row *row = llvm::find_if(rows, [&](const Row &each) {
    return llvm::is_contained(llvm::split(each.names, ' '), name);
  });
  if (row == std::end(rows) || (row->operandCount == 1) != (operands.size() == 1))
    return {};
  // SymPy's sums, products and extremes take any number of operands.
  Number result = apply(graph, *row, operands[0], operands[row->operandCount - 1]);
  for (const Number &further : operands.drop_front(row->operandCount))
    result = apply(graph, *row, result, further);
  return result;
}

Number evaluateFormula(GraphBuilder &graph, StringRef text, const Vocabulary &vocabulary) {
  return Parser(graph, text, vocabulary).parseAll();
}

StringRef matchSymbol(StringRef text) {
  return text.consume_front("Symbol('") ? text.split('\'').first : "";
}

void demand(GraphBuilder &graph, const Number &truth, const Twine &message) {
  if (truth.formula && truth.isTruth)
    return graph.require(*truth.formula, message);
  graph.require(-graph.size(graph.map(Eq, {truth.toTensor(graph), 0}), 1, "broken"), message);
}

} // namespace tenon::torch
