// A state's two buffers on the host each have a twin here, so they change places along with them.
#include "runtime/devices/States.h"

namespace tenon::runtime {

Region &States::find(int64_t position) {
  int64_t index = position % pairs.size();
  const State &state = context.states[index];
  return pairs[index]
      .halves[position == index ? state.current > state.next : state.next > state.current];
}

tenon_status States::bringIn(tenon_device &device, bool isForCall) {
  const tenon_function &model = *context.module->functions;
  if (tenon_status status = pairs.resize(model.state_count))
    return status;
  for (int32_t index = 0; index < model.state_count; ++index) {
    const State &state = context.states[index];
    if (state.holder != State::Host)
      continue;
    tenon_status status = find(index).resize(device, state.capacity);
    status = status ? status : find(model.state_count + index).resize(device, state.capacity);
    bool isEmpty = std::count(state.shape, state.shape + model.states[index].info.rank, 0);
    if (!status && isForCall && !isEmpty)
      status = find(index).upload(state.current);
    if (status)
      return failDevice(status, "state \"{0}\": {1}",
                        {model.states[index].info.name, &lastDeviceError()});
  }
  return TENON_OK;
}

tenon_status States::setAside(tenon_device &device, int64_t index, Slice &slice) {
  // The size is the same throughout a call, so only the first copy may allocate.
  Region &aside = pairs[index].aside;
  if (tenon_status status = aside.resize(device, slice.size))
    return status;
  Slice value = slice;
  if (tenon_status status = aside.find(0, value.size, slice))
    return status;
  slice.isWritable = value.isWritable;
  return device.driver->copy(slice, value);
}

tenon_status States::takeOut(int32_t index) {
  return find(index).download(context.states[index].current);
}

} // namespace tenon::runtime
