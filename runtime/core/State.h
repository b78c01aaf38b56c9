// The tensors that a context keeps from one call to the next.
#ifndef TENON_RUNTIME_CORE_STATE_H
#define TENON_RUNTIME_CORE_STATE_H

#include "tenon/abi.h"

#include <algorithm>

namespace tenon::runtime {

/// A call reads `current` and writes `next`, which then change places. A call that fails has thus
/// changed nothing. The two are the same where the compiler has proved as much of one buffer.
struct State {
  char *current, *next;
  int64_t capacity; ///< Of each, in bytes.
  int64_t shape[TENON_MAX_RANK];
  bool isFresh; ///< It holds its first value, and takes its shape from the next call.
  /// Whose copy of `current` is up to date, if the context has a device.
  enum Holder : uint8_t { Host, Device, Both } holder;

  /// The one allocation that holds both buffers.
  char *block() const { return std::min(current, next); }
};

/// Starts the states of a new context, and gives memory to those whose size needs no dims.
tenon_status createStates(tenon_context &context);
void destroyStates(tenon_context &context);
/// Makes room for calls with the dims last measured.
tenon_status reserveStates(tenon_context &context);

/// Checks the states against the dims last measured, and adds their own dims and their buffers.
tenon_status bindStates(tenon_context &context);
/// After a call that succeeded.
void advanceStates(tenon_context &context);

/// The shape whose strides a state of `shape` has: each axis that grows is at its limit.
void getLargestShape(const tenon_state &declared, const int64_t *shape, int64_t *largest);

/// Brings the host's copy of a state up to date.
tenon_status fetchState(tenon_context &context, int32_t index);

/// Gives state `index` a shape that its declaration allows. What it holds is then unspecified.
tenon_status reshapeState(tenon_context &context, int32_t index, const int64_t *shape);
/// Empties a state that grows, and gives another its first value.
void clearState(tenon_context &context, int32_t index);

} // namespace tenon::runtime

#endif
