// What GraphBuilder adds to the ops: broadcasting, promotion, errors and run-time checks.
#include "test/unit/TestGraph.h"

using namespace tenon;
using namespace tenon::test;
using enum ElementType;

static const Expr m = Expr::symbol("m"), n = Expr::symbol("n");

TEST_CASE_METHOD(TestGraph, "Operands are broadcast and promoted") {
  CHECK(typeOf(add(input(I32, {n, 1}), input(F16, {3}))).str() == "f16[n, 3]");
  CHECK(typeOf(mul(input(U8, {0, 1}), 2)).str() == "u8[0, 1]");
  CHECK(typeOf(concat({input(F64, {n}), input(Complex64, {m})}, -1)).str() == "complex128[m + n]");
  CHECK(typeOf(matmul(input(F32, {4}), input(F32, {n, 4, 5}))).str() == "f32[n, 5]");
  CHECK(typeOf(take(input(F32, {2, 9, 4}), input(I32, {m, n}), 1)).str() == "f32[2, m, n, 4]");
  CHECK(function.getOps<RequireOp>().empty());
}

TEST_CASE_METHOD(TestGraph, "What cannot fit is refused with the operand and the cause") {
  Value x = input(F32, {2, 3}), y = input(F32, {4, 5});
  auto errorOf = [&](const auto &) { return takeError().value_or("none"); };
  CHECK(errorOf(add(x, y)) == "cannot broadcast [2, 3] with [4, 5]: the extents 3 and 5 must be "
                              "equal, or one of them 1");
  CHECK(errorOf(concat({x, y}, 0)) == "input 1 is [4, 5] but input 0 is [2, 3]: they differ on "
                                      "axis 1, and may differ only on axis 0");
  CHECK(errorOf(concat({x, scalar(F32, 0)}, 0)) ==
        "input 1 is a scalar, which has no axis 0 to join; reshape it to [1]");
  CHECK(errorOf(split(x, 1, {1, 1})) == "the parts add up to 2 but axis 1 has extent 3");
  CHECK(errorOf(softmax(x, -3)) == "axis -3 does not exist at rank 2; use -2 to 1");
  CHECK(errorOf(reduce(Function::Add, x, {1, -1})) == "axis 1 is named twice");
  CHECK(errorOf(reshape(x, {5})) == "cannot reshape [2, 3] to [5]: they hold 6 and 5 elements");
  CHECK(errorOf(squeeze(x, {0})) == "cannot remove axis 0 of extent 2");
  CHECK(errorOf(matmul(x, y)) ==
        "cannot multiply [2, 3] by [4, 5]: the inner extents 3 and 4 differ");
  CHECK(errorOf(map(Function::Shl, {x, x})) == "shl is not defined on f32");
  CHECK(errorOf(splat(F32, {1LL << 40, 1LL << 40}, 0)) ==
        "f32[1099511627776, 1099511627776] is too large to address");
}

TEST_CASE_METHOD(TestGraph, "The first error is the one that is kept") {
  Value x = input(F32, {2, 3});
  transpose(softmax(x, 2), {1, 0});
  CHECK(takeError() == "axis 2 does not exist at rank 2; use -2 to 1");
  CHECK_FALSE(hasFailed());
}

TEST_CASE_METHOD(TestGraph, "Two dynamic extents broadcast at run time") {
  Value x = input(F32, {m}), sum = add(x, input(F32, {n}));
  auto ones = [](int64_t count) { return makeTensor(F32, count, Doubles(count, 1)); };
  CHECK(values(sum, {ones(1), ones(2)}) == Doubles{2, 2});
  CHECK(values(sum, {ones(2), ones(2)}) == Doubles{2, 2});
  CHECK(values(sum, {ones(0), ones(1)}).empty());
  CHECK_THAT(failure(sum, {ones(2), ones(3)}),
             Catch::Matchers::EndsWith("axis 0 is 2 but must be 1 or 3"));
}

TEST_CASE_METHOD(TestGraph, "Broadcasting with an extent again changes nothing") {
  Value x = input(F32, {m}), y = input(F32, {n}), z = input(F32, {Expr::symbol("k")});
  Value all = add(add(x, y), z);
  for (Value other : {x, y, z, add(y, x), add(x, z), add(x, add(z, y))})
    CHECK(typeOf(mul(all, other)) == typeOf(all));
  CHECK(typeOf(mul(y, all)) == typeOf(all));
  CHECK(typeOf(add(x, y)) != typeOf(all));
}

TEST_CASE_METHOD(TestGraph, "Negative padding crops") {
  CHECK(values(pad(tensor(I8, {3}, {1, 2, 3}), scalar(I8, 9), {-1}, {2})) == Doubles{2, 3, 9, 9});
}

TEST_CASE_METHOD(TestGraph, "An extent whose formula doubles at each step is refused") {
  Value x = input(F32, {n});
  for (int step = 0; step < 40 && !hasFailed(); ++step)
    x = sliceAxis(x, 0, 0, extent(x, 0) - floorDiv(extent(x, 0), 3));
  CHECK_THAT(takeError().value_or(""), Catch::Matchers::StartsWith("the formula for"));
}

TEST_CASE("Counts of elements and bytes do not wrap") {
  constexpr int64_t huge = int64_t(1) << 40;
  CHECK(countElements({huge, huge}) == INT64_MAX);
  CHECK(countElements({huge, huge, 0}) == 0);
  CHECK(countBytes(F32, {huge, 3}) == 12 * huge);
  CHECK(countBytes(F32, {0, huge}) == 0);
  CHECK_FALSE(countBytes(F32, {huge, huge, 0}));
  CHECK_FALSE(countBytes(F32, {-1, -1}));
}
