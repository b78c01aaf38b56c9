// Runs a context's calls on a device: serves the dispatches of compiled code, and reports the
// faults and the times of the kernels.
#include "runtime/core/Platform.h"
#include "runtime/devices/Operands.h"
#include "runtime/devices/Resident.h"
#include "runtime/devices/States.h"
#include "runtime/devices/StepCache.h"

using namespace tenon::runtime;

namespace {

/// What kernels write when an index is out of range.
struct FaultRecord {
  int32_t tag;
  uint32_t indexLow;
  int32_t indexHigh;
  int32_t extent;
};

/// A step of the module that has been dispatched, for the profiler.
struct ProfiledStep {
  int32_t index;
  int64_t flops, bytes;
  int64_t launchEnd; ///< How many launches the call had made after it.
  Interval interval;
};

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
    driver.release(faultBuffer);
    driver.release(emptyInput);
    driver.release(emptyOutputs);
    if (resident)
      resident->release(device);
  }

  tenon_status open() {
    if (tenon_status status = operandSets.resize(context.module->function_count))
      return status;
    if (tenon_status status = Resident::acquire(device, *context.module, resident))
      return status;
    if (tenon_status status = driver.allocate(emptyInput, 0))
      return status;
    return driver.allocate(faultBuffer, sizeof(FaultRecord));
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
    tenon_status status = enter(callee);
    status = status ? status : operands->reserve(device, context, callee);
    return report(status ? status : states.bringIn(device, /*isForCall=*/false));
  }

  tenon_status fetchState(int32_t index) override {
    Lock lock(device.mutex);
    tenon_status status = driver.checkAlive();
    status = status ? status : states.takeOut(index);
    status = status ? status : driver.finish();
    if (status)
      driver.abandon();
    else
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
    // Out of the lock, since the callback may use the device. The two clocks share no origin, so
    // the first kernel is taken to start with the call.
    for (const ProfiledStep &step : profiledSteps)
      context.profiler.report(step.index, start + step.interval.start,
                              step.interval.end - step.interval.start, step.flops, step.bytes);
    return TENON_OK;
  }

private:
  tenon_status report(tenon_status status) {
    return status ? context.fail(status, "{0}", {&lastDeviceError()}) : TENON_OK;
  }

  tenon_status enter(const tenon_function &callee) {
    function = &callee;
    operands = &operandSets[&callee - context.module->functions];
    if (tenon_status status = driver.checkAlive())
      return status;
    return arena.resize(device, context.workspaceSize);
  }

  tenon_status execute(const tenon_function &callee, tenon_invocation &invocation) {
    launches = 0;
    served = TENON_OK;
    faultNodes.truncate(0);
    profiledSteps.truncate(0);
    if (tenon_status status = enter(callee))
      return status;
    if (tenon_status status = operands->bringIn(device, context, callee))
      return status;
    if (tenon_status status = states.bringIn(device, /*isForCall=*/true))
      return status;
    if (tenon_status status = callee.run(&invocation); served || status) {
      const tenon_fault &fault = *invocation.fault;
      return served
                 ? served
                 : failDevice(status, fault.message ? fault.message : "",
                              {fault.values[0], fault.values[1], fault.values[2], fault.values[3]});
    }
    if (tenon_status status = operands->takeOut(driver, context, callee))
      return status;
    return finish();
  }

  //===--- Serving compiled code ---===//

  tenon_status find(const tenon_binding &binding, Slice &slice) {
    if (binding.size > device.info.limits.binding_size)
      return failDevice(TENON_DEVICE_ERROR,
                        "a tensor has {0} bytes, but \"{1}\" binds at most {2}; use smaller "
                        "dimensions",
                        {binding.size, device.info.name, device.info.limits.binding_size});
    if (binding.region == TENON_REGION_ARENA)
      return arena.find(binding.offset, binding.size, slice);
    if (binding.region == TENON_REGION_WEIGHTS)
      return resident->weights.find(binding.offset, binding.size, slice);
    if (int64_t position = binding.region - operandCount(*function); position >= 0)
      return states.find(position).find(binding.offset, binding.size, slice);
    return operands->find(binding, slice);
  }

  /// No binding may be empty, so an empty tensor gets a stand-in that aliases no other.
  tenon_status bind(const tenon_binding &binding, int64_t position, Slice &slice) {
    bool isWritable =
        binding.region == TENON_REGION_ARENA || binding.region >= function->input_count;
    if (binding.size > 0) {
      if (tenon_status status = find(binding, slice))
        return status;
    } else if (isWritable) {
      if (!emptyOutputs.handle)
        if (tenon_status status =
                driver.allocate(emptyOutputs, TENON_WEBGPU_BINDINGS * TENON_DEVICE_ALIGNMENT))
          return status;
      slice = {emptyOutputs, position % TENON_WEBGPU_BINDINGS * TENON_DEVICE_ALIGNMENT, 1};
    } else {
      slice = {emptyInput, 0, 1};
    }
    slice.size = roundUp(slice.size, TENON_DEVICE_PADDING);
    slice.isWritable = isWritable;
    return TENON_OK;
  }

  /// Earlier dispatches get higher tags, so that the first fault of a call is the one reported.
  tenon_status bindFaultRecord(const char *node, Slice &slice, int64_t &tag) {
    static constexpr FaultRecord none = {};
    slice = {faultBuffer, 0, sizeof(FaultRecord), /*isWritable=*/true};
    tag = INT32_MAX - faultNodes.size();
    if (faultNodes.empty() && !isFaultClear)
      if (tenon_status status = driver.write(slice, &none))
        return status;
    isFaultClear = false;
    return faultNodes.append(node);
  }

  /// Prepares for a kernel that may write a state where its value is.
  tenon_status guardStates(std::span<const tenon_binding> tensors) {
    int64_t firstState = operandCount(*function), count = function->state_count;
    for (const tenon_binding &next : tensors) {
      int64_t index = next.region - firstState - count;
      if (index < 0 || !function->states[index].is_in_place)
        continue;
      // Kernels go on after a fault, but a call that fails must leave the states as they were.
      if (!faultNodes.empty())
        if (tenon_status status = finish())
          return status;
      auto value = std::ranges::find(tensors, firstState + index, &tenon_binding::region);
      if (value != tensors.end() && !driver.allowsAliasing())
        if (tenon_status status = states.setAside(device, index, bindings[value - tensors.begin()]))
          return status;
    }
    return TENON_OK;
  }

  tenon_status dispatch(const tenon_dispatch &request) {
    if (request.group_count <= 0)
      return TENON_OK;
    const tenon_device_kernel &kernel = context.module->device->kernels[request.kernel];
    if (launches && launches % Driver::batchSize == 0)
      if (tenon_status status = finish())
        return status;
    if (tenon_status status = bindings.resize(kernel.binding_count + kernel.can_fault))
      return status;
    for (int32_t position = 0; position < kernel.binding_count; ++position)
      if (tenon_status status = bind(request.bindings[position], position, bindings[position]))
        return status;
    if (tenon_status status = guardStates(std::span(request.bindings, kernel.binding_count)))
      return status;
    int64_t own[] = {request.group_count, 0};
    if (kernel.can_fault)
      if (tenon_status status =
              bindFaultRecord(request.node, bindings[kernel.binding_count], own[1]))
        return status;

    if (tenon_status status = parameters.resize(std::ssize(own) + kernel.parameter_count))
      return status;
    std::copy_n(request.parameters, kernel.parameter_count,
                std::ranges::copy(own, parameters.begin()).out);
    for (int64_t value : parameters)
      if (kernel.parameter_size == 4 && value != static_cast<int32_t>(value))
        return failDevice(TENON_DEVICE_ERROR,
                          "{0} is too large for a kernel's 32-bit indices; use smaller dimensions",
                          {value});
    Step *step = nullptr;
    if (tenon_status status =
            steps.get(driver, *resident->program, {request.kernel, bindings, parameters}, step))
      return status;
    ++launches;
    return driver.launch(*step);
  }

  tenon_status read(const tenon_binding &tensor, int64_t offset, int64_t size, void *host) {
    Slice slice;
    if (tenon_status status = find(tensor, slice))
      return status;
    if (tenon_status status = driver.read(host, {slice.buffer, slice.offset + offset, size}))
      return status;
    return finish();
  }

  /// Waits for the device, and looks whether any of its kernels has met a fault.
  tenon_status finish() {
    if (faultNodes.empty())
      return driver.finish();
    if (tenon_status status = driver.read(&fault, {faultBuffer, 0, sizeof(fault)}))
      return status;
    if (tenon_status status = driver.finish())
      return status;
    if (fault.tag) {
      int64_t index = fault.indexHigh * (int64_t{1} << 32) + fault.indexLow;
      failDevice(TENON_INDEX_OUT_OF_RANGE, "index {0} is out of range for an axis of extent {1}",
                 {index, fault.extent});
      int64_t position = int64_t{INT32_MAX} - fault.tag;
      return atNode(TENON_INDEX_OUT_OF_RANGE,
                    position < faultNodes.size() ? faultNodes[position] : "");
    }
    faultNodes.truncate(0);
    isFaultClear = true;
    return TENON_OK;
  }

  static tenon_status atNode(tenon_status status, const char *node) {
    return *node ? failDevice(status, "{0}: {1}", {node, &lastDeviceError()}) : status;
  }

  void collectTimes() {
    context.deviceNanoseconds = 0;
    for (Interval interval : driver.intervals)
      context.deviceNanoseconds += interval.end - interval.start;
    int64_t first = 0, origin = driver.intervals.empty() ? 0 : driver.intervals[0].start;
    Interval last = {0, 0};
    for (ProfiledStep &step : profiledSteps) {
      int64_t end = std::min(step.launchEnd, driver.intervals.size());
      last.start = last.end;
      if (first < end)
        last = {driver.intervals[first].start - origin, driver.intervals[end - 1].end - origin};
      step.interval = last;
      first = end;
    }
  }

  using Dispatcher = Served<tenon_dispatcher, Session>;
  using Recorder = Served<tenon_recorder, Session>;

  static tenon_status serveDispatch(tenon_dispatcher *table, const tenon_dispatch *request) {
    Session &self = Dispatcher::of(table);
    if (tenon_status status = self.served ? TENON_OK : self.dispatch(*request))
      self.served = status == TENON_INDEX_OUT_OF_RANGE ? status : atNode(status, request->node);
    return self.served;
  }

  static tenon_status serveRead(tenon_dispatcher *table, const tenon_binding *tensor,
                                int64_t offset, int64_t size, void *host) {
    Session &self = Dispatcher::of(table);
    if (!self.served)
      self.served = self.read(*tensor, offset, size, host);
    return self.served;
  }

  static void serveRecord(tenon_recorder *table, int32_t index, int64_t flops, int64_t bytes) {
    Session &self = Recorder::of(table);
    if (!self.served)
      self.served = self.profiledSteps.append({index, flops, bytes, self.launches, {}});
  }

  tenon_device &device;
  Driver &driver;
  tenon_context &context;
  Dispatcher dispatcher = {{serveDispatch, serveRead}, this};
  Recorder recorder = {{serveRecord}, this};

  Resident *resident = nullptr;
  Region arena;
  Vector<Operands> operandSets; ///< For each function.
  States states{context};
  StepCache steps;
  Buffer faultBuffer, emptyInput, emptyOutputs;
  bool isFaultClear = false;

  // The call in progress.
  const tenon_function *function = nullptr;
  Operands *operands = nullptr;
  tenon_status served = TENON_OK; ///< The first failure of a request from compiled code.
  int64_t launches = 0;
  FaultRecord fault = {};
  Vector<const char *> faultNodes; ///< Of the dispatches since the fault record was last read.
  Vector<ProfiledStep> profiledSteps;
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
