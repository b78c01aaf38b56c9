// What `tenon check` accepts, and how it describes the rest.
#include "compiler/harness/Compare.h"

#include "test/unit/Catch.h"

namespace tenon {
namespace {

HostTensor floats(llvm::ArrayRef<float> values) {
  return HostTensor::from(ElementType::F32, int64_t(values.size()), values);
}

bool matches(llvm::ArrayRef<float> actual, llvm::ArrayRef<float> expected) {
  return compareTensors(floats(actual), floats(expected)).matches;
}

TEST_CASE("the tolerance follows the element and the largest value") {
  CHECK(matches({1000.9F}, {1000.F}));
  CHECK_FALSE(matches({1001.2F}, {1000.F}));
  CHECK(matches({1000, 0.09F}, {1000, 0}));
  CHECK_FALSE(matches({1000, 0.11F}, {1000, 0}));
  CHECK_FALSE(matches({1e-5F}, {2e-5F}));
}

TEST_CASE("special values must be the same, and widen no tolerance") {
  CHECK(matches({NAN, INFINITY, -INFINITY}, {NAN, INFINITY, -INFINITY}));
  CHECK_FALSE(matches({NAN}, {1.F}));
  CHECK_FALSE(matches({1.F}, {NAN}));
  CHECK_FALSE(matches({-INFINITY}, {INFINITY}));
  CHECK_FALSE(matches({3e38F}, {INFINITY}));
  CHECK_FALSE(matches({INFINITY, 2}, {INFINITY, 1}));
}

TEST_CASE("integers are compared in all their bits") {
  auto tensor = [](uint64_t last) {
    return HostTensor::from<uint64_t>(ElementType::U64, {2, 1}, {0, last});
  };
  CHECK(compareTensors(tensor(UINT64_MAX), tensor(UINT64_MAX - 1)).summary ==
        "1 of 2 elements differ; the first, at [1, 0], is 18446744073709551615 but should be "
        "18446744073709551614");
}

TEST_CASE("the worst element is named, with both parts of a complex one") {
  auto tensor = [](llvm::ArrayRef<float> parts) {
    return HostTensor::from(ElementType::Complex64, {1, 3}, parts);
  };
  CHECK(compareTensors(tensor({2, 2, 1, -4, 1, 1}), tensor({1, 1, 1, 1, 1, 1})).summary ==
        "2 of 3 elements differ; the worst, at [0, 1], is 1-4i but should be 1+1i (error 5, "
        "allowed 0.0011)");
}

TEST_CASE("another type or shape differs, even with no elements") {
  HostTensor wide(ElementType::F32, {0, 3});
  CHECK(compareTensors(wide, wide).matches);
  CHECK_FALSE(compareTensors(wide, HostTensor(ElementType::F64, {0, 3})).matches);
  CHECK(compareTensors(wide, HostTensor(ElementType::F32, {3, 0})).summary ==
        "it is f32[0, 3] but should be f32[3, 0]");
}

} // namespace
} // namespace tenon
