// All the tensors that a context's kernels bind: where on the device each tenon_binding is.
#ifndef TENON_RUNTIME_DEVICES_TENSORS_H
#define TENON_RUNTIME_DEVICES_TENSORS_H

#include "runtime/devices/Operands.h"
#include "runtime/devices/States.h"

namespace tenon::runtime {

/// The device must be locked for all of this, destruction included.
class Tensors {
public:
  Tensors(tenon_device &device, const tenon_context &context)
      : states(context), device(device), context(context) {}
  ~Tensors();

  tenon_status open(Region &moduleWeights);

  /// Makes room for a call of `callee`, which the context has just measured.
  tenon_status reserve(const tenon_function &callee);
  /// Starts such a call, and queues the copies of its inputs and states. All below is about it.
  tenon_status bringIn(const tenon_function &callee);
  /// Queues the copies of the outputs.
  tenon_status takeOut();

  /// Whether a late arena can take `size` bytes while work on it is queued.
  bool hasRoomFor(int64_t region, int64_t size) const;
  /// See tenon_dispatcher.reserve.
  tenon_status reserveLate(int64_t region, int64_t size, int64_t largest);

  /// `node` is what an error names if the tensor has no name of its own.
  tenon_status find(const tenon_binding &tensor, const char *node, Slice &slice);
  /// Fills in the first of `slices` with the bindings of a kernel.
  tenon_status bind(std::span<const tenon_binding> tensors, const char *node,
                    std::span<Slice> slices);
  /// Whether a kernel may write a state where its value is.
  bool overwritesState(std::span<const tenon_binding> tensors) const;

  States states;

private:
  tenon_status enter(const tenon_function &callee);
  tenon_status failTooLarge(const tenon_binding &tensor, const char *node) const;
  tenon_status findSeed(Slice &slice);
  tenon_status findStandIn(size_t position, bool isWritable, Slice &slice);
  /// The state whose value `tensor` may overwrite, or -1.
  int64_t findOverwrittenState(const tenon_binding &tensor) const;
  tenon_status separateStates(std::span<const tenon_binding> tensors, std::span<Slice> slices);

  tenon_device &device;
  const tenon_context &context;
  Region *weights = nullptr;
  Region arena, seed;
  Vector<Region> lateArenas;    ///< The functions share them, as they do the arena.
  Vector<Operands> operandSets; ///< For each function.
  Buffer emptyInput, emptyOutputs;

  const tenon_function *function = nullptr;
  Operands *operands = nullptr;
  bool hasSeed = false; ///< Whether this call has copied it.
};

} // namespace tenon::runtime

#endif
