// The device backend of a module for the web: hands what compiled code asks for to webgpu.js.
// Any request may answer TENON_PENDING, which ends the call as a failure does, with the states and
// the seed as they were. webgpu.js makes the call again once the GPU has answered.
#include "runtime/core/Context.h"

#include <new>

using namespace tenon::runtime;

// Sizes are doubles, which reach JavaScript as plain numbers.
#define IMPORT(name) __attribute__((import_module("webgpu"), import_name(#name))) tenon_status name

namespace host {
IMPORT(attach)(const char *prelude, const void *weights, double weightsSize);
IMPORT(begin)(double workspaceSize, const tenon_seed *seed);
/// `upload` says that only the host has its value.
IMPORT(bindState)(int32_t index, int32_t half, int32_t nextHalf, double capacity,
                  const void *upload);
IMPORT(fetchState)(int32_t index, int32_t half, double capacity, void *to);
IMPORT(dispatch)(int32_t kernel, const char *name, const char *source, int32_t canFault,
                 double groupCount, const tenon_binding *bindings, int32_t bindingCount,
                 const int64_t *parameters, int32_t parameterCount, const char *node);
IMPORT(read)(const tenon_binding *tensor, double offset, double size, void *to);
IMPORT(reserve)(int32_t region, double size, double largest, const char *node);
IMPORT(deliver)(const tenon_binding *tensor, double size, int32_t position);
IMPORT(confirm)();
IMPORT(finish)();
} // namespace host

namespace {

class Session final : public DeviceSession {
public:
  explicit Session(tenon_context &context) : context(context) {}

  void destroy() override { context.release(this); }
  // The script reserves nothing ahead, binds the operands itself, and has the device.
  tenon_status reserve(const tenon_function &) override { return TENON_OK; }
  tenon_status claimOperands(const tenon_function &) override { return TENON_OK; }
  tenon_device *getDevice() override { return nullptr; }

  tenon_status fetchState(int32_t index) override {
    State &state = context.states[index];
    tenon_status status =
        host::fetchState(index, state.current > state.next, double(state.capacity), state.current);
    if (!status)
      state.holder = State::Both;
    return status;
  }

  tenon_status run(const tenon_function &function, tenon_invocation invocation) override {
    if (tenon_status status = host::begin(double(context.workspaceSize), &context.seed))
      return status;
    for (int32_t index = 0; index < function.state_count; ++index) {
      const State &state = context.states[index];
      bool isEmpty = std::count(state.shape, state.shape + function.states[index].info.rank, 0);
      if (tenon_status status = host::bindState(
              index, state.current > state.next, state.next > state.current, double(state.capacity),
              state.holder == State::Host && !isEmpty ? state.current : nullptr))
        return status;
    }
    Dispatcher dispatcher = {{dispatch, read, reserveLate, deliver, confirm},
                             context.module->device};
    invocation.workspace = &dispatcher.table;
    invocation.recorder = nullptr;
    tenon_status status = function.run(&invocation);
    return status ? context.fail(status, *invocation.fault) : host::finish();
  }

private:
  struct Dispatcher {
    tenon_dispatcher table;
    const tenon_device_program *program;
  };

  static tenon_status dispatch(tenon_dispatcher *table, const tenon_dispatch *request) {
    if (request->group_count <= 0)
      return TENON_OK;
    const tenon_device_kernel &kernel =
        reinterpret_cast<Dispatcher *>(table)->program->kernels[request->kernel];
    return host::dispatch(int32_t(request->kernel), kernel.name, kernel.source, kernel.can_fault,
                          double(request->group_count), request->bindings, kernel.binding_count,
                          request->parameters, kernel.parameter_count, request->node);
  }

  static tenon_status read(tenon_dispatcher *, const tenon_binding *tensor, int64_t offset,
                           int64_t size, void *to) {
    return host::read(tensor, double(offset), double(size), to);
  }

  static tenon_status reserveLate(tenon_dispatcher *, int64_t region, int64_t size, int64_t largest,
                                  const char *node) {
    return host::reserve(int32_t(region), double(size), double(largest), node);
  }

  static tenon_status deliver(tenon_dispatcher *, const tenon_binding *tensor, int64_t size,
                              int64_t position) {
    return host::deliver(tensor, double(size), int32_t(position));
  }

  static tenon_status confirm(tenon_dispatcher *) { return host::confirm(); }

  tenon_context &context;
};

tenon_status attach(const tenon_device_backend *, tenon_device *, tenon_context *context) {
  void *memory = context->allocate(sizeof(Session));
  if (!memory)
    return TENON_OUT_OF_MEMORY;
  context->device = new (memory) Session(*context);
  const tenon_module &module = *context->module;
  return host::attach(module.device->prelude, module.weights, double(module.weights_size));
}

} // namespace

const tenon_device_backend *tenon_webgpu_backend() {
  static constexpr tenon_device_backend backend = {attach};
  return &backend;
}
