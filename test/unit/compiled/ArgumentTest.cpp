// Each argument of each public function in turn is null, negative or no variable at all, and each
// module is of another ABI version.
#include "tenon/dlpack.h"
#include "tenon/profile.h"
#include "test/unit/Catch.h"
#include "test/unit/compiled/Models.h"
#include "test/unit/runtime/System.h"

#include <map>
#include <sstream>

using namespace tenon;
using namespace tenon::test;

namespace {

/// What the calls below need to succeed, and room for their results.
struct Valid {
  LayersWeights weights;
  const tenon_module *module = &weights.module();
  Context layers = makeContext(*module), stream = makeContext(stream_module),
          repeat = makeContext(repeat_module);
  tenon_context *context = layers.get();
  tenon_allocator heap = {};
  CountingAllocator counter;
  ContextOptions options, allocating;
  Floats values = Floats(24, 1), results = Floats(8);
  int64_t rows = 2, shape[2] = {2, 4}, sizes[2] = {1, 1}, number = 0;
  tenon_tensor input = view(values.data(), {2, 4}), output = view(results.data(), {2, 4});
  tenon_tensor total = view(values.data(), {1, 1, 2}), weight = view(values.data(), {4, 6});
  void *buffers[2] = {input.data, output.data};
  Exported exported, newExported;

  TestTape tape;
  tenon_model *model = tape.add(*module), *newModel = nullptr;
  Variable x = tape.variable(values, {2, 4}, TENON_NEEDS_GRADIENT), y = {}, pieces[2] = {x, x};
  Variable parameter = tenon_tape_parameter(tape, 0)->variable;
  tenon_model *learner = tape.add(learner_module);
  Variable state = tape.variable(values, {1, 1, 2});
  tenon_sgd sgd = TENON_SGD_INIT;
  tenon_adamw adamw = TENON_ADAMW_INIT;
  Folder folder;
  std::string checkpoint = folder / "checkpoint", file = contentOf(TENON_LAYERS_WEIGHTS), image;
  size_t imageSize = 0;

  alignas(TENON_ALIGNMENT) char memory[4096];
  tenon_tensor described = {}, owned = view<float>(nullptr, {4});
  tenon_weights opened = {}, newWeights = {nullptr, "", {}};
  tenon_thread_pool *pool = nullptr, *newPool = nullptr;
  tenon_context *newContext = nullptr;
  tenon_future *future = nullptr, *newFuture = nullptr;
  tenon_tape *newTape = nullptr;
  size_t size = 0;
  double norm = 0;
  uint64_t seed = 0;

  Valid() {
    allocating.allocator = counter.hook();
    REQUIRE(tenon_weights_open(&opened, &layers_module, TENON_LAYERS_WEIGHTS) == TENON_OK);
    REQUIRE(repeat_run(repeat.get(), &rows) == TENON_OK);
    REQUIRE(tenon_thread_pool_create(1, nullptr, &pool) == TENON_OK);
    REQUIRE(tenon_submit(context, &input, 1, &output, 1, &future) == TENON_OK);
    REQUIRE(tenon_future_wait(future, TENON_FOREVER) == TENON_OK);
    REQUIRE(!tenon_tensor_to_dlpack(&input, nullptr, nullptr, nullptr, &exported.managed));
    tape.expect(tenon_checkpoint_save(tape, checkpoint.c_str(), 0));
    image = contentOf(checkpoint);
    file.copy(memory, sizeof(memory));
  }

  ~Valid() {
    tenon_future_destroy(future);
    tenon_future_destroy(newFuture);
    tenon_context_destroy(newContext);
    tenon_thread_pool_destroy(pool);
    tenon_thread_pool_destroy(newPool);
    tenon_weights_close(&opened);
    tenon_weights_close(&newWeights);
    tenon_tensor_free(&owned, nullptr);
    tenon_tape_destroy(newTape);
  }

  std::string messages() const {
    return errorOf(layers) + errorOf(stream) + errorOf(repeat) + tape.error() + opened.error +
           newWeights.error;
  }
};

template <typename T>
struct Optional {
  T value;
};

template <typename T>
struct Argument {
  template <typename Given>
  Argument(Given &&given) : value(given) {} // NOLINT(bugprone-forwarding-reference-overload)
  template <typename Given>
  Argument(Optional<Given> &&given) : value(given.value), isOptional(true) {}

  T value;
  bool isOptional = false;
};

/// One call, with the argument at `position` spoiled if it is of a kind that can be.
struct Probe {
  int position;
  const tenon_module *foreign; ///< If not null, only modules are spoiled: they become this.

  int arity = 0;
  bool isSpoiled = false, isOptional = false, hasOwner = false;
  tenon_status status = TENON_OK;

  template <typename T>
  void visit(Argument<T> &argument) {
    if (arity == 0)
      hasOwner = std::is_same_v<T, tenon_context *> || std::is_same_v<T, tenon_tape *> ||
                 std::is_same_v<T, tenon_model *> || std::is_same_v<T, tenon_weights *>;
    if (arity++ != position)
      return;
    isOptional = argument.isOptional;
    isSpoiled = true;
    if constexpr (std::is_same_v<T, const tenon_module *>)
      argument.value = foreign;
    else if constexpr (std::is_same_v<T, int32_t>)
      argument.value = INT32_MIN;
    else if constexpr (std::is_pointer_v<T> || std::is_same_v<T, Variable>)
      argument.value = {};
    else
      isSpoiled = false;
    isSpoiled &= !foreign || std::is_same_v<T, const tenon_module *>;
  }

  template <typename Result, typename... Parameters>
  void call(Result (*function)(Parameters...),
            std::type_identity_t<Argument<Parameters>>... arguments) {
    (visit(arguments), ...);
    if (position >= 0 && !isSpoiled)
      return;
    if constexpr (std::is_same_v<Result, tenon_status>)
      status = function(arguments.value...);
    else
      function(arguments.value...);
  }
};

#define CALL(function, ...)                                                                        \
  {#function, [](Probe &probe, [[maybe_unused]] Valid &v) { probe.call(function, __VA_ARGS__); }}

void ignoreOwner(void *) {}
void ignoreStep(void *, const tenon_step *) {}

const std::map<std::string, void (*)(Probe &, Valid &)> calls = {
    CALL(tenon_status_message, TENON_OK),
    CALL(tenon_dtype_size, TENON_F32),
    CALL(tenon_dtype_name, TENON_F32),
    CALL(tenon_thread_pool_create, 2, Optional{&v.heap}, &v.newPool),
    CALL(tenon_thread_pool_destroy, v.newPool),
    CALL(tenon_thread_pool_executor, v.pool),
    CALL(tenon_tensor_view, v.input.data, TENON_F32, 2, v.shape),
    CALL(tenon_tensor_size, &v.input),
    CALL(tenon_tensor_allocate, &v.owned, Optional{&v.heap}),
    CALL(tenon_tensor_free, &v.owned, Optional{&v.heap}),
    CALL(tenon_tensor_from_dlpack, v.exported.tensor(), &v.described),
    CALL(tenon_tensor_to_dlpack, &v.input, Optional{ignoreOwner}, Optional{&v}, Optional{&v.heap},
         &v.newExported.managed),

    CALL(tenon_module_name, v.module),
    CALL(tenon_module_input_count, v.module),
    CALL(tenon_module_output_count, v.module),
    CALL(tenon_module_state_count, v.module),
    CALL(tenon_module_dim_count, v.module),
    CALL(tenon_module_variant_count, v.module),
    CALL(tenon_module_input, v.module, 0),
    CALL(tenon_module_output, v.module, 0),
    CALL(tenon_module_state, &stream_module, 0),
    CALL(tenon_module_dim_name, v.module, 0),
    CALL(tenon_module_variant_name, v.module, 0),
    CALL(tenon_module_metadata, v.module, Optional{&v.size}),
    CALL(tenon_weights_open, &v.newWeights, &layers_module, TENON_LAYERS_WEIGHTS),
    CALL(tenon_weights_attach, &v.newWeights, &layers_module, v.memory, sizeof(v.memory)),
    CALL(tenon_weights_verify, &v.opened),
    CALL(tenon_weights_close, &v.opened),

    CALL(tenon_context_create, v.module, Optional{&v.options}, &v.newContext),
    CALL(tenon_context_create_in, v.module, Optional{&v.options}, v.memory, sizeof(v.memory),
         &v.newContext),
    CALL(tenon_context_destroy, v.newContext),
    CALL(tenon_context_set_workspace, v.context, Optional{v.memory}, sizeof(v.memory)),
    CALL(tenon_context_error, v.context),
    CALL(tenon_context_variant, v.context),
    CALL(tenon_context_measure, v.context, &v.rows, Optional{&v.number}, Optional{&v.described}, 1),
    CALL(tenon_context_measure_saved, v.context, &v.rows, &v.number),
    CALL(tenon_context_reserve, v.context, &v.rows, TENON_RESERVE_DENSE),
    CALL(tenon_context_output_shape, v.context, 0, v.shape),
    CALL(tenon_context_get_output, v.repeat.get(), 0, &v.described),
    CALL(tenon_context_profile, v.context, Optional{ignoreStep}, Optional{&v}),
    CALL(tenon_context_reset, v.stream.get()),
    CALL(tenon_context_get_state, v.stream.get(), 0, &v.described),
    CALL(tenon_context_set_state, v.stream.get(), 0, &v.total),
    CALL(tenon_context_set_seed, v.context, 1, 0),
    CALL(tenon_context_get_seed, v.context, &v.seed, &v.seed),
    CALL(tenon_infer_outputs, v.context, &v.input, 1, &v.described, 1),
    CALL(tenon_infer_function, v.context, 0, &v.input, 1, &v.described, 1),
    CALL(tenon_call, v.context, &v.input, 1, &v.output, 1),
    CALL(tenon_call_function, v.context, 0, &v.input, 1, &v.output, 1),
    CALL(tenon_call_dense, v.context, &layers_module, 0, &v.rows, v.buffers),
    CALL(tenon_submit, v.context, &v.input, 1, &v.output, 1, &v.newFuture),
    CALL(tenon_future_wait, v.future, 0),
    CALL(tenon_future_error, v.future),
    CALL(tenon_future_timings, v.future),
    CALL(tenon_future_destroy, v.newFuture),

    CALL(tenon_tape_create, Optional{&v.options}, &v.newTape),
    CALL(tenon_tape_create_with_allocator, &v.allocating, &v.newTape),
    CALL(tenon_tape_destroy, v.newTape),
    CALL(tenon_tape_error, v.tape),
    CALL(tenon_tape_reset, v.tape),
    CALL(tenon_tape_set_recording, v.tape, 0),
    CALL(tenon_tape_zero_gradients, v.tape),
    CALL(tenon_tape_parameter_count, v.tape),
    CALL(tenon_tape_parameter, v.tape, 0),
    CALL(tenon_tape_backward, v.tape, &v.x, Optional{&v.input}, 1),
    CALL(tenon_variable_create, v.tape, &v.input, 0, &v.y),
    CALL(tenon_variable_value, v.tape, v.x, &v.described),
    CALL(tenon_variable_gradient, v.tape, v.x, &v.described),
    CALL(tenon_model_create, v.tape, v.module, Optional{"scope"}, &v.newModel),
    CALL(tenon_model_call, v.model, &v.x, 1, &v.y, 1),
    CALL(tenon_model_parameter, v.model, "first", &v.y),
    CALL(tenon_model_set_training, v.learner, Optional{0}),
    CALL(tenon_model_get_state, v.learner, "total", &v.y),
    CALL(tenon_model_set_state, v.learner, "total", v.state),
    CALL(tenon_model_reset_states, v.learner),
    CALL(tenon_model_set_seed, v.model, 1, 0),
    CALL(tenon_model_get_seed, v.model, &v.seed, &v.seed),
    CALL(tenon_parameter_create, v.tape, "new", &v.input, &v.y),
    CALL(tenon_parameter_assign, v.tape, v.parameter, &v.weight),
    CALL(tenon_concat, v.tape, v.pieces, 2, 0, &v.y),
    CALL(tenon_stack, v.tape, v.pieces, 2, 0, &v.y),
    CALL(tenon_split, v.tape, v.x, 0, Optional{v.sizes}, v.pieces, 2),
    CALL(tenon_unstack, v.tape, v.x, 0, v.pieces, 2),
    CALL(tenon_slice, v.tape, v.x, 0, 0, 1, &v.y),
    CALL(tenon_clip_gradients, v.tape, &v.parameter, 1, 1, Optional{&v.norm}),
    CALL(tenon_sgd_step, v.tape, &v.parameter, 1, &v.sgd),
    CALL(tenon_adamw_step, v.tape, &v.parameter, 1, &v.adamw),
    CALL(tenon_checkpoint_size, v.tape, &v.imageSize),
    CALL(tenon_checkpoint_save_memory, v.tape, v.image.data(), v.image.size(), 0),
    CALL(tenon_checkpoint_load_memory, v.tape, v.image.data(), v.image.size(), Optional{&v.number}),
    CALL(tenon_checkpoint_save, v.tape, v.checkpoint.c_str(), 0),
    CALL(tenon_checkpoint_load, v.tape, v.checkpoint.c_str(), Optional{&v.number})};

/// The name of each function that the headers declare, and whether it returns a status.
std::map<std::string, bool> findDeclared() {
  std::map<std::string, bool> functions;
  for (std::string header : {"abi.h", "dlpack.h", "grad.h", "profile.h", "tenon.h"}) {
    std::istringstream text(contentOf(TENON_INCLUDE_DIR "/" + header));
    for (std::string line; std::getline(text, line);) {
      size_t end = line.find('('), start = line.find_last_of(" *", end) + 1;
      if (end != std::string::npos && islower(line[0]) && !line.starts_with("static ") &&
          line.compare(start, 6, "tenon_") == 0)
        functions[line.substr(start, end - start)] = line.starts_with("tenon_status ");
    }
  }
  return functions;
}

/// Calls `check` after each call that had a spoiled argument, if the function returns a status.
void spoilEachArgument(const tenon_module *foreign,
                       void (*check)(const std::string &name, const Probe &, const Valid &)) {
  for (const auto &[name, givesStatus] : findDeclared()) {
    CAPTURE(name);
    REQUIRE(calls.contains(name));
    for (int position = -1, arity = 0; position < arity; ++position) {
      CAPTURE(position);
      Valid valid;
      Probe probe = {position, foreign};
      calls.at(name)(probe, valid);
      arity = probe.arity;
      if (givesStatus && probe.isSpoiled && !probe.isOptional)
        check(name, probe, valid);
      else if (givesStatus)
        CHECK(probe.status == TENON_OK);
    }
  }
}

} // namespace

TEST_CASE("A null pointer, a negative number or a null handle is refused, in every function") {
  CHECK(findDeclared().size() == calls.size());
  spoilEachArgument(nullptr, [](const std::string &name, const Probe &probe, const Valid &valid) {
    CHECK(probe.status == TENON_INVALID_ARGUMENT);
    // The message of a context that takes submissions belongs to its thread.
    if (probe.hasOwner && probe.position > 0 && name != "tenon_submit")
      CHECK(!valid.messages().empty());
  });
}

TEST_CASE("Nothing is read of a module of another ABI version but its version") {
  auto version = std::make_unique<uint32_t>(GENERATE(0, TENON_ABI_VERSION + 1));
  spoilEachArgument(reinterpret_cast<tenon_module *>(version.get()),
                    [](const std::string &name, const Probe &probe, const Valid &) {
                      // No context can have been made for it.
                      CHECK(probe.status == (name == "tenon_call_dense" ? TENON_INVALID_ARGUMENT
                                                                        : TENON_ABI_MISMATCH));
                    });
}

TEST_CASE_METHOD(Valid, "Weights that are missing, misaligned or cut short are refused") {
  CHECK(Context().create(layers_module) == TENON_NO_WEIGHTS);
  CHECK(Weights().attach(both_module, memory, file.size()) == TENON_WEIGHTS_MISMATCH);
  CHECK(Weights().attach(layers_module, memory + 4, file.size()) == TENON_INVALID_ARGUMENT);
  for (size_t kept = 0; kept < file.size(); ++kept) {
    folder.write("short", file.substr(0, kept));
    Weights cut;
    REQUIRE(cut.open(layers_module, (folder / "short").c_str()) == TENON_BAD_WEIGHTS);
    REQUIRE(cut.verify() == TENON_INVALID_ARGUMENT);
  }
}
