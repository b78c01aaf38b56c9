// Creates and destroys contexts, and manages their arena.
#include "runtime/core/Context.h"

#include "runtime/core/Cpu.h"
#include "runtime/core/Shapes.h"
#include "runtime/core/Tensor.h"

#include <cstring>
#include <new>
#include <utility>

using namespace tenon::runtime;

static_assert(TENON_ALIGNMENT % TENON_WORKSPACE_ALIGNMENT == 0);
// The generated headers promise these sizes.
static_assert(sizeof(tenon_context) + 2 * TENON_ALIGNMENT <= TENON_CONTEXT_BYTES(0, 0, 0));
static_assert(sizeof(Operand) + sizeof(void *) + sizeof(int32_t) <=
              TENON_CONTEXT_BYTES(0, 0, 1) - TENON_CONTEXT_BYTES(0, 0, 0));
static_assert(sizeof(State) + 2 * sizeof(void *) <=
              TENON_CONTEXT_BYTES(0, 0, 2) - TENON_CONTEXT_BYTES(0, 0, 0));

namespace {

/// The lengths of a context's arrays.
struct Capacity {
  ptrdiff_t dims = 0;
  ptrdiff_t extents = 0;
  ptrdiff_t operands = 0;
  ptrdiff_t states = 0;
  ptrdiff_t resultExtents = 0;

  explicit Capacity(const tenon_module &module) : states(module.functions->state_count) {
    for (int32_t index = 0; index < module.function_count; ++index) {
      const tenon_function &function = module.functions[index];
      // An input's count twice, as any of them may be derived.
      ptrdiff_t axes = countAxes(function.tensors, operandCount(function)) +
                       countAxes(function.tensors, function.input_count);
      dims = std::max<ptrdiff_t>(dims, function.dim_count + function.state_dim_count);
      extents = std::max(extents, axes);
      operands = std::max<ptrdiff_t>(operands, operandCount(function));
      if (!function.has_sizes)
        continue;
      axes = countAxes(function.tensors + function.input_count, function.output_count);
      for (int32_t state = 0; state < function.state_count; ++state)
        axes += function.states[state].info.rank;
      resultExtents = std::max(resultExtents, axes);
    }
  }

  /// Calls `visit` with each array of `context` and its length, the most aligned first.
  void forEachArray(tenon_context &context, auto visit) const {
    visit(context.dims, dims);
    visit(context.boundDims, dims);
    visit(context.extents, extents);
    visit(context.resultExtents, resultExtents);
    visit(context.states, states);
    visit(context.operands, operands);
    visit(context.buffers, operands + 2 * states);
    visit(context.operandOrder, operands);
  }
};

} // namespace

// A caller built with an older header passes fewer fields, and the rest take their defaults. One
// built with a newer header is fine as long as it sets nothing that this version lacks.
bool tenon::runtime::readOptions(const tenon_context_options *given,
                                 tenon_context_options &options) {
  if (!given)
    return true;
  if (given->size < sizeof(given->size))
    return false;
  memcpy(&options, given, std::min(given->size, sizeof(options)));
  for (size_t index = sizeof(options); index < given->size; ++index)
    if (reinterpret_cast<const char *>(given)[index])
      return false;
  if (!options.executor.parallel_for)
    options.executor = {};
  return options.executor.thread_count >= 0;
}

tenon_status tenon::runtime::createContext(const tenon_module *module,
                                           const tenon_context_options *options,
                                           tenon_allocator fallback, tenon_context **context) {
  if (!context)
    return TENON_INVALID_ARGUMENT;
  *context = nullptr;
  tenon_context_options settings = {};
  if (!module || !readOptions(options, settings))
    return TENON_INVALID_ARGUMENT;
  if (!TENON_RUNS_ABI(module->abi_version))
    return TENON_ABI_MISMATCH;
  if (module->weights_size && !module->weights)
    return TENON_NO_WEIGHTS;
  if (settings.device && !module->device)
    return TENON_INVALID_ARGUMENT;

  tenon_context state = {};
  state.module = module;
  state.allocator = settings.allocator.call ? settings.allocator : fallback;
  state.executor = settings.executor;
  if (tenon_status status = chooseVariant(*module, settings.cpu_variant, state.variant))
    return status;

  Capacity capacity(*module);
  ptrdiff_t size = sizeof(state);
  capacity.forEachArray(
      state, [&]<typename T>(T *, ptrdiff_t count) { size += count * ptrdiff_t{sizeof(T)}; });
  auto *block = static_cast<char *>(state.allocate(size));
  if (!block)
    return TENON_OUT_OF_MEMORY;
  char *next = block + sizeof(state);
  capacity.forEachArray(state, [&]<typename T>(T *&array, ptrdiff_t count) {
    array = reinterpret_cast<T *>(next);
    next += count * sizeof(T);
  });
  *context = new (block) tenon_context(state);
  tenon_status status = createStates(**context);
  if (!status && module->device) {
    const tenon_device_backend *backend = module->device->get_backend();
    status = backend->attach(backend, settings.device, *context);
  }
  if (status)
    tenon_context_destroy(std::exchange(*context, nullptr));
  return status;
}

tenon_status tenon_context_create(const tenon_module *module, const tenon_context_options *options,
                                  tenon_context **context) {
  return createContext(module, options, orHeap(nullptr), context);
}

void tenon_context_destroy(tenon_context *context) {
  if (!context)
    return;
  if (context->queue)
    context->queue->destroy(context->queue);
  if (context->device)
    context->device->destroy();
  destroyStates(*context);
  while (LateArena *arena = context->lateArenas) {
    context->lateArenas = arena->next;
    context->release(arena);
  }
  if (!context->borrowsArena)
    context->release(context->arena);
  context->release(context);
}

const char *tenon_context_error(const tenon_context *context) {
  return context ? context->error.text() : "the context is null";
}

const char *tenon_context_variant(const tenon_context *context) {
  return context ? context->module->variants[context->variant].name : nullptr;
}

tenon_status tenon_context::failInWords(tenon_status status, const char *pattern,
                                        Message::Arguments arguments) {
  return error.set(status, pattern, arguments);
}

tenon_status tenon_context::fail(tenon_status status, const tenon_fault &fault) {
  static_assert(TENON_FAULT_VALUES == 4);
  // Firmware that was compiled without --diagnostics fills in nothing.
  if (!hasMessages || !fault.message)
    return fail(status, hasMessages ? tenon_status_message(status) : "");
  if (status == TENON_OPERATOR_FAILED) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto *reason = reinterpret_cast<const char *>(uintptr_t(fault.values[3]));
    return fail(status, fault.message, {fault.values[0], fault.values[1], fault.values[2], reason});
  }
  return fail(status, fault.message,
              {fault.values[0], fault.values[1], fault.values[2], fault.values[3]});
}

tenon_status tenon::runtime::checkItem(tenon_context &context, const char *kind, int32_t index,
                                       int32_t count, const void *pointer) {
  if (index < 0 || index >= count)
    return context.fail(TENON_INVALID_ARGUMENT, "there is no {0} {1}; the model has {2}",
                        {kind, index, count});
  if (!pointer)
    return context.fail(TENON_INVALID_ARGUMENT, "the pointer for {0} {1} is null", {kind, index});
  return TENON_OK;
}

// The old arena goes only once there is a new one, so that a failure keeps what was reserved.
tenon_status tenon_context::growArena(int64_t size, int64_t roomySize) {
  if (size <= arenaSize)
    return TENON_OK;
  if (borrowsArena)
    return fail(TENON_OUT_OF_MEMORY, "the workspace has {0} bytes, but {1} are needed",
                {arenaSize, size});
  size = std::max(size, roomySize);
  void *larger = size <= maxBytes ? allocate(size) : nullptr;
  if (!larger)
    return fail(TENON_OUT_OF_MEMORY, "cannot allocate {0} bytes of working memory", {size});
  release(arena);
  arena = static_cast<char *>(larger);
  arenaSize = size;
  return TENON_OK;
}

// It grows with room to spare, so that sizes that creep upwards seldom allocate.
void *tenon_context::reserveLateArena(int32_t number, int64_t size) {
  LateArena **link = &lateArenas;
  while (*link && (*link)->number != number)
    link = &(*link)->next;
  LateArena *old = *link;
  if (old && size <= old->size)
    return old + 1;
  size = old ? std::max(size, old->size + old->size / 4) : size;
  void *memory = size <= maxBytes - TENON_ALIGNMENT ? allocate(size + TENON_ALIGNMENT) : nullptr;
  if (!memory)
    return nullptr;
  *link = new (memory) LateArena{old ? old->next : nullptr, size, number};
  release(old);
  return *link + 1;
}

// The arenas of compiled code count from 1.
char *tenon_context::reserveScratch(int32_t threads, int64_t size) {
  int64_t bytes = 0;
  if (borrowsArena || threads <= 1 || __builtin_mul_overflow(size, threads, &bytes))
    return nullptr;
  return static_cast<char *>(reserveLateArena(0, bytes));
}

int64_t tenon::runtime::withStaged(int64_t size, const Operand &operand) {
  return size > maxBytes ? size : alignUp(size) + operand.size;
}

tenon_status tenon_context_reserve(tenon_context *context, const int64_t *dims,
                                   tenon_reserve what) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (what != TENON_RESERVE_DENSE && what != TENON_RESERVE_ANY_LAYOUT)
    return context->fail(TENON_INVALID_ARGUMENT, "{0} is not a TENON_RESERVE_ value", {what});
  int64_t largest = 0;
  // The passes of a gradient need to know how far the states have grown, which `dims` do not say.
  int32_t count = context->model().state_dim_count ? 1 : context->module->function_count;
  for (int32_t index = 0; index < count; ++index) {
    const tenon_function &function = context->module->functions[index];
    if (tenon_status status = measureForCaller(*context, function, dims))
      return status;
    if (context->device)
      if (tenon_status status = context->device->reserve(function))
        return status;
    int64_t size = context->hostWorkspaceSize();
    if (what == TENON_RESERVE_ANY_LAYOUT)
      for (int32_t operand = 0; operand < operandCount(function); ++operand)
        size = withStaged(size, context->operands[operand]);
    largest = std::max(largest, size);
    if (context->scratchSize)
      context->reserveScratch(context->executor.thread_count, context->scratchSize);
  }
  if (tenon_status status = reserveStates(*context))
    return status;
  return context->growArena(largest);
}
