// The state behind a tenon_context.
#ifndef TENON_RUNTIME_CORE_CONTEXT_H
#define TENON_RUNTIME_CORE_CONTEXT_H

#include "runtime/core/Allocator.h"
#include "runtime/core/Device.h"
#include "runtime/core/Failure.h"
#include "runtime/core/Layout.h"
#include "runtime/core/Profile.h"
#include "runtime/core/State.h"

namespace tenon::runtime {

/// One input or output of the call in progress.
struct Operand {
  int64_t size;                ///< Its dense bytes, for the dims last measured.
  uintptr_t alignmentMask;     ///< The address bits that compiled code needs to be zero.
  Span span;                   ///< Where the caller has it. Meets nothing when the size is 0.
  const tenon_tensor *strided; ///< The caller's view, or null if that is dense.
  bool staged;                 ///< Whether compiled code gets a dense copy in the arena instead.
};

/// The memory for what follows a size without a bound. Its bytes come after this header.
struct alignas(TENON_ALIGNMENT) LateArena {
  LateArena *next;
  int64_t size;
  int32_t number;

  Span span() const {
    auto begin = reinterpret_cast<uintptr_t>(this + 1);
    return {begin, begin + static_cast<uintptr_t>(size)};
  }
};

/// What an optional feature keeps in a context. The context knows only how to end it, so that the
/// feature is linked only if it is used.
struct Extension {
  void (*destroy)(Extension *self);
};

} // namespace tenon::runtime

/// The arrays follow the struct in one allocation, and fit any function of the module.
struct tenon_context {
  const tenon_module *module;
  tenon_allocator allocator; ///< Never empty.
  tenon_executor executor;
  int32_t variant;
  bool borrowsArena;
  bool isPrepared;

  /// The workspace, and after it the staged operands.
  char *arena;
  int64_t arenaSize;
  tenon::runtime::LateArena *lateArenas;

  /// The last successful measurement, which calls with the same dims reuse.
  const tenon_function *measured;
  int64_t *dims;
  int64_t *extents; ///< Of each input, of each output, and then room for the derived ones.
  int64_t *outputExtents;
  int64_t workspaceSize;
  int64_t scratchSize; ///< That each thread needs to take whole iterations of a loop.

  int64_t *boundDims; ///< As read from the inputs' shapes.
  tenon::runtime::Operand *operands;
  void **buffers;
  int32_t *operandOrder; ///< Room to sort the operands by address.

  tenon_seed seed;
  void *prepared; ///< See tenon_invocation.prepared. Only a tape sets it.
  tenon::runtime::State *states;
  /// The function whose call was the last to run and succeed, until another is measured.
  const tenon_function *completed;
  int64_t *resultExtents; ///< See tenon_invocation.extents.

  tenon::runtime::Extension *queue;      ///< Of submitted calls; null until the first.
  tenon::runtime::DeviceSession *device; ///< Null on the CPU.
  int64_t deviceNanoseconds;             ///< What a device spent in the kernels of the last call.
  tenon::runtime::Profiler profiler;

  tenon::runtime::Failure error;

  const tenon_function &model() const { return module->functions[TENON_FUNCTION_MODEL]; }

  /// How much of the workspace that was last measured is in the arena. A device has its own.
  int64_t hostWorkspaceSize() const { return device ? 0 : workspaceSize; }

  void *allocate(int64_t size) const { return tenon::runtime::allocateFrom(allocator, size); }
  void release(void *pointer) const { tenon::runtime::releaseTo(allocator, pointer); }

  /// Sets the error text and returns `status`.
  [[gnu::always_inline]] tenon_status fail(tenon_status status, const char *pattern,
                                           tenon::runtime::Message::Arguments arguments = {}) {
    return tenon::runtime::hasMessages ? failInWords(status, pattern, arguments)
                                       : error.set(status, pattern, arguments);
  }
  [[gnu::cold]] tenon_status failInWords(tenon_status status, const char *pattern,
                                         tenon::runtime::Message::Arguments arguments);
  [[gnu::cold]] tenon_status fail(tenon_status status, const tenon_fault &fault);

  /// Makes the arena at least `size` bytes, without keeping its content. If it has to grow, it
  /// grows to at least `roomySize`.
  tenon_status growArena(int64_t size, int64_t roomySize = 0);
  /// See tenon_invocation.reserve.
  void *reserveLateArena(int32_t number, int64_t size);
  /// `size` bytes for each of `threads`. Null if there is no room, which only costs time.
  char *reserveScratch(int32_t threads, int64_t size);
};

namespace tenon::runtime {

/// Fills in `options`, which start as zeros. Returns false if `given` is invalid.
bool readOptions(const tenon_context_options *given, tenon_context_options &options);

/// tenon_context_create(). `fallback` serves unless the options name an allocator.
tenon_status createContext(const tenon_module *module, const tenon_context_options *options,
                           tenon_allocator fallback, tenon_context **context);

/// What a function of the API does first. Returns false if the context is null.
inline bool enter(tenon_context *context) {
  if (context)
    context->error.clear();
  return context;
}

/// The same for a request about one of the module's functions.
inline tenon_status enterFunction(tenon_context *context, int32_t function) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (function >= 0 && function < context->module->function_count)
    return TENON_OK;
  return context->fail(TENON_INVALID_ARGUMENT, "module \"{0}\" has no function {1}",
                       {context->module->name, function});
}

/// Checks a request for item `index` of the `count` that are of `kind`, to or from `pointer`.
tenon_status checkItem(tenon_context &context, const char *kind, int32_t index, int32_t count,
                       const void *pointer);

inline int32_t operandCount(const tenon_function &function) {
  return function.input_count + function.output_count;
}

/// The size of an arena of `size` bytes with `operand` staged after them. It stops growing at a
/// size that no allocation satisfies, and so cannot overflow.
int64_t withStaged(int64_t size, const Operand &operand);

} // namespace tenon::runtime

#endif
