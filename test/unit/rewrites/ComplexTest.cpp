// The real formulas for complex functions against std::complex, which the evaluator uses.
#include "test/unit/rewrites/Differential.h"

#include <cfloat>
#include <complex>

using namespace tenon;
using namespace tenon::test;
using enum Function;

/// Requires each result to be within `roundings` of the exact one, relative to its magnitude.
static void checkFunction(Function function, ElementType type, const Doubles &parts,
                          double roundings) {
  // Every combination of `parts`, for each operand.
  unsigned partCount = 2 * getInfo(function).operandCount;
  auto count = int64_t(std::pow(parts.size(), partCount));
  std::vector<Doubles> operands(partCount / 2);
  for (int64_t position : llvm::seq(count))
    for (size_t part = 0, rest = position; part < partCount; ++part, rest /= parts.size())
      operands[part / 2].push_back(parts[rest % parts.size()]);

  TestGraph graph;
  SmallVector<GraphBuilder::Operand> values;
  for (const Doubles &operand : operands) {
    HostTensor pairs = makeTensor(getRealType(type), {count, 2}, operand);
    values.push_back(graph.constant(HostTensor::from(type, count, pairs.getBytes())));
  }
  FuncOp main = graph.finish(graph.convert(graph.map(function, values), type));
  Doubles expected = toDoubles(llvm::cantFail(evaluate(main, {}))[0]);
  runPass(*graph.module, createExpandComplex);
  Doubles actual = toDoubles(llvm::cantFail(evaluate(main, {}))[0]);

  bool isSingle = type == ElementType::Complex64;
  for (int64_t at = 0; at < 2 * count; at += 2) {
    std::complex a(actual[at], actual[at + 1]), b(expected[at], expected[at + 1]);
    double bound = roundings * (isSingle ? FLT_EPSILON : DBL_EPSILON) * std::abs(b) +
                   (isSingle ? FLT_MIN : DBL_MIN);
    if (std::isfinite(std::abs(b)) && !(std::abs(a - b) <= bound))
      FAIL(getInfo(function).name.str()
           << " of " << std::complex(operands.front()[at], operands.front()[at + 1]) << " and "
           << std::complex(operands.back()[at], operands.back()[at + 1]) << " is " << a << ", not "
           << b);
  }
  SUCCEED();
}

TEST_CASE("Complex functions are accurate near zero, the unit circle, poles and branch cuts") {
  ElementType type = GENERATE(ElementType::Complex64, ElementType::Complex128);
  Doubles parts{0.0, -0.0, 1e-20, -1e-3, 0.3, -1, 1, 1.0001, M_PI_2, -2.5, 15, -80};
  for (Function function : {Neg, Conj, Abs,  Real, Imag, Sqrt, Exp, Log, Sin, Cos,
                            Tan, Sinh, Cosh, Tanh, Add,  Sub,  Mul, Div, Eq,  Ne})
    checkFunction(function, type, parts, 4);
  // The error of y log(x), which is up to 6 here, is the power's relative error.
  checkFunction(Pow, type, {0.0, -0.0, 0.3, -1, 2}, 16);
}

TEST_CASE("Complex functions do not overflow or underflow on the way") {
  for (Function function : {Abs, Div, Sqrt, Log, Tanh})
    checkFunction(function, ElementType::Complex64, {0.0, 1e-30, -1e-36, 1, 1e30, -2e38, 2.2e38},
                  4);
  checkFunction(Exp, ElementType::Complex64, {89, M_PI_4}, 4);
}

TEST_CASE_METHOD(TestGraph, "Every op that takes complex values is expanded") {
  Value z = input(ElementType::Complex64, {Expr::symbol("n"), 7, 2});
  Value x = input(ElementType::F32, {7, 2}), mask = input(ElementType::Bool, {2});
  std::mt19937 random(1);
  Value filter = constant(makeRandomTensor(ElementType::Complex64, {3, 2, 4}, random));
  Value places = dims({6, 0, 6}, {3, 1}), updates = sliceAxis(z, 1, 2, 3);
  finish({scatter(std::nullopt, z, updates, places, {0, -1, 2}),
          scatter(Function::Add, z, updates, places, {0, -1, 2}),
          scatter(Function::Mul, z, updates, places, {0, -1, 2}),
          concat({z, add(z, x)}, 1),
          pad(z, scalar(ElementType::Complex64, 2), {0, 1, 0}, {0, 0, 1}),
          take(z, dims({3, 0, 1}, 3), 1),
          select(mask, z, x),
          reduce(Add, z, 1),
          reduce(Mul, z, {1, 2}),
          reduce(Mul, z, 0),
          pool(Add, z, {1, 2, 1}, {1, 2, 1}, {1, 1, 1}),
          pool(Mul, z, {1, 3, 2}, {1, 2, 1}, {1, 2, 1}),
          matmul(z, moveAxis(z, 1, 2)),
          conv(z, filter, 2, 1, 1),
          cast(z, ElementType::Complex128),
          cast(z, ElementType::Bool),
          cast(z, ElementType::I8),
          map(Pow, {z, 2}),
          map(Complex, {x, x}),
          z,
          filter});
  checkPassesKeepResults(*module, /*withSpecials=*/false);
  function.walk([](Operation *op) {
    for (Value result : op->getResults())
      CHECK_FALSE(isComplex(elementTypeOf(result)));
  });
}

TEST_CASE_METHOD(TestGraph, "Complex values pass through loops and branches") {
  Expr n = Expr::symbol("n");
  Value z = input(ElementType::Complex64, {n}), w = input(ElementType::Complex64, {1});
  finish(loop(n, {map(Abs, {w}), w}, [&](const Expr &step, ValueRange carried) {
    Value item = sliceAxis(z, 0, step, 1);
    SmallVector<Value> next = ifElse(
        map(Gt, {map(Real, {item}), 0}),
        [&] { return SmallVector<Value>{mul(carried[1], item), carried[0]}; },
        [&] { return SmallVector<Value>{item, map(Imag, {carried[1]})}; });
    return SmallVector<Value>{next[1], next[0], carried[1], next[1]};
  }));
  checkPassesKeepResults(*module, /*withSpecials=*/false);
  function.walk([](YieldOp yield) {
    for (Value value : yield.getValues())
      CHECK_FALSE(isComplex(elementTypeOf(value)));
  });
}
