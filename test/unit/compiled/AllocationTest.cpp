// Whichever request for memory, a thread or a file is refused, there is a status and no leak, and
// trying again gives the results that there would have been.
#include "runtime/grad/Tape.h"
#include "tenon/dlpack.h"
#include "tenon/profile.h"
#include "test/unit/Catch.h"
#include "test/unit/compiled/Failures.h"
#include "test/unit/compiled/Models.h"
#include "test/unit/runtime/System.h"

using namespace tenon;
using namespace tenon::test;

namespace {

ContextOptions optionsOf(Trial &trial) {
  ContextOptions options;
  options.allocator = trial.allocator();
  return options;
}

/// A tape, and the operations of one step that uses everything a tape can do.
struct Training {
  using Operation = tenon_status (*)(Training &);
  static constexpr int64_t rows = 64; // Enough pieces for the table of variables to grow.

  Tape tape;
  tenon_model *lower = nullptr, *upper = nullptr, *loss = nullptr, *head = nullptr;
  Variable bias = {}, x = {}, count = {}, halves[2] = {}, pieces[rows] = {}, whole = {}, kept = {};
  Floats values = noise(rows * 4);
  bool hasGoneBack = false;

  static const std::vector<Operation> forward, operations;

  void create(Trial &trial, const Weights &weights) {
    auto explain = [&] { return tape.error(); };
    tenon_tensor row = viewOf(values, {1, 4});
    trial.step([&] { return tape.create(optionsOf(trial)); });
    trial.step([&] { return tenon_parameter_create(tape, "bias", &row, &bias); }, explain);
    trial.step([&] { return tenon_model_create(tape, &weights.module(), nullptr, &lower); },
               explain);
    trial.step([&] { return tenon_model_create(tape, &both_module, nullptr, &upper); }, explain);
    trial.step([&] { return tenon_model_create(tape, &lossModule, nullptr, &loss); }, explain);
    trial.step([&] { return tenon_model_create(tape, &head_module, nullptr, &head); }, explain);
  }

  void beginStep() {
    tenon_tape_reset(tape);
    tenon_tape_zero_gradients(tape);
    hasGoneBack = false;
  }

  /// A backward that fails has used up its records.
  tenon_status goBack() {
    if (std::exchange(hasGoneBack, true))
      for (Operation operation : forward)
        REQUIRE(operation(*this) == TENON_OK);
    return tape.backward(whole);
  }

  Floats results() {
    Floats all;
    tenon_tensor view;
    auto append = [&](tenon_status status) {
      REQUIRE(status == TENON_OK);
      std::ranges::copy(elementsOf<float>(view), std::back_inserter(all));
    };
    for (int32_t index = 0; index < tenon_tape_parameter_count(tape); ++index)
      append(tenon_variable_value(tape, tenon_tape_parameter(tape, index)->variable, &view));
    append(tenon_variable_value(tape, kept, &view));
    append(tenon_variable_gradient(tape, x, &view));
    return all;
  }
};

const std::vector<Training::Operation> Training::forward = {
    [](Training &t) {
      tenon_tensor value = viewOf(t.values, {rows / 2, 2, 4});
      return tenon_variable_create(t.tape, &value, TENON_NEEDS_GRADIENT, &t.x);
    },
    [](Training &t) { return tenon_unstack(t.tape, t.x, 1, t.halves, 2); },
    [](Training &t) { return t.tape.concat({t.halves[0], t.bias, t.halves[0]}, 0, t.whole); },
    [](Training &t) { return tenon_model_call(t.lower, &t.whole, 1, &t.whole, 1); },
    [](Training &t) { return tenon_slice(t.tape, t.whole, 0, 1, rows + 1, &t.whole); },
    [](Training &t) { return tenon_model_call(t.upper, &t.whole, 1, t.halves, 2); },
    [](Training &t) { return tenon_model_call(t.lower, t.halves, 1, &t.whole, 1); },
    [](Training &t) { return tenon_unstack(t.tape, t.whole, 0, t.pieces, rows); },
    [](Training &t) {
      int64_t count = 5;
      tenon_tensor value = view(&count, {});
      return tenon_variable_create(t.tape, &value, 0, &t.count);
    },
    [](Training &t) {
      Variable inputs[] = {t.whole, t.count};
      return tenon_model_call(t.head, inputs, 2, &t.kept, 1);
    },
    [](Training &t) { return tenon_split(t.tape, t.whole, 1, nullptr, t.halves, 2); },
    [](Training &t) { return tenon_model_call(t.loss, t.halves, 2, t.pieces, 1); },
    [](Training &t) { return t.tape.stack({t.halves[1], t.halves[1]}, 1, t.whole); }};

const std::vector<Training::Operation> Training::operations = [] {
  std::vector<Operation> all = forward;
  all.insert(all.end(),
             {[](Training &t) { return t.goBack(); },
              [](Training &t) { return tenon_clip_gradients(t.tape, nullptr, 0, 0.5, nullptr); },
              [](Training &t) { return t.tape.step(tenon_sgd{0.1, 0.9, 0, 0}); },
              [](Training &t) { return t.tape.step(tenon_adamw TENON_ADAMW_INIT); }});
  return all;
}();

/// A trial in which memory is refused only on request.
struct Plenty final : Trial {
  CountingAllocator counter;

  tenon_allocator allocator() override { return counter.hook(); }
  void step(const Attempt &attempt, const Explain &) override { REQUIRE(attempt() == TENON_OK); }
  void keep(const std::string &) override {}

  /// Makes `attempt` with `room` bytes left in the tape's arena, and none to be had. Returns
  /// whether that was enough; if not, it has been made again with plenty.
  bool squeeze(tenon_tape &tape, int64_t room, const Attempt &attempt) {
    constexpr int64_t ownChunk = 1 << 17;
    for (counter.remaining = 0; tape.arena.take(1);) { // Uses up the chunks that it has.
    }
    counter.remaining = 1;
    REQUIRE(tape.arena.take(ownChunk));
    runtime::Arena::Mark mark = tape.arena.mark();
    REQUIRE((mark.chunk->capacity == ownChunk && room < ownChunk));
    tape.arena.rewind({mark.chunk, mark.offset - room, mark.used - room});
    tenon_status status = attempt();
    counter.remaining = INT32_MAX;
    if (!status)
      return true;
    REQUIRE(status == TENON_OUT_OF_MEMORY);
    REQUIRE_THAT(tenon_tape_error(&tape), Catch::Matchers::StartsWith("the tape cannot allocate"));
    REQUIRE(attempt() == TENON_OK);
    return false;
  }
};

} // namespace

TEST_CASE("Any request may fail in pools, weights, contexts, calls, futures and tensors") {
  const Floats x = noise(4000 * 4);
  std::string requests = failEachRequest([&](Trial &trial) {
    Weights weights;
    ThreadPool pool;
    Context context;
    Buffer y;
    Future future;
    Exported exported;
    auto explain = [&] { return context.error(); };
    trial.step([&] { return weights.open(layers_module, TENON_LAYERS_WEIGHTS); },
               [&] { return weights.error(); });
    trial.step([&] { return weights.verify(); });
    trial.step([&] { return pool.create(4, trial.allocator()); });
    ContextOptions options = optionsOf(trial);
    options.executor = pool.executor();
    trial.step([&] { return context.create(weights.module(), options); });
    trial.step([&] { return context.reserve({2}, TENON_RESERVE_ANY_LAYOUT); }, explain);
    std::string steps;
    auto note = [](void *self, const tenon_step *step) {
      *static_cast<std::string *>(self) += step->name;
    };
    trial.step([&] { return tenon_context_profile(context.get(), note, &steps); });

    auto resize = [&](int64_t rows) {
      trial.step([&] { return y.allocate(view<float>(nullptr, {rows, 4}), trial.allocator()); });
    };
    resize(300);
    trial.step([&] { return layers_run(context.get(), 300, x.data(), y.data<float>()); }, explain);
    trial.keep(y.view());
    resize(1000);
    tenon_tensor columns = strided(x.data(), TENON_F32, {1000, 4}, {1, 1000});
    trial.step([&] { return context.call({columns}, {y.view()}); }, explain);
    trial.keep(y.view());
    resize(4000);
    trial.step([&] {
      tenon_status status = context.submit({viewOf(x, {4000, 4})}, {y.view()}, future);
      return status ? status : future.wait();
    });
    trial.keep(y.view());
    trial.keep(steps);

    trial.step([&] {
      tenon_allocator allocator = trial.allocator();
      return tenon_tensor_to_dlpack(&y.view(), nullptr, nullptr, &allocator, &exported.managed);
    });
    tenon_tensor imported;
    trial.step([&] { return tenon_tensor_from_dlpack(exported.tensor(), &imported); });
    trial.keep(imported);
  });
  CHECK(requests ==
        "open fstat mmap memory thread thread thread memory memory memory memory memory "
        "memory memory memory thread memory memory memory ");
}

TEST_CASE("Any allocation may fail while states are made, set and widened") {
  const std::vector<int32_t> tokens = {2, 0, 1, 1, 2, 0, 0, 1, 2, 2, 1, 0};
  std::string requests = failEachRequest([&](Trial &trial) {
    Context context;
    auto explain = [&] { return context.error(); };
    auto advance = [&](int64_t batch) {
      Floats y(batch * 2);
      for (int64_t token = 0; token < 2; ++token)
        trial.step([&] { return stream_run(context.get(), batch, &tokens[token], y.data()); },
                   explain);
      trial.keep(viewOf(y, {batch, 2}));
    };
    trial.step([&] { return context.create(pair_module, optionsOf(trial)); });
    Floats sums(4);
    trial.step([&] { return pair_run(context.get(), tokens.data(), sums.data()); });
    trial.keep(viewOf(sums, {4}));

    trial.step([&] { return context.create(stream_module, optionsOf(trial)); });
    advance(1);
    trial.step([&] { return context.reserve({2}); }, explain);
    advance(1);
    Floats values = noise(3 * 4 * 2);
    trial.step([&] { return context.setState(0, viewOf(values, {3, 1, 2})); }, explain);
    trial.step([&] { return context.setState(1, viewOf(values, {3, 4, 2})); }, explain);
    advance(3);
    trial.step([&] { return context.resetStates(); });
    advance(11);
  });
  CHECK(std::ranges::count(requests, ' ') == 12);
}

TEST_CASE("Any request may fail in training, saving and resuming") {
  LayersWeights weights;
  std::string requests = failEachRequest([&](Trial &trial) {
    Folder folder;
    std::string path = folder / "checkpoint", earlier;
    for (int64_t position = 0; position < 2; ++position) {
      Training training;
      Tape &tape = training.tape;
      auto explain = [&] {
        CHECK(contentOf(path) == earlier);
        CHECK(folder.fileCount() == position);
        return tape.error();
      };
      training.create(trial, weights);
      if (position)
        trial.step([&] { return tenon_checkpoint_load(tape, path.c_str(), nullptr); }, explain);
      for (int step = 0; step < 2; ++step) {
        training.beginStep();
        for (Training::Operation operation : Training::operations)
          trial.step([&] { return operation(training); }, explain);
      }
      Floats results = training.results();
      trial.keep(viewOf(results, {std::ssize(results)}));
      trial.step([&] { return tenon_checkpoint_save(tape, path.c_str(), position); }, explain);
      trial.keep(earlier = contentOf(path));
    }
  });
  for (const char *request : {"memory", "open write", "write fsync rename open fsync", "mmap"})
    CHECK(requests.find(request) != std::string::npos);
}

TEST_CASE("Any request may fail in a chain of calls whose states outlast a reset") {
  failEachRequest([&](Trial &trial) {
    Tape tape;
    tenon_model *model = nullptr;
    Variable tokens = {}, y = {}, seen = {};
    const int32_t rows[] = {0, 2};
    tenon_tensor value = view(rows, {2, 1});
    auto explain = [&] { return tape.error(); };
    trial.step([&] { return tape.create(optionsOf(trial)); });
    trial.step([&] { return tenon_model_create(tape, &learner_module, nullptr, &model); }, explain);
    for (int call = 0; call < 8; ++call) {
      trial.step([&] { return tenon_variable_create(tape, &value, 0, &tokens); }, explain);
      trial.step([&] { return tenon_model_call(model, &tokens, 1, &y, 1); }, explain);
      if (call % 3 == 1)
        tenon_tape_reset(tape);
    }
    trial.step([&] { return tenon_model_get_state(model, "seen", &seen); }, explain);
    REQUIRE(tenon_variable_value(tape, seen, &value) == TENON_OK);
    REQUIRE(value.shape[1] == 8);
    CHECK(elementsOf<float>(value).back() == 8 * 600);
    trial.keep(value);
  });
}

// An allocator sees only the requests that happen to start a chunk of the arena.
TEST_CASE("A tape's arena may run out at any point of any operation") {
  LayersWeights weights;
  Folder folder;
  std::string path = folder / "checkpoint";
  size_t saving = Training::operations.size(), loading = saving + 1;
  auto perform = [&](Training &training, size_t index) {
    if (index == saving)
      return tenon_checkpoint_save(training.tape, path.c_str(), 0);
    return index == loading ? tenon_checkpoint_load(training.tape, path.c_str(), nullptr)
                            : Training::operations[index](training);
  };
  auto train = [&](size_t squeezed, int64_t room, bool &isEnough) {
    Plenty trial;
    Training training;
    training.create(trial, weights);
    for (Training::Operation operation : Training::operations) // Makes all but the arena's memory.
      REQUIRE(operation(training) == TENON_OK);
    training.beginStep();
    for (size_t index = 0; index < std::max(saving, squeezed + 1); ++index) {
      auto attempt = [&] { return perform(training, index); };
      if (index == squeezed)
        isEnough = trial.squeeze(*training.tape.get(), room, attempt);
      else
        REQUIRE(attempt() == TENON_OK);
    }
    return training.results();
  };

  bool isEnough = false;
  const Floats expected = train(0, 4096, isEnough);
  REQUIRE(isEnough);
  for (size_t squeezed = 0; squeezed <= loading; ++squeezed) {
    int64_t room = 0;
    for (isEnough = false; !isEnough; room += TENON_ALIGNMENT) {
      CAPTURE(squeezed, room);
      REQUIRE(train(squeezed, room, isEnough) == expected);
    }
    CAPTURE(squeezed);
    CHECK(room > TENON_ALIGNMENT);
  }
}

TEST_CASE("More memory than the heap has is a status") {
  Context context = makeContext(stream_module);
  constexpr int64_t rows = int64_t{1} << 52;
  CHECK(context.reserve({rows}) == TENON_OUT_OF_MEMORY);
  CHECK(Buffer().allocate(view<float>(nullptr, {rows})) == TENON_OUT_OF_MEMORY);
  TestTape tape;
  float x[4] = {};
  tenon_tensor repeated = strided(x, TENON_F32, {rows, 4}, {0, 1});
  Variable variable;
  CHECK(tenon_variable_create(tape, &repeated, 0, &variable) == TENON_OUT_OF_MEMORY);
  CHECK(tenon_parameter_create(tape, "w", &repeated, &variable) == TENON_OUT_OF_MEMORY);
  CHECK(context.reserve({1}) == TENON_OK);
}
