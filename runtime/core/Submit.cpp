// Asynchronous calls. A context gets a thread at its first submission, which makes ordinary calls
// in order; so whatever a call can run on, a future can too.
#include "runtime/core/Context.h"
#include "runtime/core/Platform.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <utility>

using namespace tenon::runtime;

/// A view for each of the model's operands follows the struct in one allocation. The context's
/// thread owns the results until it posts `finished`.
struct tenon_future {
  tenon_allocator allocator = {};
  tenon_future *next = nullptr;
  int32_t inputCount = 0, outputCount = 0; ///< As given, for the call to check.
  int64_t submittedAt = 0;

  tenon_status status = TENON_OK;
  tenon_timings timings = {};
  Failure error;

  Semaphore finished;
  bool isDone = false; ///< Whether a wait has taken the post.

  tenon_tensor *views() { return reinterpret_cast<tenon_tensor *>(this + 1); }

  void run(tenon_context &context) {
    int64_t start = monotonicNanoseconds();
    context.deviceNanoseconds = 0;
    status = tenon_call(&context, views(), inputCount, views() + context.model().input_count,
                        outputCount);
    timings = {start - submittedAt, monotonicNanoseconds() - start, context.deviceNanoseconds};
    error = context.error;
    finished.post();
  }
};

namespace {

struct Queue : Extension {
  tenon_context &context;
  /// The calls that the thread has not yet seen, the latest first.
  std::atomic<tenon_future *> incoming = nullptr;
  /// Posted once for each call, and once more to stop.
  Semaphore work;
  Thread thread;

  explicit Queue(tenon_context &context) : Extension{stop}, context(context) {}

  void push(tenon_future *future) {
    future->next = incoming.load(std::memory_order_relaxed);
    while (!incoming.compare_exchange_weak(future->next, future, std::memory_order_release,
                                           std::memory_order_relaxed)) {
    }
    work.post();
  }

  /// Takes what has come in, the earliest first.
  tenon_future *takeIncoming() {
    tenon_future *earliest = nullptr;
    for (tenon_future *rest = incoming.exchange(nullptr, std::memory_order_acquire); rest;) {
      tenon_future *future = std::exchange(rest, rest->next);
      future->next = std::exchange(earliest, future);
    }
    return earliest;
  }

  void serve() {
    for (tenon_future *waiting = nullptr;;) {
      work.wait();
      if (!waiting)
        waiting = takeIncoming();
      if (!waiting)
        return;
      // Its owner may free a future as soon as it has run.
      std::exchange(waiting, waiting->next)->run(context);
    }
  }

  void release() {
    tenon_context &owner = context;
    this->~Queue();
    owner.release(this);
  }

  static void stop(Extension *self) {
    auto *queue = static_cast<Queue *>(self);
    queue->work.post();
    queue->thread.join();
    queue->release();
  }
};

/// Makes sure that the context has a thread, which in the child of a fork() it has lost.
tenon_status startQueue(tenon_context &context) {
  if (auto *queue = static_cast<Queue *>(context.queue)) {
    if (!queue->thread.isInherited())
      return TENON_OK;
    context.queue = nullptr;
    queue->release();
  }
  void *block = context.allocate(sizeof(Queue));
  if (!block)
    return TENON_OUT_OF_MEMORY;
  auto *queue = new (block) Queue(context);
  if (!queue->thread.start([](void *self) { static_cast<Queue *>(self)->serve(); }, queue)) {
    queue->release();
    return TENON_SYSTEM_ERROR;
  }
  context.queue = queue;
  return TENON_OK;
}

} // namespace

// The context's error belongs to its thread, so a failure here has only its status.
tenon_status tenon_submit(tenon_context *context, const tenon_tensor *inputs, int32_t input_count,
                          const tenon_tensor *outputs, int32_t output_count,
                          tenon_future **future) {
  if (!future)
    return TENON_INVALID_ARGUMENT;
  *future = nullptr;
  if (!context || input_count < 0 || output_count < 0 || (input_count && !inputs) ||
      (output_count && !outputs))
    return TENON_INVALID_ARGUMENT;
  if (tenon_status status = startQueue(*context))
    return status;
  const tenon_function &model = context->model();
  void *block = context->allocate(int64_t{sizeof(tenon_future)} +
                                  operandCount(model) * int64_t{sizeof(tenon_tensor)});
  if (!block)
    return TENON_OUT_OF_MEMORY;
  auto *created = *future = new (block) tenon_future;
  created->allocator = context->allocator;
  created->inputCount = input_count;
  created->outputCount = output_count;
  std::copy_n(inputs, std::min(input_count, model.input_count), created->views());
  std::copy_n(outputs, std::min(output_count, model.output_count),
              created->views() + model.input_count);
  created->submittedAt = monotonicNanoseconds();
  static_cast<Queue *>(context->queue)->push(created);
  return TENON_OK;
}

tenon_status tenon_future_wait(tenon_future *future, int64_t timeout_ns) {
  if (!future)
    return TENON_INVALID_ARGUMENT;
  future->isDone = future->isDone || future->finished.wait(timeout_ns);
  if (!future->isDone)
    return TENON_PENDING;
  return future->status;
}

const char *tenon_future_error(const tenon_future *future) {
  return !future ? "the future is null" : future->isDone ? future->error.text() : "";
}

tenon_timings tenon_future_timings(const tenon_future *future) {
  return future && future->isDone ? future->timings : tenon_timings{};
}

void tenon_future_destroy(tenon_future *future) {
  if (!future)
    return;
  tenon_future_wait(future, TENON_FOREVER);
  tenon_allocator allocator = future->allocator;
  future->~tenon_future();
  releaseTo(allocator, future);
}
