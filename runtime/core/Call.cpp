// Runs a function: finds where its operands lie, refuses overlap, and stages through the arena
// those that compiled code cannot use as they are.
#include "runtime/core/Copy.h"
#include "runtime/core/Launch.h"
#include "runtime/core/Loop.h"
#include "runtime/core/Overlap.h"
#include "runtime/core/Shapes.h"
#include "runtime/core/Tensor.h"

#include <cstring>

using namespace tenon::runtime;

namespace {

/// What compiled code is handed, followed by what it takes to serve it.
struct Invocation {
  tenon_invocation visible;
  tenon_context *context;
};

void launchKernel(tenon_invocation *invocation, tenon_kernel kernel, void *frame, int64_t cost) {
  launch(reinterpret_cast<Invocation *>(invocation)->context->executor, kernel, frame, cost);
}

void *reserve(tenon_invocation *invocation, int32_t number, int64_t size) {
  return reinterpret_cast<Invocation *>(invocation)->context->reserveLateArena(number, size);
}

tenon_status repeat(tenon_invocation *invocation, const tenon_loop *loop) {
  return runLoop(*reinterpret_cast<Invocation *>(invocation)->context, *invocation, *loop);
}

/// How two operands lie whose spans meet.
enum class Relation : uint8_t { Interleaved, Same, Overlapping };

/// What only views with strides need. In firmware a call reaches it through a pointer, so that a
/// program whose tensors are all dense links none of it.
struct StridedSupport {
  Relation (*relate)(const Operand &first, int64_t firstElementSize, const Operand &second,
                     int64_t secondElementSize);
  void (*copy)(const Operand &operand, int64_t elementSize, void *staged, bool isOutput,
               const tenon_executor &executor);
};

/// Where the caller has an operand that is not empty.
Layout layoutOf(const Operand &operand, int64_t elementSize) {
  if (operand.strided)
    return Layout::of(*operand.strided);
  return Layout::dense(reinterpret_cast<void *>(operand.span.begin), elementSize, operand.size);
}

constexpr StridedSupport stridedSupport = {
    [](const Operand &first, int64_t firstElementSize, const Operand &second,
       int64_t secondElementSize) {
      Layout one = layoutOf(first, firstElementSize), other = layoutOf(second, secondElementSize);
      if (one == other)
        return Relation::Same;
      return overlap(one, other) ? Relation::Overlapping : Relation::Interleaved;
    },
    [](const Operand &operand, int64_t elementSize, void *staged, bool isOutput,
       const tenon_executor &executor) {
      Layout layout = layoutOf(operand, elementSize);
      isOutput ? unpack(staged, layout, executor) : pack(layout, staged, executor);
    }};

/// One call of a function that has just been measured. Place every operand, then run().
/// The rare paths stay out of line, to keep a call on dense tensors short.
class Call {
public:
  Call(tenon_context &context, const tenon_function &function)
      : context(context), function(function), operands(context.operands),
        count(operandCount(function)) {
    context.completed = nullptr;
  }

  [[gnu::always_inline]] tenon_status placeDense(int32_t index, void *data) {
    Operand &operand = operands[index];
    operand.strided = nullptr;
    operand.staged = false;
    if (operand.size == 0) {
      // Compiled code may still compute addresses from it, so it gets a real, aligned pointer.
      operand.span = {};
      context.buffers[index] = &context;
      return TENON_OK;
    }
    if (!data)
      return context.fail(TENON_INVALID_ARGUMENT, "{0} is null, but is not empty", {name(index)});
    operand.span.begin = reinterpret_cast<uintptr_t>(data);
    if (__builtin_add_overflow(operand.span.begin, operand.size, &operand.span.end))
      return failAddress(index);
    context.buffers[index] = data;
    if (operand.span.begin & operand.alignmentMask)
      stage(index);
    return TENON_OK;
  }

  tenon_status placeView(int32_t index, const tenon_tensor &view) {
    if (operands[index].size == 0 || !view.data || (view.offset == 0 && isDense(view)))
      return placeDense(index, view.data);
    return placeStrided(index, view);
  }

  tenon_status run() {
    constexpr int32_t fewOutputs = 8;
    if (tenon_status status = isFirmware || function.output_count <= fewOutputs ? checkEveryPair()
                                                                                : checkNeighbours())
      return status;
    if (context.lateArenas)
      if (tenon_status status = checkLateArenas())
        return status;
    if (anyStaged)
      return runStaged();
    if (tenon_status status = needArena(context.hostWorkspaceSize()))
      return status;
    return invoke();
  }

private:
  TensorName name(int32_t index) const { return {&function, index}; }
  bool isOutput(int32_t index) const { return index >= function.input_count; }
  const ElementType &typeOf(int32_t index) const {
    return elementTypes[function.tensors[index].dtype];
  }
  void stage(int32_t index) { operands[index].staged = anyStaged = true; }

  const StridedSupport *findSupport() const { return isFirmware ? strided : &stridedSupport; }

  Relation relate(int32_t one, int32_t other) const {
    const Operand &first = operands[one], &second = operands[other];
    if (const StridedSupport *support = findSupport())
      return support->relate(first, typeOf(one).size, second, typeOf(other).size);
    bool isSame = first.span.begin == second.span.begin && first.span.end == second.span.end &&
                  typeOf(one).size == typeOf(other).size;
    return isSame ? Relation::Same : Relation::Overlapping;
  }

  /// Copies an input into the arena, or an output out of it.
  void copyStaged(int32_t index) const {
    const Operand &operand = operands[index];
    void *staged = context.buffers[index], *own = reinterpret_cast<void *>(operand.span.begin);
    if (const StridedSupport *support = findSupport())
      support->copy(operand, typeOf(index).size, staged, isOutput(index), context.executor);
    else
      memcpy(isOutput(index) ? own : staged, isOutput(index) ? staged : own,
             static_cast<size_t>(operand.size));
  }

  tenon_status failAddress(int32_t index) {
    return context.fail(TENON_INVALID_ARGUMENT,
                        "{0} reaches outside the address space; check its offset and strides",
                        {name(index)});
  }

  [[gnu::noinline]] tenon_status placeStrided(int32_t index, const tenon_tensor &view) {
    Operand &operand = operands[index];
    if (!findSpan(view, operand.span))
      return failAddress(index);
    if (isDense(view))
      return placeDense(index, static_cast<char *>(view.data) + view.offset * typeOf(index).size);
    if (isOutput(index) && overlapsItself(Layout::of(view)))
      return context.fail(
          TENON_OVERLAP, "{0} is {1} with strides {2}, so some of its elements share memory",
          {name(index), Extents{view.shape, view.rank}, Extents{view.strides, view.rank}});
    operand.strided = &view;
    if (isFirmware)
      strided = &stridedSupport;
    stage(index);
    return TENON_OK;
  }

  /// Checks an output against an earlier operand whose span it meets.
  [[gnu::noinline]] tenon_status checkPair(int32_t other, int32_t output) {
    Relation relation = relate(other, output);
    if (relation == Relation::Interleaved)
      return TENON_OK;
    if (isOutput(other) || relation == Relation::Overlapping)
      return context.fail(TENON_OVERLAP, "{0} overlaps {1}; give it memory of its own",
                          {name(output), name(other)});
    ptrdiff_t row = output - function.input_count;
    const uint8_t *rules = function.in_place;
    if (!rules || rules[row * function.input_count + other] == TENON_IN_PLACE_REFUSED)
      return context.fail(TENON_OVERLAP,
                          "{0} is {1}, but cannot be computed in place; give it memory of its own",
                          {name(output), name(other)});
    if (rules[row * function.input_count + other] == TENON_IN_PLACE_STAGED)
      stage(other);
    return TENON_OK;
  }

  tenon_status checkEveryPair() {
    for (int32_t output = function.input_count; output < count; ++output)
      for (int32_t other = 0; other < output; ++other)
        if (operands[output].span.meets(operands[other].span))
          if (tenon_status status = checkPair(other, output))
            return status;
    return TENON_OK;
  }

  /// The same as checkEveryPair(), without its quadratic time on a split into a thousand pieces.
  [[gnu::noinline]] tenon_status checkNeighbours() {
    int32_t *order = context.operandOrder;
    for (int32_t index = 0; index < count; ++index)
      order[index] = index;
    auto isLower = [&](int32_t a, int32_t b) {
      return operands[a].span.begin < operands[b].span.begin;
    };
    std::make_heap(order, order + count, isLower); // A fraction of std::sort's code.
    std::sort_heap(order, order + count, isLower);
    for (int32_t low = 0; low < count; ++low) {
      Span span = operands[order[low]].span;
      for (int32_t high = low + 1; high < count && span.meets(operands[order[high]].span); ++high) {
        auto [other, output] = std::minmax(order[low], order[high]);
        if (isOutput(output))
          if (tenon_status status = checkPair(other, output))
            return status;
      }
    }
    return TENON_OK;
  }

  /// An unbounded output of the last call may be an input, but this call writes over it.
  [[gnu::noinline]] tenon_status checkLateArenas() {
    for (const LateArena *arena = context.lateArenas; arena; arena = arena->next)
      for (int32_t index = 0; index < count; ++index) {
        if (!operands[index].span.meets(arena->span()))
          continue;
        if (isOutput(index))
          return context.fail(TENON_OVERLAP, "{0} lies in the context; give it memory of its own",
                              {name(index)});
        stage(index);
      }
    return TENON_OK;
  }

  /// Grows with room to spare, so that a sequence that keeps getting longer seldom allocates.
  tenon_status needArena(int64_t size) {
    if (size <= context.arenaSize)
      return TENON_OK;
    return context.growArena(size, context.arenaSize + context.arenaSize / 4);
  }

  [[gnu::noinline]] tenon_status runStaged() {
    if (context.device)
      if (tenon_status status = context.device->claimOperands(function))
        return status;
    int64_t size = context.hostWorkspaceSize();
    for (int32_t index = 0; index < count; ++index)
      if (operands[index].staged)
        size = withStaged(size, operands[index]);
    if (tenon_status status = needArena(size))
      return status;

    size = context.hostWorkspaceSize();
    for (int32_t index = 0; index < count; ++index) {
      if (!operands[index].staged)
        continue;
      size = withStaged(size, operands[index]);
      context.buffers[index] = context.arena + size - operands[index].size;
      if (!isOutput(index))
        copyStaged(index);
    }
    if (tenon_status status = invoke())
      return status;
    for (int32_t index = function.input_count; index < count; ++index)
      if (operands[index].staged)
        copyStaged(index);
    return TENON_OK;
  }

  tenon_status invoke() {
    if (function.state_count)
      if (tenon_status status = bindStates(context))
        return status;
    tenon_fault fault = {};
    Invocation invocation = {{launchKernel, context.dims, context.buffers, context.arena, &fault,
                              context.variant, context.module->weights, context.profiler.begin(),
                              context.resultExtents, reserve, &context.seed, context.prepared,
                              context.isPrepared, repeat},
                             &context};
    if (tenon_status status = context.device ? context.device->run(function, invocation.visible)
                                             : function.run(&invocation.visible))
      return context.device ? status : context.fail(status, fault);
    if (function.state_count)
      advanceStates(context);
    context.seed.call += &function - context.module->functions != TENON_FUNCTION_BACKWARD;
    context.completed = &function;
    return TENON_OK;
  }

  tenon_context &context;
  const tenon_function &function;
  Operand *operands;
  int32_t count;
  bool anyStaged = false;
  const StridedSupport *strided = nullptr; ///< Set once an operand needs it.
};

} // namespace

tenon_status tenon_call_function(tenon_context *context, int32_t function,
                                 const tenon_tensor *inputs, int32_t input_count,
                                 const tenon_tensor *outputs, int32_t output_count) {
  if (tenon_status status = enterFunction(context, function))
    return status;
  const tenon_function &callee = context->module->functions[function];
  if (tenon_status status = bindInputs(*context, callee, inputs, input_count))
    return status;
  if (tenon_status status = checkOutputs(*context, callee, outputs, output_count))
    return status;
  Call call(*context, callee);
  for (int32_t index = 0; index < input_count + output_count; ++index)
    if (tenon_status status = call.placeView(
            index, index < input_count ? inputs[index] : outputs[index - input_count]))
      return status;
  return call.run();
}

tenon_status tenon_call(tenon_context *context, const tenon_tensor *inputs, int32_t input_count,
                        const tenon_tensor *outputs, int32_t output_count) {
  return tenon_call_function(context, TENON_FUNCTION_MODEL, inputs, input_count, outputs,
                             output_count);
}

tenon_status tenon_call_dense(tenon_context *context, const tenon_module *module, int32_t function,
                              const int64_t *dims, void *const *buffers) {
  if (tenon_status status = enterFunction(context, function))
    return status;
  // The context may have a copy of the descriptor, with weights from a file.
  if (module != context->module && (!module || !TENON_RUNS_ABI(module->abi_version) ||
                                    module->functions != context->module->functions)) {
    const char *name = hasMessages ? tenon_module_name(module) : nullptr;
    return context->fail(TENON_INVALID_ARGUMENT,
                         "the context was created for module \"{0}\", and cannot run \"{1}\"",
                         {context->module->name, name ? name : "?"});
  }
  const tenon_function &callee = module->functions[function];
  if (!buffers && operandCount(callee))
    return context->fail(TENON_INVALID_ARGUMENT, "the array of buffers is null");
  if (tenon_status status = measure(*context, callee, dims))
    return status;
  Call call(*context, callee);
  for (int32_t index = 0; index < operandCount(callee); ++index)
    if (tenon_status status = call.placeDense(index, buffers[index]))
      return status;
  return call.run();
}
