// Modules written by hand, so that the runtime is tested apart from the compiler.
#ifndef TENON_TEST_UNIT_RUNTIME_MODULES_H
#define TENON_TEST_UNIT_RUNTIME_MODULES_H

#include "tenon/abi.h"
#include "tenon/tenon.hpp"

#include <string>
#include <vector>

namespace tenon::test {

/// (a: f32[rows, 3], b: f32[rows, 3]) -> (sum: f32[rows, 3], reversed: f32[rows, 3]), where
/// `reversed` is `a` back to front. `sum` may be computed in place of `b`, and `reversed` in place
/// of a staged `a`. It uses 12 bytes of workspace a row, refuses 13 rows, and faults on a negative
/// first element of `b`.
extern const tenon_module mixModule;

/// A module that copies each of its inputs to an output. All extents are dynamic and independent.
class Identity {
public:
  Identity(tenon_dtype dtype, int32_t rank, int32_t count = 1);
  Identity(const Identity &) = delete;
  Identity &operator=(const Identity &) = delete;
  ~Identity();

  tenon_module module = {};
  tenon_function function = {};
  std::vector<tenon_tensor_info> tensors;

  /// What the last call was given.
  std::vector<void *> buffers;
  int32_t variant = -1;

  /// If not negative, a call launches an empty kernel with this cost.
  int64_t cost = -1;
  /// If it has a body, a call runs this loop.
  tenon_loop loop = {};

private:
  static tenon_status measure(const int64_t *dims, int64_t *extents, int64_t *sizes,
                              tenon_fault *fault);
  static tenon_status run(tenon_invocation *invocation);

  std::vector<int64_t> shape;
  std::vector<const char *> dimNames;
  std::vector<int32_t> inputDims;
};

/// Counts its blocks, and fails once `remaining` allocations have succeeded.
struct CountingAllocator {
  int allocations = 0;
  int live = 0;
  int remaining = INT32_MAX;

  tenon_allocator hook();
};

/// Throws if there is no context to be had.
Context makeContext(const tenon_module &module, const ContextOptions &options = {});

inline std::string errorOf(const Context &context) { return context.error(); }

tenon_tensor strided(const void *data, tenon_dtype dtype, const std::vector<int64_t> &shape,
                     const std::vector<int64_t> &strides, int64_t offset = 0);

/// The index in `data` of each element of a view, in row-major order.
std::vector<int64_t> elementIndices(const tenon_tensor &view);

} // namespace tenon::test

#endif
