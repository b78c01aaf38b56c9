// What the caller of a kernel hands it: see tenon_kernel in tenon/abi.h.
#pragma once

#include <cstdint>

namespace tenon {

/// A frame is an array of 64-bit cells, whatever the size of a pointer.
enum FrameCell : uint8_t {
  /// Points to the value of each symbol.
  DimsCell,
  /// A gather or scatter that meets a bad index sets the first to 1, and leaves the index and the
  /// extent.
  FaultCell,
  FaultIndexCell,
  FaultExtentCell,
  /// From here on, a pointer for each argument and result of the kernel.
  FirstSlotCell,
};

} // namespace tenon
