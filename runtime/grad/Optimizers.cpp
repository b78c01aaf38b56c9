// SGD, AdamW and clipping: each is one sweep over the chosen parameters, shared between threads.
#include "runtime/core/Launch.h"
#include "runtime/grad/Loops.h"
#include "runtime/grad/Parameters.h"

#include <cfloat>
#include <cmath>
#include <cstring>

using namespace tenon::runtime;

namespace {

/// Threads share out whole blocks of this many scalars, so that no sum depends on their number.
constexpr int64_t blockLength = 1024;

/// The chosen parameters that have gradients, as one sequence of blocks.
class Sweep {
public:
  /// Works on a slab that starts at block `block` of the sweep.
  using Visit = void (*)(void *data, const Loops &loops, const Slab &slab, int64_t block);

  explicit Sweep(tenon_tape &tape) : tape(tape), scratch(tape.arena) {}

  tenon_status choose(const tenon_variable *handles, int32_t count) {
    if (count < 0 || (count && !handles))
      return tape.fail(TENON_INVALID_ARGUMENT,
                       "pass an array of parameters and its length, or null and 0 for all");
    if (!handles)
      count = tape.parameters.count;
    auto *found = tape.make<Parameter *>(count);
    if (!found)
      return tape.failMemory();
    uint64_t pass = ++tape.clock;
    size_t used = 0;
    for (int32_t index = 0; index < count; ++index) {
      Parameter *parameter = handles ? nullptr : &tape.parameter(index);
      if (handles)
        if (tenon_status status = tape.findParameter(handles[index], index, parameter))
          return status;
      if (parameter->visitedAt == pass)
        return tape.fail(TENON_INVALID_ARGUMENT, "parameter \"{0}\" is in the array twice",
                         {parameter->info.name});
      parameter->visitedAt = pass;
      if (!parameter->hasGradient)
        continue;
      found[used++] = parameter;
      blocks += blocksOf(*parameter);
    }
    chosen = {found, used};
    return TENON_OK;
  }

  int64_t blockCount() const { return blocks; }

  /// `blockCost` estimates the cycles of one block.
  void run(int64_t blockCost, const void *data, Visit visit) {
    struct Frame {
      const Sweep &sweep;
      void *data;
      Visit visit;
    };
    Frame frame = {*this, const_cast<void *>(data), visit};
    auto runShare = [](void *argument, int32_t part, int32_t parts) {
      auto [sweep, data, visit] = *static_cast<Frame *>(argument);
      sweep.visitBlocks(shareOf(sweep.blocks, part, parts), data, visit);
    };
    launch(tape.options.executor, runShare, &frame, blocks * blockCost);
  }

  /// A whole step of an optimizer, which changes nothing if it fails.
  tenon_status step(const tenon_variable *handles, int32_t count, Optimizer optimizer,
                    int64_t blockCost, const void *settings, Visit update) {
    if (tenon_status status = choose(handles, count))
      return status;
    if (tenon_status status = beginStep(optimizer))
      return status;
    run(blockCost, settings, update);
    return TENON_OK;
  }

private:
  /// Readies the parameters for a step. One that another optimizer had starts afresh, except that a
  /// step that needs no state leaves it alone.
  tenon_status beginStep(Optimizer optimizer) {
    for (Parameter *parameter : chosen)
      if (tenon_status status = reserveState(tape, *parameter, optimizer))
        return status;
    for (Parameter *parameter : chosen) {
      parameter->changedAt = tape.clock;
      if (optimizer == Optimizer::None)
        continue;
      if (parameter->optimizer != optimizer) {
        parameter->optimizer = optimizer;
        parameter->steps = 0;
        for (char *moment : std::span(parameter->moments, momentCount(optimizer)))
          memset(moment, 0, momentSize(*parameter));
      }
      parameter->steps += parameter->steps < INT64_MAX;
    }
    return TENON_OK;
  }

  int64_t scalarsOf(const Parameter &parameter) const {
    return parameter.size >> loopsFor(tape, parameter.value.dtype).sizeLog2;
  }
  int64_t blocksOf(const Parameter &parameter) const {
    return (scalarsOf(parameter) + blockLength - 1) / blockLength;
  }

  void visitBlocks(Range range, void *data, Visit visit) const {
    int64_t next = 0;
    for (const Parameter *parameter : chosen) {
      int64_t first = next;
      next += blocksOf(*parameter);
      int64_t block = std::max(first, range.begin), begin = (block - first) * blockLength;
      int64_t end = std::min((range.end - first) * blockLength, scalarsOf(*parameter));
      if (begin >= end)
        continue;
      const Loops &loops = loopsFor(tape, parameter->value.dtype);
      int64_t offset = begin << loops.sizeLog2;
      Slab slab = {parameter->data() + offset,
                   parameter->gradient + offset,
                   {},
                   end - begin,
                   parameter->steps,
                   parameter->master ? parameter->master + 2 * offset : nullptr};
      for (int32_t index = 0; index < momentCount(parameter->optimizer); ++index)
        slab.moments[index] =
            parameter->moments[index] + offset * (momentSize(*parameter) / parameter->size);
      visit(data, loops, slab, block);
    }
  }

  tenon_tape &tape;
  Scratch scratch;
  std::span<Parameter *> chosen;
  int64_t blocks = 0;
};

struct Setting {
  const char *name;
  double value;
  bool isFraction = false;
};

tenon_status checkSettings(tenon_tape &tape, std::initializer_list<Setting> settings) {
  for (auto [name, value, isFraction] : settings)
    if (!(value >= 0 && (isFraction ? value < 1 : value <= DBL_MAX)))
      return tape.fail(TENON_INVALID_ARGUMENT, "`{0}` must be 0 or more, and {1}",
                       {name, isFraction ? "less than 1" : "finite"});
  return TENON_OK;
}

void sumBlocks(void *sums, const Loops &loops, const Slab &slab, int64_t block) {
  for (int64_t begin = 0; begin < slab.count; begin += blockLength)
    static_cast<double *>(sums)[block++] =
        loops.sumSquares(static_cast<char *>(slab.gradient) + (begin << loops.sizeLog2),
                         std::min(blockLength, slab.count - begin));
}

} // namespace

tenon_status tenon_clip_gradients(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                                  double max_norm, double *norm) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!(max_norm >= 0))
    return tape->fail(TENON_INVALID_ARGUMENT, "`max_norm` must be 0 or more");
  Sweep sweep(*tape);
  if (tenon_status status = sweep.choose(parameters, count))
    return status;
  auto *sums = tape->make<double>(sweep.blockCount());
  if (!sums)
    return tape->failMemory();
  sweep.run(blockLength / 3, sums, sumBlocks);
  double total = 0;
  for (double sum : std::span(sums, sweep.blockCount()))
    total += sum;
  total = std::sqrt(total);
  if (norm)
    *norm = total;
  double factor = max_norm / (total + 1e-6); // As torch.nn.utils.clip_grad_norm_ has it.
  if (factor < 1)
    sweep.run(blockLength / 4, &factor,
              [](void *data, const Loops &loops, const Slab &slab, int64_t) {
                loops.scale(slab.gradient, *static_cast<double *>(data), slab.count);
              });
  return TENON_OK;
}

tenon_status tenon_sgd_step(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                            const tenon_sgd *settings) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!settings)
    return tape->failNull("settings");
  if (tenon_status status = checkSettings(*tape, {{"learning_rate", settings->learning_rate},
                                                  {"momentum", settings->momentum},
                                                  {"weight_decay", settings->weight_decay}}))
    return status;
  Sweep::Visit update = [](void *data, const Loops &loops, const Slab &slab, int64_t) {
    loops.sgd(slab, *static_cast<const tenon_sgd *>(data));
  };
  Optimizer state = settings->momentum == 0 ? Optimizer::None : Optimizer::Sgd;
  return Sweep(*tape).step(parameters, count, state, blockLength / 2, settings, update);
}

tenon_status tenon_adamw_step(tenon_tape *tape, const tenon_variable *parameters, int32_t count,
                              const tenon_adamw *settings) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  if (!settings)
    return tape->failNull("settings");
  if (tenon_status status = checkSettings(*tape, {{"learning_rate", settings->learning_rate},
                                                  {"beta1", settings->beta1, true},
                                                  {"beta2", settings->beta2, true},
                                                  {"epsilon", settings->epsilon},
                                                  {"weight_decay", settings->weight_decay}}))
    return status;
  Sweep::Visit update = [](void *data, const Loops &loops, const Slab &slab, int64_t) {
    loops.adamw(slab, *static_cast<const tenon_adamw *>(data));
  };
  return Sweep(*tape).step(parameters, count, Optimizer::AdamW, blockLength, settings, update);
}
