// Views of every layout as inputs and outputs, between guard pages.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include <sys/mman.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::test;
using Numbers = std::vector<int64_t>;

namespace {

/// Where a view's memory lies between two pages that fault when touched.
enum class Placement : uint8_t { Front, Back, Unaligned };

/// Random bytes that exactly hold a view.
class Guarded {
public:
  Guarded(tenon_tensor layout, Placement placement, std::mt19937 &random) : view(layout) {
    Numbers indices = elementIndices(view);
    auto [lowest, highest] = std::ranges::minmax(indices);
    view.offset -= lowest;
    size = (highest - lowest + 1) * tenon_dtype_size(view.dtype);
    size_t page = sysconf(_SC_PAGESIZE), usable = (size / page + 1) * page;
    mappedSize = usable + 2 * page;
    mapping = static_cast<char *>(
        mmap(nullptr, mappedSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) == 0);
    data = mapping + page;
    if (placement != Placement::Front)
      data += placement == Placement::Back ? usable - size : 1;
    view.data = data;
    std::generate_n(data, size, [&] { return static_cast<char>(random()); });
  }
  Guarded(const Guarded &) = delete;
  Guarded &operator=(const Guarded &) = delete;
  ~Guarded() { munmap(mapping, mappedSize); }

  tenon_tensor view;
  char *data;
  size_t size;

private:
  char *mapping;
  size_t mappedSize;
};

/// Checks that the output's elements become the input's, and that no byte between them changes.
void checkCopy(const tenon_tensor &from, const tenon_tensor &to, Placement placement,
               const ContextOptions &options = {}) {
  std::mt19937 random(1);
  Guarded input(from, placement, random), output(to, placement, random);
  auto elementSize = static_cast<int64_t>(tenon_dtype_size(from.dtype));
  std::vector<char> expected(output.data, output.data + output.size);
  Numbers sources = elementIndices(input.view), targets = elementIndices(output.view);
  for (size_t index = 0; index < sources.size(); ++index)
    memcpy(&expected[targets[index] * elementSize], input.data + sources[index] * elementSize,
           elementSize);

  Identity identity(from.dtype, from.rank);
  Context context = makeContext(identity.module, options);
  REQUIRE(context.call({input.view}, {output.view}) == TENON_OK);
  REQUIRE(memcmp(output.data, expected.data(), output.size) == 0);
}

/// A dense tensor's axes in any order, some of them padded, stepped or reversed.
tenon_tensor randomLayout(tenon_dtype dtype, const Numbers &shape, bool broadcasts,
                          std::mt19937 &random) {
  Numbers order(shape.size()), strides(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2)
    std::ranges::shuffle(order, random);
  int64_t stride = 1;
  for (int64_t axis : order) {
    if (broadcasts && random() % 8 == 0)
      continue;
    if (random() % 6 == 0)
      stride = random() % 2 ? stride * 2 : stride + 1;
    strides[axis] = random() % 5 ? stride : -stride;
    stride *= shape[axis];
  }
  return strided(nullptr, dtype, shape, strides);
}

} // namespace

TEST_CASE("Each kind of stride works for inputs and outputs") {
  tenon_dtype dtype = GENERATE(TENON_U8, TENON_F16, TENON_F32, TENON_COMPLEX64, TENON_COMPLEX128);
  Placement placement = GENERATE(Placement::Front, Placement::Back, Placement::Unaligned);
  Numbers shape = {37, 67};
  tenon_tensor dense = strided(nullptr, dtype, shape, {67, 1});
  for (const Numbers &strides : std::vector<Numbers>{
           {67, 1}, {1, 37}, {70, 1}, {140, 2}, {-67, 1}, {67, -1}, {-67, -1}, {-1, 40}}) {
    CAPTURE(dtype, strides);
    checkCopy(strided(nullptr, dtype, shape, strides), dense, placement);
    checkCopy(dense, strided(nullptr, dtype, shape, strides), placement);
  }
  for (const Numbers &strides : std::vector<Numbers>{{0, 1}, {1, 0}, {0, 0}, {1, 1}})
    checkCopy(strided(nullptr, dtype, shape, strides), dense, placement);
}

TEST_CASE("Random layouts of every rank and type are copied exactly") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 600; ++trial) {
    auto dtype = static_cast<tenon_dtype>(random() % (TENON_COMPLEX128 + 1));
    Numbers shape(random() % (TENON_MAX_RANK + 1));
    for (int64_t &extent : shape)
      extent = 1 + static_cast<int64_t>(random() % (shape.size() <= 3 ? 14 : 3));
    CAPTURE(trial, dtype, shape);
    tenon_tensor from = randomLayout(dtype, shape, /*broadcasts=*/true, random);
    tenon_tensor to = randomLayout(dtype, shape, /*broadcasts=*/false, random);
    checkCopy(from, to, static_cast<Placement>(trial % 3));
  }
}

TEST_CASE("Large copies are right when split between threads") {
  ThreadPool pool;
  REQUIRE(pool.create(3) == TENON_OK);
  ContextOptions options;
  options.executor = pool.executor();
  std::mt19937 random(3);
  for (const Numbers &shape :
       std::vector<Numbers>{{50001}, {301, 259}, {3, 20011}, {9001, 2}, {5, 70, 3, 41}})
    for (int trial = 0; trial < 4; ++trial) {
      tenon_tensor from = randomLayout(TENON_F32, shape, /*broadcasts=*/true, random);
      checkCopy(from, randomLayout(TENON_F32, shape, /*broadcasts=*/false, random), Placement::Back,
                options);
    }
}

TEST_CASE("Dense aligned views reach the code without a copy") {
  Identity identity(TENON_COMPLEX64, 3);
  Context context = makeContext(identity.module);
  alignas(8) float x[15] = {}, y[13] = {};
  // An axis of extent 1 may have any stride, and a complex number needs only its parts' alignment.
  REQUIRE(context.call({strided(x, TENON_COMPLEX64, {2, 1, 3}, {3, INT64_MIN, 1}, 1)},
                       {strided(y + 1, TENON_COMPLEX64, {2, 1, 3}, {3, 0, 1})}) == TENON_OK);
  CHECK(identity.buffers == std::vector<void *>{x + 2, y + 1});
}

TEST_CASE("A typed entry point takes unaligned pointers") {
  Identity identity(TENON_F64, 1);
  Context context = makeContext(identity.module);
  alignas(8) char x[] = "-sixteen letters.", y[20] = {};
  int64_t count = 2;
  void *buffers[] = {x + 1, y + 3};
  REQUIRE(tenon_call_dense(context.get(), &identity.module, 0, &count, buffers) == TENON_OK);
  CHECK(std::string(y + 3) == "sixteen letters.");
}
