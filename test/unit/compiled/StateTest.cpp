// What a context's states go through when calls fail, and when a caller changes them.
#include "test/unit/Catch.h"
#include "test/unit/compiled/Models.h"

using namespace tenon;
using namespace tenon::test;

namespace {

struct Stream {
  Context stream = makeContext(stream_module);
  Floats y = Floats(6);

  tenon_status feed(const std::vector<int32_t> &tokens) {
    return stream_run(stream.get(), std::ssize(tokens), tokens.data(), y.data());
  }
  tenon_tensor seen() {
    tenon_tensor state;
    REQUIRE(stream.getState(1, state) == TENON_OK);
    return state;
  }
};

} // namespace

TEST_CASE_METHOD(Stream, "Calls that fail leave the states as they were") {
  for (int call = 0; call < 8; ++call) {
    REQUIRE(feed({0, 1}) == TENON_OK);
    CHECK(feed({0}) == TENON_SHAPE_MISMATCH);
    CHECK(feed({0, 3}) == (call < 7 ? TENON_INDEX_OUT_OF_RANGE : TENON_STATE_FULL));
  }
  CHECK(seen().shape[1] == 8);
  tenon_tensor shorter = seen();
  shorter.shape[1] = 2;
  REQUIRE(stream.setState(1, shorter) == TENON_OK);
  REQUIRE(feed({0, 1}) == TENON_OK);
  CHECK(y == Floats{1 + 2 + 9, 2 * 12, 30 * 12, 40 * 12, 0, 0});
}

TEST_CASE_METHOD(Stream, "A state is not set from its own middle, or past its limit") {
  REQUIRE((!feed({0, 1}) && !feed({1, 2})));
  tenon_tensor tail = seen();
  tail.offset = tail.strides[1];
  tail.shape[1] = 1;
  CHECK(stream.setState(1, tail) == TENON_OVERLAP);
  CHECK(stream.setState(1, viewOf(Floats(18), {1, 9, 2})) == TENON_STATE_FULL);
  CHECK(seen().shape[1] == 2);
}

TEST_CASE_METHOD(Stream, "A state that has no shape yet shows none, and may be copied as it is") {
  const int32_t tokens[] = {0, 1, 3}; // The table has three rows.
  SECTION("new") {}
  SECTION("reset") {
    REQUIRE(stream_run(stream.get(), 2, tokens, y.data()) == TENON_OK);
    REQUIRE(stream.resetStates() == TENON_OK);
  }
  SECTION("after a first call that failed") {
    REQUIRE(stream_run(stream.get(), 3, tokens, y.data()) == TENON_INDEX_OUT_OF_RANGE);
  }
  Context twin = makeContext(stream_module);
  REQUIRE(stream_run(twin.get(), 2, tokens, y.data()) == TENON_OK);
  for (int32_t index : {0, 1}) {
    tenon_tensor state;
    REQUIRE(stream.getState(index, state) == TENON_OK);
    CHECK(Shape(state.shape, state.shape + 3) == Shape{0, 1 - index, 2});
    REQUIRE(twin.setState(index, state) == TENON_OK);
  }
  REQUIRE(stream_run(twin.get(), 1, tokens + 1, y.data()) == TENON_OK);
  CHECK((y[0] == 30 && y[1] == 40));
}

TEST_CASE("A context with states takes no more memory than its header says") {
  const int32_t tokens[] = {0, 1};
  Floats y(4);
  bool hasFitted = false;
  for (size_t size = 1; size <= PAIR_CONTEXT_SIZE + PAIR_WORKSPACE_SIZE; ++size) {
    std::vector<char> memory(size);
    Context context;
    tenon_status status = context.createIn(pair_module, memory.data(), size);
    status = status ? status : pair_run(context.get(), tokens, y.data());
    REQUIRE((status == TENON_OK || status == TENON_OUT_OF_MEMORY));
    hasFitted = !status;
  }
  CHECK(hasFitted);
  CHECK(y == Floats{1, 2, 30, 40});
}
