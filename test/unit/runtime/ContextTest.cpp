// Introspection, the creation of contexts, and their use of memory.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <set>

using namespace tenon;
using namespace tenon::test;
using namespace std::string_literals;

static tenon_status callMix(Context &context, int64_t rows, bool columnMajor = false) {
  std::vector<float> data(rows * 12);
  std::vector<int64_t> strides = {columnMajor ? 1 : 3, columnMajor ? rows : 1};
  auto part = [&](int64_t index) {
    return strided(data.data(), TENON_F32, {rows, 3}, strides, index * rows * 3);
  };
  return context.call({part(0), part(1)}, {part(2), part(3)});
}

TEST_CASE("Every status has its own message, and every type a size and name") {
  std::set<std::string> messages;
  for (tenon_status status = -1; status <= TENON_OPERATOR_FAILED; ++status)
    CHECK(messages.insert(tenon_status_message(status)).second);
  CHECK(tenon_dtype_name(TENON_BF16) == "bf16"s);
  CHECK(tenon_dtype_size(TENON_BF16) == 2);
  CHECK(tenon_dtype_name(TENON_COMPLEX128) == "complex128"s);
  CHECK(tenon_dtype_size(TENON_COMPLEX128) == 16);
  CHECK(tenon_dtype_size(TENON_COMPLEX128 + 1) == 0);
  CHECK(tenon_dtype_name(-1) == "unknown"s);
}

TEST_CASE("A module describes itself") {
  CHECK(tenon_module_name(&mixModule) == "mix"s);
  CHECK(tenon_module_input(&mixModule, 1)->name == "b"s);
  CHECK(tenon_module_output(&mixModule, 1)->name == "reversed"s);
  CHECK(tenon_module_dim_name(&mixModule, 0) == "rows"s);
  CHECK(tenon_module_variant_name(&mixModule, 0) == "baseline"s);
  CHECK(!tenon_module_input(&mixModule, 2));
  CHECK(!tenon_module_output(&mixModule, -1));
  CHECK(!tenon_module_dim_name(&mixModule, 1));
  CHECK(!tenon_module_variant_name(nullptr, 0));
  size_t size = 0;
  CHECK(tenon_module_metadata(&mixModule, &size)[2] == 9);
  CHECK(size == 3);
}

TEST_CASE("A module of another ABI version is not read") {
  tenon_module future = {TENON_ABI_VERSION + 1};
  CHECK(Context().create(future) == TENON_ABI_MISMATCH);
  CHECK(tenon_module_input_count(&future) == 0);
}

TEST_CASE("Options may come from an older or a newer header") {
  struct {
    ContextOptions options;
    int64_t added = 0;
  } given;
  Context context;
  given.options.size = sizeof(given);
  CHECK(context.create(mixModule, given.options) == TENON_OK);
  given.added = 1;
  CHECK(context.create(mixModule, given.options) == TENON_INVALID_ARGUMENT);
  given.options.size = offsetof(tenon_context_options, cpu_variant);
  given.options.cpu_variant = "beyond the size";
  CHECK(context.create(mixModule, given.options) == TENON_OK);
  given.options.size = 0;
  CHECK(context.create(mixModule, given.options) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("The first variant that the CPU can run is chosen, unless one is named") {
  tenon_variant variants[] = {{"impossible", {}}, {"good", {}}, {"plain", {}}};
  variants[0].features[GENERATE(range(0, int{TENON_FEATURE_WORDS}))] = UINT32_MAX;
  Identity identity(TENON_F32, 0);
  identity.module.variants = variants;
  identity.module.variant_count = 3;

  Context context = makeContext(identity.module);
  CHECK(context.variant() == "good"s);

  ContextOptions options;
  options.cpu_variant = "plain";
  context = makeContext(identity.module, options);
  float x = 0, y = 0;
  REQUIRE(context.call({view(&x, {})}, {view(&y, {})}) == TENON_OK);
  CHECK(identity.variant == 2);

  options.cpu_variant = "impossible";
  CHECK(context.create(identity.module, options) == TENON_UNSUPPORTED_CPU);
  options.cpu_variant = "absent";
  CHECK(context.create(identity.module, options) == TENON_INVALID_ARGUMENT);
  identity.module.variant_count = 1;
  CHECK(context.create(identity.module) == TENON_UNSUPPORTED_CPU);
}

#ifdef __x86_64__
TEST_CASE("CPU detection agrees with the C compiler's") {
  tenon_variant avx2 = {"avx2", {}}, avx512 = {"avx512", {}};
  avx2.features[TENON_CPUID_7_EBX] = 1 << 5;
  avx2.features[TENON_XCR0] = 0x6;
  avx512.features[TENON_CPUID_7_EBX] = 1 << 16;
  avx512.features[TENON_XCR0] = 0xE6;
  auto runs = [](const tenon_variant &variant) {
    tenon_module module = mixModule;
    module.variants = &variant;
    return Context().create(module) == TENON_OK;
  };
  CHECK(runs(avx2) == (__builtin_cpu_supports("avx2") != 0));
  CHECK(runs(avx512) == (__builtin_cpu_supports("avx512f") != 0));
}
#endif

TEST_CASE("Dims give the workspace size and the outputs' shapes") {
  Context context = makeContext(mixModule);
  int64_t rows = 7, workspaceSize = 0;
  tenon_tensor outputs[2];
  REQUIRE(tenon_context_measure(context.get(), &rows, &workspaceSize, outputs, 2) == TENON_OK);
  CHECK(workspaceSize == 84);
  CHECK(outputs[0].shape[0] == 7);
  CHECK(context.reserve({INT64_MAX}) == TENON_SHAPE_MISMATCH);
  CHECK(context.reserve({1}, 2) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("After a reservation, calls allocate nothing") {
  bool anyLayout = GENERATE(false, true);
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  Context context = makeContext(mixModule, options);
  REQUIRE(context.reserve({100}, anyLayout ? TENON_RESERVE_ANY_LAYOUT : TENON_RESERVE_DENSE) ==
          TENON_OK);
  counter.remaining = 0;
  for (int64_t rows : {100, 1, 99})
    CHECK(callMix(context, rows, anyLayout) == TENON_OK);
  CHECK(callMix(context, 200, anyLayout) == TENON_OUT_OF_MEMORY);
  CHECK(callMix(context, 100, anyLayout) == TENON_OK);
}

TEST_CASE("Steadily growing calls seldom allocate") {
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  Context context = makeContext(mixModule, options);
  for (int64_t rows = 100; rows < 400; ++rows)
    REQUIRE(callMix(context, rows) == TENON_OK);
  CHECK(counter.allocations <= 10);
}
