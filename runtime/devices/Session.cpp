// Runs a context's calls on a device, by serving the requests of compiled code.
#include "runtime/core/Platform.h"
#include "runtime/devices/Faults.h"
#include "runtime/devices/Resident.h"
#include "runtime/devices/StepCache.h"
#include "runtime/devices/StepTimes.h"
#include "runtime/devices/Tensors.h"

using namespace tenon::runtime;

namespace {

/// A table of functions for compiled code, and the way back from it.
template <typename Table, typename Owner>
struct Served {
  Table table;
  Owner *owner;

  static Owner &of(Table *table) { return *reinterpret_cast<Served *>(table)->owner; }
};

/// Is made and destroyed while the device is locked.
class Session final : public DeviceSession, public HeapObject {
public:
  Session(tenon_device &device, tenon_context &context)
      : device(device), driver(*device.driver), context(context) {}

  ~Session() {
    if (resident)
      resident->release(device);
  }

  tenon_status open() {
    tenon_status status = Resident::acquire(device, *context.module, resident);
    status = status ? status : tensors.open(resident->weights);
    return status ? status : faults.open();
  }

  void destroy() override {
    tenon_device *used = &device;
    {
      Lock lock(used->mutex);
      delete this;
    }
    tenon_device_close(used);
  }

  tenon_device *getDevice() override { return &device; }

  tenon_status reserve(const tenon_function &callee) override {
    if (tenon_status status = callee.state_count ? reserveStates(context) : TENON_OK)
      return status;
    Lock lock(device.mutex);
    return report(tensors.reserve(callee));
  }

  tenon_status fetchState(int32_t index) override {
    Lock lock(device.mutex);
    tenon_status status = driver.checkAlive();
    status = driver.conclude(status ? status : tensors.states.takeOut(index));
    if (!status)
      context.states[index].holder = State::Both;
    return report(status);
  }

  tenon_status claimOperands(const tenon_function &callee) override {
    for (int32_t index = 0; index < operandCount(callee); ++index) {
      Operand &operand = context.operands[index];
      if (!operand.staged || !isDeviceAddress(reinterpret_cast<void *>(operand.span.begin)))
        continue;
      if (operand.strided)
        return context.fail(TENON_INVALID_ARGUMENT, "{0} is on the device, so it must be dense",
                            {TensorName{&callee, index}});
      operand.staged = false;
    }
    return TENON_OK;
  }

  tenon_status run(const tenon_function &callee, tenon_invocation invocation) override {
    bool isProfiled = context.profiler.recorder.record;
    int64_t start = isProfiled ? monotonicNanoseconds() : 0;
    invocation.workspace = &dispatcher.table;
    invocation.recorder = isProfiled ? &recorder.table : nullptr;
    {
      Lock lock(device.mutex);
      driver.isTimed = isProfiled || context.queue;
      driver.intervals.truncate(0);
      tenon_status status = execute(callee, invocation);
      if (status)
        driver.abandon();
      else
        collectTimes();
      driver.isTimed = false;
      if (status)
        return report(status);
    }
    // Out of the lock, since the callback may use the device.
    times.report(context.profiler, start);
    return TENON_OK;
  }

private:
  tenon_status report(tenon_status status) {
    return status ? context.fail(status, "{0}", {&lastDeviceError()}) : TENON_OK;
  }

  tenon_status execute(const tenon_function &callee, tenon_invocation &invocation) {
    running = &callee;
    launches = reads = 0;
    endsWithRead = hasOutputs = false;
    served = TENON_OK;
    faults.beginCall();
    times.beginCall();
    if (tenon_status status = tensors.bringIn(callee))
      return status;
    tenon_status status = callee.run(&invocation);
    if (served)
      return served;
    if (const tenon_fault &fault = *invocation.fault; status)
      return failDevice(status, fault.message ? fault.message : "",
                        {fault.values[0], fault.values[1], fault.values[2], fault.values[3]});
    lastRead = {&callee, endsWithRead ? reads : 0};
    if (endsWithRead && hasOutputs)
      return TENON_OK;
    status = tensors.takeOut();
    return status ? status : faults.finish();
  }

  void collectTimes() {
    context.deviceNanoseconds = 0;
    for (Interval interval : driver.intervals)
      context.deviceNanoseconds += interval.end - interval.start;
    times.measure(driver.intervals);
  }

  //===--- Serving compiled code ---===//

  tenon_status dispatch(const tenon_dispatch *given) {
    const tenon_dispatch &request = *given;
    if (request.group_count <= 0)
      return TENON_OK;
    endsWithRead = false;
    const tenon_device_kernel &kernel = context.module->device->kernels[request.kernel];
    std::span<const tenon_binding> bound(request.bindings, kernel.binding_count);
    bool isBatchFull = launches && launches % Driver::batchSize == 0;
    // Kernels go on after a fault, but a call that fails must leave the states as they were.
    if (isBatchFull || (faults.arePossible() && tensors.overwritesState(bound)))
      if (tenon_status status = faults.finish())
        return status;

    int64_t tag = 0;
    tenon_status status = bindings.resize(kernel.binding_count + kernel.can_fault);
    status = status ? status : tensors.bind(bound, request.node, bindings);
    if (!status && kernel.can_fault)
      status = faults.bind(request.node, bindings[kernel.binding_count], tag);
    if (status)
      return status;

    Step *step = nullptr;
    status = setParameters(kernel, request, tag);
    if (!status)
      status = steps.get(driver, *resident->program, {request.kernel, bindings, parameters}, step);
    ++launches;
    return failAtNode(status ? status : driver.launch(*step), request.node);
  }

  tenon_status setParameters(const tenon_device_kernel &kernel, const tenon_dispatch &request,
                             int64_t tag) {
    parameters.truncate(0);
    int64_t own[] = {request.group_count, tag};
    if (tenon_status status = parameters.append(own, std::ssize(own)))
      return status;
    if (tenon_status status = parameters.append(request.parameters, kernel.parameter_count))
      return status;
    for (int64_t value : parameters)
      if (kernel.parameter_size == 4 && value != static_cast<int32_t>(value))
        return failDevice(TENON_DEVICE_ERROR,
                          "{0} is too large for a kernel's 32-bit indices; use smaller dimensions",
                          {value});
    return TENON_OK;
  }

  tenon_status read(const tenon_binding *tensor, int64_t offset, int64_t size, void *host) {
    Slice slice;
    tenon_status status = tensors.find(*tensor, "", slice);
    status = status ? status : driver.read(host, {slice.buffer, slice.offset + offset, size});
    // If the call before ended with this read, as one does with a check of its data, the outputs
    // come along. Should more work follow after all, they are copied again.
    endsWithRead = true;
    hasOutputs = lastRead == std::pair(running, ++reads);
    if (!status && hasOutputs)
      status = tensors.takeOut();
    return status ? status : faults.finish();
  }

  tenon_status reserveLate(int64_t region, int64_t size, int64_t largest, const char *node) {
    // In a loop, the iteration before may still be queued.
    if (!tensors.hasRoomFor(region, size))
      if (tenon_status status = faults.finish())
        return status;
    return failAtNode(tensors.reserveLate(region, size, largest), node);
  }

  /// The host has no other use for the context's late arenas, so each output takes one.
  tenon_status deliver(const tenon_binding *tensor, int64_t size, int64_t position) {
    endsWithRead = false;
    void *host = context.reserveLateArena(static_cast<int32_t>(position), size);
    if (!host)
      return failDevice(TENON_OUT_OF_MEMORY, "cannot allocate {0} bytes for {1}",
                        {size, TensorName{context.measured, static_cast<int32_t>(position)}});
    context.buffers[position] = host;
    if (size == 0)
      return TENON_OK;
    Slice slice;
    tenon_status status = tensors.find(*tensor, "", slice);
    return status ? status : driver.read(host, {slice.buffer, slice.offset, size});
  }

  tenon_status confirm() { return faults.arePossible() ? faults.finish() : TENON_OK; }

  using Dispatcher = Served<tenon_dispatcher, Session>;
  using Recorder = Served<tenon_recorder, Session>;

  /// The entry of the table for `method`.
  template <auto method, typename... Arguments>
  static tenon_status serve(tenon_dispatcher *table, Arguments... arguments) {
    Session &self = Dispatcher::of(table);
    if (!self.served)
      self.served = (self.*method)(arguments...);
    return self.served;
  }

  static void serveRecord(tenon_recorder *table, int32_t index, int64_t flops, int64_t bytes) {
    Session &self = Recorder::of(table);
    if (!self.served)
      self.served = self.times.add(index, flops, bytes, self.launches);
  }

  tenon_device &device;
  Driver &driver;
  tenon_context &context;
  Dispatcher dispatcher = {{serve<&Session::dispatch>, serve<&Session::read>,
                            serve<&Session::reserveLate>, serve<&Session::deliver>,
                            serve<&Session::confirm>},
                           this};
  Recorder recorder = {{serveRecord}, this};

  Resident *resident = nullptr;
  Tensors tensors{device, context};
  Faults faults{driver};
  StepCache steps;
  /// The function of the last call that succeeded, and the number of the read that ended it, or 0.
  std::pair<const tenon_function *, int64_t> lastRead = {};

  // The call in progress.
  const tenon_function *running = nullptr;
  tenon_status served = TENON_OK; ///< The first failure of a request from compiled code.
  int64_t launches = 0, reads = 0;
  bool endsWithRead = false; ///< Whether nothing has been queued since the latest read.
  bool hasOutputs = false;   ///< Whether that read has brought the outputs along.
  StepTimes times;
  Vector<Slice> bindings;
  Vector<int64_t> parameters;
};

} // namespace

tenon_status tenon::runtime::attachSession(const tenon_device_backend *backend,
                                           tenon_device *device, tenon_context *context) {
  lastDeviceError().clear();
  if (device && device->backend != backend)
    return failDevice(TENON_INVALID_ARGUMENT,
                      "the module is compiled for {0}, but the device is {1}'s",
                      {static_cast<const Backend *>(backend)->name, device->backend->name});
  if (device)
    device->retain();
  else if (tenon_status status = openDefaultDevice(backend, device))
    return status;
  auto *session = new Session(*device, *context);
  if (!session) {
    tenon_device_close(device);
    return failHostMemory();
  }
  context->device = session;
  Lock lock(device->mutex);
  return session->open();
}

tenon_device *tenon_context_device(const tenon_context *context) {
  return context && context->device ? context->device->getDevice() : nullptr;
}
