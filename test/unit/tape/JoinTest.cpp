// Concat, stack, split, unstack and slice: their values, gradients and refusals.
#include "test/unit/Catch.h"
#include "test/unit/tape/Fixture.h"

#include <numeric>

using namespace tenon;
using namespace tenon::test;

namespace {

int64_t countOf(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

/// The row-major positions, in a tensor of `shape`, of a range on one axis.
std::vector<int64_t> positionsOf(const Shape &shape, int axis, int64_t start, int64_t end) {
  tenon_tensor range = viewOf({}, shape);
  range.offset = start * range.strides[axis];
  range.shape[axis] = end - start;
  return elementIndices(range);
}

Floats pick(const Floats &values, const std::vector<int64_t> &positions, float factor = 1) {
  Floats picked;
  for (int64_t position : positions)
    picked.push_back(factor * values[position]);
  return picked;
}

} // namespace

TEST_CASE("Each piece of a concat or split has its own span, on every axis") {
  int axis = GENERATE(0, 1, 2);
  Shape shape = GENERATE(Shape{2, 3, 5}, Shape{1, 1, 1}, Shape{0, 2, 0}, Shape{150, 131, 123});
  const int64_t sizes[] = {1, 0, 4, 2}, starts[] = {0, 1, 1, 5, 7};
  shape[axis] = 7;
  Floats values = noise(countOf(shape)), seed = noise(countOf(shape), 2);
  auto positions = [&](int piece) {
    return positionsOf(shape, axis, starts[piece], starts[piece + 1]);
  };
  auto shapeOf = [&](int piece) {
    Shape result = shape;
    result[axis] = sizes[piece];
    return result;
  };
  ThreadPool pool;
  REQUIRE(pool.create(3) == TENON_OK);
  ContextOptions options;
  options.executor = pool.executor();
  TestTape tape(options);
  Variable pieces[4], whole;

  // The first round writes each gradient, and the second adds to it.
  for (int piece = 0; piece < 4; ++piece)
    pieces[piece] =
        tape.variable(pick(values, positions(piece)), shapeOf(piece), TENON_NEEDS_GRADIENT);
  for (float round : {1, 2}) {
    tape.expect(tape.concat(pieces, axis - 3, whole));
    CHECK(tape.shape(whole) == shape);
    CHECK((tape.value(whole) == values));
    tape.expect(tape.backward(whole, viewOf(seed, shape)));
    for (int piece = 0; piece < 4; ++piece)
      CHECK((tape.gradient(pieces[piece]) == pick(seed, positions(piece), round)));
  }

  whole = tape.variable(values, shape, TENON_NEEDS_GRADIENT);
  for (float round : {1, 2}) {
    tape.expect(tenon_split(tape, whole, axis, sizes, pieces, 4));
    Floats parts[4];
    tenon_tensor seeds[4];
    for (int piece = 0; piece < 4; ++piece) {
      CHECK((tape.value(pieces[piece]) == pick(values, positions(piece))));
      parts[piece] = pick(seed, positions(piece));
      seeds[piece] = viewOf(parts[piece], shapeOf(piece));
    }
    tape.expect(tenon_tape_backward(tape, pieces, seeds, 4));
    CHECK((tape.gradient(whole) == pick(seed, positionsOf(shape, axis, 0, 7), round)));
  }
}

TEST_CASE("Slices that overlap add up, and what no piece uses gets zero") {
  TestTape tape;
  Variable whole = tape.variable({1, 2, 3, 4, 5, 6, 7, 8}, {2, 4}, TENON_NEEDS_GRADIENT), pieces[2];
  tape.expect(tenon_slice(tape, whole, 1, 1, 3, &pieces[0]));
  tape.expect(tenon_slice(tape, whole, 1, 2, 4, &pieces[1]));
  CHECK(tape.value(pieces[1]) == Floats{3, 4, 7, 8});
  tape.expect(tenon_tape_backward(tape, pieces, nullptr, 2));
  CHECK(tape.gradient(whole) == Floats{0, 1, 2, 1, 0, 1, 2, 1});

  tenon_tape_zero_gradients(tape);
  tape.expect(tenon_split(tape, whole, 1, nullptr, pieces, 2));
  tape.expect(tape.backward(pieces[0]));
  CHECK(tape.gradient(whole) == Floats{1, 1, 0, 0, 1, 1, 0, 0});
  CHECK(tape.backward(pieces[1]) == TENON_STALE);
}

TEST_CASE("Stack adds an axis, and unstack removes it") {
  TestTape tape;
  Variable a = tape.variable({1, 2}, {2}, TENON_NEEDS_GRADIENT), b = tape.variable({3, 4}, {2});
  Variable whole, rows[2];
  tape.expect(tape.stack({a, b, a}, -1, whole));
  CHECK(tape.shape(whole) == Shape{2, 3});
  tape.expect(tenon_unstack(tape, whole, 0, rows, 2));
  CHECK(tape.shape(rows[1]) == Shape{3});
  CHECK(tape.value(rows[1]) == Floats{2, 4, 2});
  tape.expect(tape.backward(rows[1], viewOf({1, 10, 100}, {3})));
  CHECK(tape.gradient(a) == Floats{0, 101});
}

TEST_CASE("A slice of a parameter keeps its value when the parameter changes") {
  TestTape tape;
  Floats values = {1, 2};
  Variable parameter = tape.parameter("p", viewOf(values, {2})), piece;
  tape.expect(tenon_slice(tape, parameter, 0, 1, 2, &piece));
  tape.expect(tape.backward(piece));
  tape.expect(tape.step(tenon_sgd{1, 0, 0, 0}));
  CHECK(tape.value(parameter) == Floats{1, 1});
  CHECK(tape.value(piece) == Floats{2});
}

TEST_CASE("Joins and cuts that do not fit say why") {
  TestTape tape;
  Variable a = tape.variable(noise(6), {2, 3}), b = tape.variable(noise(4), {2, 2}), other, out[3];
  auto refusal = [&](tenon_status status) { return status ? tape.message() : "accepted"; };
  CHECK(refusal(tape.concat({a, b}, 0, other)) ==
        "tenon_concat: piece 1 is [2, 2], but piece 0 is [2, 3]; they may differ only on axis 0");
  CHECK(refusal(tape.stack({a, b}, 1, other)) ==
        "tenon_stack: piece 1 is [2, 2], but piece 0 is [2, 3]");
  CHECK(refusal(tape.concat({a, b}, 2, other)) ==
        "tenon_concat: there is no axis 2 in a tensor of rank 2");
  CHECK(refusal(tenon_split(tape, a, 1, nullptr, out, 2)) ==
        "tenon_split: axis 1 of [2, 3] does not divide into 2 equal pieces");
  CHECK(refusal(tenon_split(tape, a, 1, Shape{1, 3}.data(), out, 2)) ==
        "tenon_split: piece 1 has size 3, which does not fit on axis 1 of [2, 3]");
  CHECK(refusal(tenon_split(tape, a, 1, Shape{1, 1}.data(), out, 2)) ==
        "tenon_split: the sizes add up to 2, which is less than axis 1 of [2, 3]");
  CHECK(refusal(tenon_unstack(tape, a, 0, out, 3)) ==
        "tenon_unstack: axis 0 of [2, 3] gives 2 pieces, not 3");
  CHECK(refusal(tenon_slice(tape, a, 1, 2, 4, out)) ==
        "tenon_slice: [2, 4) is not a range on axis 1 of [2, 3]");

  double wide[6] = {};
  CHECK(refusal(tape.concat({a, tape.parameter("wide", view(wide, {2, 3}))}, 0, other)) ==
        "tenon_concat: piece 1 is f64, but piece 0 is f32");
  CHECK(tape.stack({tape.variable({1}, Shape(8, 1))}, 0, other) == TENON_SHAPE_MISMATCH);
  std::vector<Variable> vast(100, tape.variable({}, {0, 1LL << 57}));
  CHECK(tape.concat(vast, 1, other) == TENON_SHAPE_MISMATCH);
}
