// Kernels keep the highest tag, so tags count down, and the earliest fault is the one reported.
#include "runtime/devices/Faults.h"

namespace tenon::runtime {

tenon_status Faults::open() { return driver.allocate(buffer, sizeof(Record)); }

tenon_status Faults::bind(const char *node, Slice &slice, int64_t &tag) {
  static constexpr Record none = {};
  slice = {buffer, 0, sizeof(Record), /*isWritable=*/true};
  tag = INT32_MAX - nodes.size();
  if (nodes.empty() && !isClear)
    if (tenon_status status = driver.write(slice, &none))
      return status;
  isClear = false;
  return nodes.append(node);
}

tenon_status Faults::finish() {
  if (nodes.empty())
    return driver.finish();
  if (tenon_status status = driver.read(&record, {buffer, 0, sizeof(record)}))
    return status;
  if (tenon_status status = driver.finish())
    return status;
  if (record.tag) {
    int64_t index = record.indexHigh * (int64_t{1} << 32) + record.indexLow;
    int64_t position = int64_t{INT32_MAX} - record.tag;
    failDevice(TENON_INDEX_OUT_OF_RANGE, "index {0} is out of range for an axis of extent {1}",
               {index, record.extent});
    return failAtNode(TENON_INDEX_OUT_OF_RANGE, position < nodes.size() ? nodes[position] : "");
  }
  nodes.truncate(0);
  isClear = true;
  return TENON_OK;
}

} // namespace tenon::runtime
