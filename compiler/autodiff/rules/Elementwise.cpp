// The derivatives of the elementwise functions. Where a function has a kink they are PyTorch's.
#include "compiler/autodiff/rules/Rules.h"

#include "compiler/dialect/Constants.h"
#include "compiler/dialect/IndexMaps.h"
#include "compiler/transforms/Rewriting.h"

#include <numbers>

namespace tenon::autodiff {
namespace {

using enum Function;

/// A tensor or a number in a formula.
struct Term {
  Term(double number) : operand(number) {}
  Term(GraphBuilder &graph, Value value) : graph(&graph), operand(value) {}

  GraphBuilder *graph = nullptr;
  GraphBuilder::Operand operand;
};

template <typename... Terms>
Term of(Function function, const Terms &...terms) {
  GraphBuilder *graph = nullptr;
  ((graph = graph ? graph : Term(terms).graph), ...);
  return {*graph, graph->map(function, {Term(terms).operand...})};
}
Term operator+(const Term &a, const Term &b) { return of(Add, a, b); }
Term operator-(const Term &a, const Term &b) { return of(Sub, a, b); }
Term operator*(const Term &a, const Term &b) { return of(Mul, a, b); }
Term operator/(const Term &a, const Term &b) { return of(Div, a, b); }
Term operator-(const Term &a) { return of(Neg, a); }
Term where(const Term &condition, const Term &a) { return of(Select, condition, a, 0); }
Term unless(const Term &condition, const Term &a) { return of(Select, condition, 0, a); }
/// For an operand of a formula whose result is not used where `condition` holds. Were the formula
/// infinite there, its own derivative would be NaN.
Term oneWhere(const Term &condition, const Term &a) { return of(Select, condition, 1, a); }

/// `result = function(x, y)`, whose adjoint is `g`.
struct Site {
  MapOp map;
  /// The operand whose contribution is asked for.
  unsigned operand;
  Term x, y, result, g;

  /// The operand that is asked for, and the other one.
  Term own() const { return operand == 0 ? x : y; }
  Term other() const { return operand == 0 ? y : x; }
};

//===--- Min and max ---===//

/// `Loses` is the comparison under which an operand is not the result.
template <Function Loses, Function LosesOrTies>
Term extreme(const Site &s) {
  // The result then tells as much as the operand, and is more likely to be stored.
  if (MapOp(s.map).getBound())
    return unless(of(LosesOrTies, s.result, s.other()), s.g);
  return unless(of(Loses, s.own(), s.other()), of(Select, of(Eq, s.x, s.y), s.g * 0.5, s.g));
}

/// What bounds the first operand of `value`, if that applies `function` to a constant number. The
/// number may be a weight, to which a later derivation gives other values.
Value matchBound(Value value, Function function) {
  MapOp map = matchMap(value, function);
  return map && map.getBound() && matchNumber(map.getInputs()[1]) ? map.getInputs()[1] : Value();
}

/// Takes min(max(x, low), high) as a whole, so that its result alone tells where x was inside.
bool differentiateClamp(MapOp map, const Term &result, const Term &g, Sweep &sweep) {
  Value raised = map.getInputs()[0], low = matchBound(raised, Max), high = matchBound(map, Min);
  if (!low || !high || sweep.wants(low) || sweep.wants(high))
    return false;
  sweep.add(raised.getDefiningOp()->getOperand(0), [&] {
    Term isOutside =
        of(Or, of(Le, result, Term(sweep.graph, low)), of(Ge, result, Term(sweep.graph, high)));
    return unless(isOutside, g).operand.value;
  });
  return true;
}

//===--- Others that need more than a line ---===//

Term cast(const Site &s) {
  GraphBuilder &graph = *s.g.graph;
  return {graph, graph.cast(s.g.operand.value, elementTypeOf(s.x.operand.value))};
}

Term absolute(const Site &s) {
  if (!isComplex(elementTypeOf(s.x.operand.value)))
    return s.g * of(Sign, s.x);
  Term length = oneWhere(of(Eq, s.result, 0), s.result);
  return of(Complex, s.g * (of(Real, s.x) / length), -s.g * (of(Imag, s.x) / length));
}

/// Whether `value` adds up squares or other powers of magnitudes, each perhaps scaled.
bool isSumOfPowers(Value value, int depth = 8) {
  Operation *op = stripViews(value).getDefiningOp();
  if (!op || depth == 0)
    return false;
  auto operandIs = [&](unsigned position) {
    return isSumOfPowers(op->getOperand(position), depth - 1);
  };
  if (isa<ReduceOp, PoolOp, PadOp>(op))
    return operandIs(0);
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return false;
  switch (map.getFunction()) {
  case Mul:
    return llvm::all_equal(map.getInputs()) || operandIs(0);
  case Pow:
    return matchNumber(map.getInputs()[1]) == 2 || matchMap(stripViews(map.getInputs()[0]), Abs);
  case Add:
    return operandIs(0) && operandIs(1);
  case Cast:
  case Div:
    return operandIs(0);
  default:
    return false;
  }
}

/// A root is infinitely steep at 0. Where it makes a norm, the powers under it are flat there, and
/// the product would be NaN. The norm's least subgradient is 0.
Term flattenNorm(const Site &s, const Term &operand, llvm::function_ref<Term(Term)> slope) {
  if (!isSumOfPowers(s.x.operand.value))
    return slope(operand);
  Term isZero = of(Eq, s.x, 0);
  return unless(isZero, slope(oneWhere(isZero, operand)));
}

Term squareRoot(const Site &s) {
  return flattenNorm(s, s.result, [&](Term root) { return s.g * 0.5 / root; });
}

/// The limits at a zero exponent or base are finite, though the formulas are not.
Term power(const Site &s) {
  if (s.operand == 0) {
    auto slope = [&](Term base) {
      Term isFlat = of(Eq, s.y, 0);
      return unless(isFlat, s.g * (s.y * of(Pow, base, oneWhere(isFlat, s.y) - 1)));
    };
    return matchNumber(s.y.operand.value).value_or(1) < 1 ? flattenNorm(s, s.x, slope) : slope(s.x);
  }
  Term exponent = isComplex(elementTypeOf(s.y.operand.value)) ? of(Real, s.y) : s.y;
  Term isFlat = of(And, of(Eq, s.x, 0), of(Ge, exponent, 0));
  return unless(isFlat, s.g * (s.result * of(Log, oneWhere(isFlat, s.x))));
}

Term angle(const Site &s) {
  Term length = of(Hypot, s.x, s.y), isZero = of(Eq, length, 0);
  length = oneWhere(isZero, length);
  return unless(isZero, s.g * ((s.operand == 0 ? s.y : -s.x) / length / length));
}

Term hypotenuse(const Site &s) {
  Term isZero = of(Eq, s.result, 0);
  return unless(isZero, s.g * (s.own() / oneWhere(isZero, s.result)));
}

/// x - n * y, for the whole number n that the function picked.
Term remainder(const Site &s) {
  return s.operand == 0 ? s.g : -s.g * of(Round, (s.x - s.result) / s.y);
}

Term copySign(const Site &s) {
  return s.operand == 0 ? s.g * (of(Sign, s.x) * of(Sign, s.result)) : 0;
}

struct Row {
  Function function;
  /// The contribution to one operand's adjoint. A number stands for zero.
  Term (*formula)(const Site &);
};

using S = const Site &;
constexpr double erfSlope = 2 * std::numbers::inv_sqrtpi;

// clang-format off
constexpr Row rows[] = {
    {Cast,     cast},
    {Neg,      [](S s) { return -s.g; }},
    {Abs,      absolute},
    {Sqrt,     squareRoot},
    {Exp,      [](S s) { return s.g * s.result; }},
    {Expm1,    [](S s) { return s.g * of(Exp, s.x); }},
    {Log,      [](S s) { return s.g / s.x; }},
    {Log1p,    [](S s) { return s.g / (s.x + 1); }},
    {Sin,      [](S s) { return s.g * of(Cos, s.x); }},
    {Cos,      [](S s) { return -s.g * of(Sin, s.x); }},
    {Tan,      [](S s) { return s.g * (s.result * s.result + 1); }},
    {Asin,     [](S s) { return s.g / of(Sqrt, (1 - s.x) * (s.x + 1)); }},
    {Acos,     [](S s) { return -s.g / of(Sqrt, (1 - s.x) * (s.x + 1)); }},
    {Atan,     [](S s) { return s.g / (s.x * s.x + 1); }},
    {Sinh,     [](S s) { return s.g * of(Cosh, s.x); }},
    {Cosh,     [](S s) { return s.g * of(Sinh, s.x); }},
    {Tanh,     [](S s) { return s.g * (1 - s.result * s.result); }},
    {Asinh,    [](S s) { return s.g / of(Hypot, s.x, 1); }},
    {Acosh,    [](S s) { return s.g / of(Sqrt, s.x - 1) / of(Sqrt, s.x + 1); }},
    {Atanh,    [](S s) { return s.g / ((1 - s.x) * (s.x + 1)); }},
    {Erf,      [](S s) { return s.g * (of(Exp, -(s.x * s.x)) * erfSlope); }},
    {Sigmoid,  [](S s) { return s.g * (s.result * (1 - s.result)); }},
    {Real,     cast},
    {Imag,     [](S s) { return of(Complex, 0, -s.g); }},
    {Conj,     [](S s) { return of(Conj, s.g); }},
    {Add,      [](S s) { return s.g; }},
    {Sub,      [](S s) { return s.operand == 0 ? s.g : -s.g; }},
    {Mul,      [](S s) { return s.g * s.other(); }},
    {Div,      [](S s) { return s.operand == 0 ? s.g / s.y : -(s.g / s.y * s.result); }},
    {Rem,      remainder},
    {Mod,      remainder},
    {Pow,      power},
    {Min,      extreme<Gt, Ge>},
    {Max,      extreme<Lt, Le>},
    {Atan2,    angle},
    {Hypot,    hypotenuse},
    {CopySign, copySign},
    {Complex,  [](S s) { return s.operand == 0 ? of(Real, s.g) : -of(Imag, s.g); }},
    {Surrogate, [](S s) { return s.operand == 1 ? s.g : 0; }},
    {Select,   [](S s) { return s.operand == 1 ? where(s.x, s.g) : unless(s.x, s.g); }},
};
// clang-format on

constexpr Function staircases[] = {Sign, Floor, Ceil, Round, Trunc};
constexpr Function withoutGradient[] = {Not, IsNan, IsInf, And, Or, Xor,     Shl,      Shr,    Eq,
                                        Ne,  Lt,    Le,    Gt,  Ge, BitCast, MulFixed, MulHigh};

const Row *findRow(Function function) {
  const Row *row = std::ranges::find(rows, function, &Row::function);
  return row == std::end(rows) ? nullptr : row;
}

void differentiateMap(MapOp map, Value adjoint, Sweep &sweep) {
  GraphBuilder &graph = sweep.graph;
  const Row *row = findRow(map.getFunction());
  if (!row) {
    if (getDerivative(map.getFunction()) != Derivative::Zero)
      graph.fail("{0} has no gradient", getInfo(map.getFunction()).name);
    return;
  }
  ValueRange inputs = map.getInputs();
  Site site{
      map, 0, {graph, inputs.front()}, {graph, inputs.back()}, {graph, map}, {graph, adjoint}};
  if (differentiateClamp(map, site.result, site.g, sweep))
    return;
  for (; site.operand < inputs.size(); ++site.operand)
    sweep.add(inputs[site.operand], [&] { return row->formula(site).operand.value; });
}

constexpr Rule rules[] = {rule<MapOp, differentiateMap>};

} // namespace

const ArrayRef<Rule> elementwiseRules = rules;

Derivative getDerivative(Function function) {
  return findRow(function)                               ? Derivative::Defined
         : llvm::is_contained(staircases, function)      ? Derivative::Zero
         : llvm::is_contained(withoutGradient, function) ? Derivative::None
                                                         : Derivative::Undeclared;
}

Value matchRelu(Value value) {
  Value bound = matchBound(value, Max);
  bool isRelu = bound && matchNumber(bound) == 0 && !getViewedConstant(bound).getWeight();
  return isRelu ? value.getDefiningOp()->getOperand(0) : Value();
}

} // namespace tenon::autodiff
