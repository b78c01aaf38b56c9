// A C++17 program against tenon.hpp and grad.hpp of release 0.1. Usage: owners lookup.weights
#include "affine.h"
#include "check.h"
#include "lookup.h"
#include "stream.h"

#include <tenon/grad.hpp>
#include <tenon/tenon.hpp>

#include <array>
#include <fstream>

namespace {

const float points[] = {1, 0, 0, 1, 1, 1};

void checkCalls() {
  static_assert(tenon::dtypeOf<float>() == TENON_F32);
  tenon::ThreadPool pool;
  CHECK_OK(pool.create(2));
  tenon::ContextOptions options;
  options.executor = pool.executor();
  tenon::Context context;
  CHECK_OK(context.create(affine_module, options));
  CHECK_OK(context.reserve({2}, TENON_RESERVE_ANY_LAYOUT));
  CHECK(*context.variant());

  const std::array inputs = {tenon::view(points, {2, 3})};
  CHECK(tenon::List<tenon_tensor>(inputs).size() == 1);
  std::array<tenon_tensor, 1> outputs;
  CHECK_OK(context.inferOutputs(inputs, outputs));
  tenon::Buffer y;
  CHECK_OK(y.allocate(outputs[0]));
  CHECK_OK(context.call(inputs, {y.view()}));
  CHECK_FLOATS(y.data<float>(), 11, 22, 19, 32);
  CHECK(context.call({}, {y.view()}) == TENON_INVALID_ARGUMENT && *context.error());

  tenon::Future future;
  CHECK_OK(context.submit(inputs, {y.view()}, future));
  CHECK_OK(future.wait());
  CHECK_OK(future.waitFor(std::chrono::seconds(0)));
  CHECK(!*future.error() && future.timings().device_ns == 0);
}

void checkWeights(const char *path) {
  alignas(TENON_ALIGNMENT) static char flash[4096];
  std::ifstream(path, std::ios::binary).read(flash, sizeof(flash));
  tenon::Weights weights;
  CHECK_OK(weights.open(lookup_module, path));
  CHECK_OK(weights.attach(lookup_module, flash, sizeof(flash)));
  CHECK(weights.verify() == TENON_OK && !*weights.error());

  char memory[LOOKUP_CONTEXT_SIZE + LOOKUP_WORKSPACE_SIZE];
  tenon::Context context;
  CHECK_OK(context.createIn(weights.module(), memory, sizeof(memory)));
  const int32_t ids[] = {1, 0};
  float rows[4];
  CHECK_OK(lookup_run(context.get(), ids, rows));
  CHECK_FLOATS(rows, 3, 4, 1, 2);
}

void checkState() {
  alignas(TENON_ALIGNMENT) static char workspace[STREAM_WORKSPACE_SIZE + 1];
  tenon::Context context;
  CHECK_OK(context.create(stream_module));
  CHECK_OK(context.setWorkspace(workspace, sizeof(workspace)));
  CHECK_OK(context.setState(STREAM_TOTAL_INDEX, tenon::view(points, {2})));
  int64_t count = 2, extent = 0;
  float head[2];
  CHECK_OK(stream_run(context.get(), points, &count, head));
  CHECK_OK(context.outputShape(STREAM_HEAD_INDEX, &extent));
  CHECK(extent == 2 && head[0] == 2);
  tenon_tensor past;
  CHECK_OK(context.resetStates());
  CHECK_OK(context.getState(STREAM_PAST_INDEX, past));
  CHECK(past.shape[0] == 0);
}

void checkTape() {
  tenon::Tape tape;
  tenon_model *model = nullptr;
  CHECK_OK(tape.create());
  CHECK_OK(tenon_model_create(tape, &affine_module, "net", &model));

  tenon::TrainingStep step(tape);
  const tenon_tensor first = tenon::view(points, {3}), seed = tenon::view(points, {4, 1});
  tenon::Variable row, x, outputs[2];
  CHECK_OK(tenon_variable_create(tape.get(), &first, 0, &row));
  CHECK_OK(tape.stack({row}, 0, x));
  CHECK_OK(tape.concat({x, x}, 0, x));
  const tenon_tensor wanted = tenon::view(points, {2, 2});
  tenon::Variable target;
  CHECK_OK(tenon_variable_create(tape, &wanted, 0, &target));
  CHECK_OK(tape.call(model, {x, target}, outputs));
  CHECK(tape.backward(outputs[1], seed) == TENON_SHAPE_MISMATCH && *tape.error());
  CHECK_OK(tape.backward(outputs[1]));
  CHECK_OK(tape.step(tenon_sgd TENON_SGD_INIT));
  CHECK_OK(tape.step(tenon_adamw TENON_ADAMW_INIT));
}

} // namespace

int main(int count, char **arguments) {
  CHECK(count == 2);
  checkCalls();
  checkWeights(arguments[1]);
  checkState();
  checkTape();
}
