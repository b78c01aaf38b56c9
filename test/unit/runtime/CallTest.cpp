// What a call computes, and the status and message for each way of getting it wrong.
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"

using namespace tenon;
using namespace tenon::test;
using Floats = std::vector<float>;

namespace {
struct Mix {
  Context context = makeContext(mixModule);
  Floats a = {1, 2, 3, 4, 5, 6}, b = {10, 20, 30, 40, 50, 60}, sum = Floats(6),
         reversed = Floats(6);
  tenon_tensor inputs[2] = {view(a.data(), {2, 3}), view(b.data(), {2, 3})};
  tenon_tensor outputs[2] = {view(sum.data(), {2, 3}), view(reversed.data(), {2, 3})};
  void *buffers[4] = {a.data(), b.data(), sum.data(), reversed.data()};

  tenon_status call() { return context.call(inputs, outputs); }
  tenon_status callDense(int64_t rows = 2) {
    return tenon_call_dense(context.get(), &mixModule, 0, &rows, buffers);
  }
  std::string error() const { return context.error(); }
};
} // namespace

TEST_CASE_METHOD(Mix, "Both kinds of call run the module") {
  REQUIRE((GENERATE(false, true) ? callDense() : call()) == TENON_OK);
  CHECK(sum == Floats{11, 22, 33, 44, 55, 66});
  CHECK(reversed == Floats{6, 5, 4, 3, 2, 1});
}

TEST_CASE_METHOD(Mix, "A context recovers from a failure, and follows changing dims") {
  REQUIRE(callDense(2) == TENON_OK);
  REQUIRE(callDense(13) == TENON_SHAPE_MISMATCH);
  CHECK(error() == "node \"mix\": cannot take 13 rows");
  CHECK(callDense(13) == TENON_SHAPE_MISMATCH);
  REQUIRE(callDense(1) == TENON_OK);
  CHECK(error().empty());
  CHECK(reversed == Floats{3, 2, 1, 3, 2, 1});
}

TEST_CASE_METHOD(Mix, "A mismatch names the tensor, the axis and both values") {
  SECTION("type") {
    inputs[1].dtype = TENON_F64;
    CHECK(call() == TENON_TYPE_MISMATCH);
    CHECK(error() == "input 1 \"b\" is f64[2, 3], but must be f32[rows, 3]");
  }
  SECTION("invalid type") {
    outputs[0].dtype = 99;
    CHECK(call() == TENON_TYPE_MISMATCH);
    CHECK(error() == "output 0 \"sum\" is unknown[2, 3], but must be f32[rows, 3]");
  }
  SECTION("rank") {
    inputs[0] = view(a.data(), {6});
    CHECK(call() == TENON_SHAPE_MISMATCH);
    CHECK(error() == "input 0 \"a\" is f32[6], but must be f32[rows, 3]");
  }
  SECTION("fixed extent") {
    inputs[0].shape[1] = 2;
    CHECK(call() == TENON_SHAPE_MISMATCH);
    CHECK(error() == "input 0 \"a\" is [2, 2]; axis 1 is 2, but must be 3 for f32[rows, 3]");
  }
  SECTION("shared dimension") {
    inputs[1].shape[0] = 1;
    CHECK(call() == TENON_SHAPE_MISMATCH);
    CHECK(error() == "input 1 \"b\" is [1, 3]; axis 0 is 1, but must be 2: it is dimension "
                     "\"rows\", as is axis 0 of input 0 \"a\"");
  }
  SECTION("output extent") {
    outputs[1].shape[0] = 1;
    CHECK(call() == TENON_SHAPE_MISMATCH);
    CHECK(error() ==
          "output 1 \"reversed\" is [1, 3]; axis 0 is 1, but must be 2 for f32[rows, 3]");
  }
  CHECK(sum == Floats(6));
}

TEST_CASE_METHOD(Mix, "A malformed view is an invalid argument") {
  tenon_tensor &bad = GENERATE(false, true) ? inputs[0] : outputs[0];
  SECTION("null data") { bad.data = nullptr; }
  SECTION("negative extent") { bad.shape[0] = INT64_MIN; }
  SECTION("negative rank") { bad.rank = -1; }
  SECTION("rank too high") { bad.rank = TENON_MAX_RANK + 1; }
  SECTION("overflowing stride") { bad.strides[1] = GENERATE(INT64_MIN, INT64_MAX, INT64_MAX / 2); }
  SECTION("overflowing offset") { bad.offset = GENERATE(INT64_MIN, INT64_MAX); }
  SECTION("offset below address 0") { bad.offset = -(int64_t{1} << 56); }
  CHECK(call() == TENON_INVALID_ARGUMENT);
  CHECK(error().find("put 0 \"") != std::string::npos);
}

TEST_CASE_METHOD(Mix, "Wrong counts, dimensions and buffers are statuses") {
  int64_t rows = 2;
  tenon_context *raw = context.get();
  CHECK(tenon_call(raw, inputs, 1, outputs, 2) == TENON_INVALID_ARGUMENT);
  CHECK(error() == "the input count is 1, but the model's is 2");
  CHECK(tenon_infer_outputs(raw, inputs, 2, outputs, 1) == TENON_INVALID_ARGUMENT);
  CHECK(tenon_call_dense(raw, &mixModule, 1, &rows, buffers) == TENON_INVALID_ARGUMENT);
  CHECK(callDense(-1) == TENON_INVALID_ARGUMENT);
  CHECK(error() == "dimension \"rows\" is -1, but must be 0 or more");
  buffers[3] = nullptr;
  CHECK(callDense() == TENON_INVALID_ARGUMENT);
  CHECK(error() == "output 1 \"reversed\" is null, but is not empty");
}

TEST_CASE_METHOD(Mix, "A typed entry point refuses another module's context") {
  Identity other(TENON_F32, 0);
  CHECK(tenon_call_dense(context.get(), &other.module, 0, nullptr, buffers) ==
        TENON_INVALID_ARGUMENT);
  CHECK(error() == "the context was created for module \"mix\", and cannot run \"identity\"");
}

TEST_CASE_METHOD(Mix, "A fault's values fill its message, and other braces stay") {
  b[0] = -4;
  CHECK(call() == TENON_INDEX_OUT_OF_RANGE);
  CHECK(error() == "index -4 is outside [0, 6) {4} {");
}

TEST_CASE_METHOD(Mix, "Empty tensors may be null") {
  inputs[0] = inputs[1] = outputs[0] = outputs[1] = view<float>(nullptr, {0, 3});
  CHECK(call() == TENON_OK);
  std::fill_n(buffers, 4, nullptr);
  CHECK(callDense(0) == TENON_OK);
}

TEST_CASE_METHOD(Mix, "Outputs are described from the inputs' shapes alone") {
  REQUIRE(context.inferOutputs({view<float>(nullptr, {5, 3}), view<float>(nullptr, {5, 3})},
                               outputs) == TENON_OK);
  CHECK(outputs[1].data == nullptr);
  CHECK(outputs[1].dtype == TENON_F32);
  CHECK(outputs[1].shape[0] == 5);
  CHECK(outputs[1].strides[0] == 3);
  CHECK(tenon_tensor_size(&outputs[1]) == 60);
}

TEST_CASE("Extents whose product overflows are refused") {
  Identity identity(TENON_F32, 2);
  Context context = makeContext(identity.module);
  float x = 0, y = 0;
  int64_t huge = int64_t{1} << 40;
  CHECK(context.call({view(&x, {huge, huge})}, {view(&y, {huge, huge})}) == TENON_SHAPE_MISMATCH);
  CHECK(errorOf(context) ==
        "input 0 \"x\" is [1099511627776, 1099511627776], which is too large to address");
}

TEST_CASE("A long name leaves room for the cause") {
  Identity identity(TENON_F32, 0);
  std::string name(5000, 'n');
  identity.tensors[0].name = name.c_str();
  Context context = makeContext(identity.module);
  CHECK(context.call({view<float>(nullptr, {})}, {view<float>(nullptr, {})}) ==
        TENON_INVALID_ARGUMENT);
  CHECK_THAT(errorOf(context), Catch::Matchers::EndsWith("nn...\" is null, but is not empty"));
}
