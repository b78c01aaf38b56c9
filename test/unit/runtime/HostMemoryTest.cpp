// Contexts and workspaces in the host's memory.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

#include <algorithm>

using namespace tenon;
using namespace tenon::test;

static tenon_status callMix(Context &context, int64_t rows) {
  std::vector<float> data(rows * 12);
  auto part = [&](int64_t index) { return view(data.data() + index * rows * 3, {rows, 3}); };
  return context.call({part(0), part(1)}, {part(2), part(3)});
}

TEST_CASE("A context stays within the memory that it is given, however that is aligned") {
  constexpr size_t rows = 100, size = TENON_CONTEXT_BYTES(1, 8, 4) + rows * 12;
  constexpr char untouched = 0x5A;
  ptrdiff_t offset = GENERATE(0, 1, 33, 63);
  alignas(TENON_ALIGNMENT) char memory[size + 128];
  std::ranges::fill(memory, untouched);
  Context context;
  REQUIRE(context.createIn(mixModule, memory + offset, size) == TENON_OK);
  CHECK(callMix(context, rows) == TENON_OK);
  CHECK(callMix(context, 3 * rows) == TENON_OUT_OF_MEMORY);
  CHECK_THAT(errorOf(context), Catch::Matchers::EndsWith("bytes, but 3600 are needed"));
  CHECK(callMix(context, 1) == TENON_OK);
  CHECK(std::count(memory, memory + offset, untouched) == offset);
  CHECK(std::count(memory + offset + size, std::end(memory), untouched) == 128 - offset);
}

TEST_CASE("A context in the host's memory refuses too little of it, and an allocator") {
  char memory[4096];
  CHECK(Context().createIn(mixModule, memory, GENERATE(0, 1, 600)) == TENON_OUT_OF_MEMORY);
  CHECK(Context().createIn(mixModule, nullptr, sizeof(memory)) == TENON_INVALID_ARGUMENT);
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  CHECK(Context().createIn(mixModule, memory, sizeof(memory), options) == TENON_INVALID_ARGUMENT);
}

TEST_CASE("Contexts that take turns share one workspace, and can go back to their own") {
  CountingAllocator counter;
  ContextOptions options;
  options.allocator = counter.hook();
  alignas(TENON_ALIGNMENT) char workspace[120];
  {
    Context first = makeContext(mixModule, options), second = makeContext(mixModule, options);
    REQUIRE(first.reserve({50}) == TENON_OK);
    for (Context *context : {&first, &second}) {
      REQUIRE(context->setWorkspace(workspace, sizeof(workspace)) == TENON_OK);
      CHECK(callMix(*context, 10) == TENON_OK);
      CHECK(context->reserve({11}) == TENON_OUT_OF_MEMORY);
      CHECK(errorOf(*context) == "the workspace has 120 bytes, but 132 are needed");
    }
    CHECK(counter.live == 2);
    CHECK(first.setWorkspace(workspace + 4, 100) == TENON_INVALID_ARGUMENT);
    REQUIRE(first.setWorkspace(nullptr, 0) == TENON_OK);
    CHECK(callMix(first, 11) == TENON_OK);
  }
  CHECK(counter.live == 0);
}
