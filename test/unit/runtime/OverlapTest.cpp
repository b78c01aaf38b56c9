// Which operands may share memory.
#include "runtime/core/Overlap.h"
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <numeric>
#include <random>
#include <set>

using namespace tenon;
using namespace tenon::test;
using runtime::Layout;
using Floats = std::vector<float>;

TEST_CASE("An output that is exactly an input follows the function's table") {
  Context context = makeContext(mixModule);
  Floats first = {1, 2, 3, 4, 5, 6}, second = {10, 20, 30, 40, 50, 60}, third(6);
  std::vector<int64_t> strides = GENERATE(std::vector<int64_t>{3, 1}, std::vector<int64_t>{1, 2});
  tenon_tensor a = strided(first.data(), TENON_F32, {2, 3}, strides);
  tenon_tensor b = strided(second.data(), TENON_F32, {2, 3}, strides);
  tenon_tensor spare = view(third.data(), {2, 3});

  CHECK(context.call({a, b}, {a, spare}) == TENON_OVERLAP);
  CHECK(errorOf(context) == "output 0 \"sum\" is input 0 \"a\", but cannot be computed in place; "
                            "give it memory of its own");
  CHECK(context.call({b, b}, {b, spare}) == TENON_OVERLAP);
  CHECK(context.call({a, b}, {spare, spare}) == TENON_OVERLAP);
  CHECK(errorOf(context) ==
        "output 1 \"reversed\" overlaps output 0 \"sum\"; give it memory of its own");

  REQUIRE(context.call({a, b}, {b, a}) == TENON_OK);
  CHECK(second == Floats{11, 22, 33, 44, 55, 66});
  CHECK(first == Floats{6, 5, 4, 3, 2, 1});
}

TEST_CASE("In place means the same elements in the same order") {
  Context context = makeContext(mixModule);
  Floats data(24);
  auto at = [&](int64_t offset) { return view(data.data() + offset, {2, 3}); };
  CHECK(context.call({at(0), at(6)}, {at(7), at(18)}) == TENON_OVERLAP);
  tenon_tensor transposed = strided(data.data(), TENON_F32, {2, 3}, {1, 2}, 6);
  CHECK(context.call({at(0), at(6)}, {transposed, at(18)}) == TENON_OVERLAP);
  tenon_tensor same = strided(data.data(), TENON_F32, {2, 3}, {3, 1}, 6);
  CHECK(context.call({at(0), at(6)}, {same, at(18)}) == TENON_OK);
  CHECK(context.call({at(0), at(1)}, {at(12), at(18)}) == TENON_OK);

  int64_t rows = 2;
  void *buffers[] = {data.data(), &data[6], &data[11], &data[18]};
  CHECK(tenon_call_dense(context.get(), &mixModule, 0, &rows, buffers) == TENON_OVERLAP);
}

TEST_CASE("Views that interleave without touching are accepted") {
  Identity identity(TENON_F32, 2);
  Context context = makeContext(identity.module);
  constexpr int64_t side = 600;
  Floats data(side * side);
  auto call = [&](const std::vector<int64_t> &shape, const std::vector<int64_t> &strides,
                  int64_t offset) {
    return context.call({strided(data.data(), TENON_F32, shape, strides)},
                        {strided(data.data(), TENON_F32, shape, strides, offset)});
  };
  CHECK(call({side, 300}, {side, 1}, 300) == TENON_OK);
  CHECK(call({side, 300}, {side, 1}, 299) == TENON_OVERLAP);
  CHECK(call({side, 300}, {side, 2}, 1) == TENON_OK);
  CHECK(call({side, 299}, {side, 2}, 2) == TENON_OVERLAP);
  CHECK(call({side, 300}, {side, 1}, 0) == TENON_OVERLAP);
}

TEST_CASE("An output may not overlap itself") {
  Identity identity(TENON_F32, 2);
  Context context = makeContext(identity.module);
  Floats x(6), y(8);
  auto call = [&](const std::vector<int64_t> &strides) {
    return context.call({view(x.data(), {2, 3})}, {strided(y.data(), TENON_F32, {2, 3}, strides)});
  };
  CHECK(call({3, 2}) == TENON_OK);
  CHECK(call({2, 1}) == TENON_OVERLAP);
  CHECK(call({0, 1}) == TENON_OVERLAP);
  CHECK(errorOf(context) ==
        "output 0 \"y\" is [2, 3] with strides [0, 1], so some of its elements share memory");
}

TEST_CASE("One overlap is found among many outputs") {
  constexpr int64_t count = 200;
  Identity identity(TENON_F32, 1, count);
  Context context = makeContext(identity.module);
  Floats x(2 * count), y(2 * count);
  std::iota(x.begin(), x.end(), 0.0F);
  std::vector<tenon_tensor> inputs, outputs;
  for (int64_t index = 0; index < count; ++index) {
    inputs.push_back(view(&x[2 * index], {index == 50 ? 0 : 2}));
    outputs.push_back(view(&y[2 * (index * 7 % count)], {index == 50 ? 0 : 2}));
  }
  inputs[3].data = inputs[4].data;
  REQUIRE(context.call(inputs, outputs) == TENON_OK);
  CHECK(y[14] == 2);
  SECTION("with an output") { outputs[120].data = &y[15]; }
  SECTION("with an input") { inputs[120].data = &y[15]; }
  CHECK(context.call(inputs, outputs) == TENON_OVERLAP);
}

TEST_CASE("The overlap tests agree with listing every byte") {
  std::mt19937 random(4);
  std::vector<char> memory(8192);
  auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  auto randomView = [&] {
    std::vector<int64_t> shape(below(4)), strides;
    for (int64_t &extent : shape) {
      extent = 1 + below(4);
      strides.push_back(below(31) - 15);
    }
    tenon_dtype dtypes[] = {TENON_U8, TENON_F16, TENON_F32, TENON_F64};
    return strided(&memory[4096 + below(64)], dtypes[below(4)], shape, strides);
  };
  auto bytesOf = [](const tenon_tensor &view) {
    auto size = static_cast<int64_t>(tenon_dtype_size(view.dtype));
    std::set<const char *> bytes;
    for (int64_t index : elementIndices(view))
      for (int64_t byte = 0; byte < size; ++byte)
        bytes.insert(static_cast<const char *>(view.data) + index * size + byte);
    return bytes;
  };
  int interleaved = 0;
  for (int trial = 0; trial < 10'000; ++trial) {
    CAPTURE(trial);
    tenon_tensor first = randomView(), second = randomView();
    std::set<const char *> bytes = bytesOf(first), others = bytesOf(second);
    REQUIRE(overlapsItself(Layout::of(first)) == (std::ssize(bytes) < tenon_tensor_size(&first)));
    bytes.merge(others); // Leaves the common bytes behind.
    REQUIRE(overlap(Layout::of(first), Layout::of(second)) == !others.empty());
    interleaved += others.empty() && Layout::of(first).span().meets(Layout::of(second).span());
  }
  CHECK(interleaved > 1000);
}
