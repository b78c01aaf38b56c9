// The evaluator against results worked out from the semantics by other means.
#include "test/unit/TestGraph.h"

#include <cmath>

using namespace tenon;
using namespace tenon::test;
using enum ElementType;

namespace {

struct Graph : TestGraph {
  Value list(ElementType type, const Doubles &numbers) {
    return tensor(type, std::ssize(numbers), numbers);
  }
  Doubles apply(Function function, ElementType type, const Doubles &x, const Doubles &y) {
    return values(map(function, {list(type, x), list(type, y)}));
  }
};

} // namespace

TEST_CASE_METHOD(Graph, "Integers wrap, and no division traps") {
  CHECK(apply(Function::Add, I8, {127}, {1}) == Doubles{-128});
  CHECK(apply(Function::Sub, U8, {0}, {1}) == Doubles{255});
  CHECK(apply(Function::Div, I32, {-7, 5, -0x1p31}, {2, 0, -1}) == Doubles{-3, 0, -0x1p31});
  CHECK(apply(Function::Div, I64, {-0x1p63}, {-1}) == Doubles{-0x1p63});
  CHECK(apply(Function::Rem, I64, {-7, 7, 7, -0x1p63}, {3, -3, 0, -1}) == Doubles{-1, 1, 0, 0});
  CHECK(apply(Function::Mod, I16, {-7, 7, 7}, {3, -3, 0}) == Doubles{2, -2, 0});
  CHECK(apply(Function::Pow, I8, {3, 2, -1, 1, 0}, {5, -1, -3, -2, -1}) ==
        Doubles{-13, 0, -1, 1, 0});
  CHECK(apply(Function::Shl, U8, {255, 1}, {4, 8}) == Doubles{240, 0});
  CHECK(apply(Function::Shr, I8, {-8, -8, 8}, {1, 9, -1}) == Doubles{-4, -1, 0});
  CHECK(run(map(Function::Pow, {scalar(I64, 3), 39})).getInteger(0) == 4052555153018976267);
}

TEST_CASE_METHOD(Graph, "Arithmetic on bool is logic") {
  CHECK(apply(Function::Add, Bool, {0, 0, 1}, {0, 1, 1}) == Doubles{0, 1, 1});
  CHECK(values(map(Function::Not, {list(Bool, {0, 1})})) == Doubles{1, 0});
  CHECK(values(map(Function::Not, {list(U8, {0, 1})})) == Doubles{255, 254});
}

TEST_CASE_METHOD(Graph, "NaN wins min and max, and is unequal to everything") {
  for (Function function : {Function::Min, Function::Max}) {
    for (double value : apply(function, F32, {NAN, 1}, {1, NAN}))
      CHECK(std::isnan(value));
    CHECK(std::isnan(values(reduce(function, list(F64, {1, NAN, 2}), 0))[0]));
  }
  CHECK(apply(Function::Ne, F16, {NAN}, {NAN}) == Doubles{1});
  CHECK(apply(Function::Le, F16, {NAN}, {NAN}) == Doubles{0});
}

TEST_CASE_METHOD(Graph, "Casts truncate and saturate floats, and wrap integers") {
  Value x = list(F32, {-1.9, 300, -INFINITY, NAN});
  CHECK(values(cast(x, I8)) == Doubles{-1, 127, -128, 0});
  CHECK(values(cast(x, U8)) == Doubles{0, 255, 0, 0});
  CHECK(values(cast(x, Bool)) == Doubles{1, 1, 1, 1});
  CHECK(values(cast(list(I32, {257, -1}), U8)) == Doubles{1, 255});
  CHECK(values(cast(map(Function::Complex, {scalar(F32, 0), 2}), Bool)) == Doubles{1});
}

TEST_CASE_METHOD(Graph, "Every 16-bit float, and every tie between two, converts as in APFloat") {
  ElementType type = GENERATE(F16, BF16);
  HostTensor all(type, {0x10000});
  llvm::copy(llvm::seq(0x10000), all.getMutableData<uint16_t>());
  Doubles expected = toDoubles(all), widened = values(cast(constant(all), F64)), probes;
  auto isSame = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  CHECK(std::ranges::equal(expected, widened, isSame));
  for (auto [low, high] : llvm::zip(expected, llvm::drop_begin(expected))) {
    double tie = (low + high) / 2;
    probes.insert(probes.end(), {low, tie, std::nextafter(tie, 0), low * 1.0005, low * 3});
  }
  CHECK(std::ranges::equal(toDoubles(makeTensor(type, std::ssize(probes), probes)),
                           values(cast(list(F64, probes), type)), isSame));
}

TEST_CASE_METHOD(Graph, "Every function is defined on every type that it accepts") {
  for (const FunctionInfo &info : getAllFunctions())
    for (ElementType type : getAllElementTypes()) {
      if (!info.accepts(type))
        continue;
      SmallVector<Operand> operands(info.operandCount, list(type, {0, 1, -2}));
      if (info.function == Function::Select)
        operands[0] = list(Bool, {0, 1, 1});
      Value result = map(info.function, operands);
      REQUIRE(run(result).getElementType() == elementTypeOf(result));
    }
}

TEST_CASE_METHOD(Graph, "A reduction of nothing is its function's identity") {
  CHECK(values(reduce(Function::Add, list(F32, {}), 0)) == Doubles{0});
  CHECK(values(reduce(Function::Mul, list(I8, {}), 0)) == Doubles{1});
  CHECK(values(reduce(Function::Max, list(F32, {}), 0)) == Doubles{-INFINITY});
  CHECK(values(reduce(Function::Min, list(I8, {}), 0)) == Doubles{127});
  CHECK(values(reduce(Function::Max, list(Bool, {}), 0)) == Doubles{0});
}

TEST_CASE_METHOD(Graph, "Joins, gathers and windows take the right elements") {
  Value x = tensor(F32, {2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(values(concat({x, sliceAxis(x, 1, 2, 2, -2)}, 1)) == Doubles{1, 2, 3, 3, 1, 4, 5, 6, 6, 4});
  CHECK(values(pad(x, scalar(F32, 9), {1, 0}, {0, 1})) ==
        Doubles{9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9});
  CHECK(values(take(x, list(I8, {-1, 0}), 1)) == Doubles{3, 1, 6, 4});
  CHECK(values(reduce(Function::Mul, x, 0)) == Doubles{4, 10, 18});
  CHECK(values(pool(Function::Add, x, {1, 2}, {1, 1}, {1, 2})) == Doubles{4, 10});
  CHECK(values(iota({2, 2}, 0)) == Doubles{0, 0, 1, 1});
}

TEST_CASE_METHOD(Graph, "Contractions sum over depth, taps and the channels of a group") {
  Value x = tensor(I32, {1, 3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK(values(matmul(x, tensor(I32, {2, 1}, {10, -1}))) == Doubles{8, 26, 44});
  Value filter = tensor(I32, {2, 1, 2}, {1, 10, 100, 1000});
  CHECK(values(conv(x, filter, 1, 1, 2)) == Doubles{301, 4020, 503, 6040});
  CHECK(values(conv(x, filter, 1, 2, 2)) == Doubles{501, 6020});
  CHECK(values(conv(x, tensor(I32, {1, 2, 1}, {1, 10}), 2, 1, 1)) == Doubles{21, 65});
}

TEST_CASE_METHOD(Graph, "Softmax and normalize") {
  CHECK(values(softmax(list(F32, {1000, 1000, -INFINITY}), 0)) == Doubles{0.5, 0.5, 0});
  CHECK(values(softmax(list(F32, {0, -1000}), 0, true)) == Doubles{0, -1000});
  CHECK(values(normalize(list(F32, {1, 3}), 0, 3, true)) == Doubles{-0.5, 0.5});
  CHECK(values(normalize(list(F32, {2, 2}), 0, 12, false)) == Doubles{0.5, 0.5});
}

TEST_CASE_METHOD(Graph, "A scatter applies its updates in order") {
  Value x = list(I8, {1, 2, 3}), updates = list(I8, {4, 5, 6}), indices = list(I32, {2, 0, -1});
  CHECK(values(scatter(std::nullopt, x, updates, indices, -1)) == Doubles{5, 2, 6});
  CHECK(values(scatter(Function::Add, x, updates, indices, -1)) == Doubles{6, 2, 13});
  CHECK(values(scatter(Function::Min, x, updates, indices, -1)) == Doubles{1, 2, 3});
  CHECK(failure(scatter(Function::Mul, list(I8, {}), updates, indices, -1)) ==
        "index 2 is out of range for axis 0, which has extent 0");
}

TEST_CASE_METHOD(Graph, "A loop carries some values and stacks others") {
  Expr n = Expr::symbol("n");
  Value x = input(F32, {n});
  SmallVector<Value> results = loop(n, list(F32, {10}), [&](const Expr &step, ValueRange sums) {
    Value sum = add(sums[0], sliceAxis(x, 0, step, 1));
    return SmallVector<Value>{sum, sum};
  });
  CHECK(values(results[0], makeTensor(F32, 3, {1, 2, 3})) == Doubles{16});
  CHECK(values(results[1], makeTensor(F32, 3, {1, 2, 3})) == Doubles{11, 13, 16});
  CHECK(values(results[0], HostTensor(F32, 0)) == Doubles{10});
}

TEST_CASE_METHOD(Graph, "Only the branch that is taken can fail") {
  Value flag = input(Bool, {}), x = list(F32, {1, 2});
  Value result = ifElse(
      flag, [&] { return SmallVector<Value>{take(x, dim(1), 0)}; },
      [&] { return SmallVector<Value>{take(x, dim(2), 0)}; })[0];
  CHECK(values(result, makeTensor(Bool, {}, {1})) == Doubles{2});
  CHECK(failure(result, makeTensor(Bool, {}, {0})) ==
        "index 2 is out of range for axis 0, which has extent 2");
}

TEST_CASE_METHOD(Graph, "An index out of range is an error that names the node") {
  setLocation(getNodeLocation(&context, "lookup", "Gather"));
  CHECK(failure(take(list(F32, {1, 2}), scalar(I64, -3), 0)) ==
        "node \"lookup\" (Gather): index -3 is out of range for axis 0, which has extent 2");
}

TEST_CASE_METHOD(Graph, "Inputs and requirements are checked") {
  Expr n = Expr::symbol("n");
  Value x = input(F32, {n, n});
  require(2 - n, "{0} is over {1}", {n, 2});
  CHECK(failure(x, {}) == "the model takes 1 inputs, not 0");
  CHECK(failure(x, HostTensor(F32, {1, 2})) ==
        "input 0 is f32[1, 2] but must be f32[n, n], which here is [1, 1]");
  CHECK(failure(x, HostTensor(F32, {3, 3})) == "3 is over 2");
}

TEST_CASE_METHOD(Graph, "An absurd size is an error") {
  CHECK(failure(splat(F32, {1LL << 50}, 1)) ==
        "f32[1125899906842624] is too large to evaluate in this machine's memory");
}
