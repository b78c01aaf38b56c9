// Contexts and workspaces in memory that the host owns.
#include "runtime/core/Context.h"
#include "runtime/core/Tensor.h"

#include <algorithm>

using namespace tenon::runtime;

namespace {

/// Hands out aligned pieces from the front of some memory, and takes none back.
struct Remainder {
  char *next;
  size_t size;

  void *take(size_t bytes) {
    size_t padding = -reinterpret_cast<uintptr_t>(next) % TENON_ALIGNMENT;
    if (padding > size || bytes > size - padding)
      return nullptr;
    char *piece = next + padding;
    next = piece + bytes;
    size -= padding + bytes;
    return piece;
  }

  static void *call(void *self, void *pointer, size_t bytes) {
    return self && !pointer ? static_cast<Remainder *>(self)->take(bytes) : nullptr;
  }
};

} // namespace

tenon_status tenon_context_create_in(const tenon_module *module,
                                     const tenon_context_options *options, void *memory,
                                     size_t size, tenon_context **context) {
  if (context)
    *context = nullptr;
  tenon_context_options settings = {};
  if (!memory || !readOptions(options, settings) || settings.allocator.call)
    return TENON_INVALID_ARGUMENT;
  Remainder rest = {static_cast<char *>(memory), size};
  if (tenon_status status = createContext(module, options, {&rest, Remainder::call}, context))
    return status;
  (*context)->allocator.self = nullptr;
  (*context)->borrowsArena = true;
  if (void *workspace = rest.take(0))
    return tenon_context_set_workspace(*context, workspace, rest.size);
  return TENON_OK;
}

tenon_status tenon_context_set_workspace(tenon_context *context, void *memory, size_t size) {
  if (!enter(context))
    return TENON_INVALID_ARGUMENT;
  if (reinterpret_cast<uintptr_t>(memory) % TENON_ALIGNMENT)
    return context->fail(TENON_INVALID_ARGUMENT, "the workspace must be aligned to {0} bytes",
                         {TENON_ALIGNMENT});
  if (!context->borrowsArena)
    context->release(context->arena);
  context->arena = static_cast<char *>(memory);
  context->arenaSize = memory ? static_cast<int64_t>(std::min<size_t>(size, maxBytes)) : 0;
  context->borrowsArena = memory != nullptr;
  return TENON_OK;
}
