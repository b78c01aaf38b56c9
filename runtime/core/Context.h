// The state behind a tenon_context.
#ifndef TENON_RUNTIME_CORE_CONTEXT_H
#define TENON_RUNTIME_CORE_CONTEXT_H

#include "runtime/core/Layout.h"
#include "runtime/core/Message.h"

namespace tenon::runtime {

/// One input or output of the call in progress.
struct Operand {
  int64_t size;                ///< Its dense bytes, for the dims last measured.
  uintptr_t alignmentMask;     ///< The address bits that compiled code needs to be zero.
  Span span;                   ///< Where the caller has it. Meets nothing when the size is 0.
  const tenon_tensor *strided; ///< The caller's view, or null if that is dense.
  bool staged;                 ///< Whether compiled code gets a dense copy in the arena instead.
};

} // namespace tenon::runtime

/// The arrays follow the struct in one allocation, and fit any function of the module.
struct tenon_context {
  const tenon_module *module;
  tenon_allocator allocator;
  tenon_executor executor;
  int32_t variant;

  /// The workspace, and after it the staged operands.
  char *arena;
  int64_t arenaSize;

  /// The last successful measurement, which calls with the same dims reuse.
  const tenon_function *measured;
  int64_t *dims;
  int64_t *extents; ///< Of each input, of each output, and then room for the derived ones.
  int64_t *outputExtents;
  int64_t workspaceSize;

  int64_t *boundDims; ///< As read from the inputs' shapes.
  tenon::runtime::Operand *operands;
  void **buffers;
  int32_t *operandOrder; ///< Room to sort the operands by address.

  tenon::runtime::Message error;

  /// Sets the error text and returns `status`.
  [[gnu::cold]] tenon_status fail(tenon_status status, const char *pattern,
                                  tenon::runtime::Message::Arguments arguments = {});
  [[gnu::cold]] tenon_status fail(tenon_status status, const tenon_fault &fault);

  /// Makes the arena at least `size` bytes, without keeping its content.
  tenon_status growArena(int64_t size);
};

namespace tenon::runtime {

/// Fills in `options`, which start as zeros. Returns false if `given` is invalid.
bool readOptions(const tenon_context_options *given, tenon_context_options &options);

inline int32_t operandCount(const tenon_function &function) {
  return function.input_count + function.output_count;
}

/// The size of an arena of `size` bytes with `operand` staged after them. It stops growing at a
/// size that no allocation satisfies, and so cannot overflow.
int64_t withStaged(int64_t size, const Operand &operand);

} // namespace tenon::runtime

#endif
