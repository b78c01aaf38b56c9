// A run of bytes on the device that may be longer than any one buffer: the arena, the weights, or
// the copy of an operand.
//
// It is cut into chunks of the largest size that a buffer may have. A tensor that crosses a cut
// lives in that cut's bridge, a buffer of its own. All the tensors that cross one cut overlap each
// other, so no two of them are live at once, and one bridge serves them all.
#ifndef TENON_RUNTIME_DEVICES_REGION_H
#define TENON_RUNTIME_DEVICES_REGION_H

#include "runtime/devices/Device.h"

namespace tenon::runtime {

/// The device must be locked for all of this, destruction included.
class Region {
public:
  ~Region();

  /// Makes it `size` bytes long, with no content. Unless it has room for that, nothing that uses it
  /// may be queued.
  tenon_status resize(tenon_device &device, int64_t size);
  bool hasRoomFor(int64_t size) const;

  /// Queues a copy of the whole region. `from` must stay for as long as find() is used.
  tenon_status upload(const void *from);
  tenon_status download(void *to) const;

  /// Where the tensor of `size` bytes at `offset` lives. The size is within the binding limit.
  tenon_status find(int64_t offset, int64_t size, Slice &slice);

private:
  struct Chunk {
    Buffer buffer;
    Buffer bridge;
    /// The tensor that the bridge holds; empty until one is asked for.
    int64_t bridgeOffset = 0, bridgeSize = 0;
  };

  tenon_status findBridge(Chunk &chunk, int64_t offset, int64_t size);
  Slice getSlice(int64_t chunk) const;

  Driver *driver = nullptr;
  Vector<Chunk> chunks;
  int64_t length = 0, chunkSize = 0;
  const char *source = nullptr;
};

} // namespace tenon::runtime

#endif
