// Every function that takes a tensor, on each way of getting one wrong, and on odd ones that are
// right.
#include "tenon/dlpack.h"
#include "test/unit/Catch.h"
#include "test/unit/compiled/Models.h"

#include <cstring>

using namespace tenon;
using namespace tenon::test;

namespace {

/// Objects that take an f32[2, 4], or for the state an f32[2, 4, 2].
struct Takers {
  LayersWeights weights;
  Context layers = makeContext(weights.module()), stream = makeContext(stream_module);
  TestTape tape;
  Floats x = noise(8), y = Floats(8);
  Variable parameter = tape.parameter("p", viewOf(x, {2, 4})), created = {};

  std::string messages() const { return errorOf(layers) + errorOf(stream) + tape.error(); }
};

struct Taker {
  const char *name;
  Shape shape;
  bool needsTypeAndShape;
  tenon_status (*take)(Takers &, const tenon_tensor &);
};

const Taker takers[] = {
    {"an input",
     {2, 4},
     true,
     [](Takers &t, const tenon_tensor &view) {
       return t.layers.call({view}, {viewOf(t.y, {2, 4})});
     }},
    {"an output",
     {2, 4},
     true,
     [](Takers &t, const tenon_tensor &view) {
       return t.layers.call({viewOf(t.x, {2, 4})}, {view});
     }},
    {"a submitted input",
     {2, 4},
     true,
     [](Takers &t, const tenon_tensor &view) {
       Future future;
       REQUIRE(t.layers.submit({view}, {viewOf(t.y, {2, 4})}, future) == TENON_OK);
       return future.wait();
     }},
    {"a state",
     {2, 4, 2},
     true,
     [](Takers &t, const tenon_tensor &view) { return t.stream.setState(1, view); }},
    {"a seed",
     {2, 4},
     true,
     [](Takers &t, const tenon_tensor &view) { return t.tape.backward(t.parameter, view); }},
    {"an assignment",
     {2, 4},
     true,
     [](Takers &t, const tenon_tensor &view) {
       return tenon_parameter_assign(t.tape, t.parameter, &view);
     }},
    {"a parameter",
     {2, 4},
     false,
     [](Takers &t, const tenon_tensor &view) {
       return tenon_parameter_create(t.tape, "q", &view, &t.created);
     }},
    {"a borrowed variable",
     {2, 4},
     false,
     [](Takers &t, const tenon_tensor &view) {
       return tenon_variable_create(t.tape, &view, TENON_BORROW, &t.created);
     }},
    {"an export", {2, 4}, false, [](Takers &, const tenon_tensor &view) {
       Exported exported;
       return tenon_tensor_to_dlpack(&view, nullptr, nullptr, nullptr, &exported.managed);
     }}};

struct Flaw {
  const char *name;
  void (*apply)(tenon_tensor &);
  /// The status of a view that is sound, but not the one needed.
  tenon_status mismatch = TENON_OK;
};

#define FLAW(statement, ...) {#statement, [](tenon_tensor &view) { statement; }, __VA_ARGS__}

const Flaw flaws[] = {FLAW(view.data = nullptr),
                      FLAW(view.data = reinterpret_cast<void *>(UINTPTR_MAX - 7)),
                      FLAW(view.dtype = -1),
                      FLAW(view.dtype = TENON_COMPLEX128 + 1),
                      FLAW(view.rank = -1),
                      FLAW(view.rank = TENON_MAX_RANK + 1),
                      FLAW(view.rank = INT32_MAX),
                      FLAW(view.shape[0] = -1),
                      FLAW(view.shape[1] = INT64_MIN),
                      FLAW(view.shape[0] = INT64_MAX),
                      FLAW(view.shape[0] = int64_t{1} << 62), // Its elements wrap to none.
                      FLAW(view.shape[0] = int64_t{1} << 60), // Its bytes do.
                      FLAW(view.strides[0] = INT64_MAX),
                      FLAW(view.strides[0] = INT64_MIN),
                      FLAW(view.strides[0] = int64_t{1} << 62),
                      FLAW(view.strides[1] = INT64_MAX / 3),
                      FLAW(view.strides[1] = -(int64_t{1} << 54)),
                      FLAW(view.offset = INT64_MAX),
                      FLAW(view.offset = INT64_MIN),
                      FLAW(view.offset = int64_t{1} << 62),
                      FLAW(view.offset = -(int64_t{1} << 56)),
                      FLAW(view.dtype = TENON_F16, TENON_TYPE_MISMATCH),
                      FLAW(view.rank = 0, TENON_SHAPE_MISMATCH),
                      FLAW(view.shape[view.rank++] = 1, TENON_SHAPE_MISMATCH),
                      FLAW(--view.shape[view.rank - 1], TENON_SHAPE_MISMATCH)};

} // namespace

TEST_CASE("A tensor with a flaw is refused with a message, and a sound one is then taken") {
  for (const Taker &taker : takers) {
    for (const Flaw &flaw : flaws) {
      if (flaw.mismatch && !taker.needsTypeAndShape)
        continue;
      CAPTURE(taker.name, flaw.name);
      Takers objects;
      const Floats values = noise(16);
      tenon_tensor sound = viewOf(values, taker.shape), flawed = sound;
      flaw.apply(flawed);
      tenon_status status = taker.take(objects, flawed);
      if (flaw.mismatch)
        CHECK(status == flaw.mismatch);
      else
        CHECK((status >= TENON_INVALID_ARGUMENT && status <= TENON_SHAPE_MISMATCH));
      CHECK(objects.messages().empty() == (&taker == std::end(takers) - 1));
      CHECK((values == noise(16) && objects.y == Floats(8)));
      CHECK(taker.take(objects, sound) == TENON_OK);
    }
  }
}

TEST_CASE("Data at any address gives the same results") {
  auto observe = [](const Taker &taker, size_t shift) {
    Takers objects;
    Floats values = noise(16), seen = values;
    size_t size = taker.shape.size() == 3 ? 64 : 32;
    std::vector<char> bytes(shift + size); // It ends with the tensor, for a sanitizer to watch.
    tenon_tensor view = viewOf(values, taker.shape);
    view.data = memcpy(&bytes[shift], values.data(), size);
    REQUIRE(taker.take(objects, view) == TENON_OK);
    memcpy(seen.data(), view.data, size);

    Floats sums(4);
    const int32_t tokens[] = {0, 0};
    if (size == 64)
      REQUIRE(stream_run(objects.stream.get(), 2, tokens, sums.data()) == TENON_OK);
    TestTape &tape = objects.tape;
    return std::vector{seen, sums, objects.y, tape.gradient(objects.parameter),
                       tape.value(objects.created.id ? objects.created : objects.parameter)};
  };
  for (const Taker &taker : takers) {
    CAPTURE(taker.name);
    for (size_t shift : {1, 2, 3})
      CHECK(observe(taker, shift) == observe(taker, 0));
  }
}

TEST_CASE_METHOD(Takers, "Dimensions that are negative or overflow are refused") {
  int64_t rows = GENERATE(INT64_MIN, -1, INT64_MAX, int64_t{1} << 62, int64_t{1} << 60), size = 0;
  tenon_status status = rows < 0 ? TENON_INVALID_ARGUMENT : TENON_SHAPE_MISMATCH;
  Context head = makeContext(head_module);
  for (Context *context : {&layers, &stream, &head}) {
    CHECK(context->reserve({rows}, TENON_RESERVE_ANY_LAYOUT) == status);
    CHECK(tenon_context_measure(context->get(), &rows, &size, nullptr, 0) == status);
    CHECK(!errorOf(*context).empty());
  }
  CHECK(tenon_context_measure_saved(layers.get(), &rows, &size) == status);
  CHECK(layers_run(layers.get(), rows, x.data(), y.data()) == status);
  CHECK(layers_run(layers.get(), 2, x.data(), y.data()) == TENON_OK);
}

TEST_CASE_METHOD(Takers, "A submission reads no more views than the model has") {
  auto input = std::make_unique<tenon_tensor>(viewOf(x, {2, 4}));
  auto output = std::make_unique<tenon_tensor>(viewOf(y, {2, 4}));
  auto [inputs, outputs] = GENERATE(table<int32_t, int32_t>({{INT32_MAX, 1}, {1, 2}, {0, 1}}));
  tenon_future *future = nullptr;
  REQUIRE(!tenon_submit(layers.get(), input.get(), inputs, output.get(), outputs, &future));
  CHECK(tenon_future_wait(future, TENON_FOREVER) == TENON_INVALID_ARGUMENT);
  CHECK_THAT(tenon_future_error(future), Catch::Matchers::EndsWith("but the model's is 1"));
  tenon_future_destroy(future);
}

TEST_CASE_METHOD(Takers, "On a tape, an output whose size depends on data has its real shape") {
  int64_t count = GENERATE(0, 2, 3);
  tenon_tensor scalar = view(&count, {});
  Variable inputs[2] = {tape.variable({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, {3, 4})}, outputs[1];
  tape.expect(tenon_variable_create(tape, &scalar, 0, &inputs[1]));
  tape.expect(Tape::call(tape.add(head_module), inputs, outputs));
  CHECK(tape.shape(outputs[0]) == Shape{4, count});
  if (count == 2)
    CHECK(tape.value(outputs[0]) == Floats{0, 4, 1, 5, 2, 6, 3, 7});
}

TEST_CASE_METHOD(Takers, "A DLPack tensor that makes no sense is refused") {
  struct {
    void *data;
    int32_t device = 1, number = 0, rank = 2;
    uint8_t kind = 2, bits = 32;
    uint16_t lanes = 1;
    int64_t *shape, *strides = nullptr;
    uint64_t byteOffset = 0;
  } foreign;
  int64_t shape[] = {2, 4};
  foreign.data = x.data();
  foreign.shape = shape;
  tenon_tensor imported;
  REQUIRE(tenon_tensor_from_dlpack(&foreign, &imported) == TENON_OK);
  SECTION("no shape") { foreign.shape = nullptr; }
  SECTION("negative rank") { foreign.rank = INT32_MIN; }
  SECTION("bad extent") { shape[0] = GENERATE(INT64_MIN, INT64_MAX); }
  SECTION("offset past the last address") { foreign.byteOffset = UINT64_MAX; }
  CHECK(tenon_tensor_from_dlpack(&foreign, &imported) == TENON_INVALID_ARGUMENT);
}
