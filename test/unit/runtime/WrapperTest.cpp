// Owned tensors, in C and through the C++ header.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

using namespace tenon;
using namespace tenon::test;

static_assert(dtypeOf<bool>() == TENON_BOOL && dtypeOf<int8_t>() == TENON_I8 &&
              dtypeOf<uint16_t>() == TENON_U16 && dtypeOf<int32_t>() == TENON_I32 &&
              dtypeOf<uint64_t>() == TENON_U64 && dtypeOf<double>() == TENON_F64);

TEST_CASE("An allocated tensor is dense and aligned") {
  tenon_tensor tensor = strided(nullptr, TENON_I16, {2, 5}, {1, 2}, 3);
  REQUIRE(tenon_tensor_allocate(&tensor, nullptr) == TENON_OK);
  CHECK(reinterpret_cast<uintptr_t>(tensor.data) % TENON_ALIGNMENT == 0);
  CHECK(elementIndices(tensor) == std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  tenon_tensor_free(&tensor, nullptr);
  CHECK(!tensor.data);
}

TEST_CASE("An invalid tensor cannot be allocated") {
  tenon_tensor tensor = GENERATE(view<float>(nullptr, {-1}), view<float>(nullptr, {INT64_MAX, 2}),
                                 view<float>(nullptr, {1, 1, 1, 1, 1, 1, 1, 1, 1}),
                                 tenon_tensor_view(nullptr, TENON_F32, 2, nullptr),
                                 tenon_tensor_view(nullptr, 99, 0, nullptr));
  CHECK(tenon_tensor_size(&tensor) == -1);
  CHECK(tenon_tensor_allocate(&tensor, nullptr) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("A buffer frees its memory once, wherever it has moved") {
  CountingAllocator counter;
  {
    Buffer first, second;
    REQUIRE(first.allocate(view<float>(nullptr, {4}), counter.hook()) == TENON_OK);
    REQUIRE(second.allocate(view<float>(nullptr, {0}), counter.hook()) == TENON_OK);
    CHECK(counter.live == 1);
    REQUIRE(second.allocate(view<int32_t>(nullptr, {8}), counter.hook()) == TENON_OK);
    second = std::move(first);
    CHECK(counter.live == 1);
    CHECK(second.data<float>());
    CHECK(!second.data<int32_t>());
  }
  CHECK(counter.live == 0);
}
