// Owners for the objects of tenon.h. C++17. Failures stay statuses, so this needs no exceptions.
#ifndef TENON_TENON_HPP
#define TENON_TENON_HPP

#include "tenon/tenon.h"

#include <chrono>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

// The compiler's own classes are in `tenon` too. The inline namespace keeps the symbols apart.
namespace tenon {
inline namespace api {

/// The element type that a C++ arithmetic type stands for.
template <typename T>
constexpr tenon_dtype dtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "use tenon_tensor_view for this type");
  if constexpr (std::is_same_v<T, bool>)
    return TENON_BOOL;
  else if constexpr (std::is_floating_point_v<T>)
    return sizeof(T) == 2 ? TENON_F16 : sizeof(T) == 4 ? TENON_F32 : TENON_F64;
  else
    return (std::is_signed_v<T> ? TENON_I8 : TENON_U8) + (sizeof(T) == 8 ? 3 : sizeof(T) / 2);
}

/// A dense row-major view.
template <typename T>
tenon_tensor view(const T *data, std::initializer_list<int64_t> shape) {
  return tenon_tensor_view(data, dtypeOf<T>(), static_cast<int32_t>(shape.size()), shape.begin());
}

/// A function parameter that takes a braced list or any contiguous container.
template <typename T>
class List {
public:
  List() = default;
  List(const std::initializer_list<T> &items) : List(std::data(items), items.size()) {}
  template <typename Container, typename = decltype(std::data(std::declval<const Container &>()))>
  List(const Container &items) : List(std::data(items), std::size(items)) {}

  const T *data() const { return first; }
  int32_t size() const { return count; }

private:
  List(const T *items, size_t size) : first(items), count(static_cast<int32_t>(size)) {}

  const T *first = nullptr;
  int32_t count = 0;
};

/// A dense tensor that owns its memory.
class Buffer {
public:
  Buffer() = default;
  Buffer(Buffer &&other) noexcept { swap(other); }
  Buffer &operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { tenon_tensor_free(&tensor, &allocator); }

  /// Takes the type and shape of `like`, with uninitialized elements.
  [[nodiscard]] tenon_status allocate(tenon_tensor like, tenon_allocator source = {}) {
    if (tenon_status status = tenon_tensor_allocate(&like, &source))
      return status;
    tenon_tensor_free(&tensor, &allocator);
    tensor = like;
    allocator = source;
    return TENON_OK;
  }

  const tenon_tensor &view() const { return tensor; }

  /// Null unless the elements are of type T.
  template <typename T>
  T *data() const {
    return tensor.dtype == dtypeOf<T>() ? static_cast<T *>(tensor.data) : nullptr;
  }

private:
  void swap(Buffer &other) noexcept {
    std::swap(tensor, other.tensor);
    std::swap(allocator, other.allocator);
  }

  tenon_tensor tensor = {};
  tenon_allocator allocator = {};
};

class ThreadPool {
public:
  [[nodiscard]] tenon_status create(int32_t threadCount = 0, tenon_allocator allocator = {}) {
    tenon_thread_pool *created = nullptr;
    tenon_status status = tenon_thread_pool_create(threadCount, &allocator, &created);
    pool.reset(created);
    return status;
  }

  tenon_executor executor() const { return tenon_thread_pool_executor(pool.get()); }

private:
  struct Destroy {
    void operator()(tenon_thread_pool *owned) const { tenon_thread_pool_destroy(owned); }
  };
  std::unique_ptr<tenon_thread_pool, Destroy> pool;
};

/// A weights file, for a module that was compiled with `--weights file`. It cannot move.
class Weights {
public:
  Weights() = default;
  Weights(const Weights &) = delete;
  Weights &operator=(const Weights &) = delete;
  ~Weights() { tenon_weights_close(&weights); }

  [[nodiscard]] tenon_status open(const tenon_module &compiled, const char *path) {
    tenon_weights_close(&weights);
    return tenon_weights_open(&weights, &compiled, path);
  }
  [[nodiscard]] tenon_status attach(const tenon_module &compiled, const void *data, size_t size) {
    tenon_weights_close(&weights);
    return tenon_weights_attach(&weights, &compiled, data, size);
  }
  [[nodiscard]] tenon_status verify() { return tenon_weights_verify(&weights); }

  /// For contexts, once the weights are open.
  const tenon_module &module() const { return *weights.module; }
  const char *error() const { return weights.error; }

private:
  tenon_weights weights = {nullptr, "", {}};
};

/// A submitted call, which its destructor waits for.
class Future {
public:
  [[nodiscard]] tenon_status wait() { return tenon_future_wait(future.get(), TENON_FOREVER); }
  /// TENON_PENDING if the call is not done in time.
  [[nodiscard]] tenon_status waitFor(std::chrono::nanoseconds timeout) {
    return tenon_future_wait(future.get(), timeout.count() < 0 ? 0 : timeout.count());
  }

  const char *error() const { return tenon_future_error(future.get()); }
  tenon_timings timings() const { return tenon_future_timings(future.get()); }

private:
  friend class Context;
  struct Destroy {
    void operator()(tenon_future *owned) const { tenon_future_destroy(owned); }
  };
  std::unique_ptr<tenon_future, Destroy> future;
};

struct ContextOptions : tenon_context_options {
  ContextOptions() : tenon_context_options TENON_CONTEXT_OPTIONS_INIT {}
};

class Context {
public:
  [[nodiscard]] tenon_status create(const tenon_module &module,
                                    const tenon_context_options &options = ContextOptions()) {
    tenon_context *created = nullptr;
    tenon_status status = tenon_context_create(&module, &options, &created);
    context.reset(created);
    return status;
  }

  /// Lives wholly in `memory`, and never allocates.
  [[nodiscard]] tenon_status createIn(const tenon_module &module, void *memory, size_t size,
                                      const tenon_context_options &options = ContextOptions()) {
    context.reset(); // It may be in the same memory.
    tenon_context *created = nullptr;
    tenon_status status = tenon_context_create_in(&module, &options, memory, size, &created);
    context.reset(created);
    return status;
  }

  [[nodiscard]] tenon_status setWorkspace(void *memory, size_t size) {
    return tenon_context_set_workspace(get(), memory, size);
  }

  /// `dims` has a value for each dynamic dimension.
  [[nodiscard]] tenon_status reserve(List<int64_t> dims = {},
                                     tenon_reserve what = TENON_RESERVE_DENSE) {
    return tenon_context_reserve(get(), dims.data(), what);
  }

  /// `outputs` is a contiguous container with a tenon_tensor for each output.
  template <typename Container>
  [[nodiscard]] tenon_status inferOutputs(List<tenon_tensor> inputs, Container &outputs) {
    return tenon_infer_outputs(get(), inputs.data(), inputs.size(), std::data(outputs),
                               static_cast<int32_t>(std::size(outputs)));
  }

  [[nodiscard]] tenon_status call(List<tenon_tensor> inputs, List<tenon_tensor> outputs) {
    return tenon_call(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size());
  }

  [[nodiscard]] tenon_status submit(List<tenon_tensor> inputs, List<tenon_tensor> outputs,
                                    Future &future) {
    tenon_future *created = nullptr;
    tenon_status status =
        tenon_submit(get(), inputs.data(), inputs.size(), outputs.data(), outputs.size(), &created);
    future.future.reset(created);
    return status;
  }

  /// `shape` has room for the output's rank.
  [[nodiscard]] tenon_status outputShape(int32_t index, int64_t *shape) {
    return tenon_context_output_shape(get(), index, shape);
  }
  [[nodiscard]] tenon_status getOutput(int32_t index, tenon_tensor &view) {
    return tenon_context_get_output(get(), index, &view);
  }

  [[nodiscard]] tenon_status resetStates() { return tenon_context_reset(get()); }
  [[nodiscard]] tenon_status getState(int32_t index, tenon_tensor &view) {
    return tenon_context_get_state(get(), index, &view);
  }
  [[nodiscard]] tenon_status setState(int32_t index, const tenon_tensor &value) {
    return tenon_context_set_state(get(), index, &value);
  }

  [[nodiscard]] tenon_status setSeed(uint64_t seed, uint64_t call = 0) {
    return tenon_context_set_seed(get(), seed, call);
  }
  [[nodiscard]] tenon_status getSeed(uint64_t &seed, uint64_t &call) {
    return tenon_context_get_seed(get(), &seed, &call);
  }

  const char *error() const { return tenon_context_error(get()); }
  const char *variant() const { return tenon_context_variant(get()); }

  /// For a module's typed entry point.
  tenon_context *get() const { return context.get(); }

private:
  struct Destroy {
    void operator()(tenon_context *owned) const { tenon_context_destroy(owned); }
  };
  std::unique_ptr<tenon_context, Destroy> context;
};

} // namespace api
} // namespace tenon

#endif
