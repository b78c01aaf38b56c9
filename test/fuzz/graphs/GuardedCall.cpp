// Maps each buffer between inaccessible pages, and stands in for the runtime.
#include "test/fuzz/graphs/GuardedCall.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/SaveAndRestore.h"

#include <deque>
#include <sys/mman.h>

namespace tenon::fuzz {
namespace {

class GuardedBuffer {
public:
  GuardedBuffer(size_t size, const CallOptions &options)
      : size(size), span(llvm::alignTo(size, llvm::sys::Process::getPageSizeEstimate())),
        poison(options.poison) {
    void *mapping = mmap(nullptr, span + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      llvm::report_bad_alloc_error("cannot map a guarded buffer");
    first = static_cast<char *>(mapping) + guard;
    mprotect(first, span, PROT_READ | PROT_WRITE);
    std::fill_n(first, span, poison);
    data = options.guardsStart ? first : first + span - size;
  }
  GuardedBuffer(const GuardedBuffer &) = delete;
  ~GuardedBuffer() { munmap(first - guard, span + 2 * guard); }

  char *getData() const { return data; }
  void makeReadOnly() { mprotect(first, span, PROT_READ); }
  bool hasStrayWrite() const {
    return size_t(std::count(first, data, poison) +
                  std::count(data + size, first + span, poison)) != span - size;
  }

private:
  /// Wide enough to catch an access that is whole rows off.
  static constexpr size_t guard = 1 << 20;

  size_t size, span;
  char poison, *first, *data;
};

struct Invocation : tenon_invocation {
  int32_t shares;
  bool hasLaunched, isApart;
  std::function<char *(size_t)> allocate;

  /// New memory each time, so that nothing can count on what an arena held before.
  static void *reserveAfresh(tenon_invocation *base, int32_t, int64_t size) {
    return static_cast<Invocation *>(base)->allocate(
        llvm::alignTo(size, TENON_WORKSPACE_ALIGNMENT));
  }

  /// Going backwards exposes a share that depends on an earlier one.
  static void launchShares(tenon_invocation *base, tenon_kernel kernel, void *frame, int64_t) {
    auto *self = static_cast<Invocation *>(base);
    self->hasLaunched = true;
    for (int32_t part = self->shares; part-- > 0;)
      kernel(frame, part, self->shares);
  }

  /// The same for iterations. Those of one thread get fresh scratch, so that they can count on
  /// nothing in it, and the last takes its turn afterwards.
  static tenon_status repeatApart(tenon_invocation *base, const tenon_loop *loop) {
    auto *self = static_cast<Invocation *>(base);
    int64_t whole = self->shares > 1 && !self->isApart ? std::max<int64_t>(loop->count - 1, 0) : 0;
    bool hasFailed = false;
    if (whole > 0) {
      llvm::SaveAndRestore apart(self->isApart, true);
      char *scratch[] = {self->allocate(loop->scratch_size), self->allocate(loop->scratch_size)};
      for (int64_t iteration = whole; iteration-- > 0;)
        hasFailed |= loop->body(base, loop->symbols, iteration, scratch[iteration % 2]) != TENON_OK;
    }
    for (int64_t iteration = hasFailed ? 0 : whole; iteration < loop->count; ++iteration)
      if (tenon_status status = loop->body(base, loop->symbols, iteration, nullptr))
        return status;
    return TENON_OK;
  }
};

class GuardedCall {
public:
  GuardedCall(const tenon_function &function, ArrayRef<HostTensor> operands,
              const CallOptions &options)
      : function(function), inputs(operands.drop_back(function.state_count)),
        states(operands.take_back(function.state_count)), options(options),
        extents((function.output_count + operands.size()) * TENON_MAX_RANK) {}

  CallResult run(int32_t variant, const DimValues &dims) {
    auto dimValues = llvm::map_to_vector(
        ArrayRef(function.dim_names, function.dim_count + function.state_dim_count),
        [&](const char *name) { return dims.lookup(name); });
    tenon_fault fault{};
    int64_t sizes[2] = {};
    if (tenon_status status = function.measure(dimValues.data(), extents.data(), sizes, &fault))
      return {status};
    placeInputsAndOutputs();
    placeStates();

    Invocation invocation{};
    invocation.launch = Invocation::launchShares;
    invocation.repeat = Invocation::repeatApart;
    invocation.shares = options.shares;
    invocation.dims = dimValues.data();
    invocation.buffers = pointers.data();
    invocation.workspace = allocate(llvm::alignTo(sizes[0], TENON_WORKSPACE_ALIGNMENT));
    invocation.fault = &fault;
    invocation.variant = variant;
    invocation.extents = extents.data();
    invocation.reserve = Invocation::reserveAfresh;
    invocation.allocate = [&](size_t size) { return allocate(size); };
    CallResult result{function.run(&invocation)};
    if (result.status == TENON_OK)
      result.outputs = readResults();
    result.hasShares = invocation.hasLaunched;
    result.hasStrayWrite = llvm::any_of(buffers, std::mem_fn(&GuardedBuffer::hasStrayWrite)) ||
                           (result.status != TENON_OK && !areStatesIntact());
    return result;
  }

private:
  char *allocate(size_t size) { return buffers.emplace_back(size, options).getData(); }

  /// Zeros in the shape that `next` starts with, which is then dropped from it.
  static HostTensor takeShape(const tenon_tensor_info &info, ArrayRef<int64_t> &next) {
    HostTensor tensor(ElementType(info.dtype), next.take_front(info.rank));
    next = next.drop_front(info.rank);
    return tensor;
  }

  void placeInputsAndOutputs() {
    for (const HostTensor &input : inputs) {
      pointers.push_back(allocate(input.getBytes().size()));
      llvm::copy(input.getBytes(), buffers.back().getData());
    }
    SmallVector<bool> isOverwritten(inputs.size());
    ArrayRef<int64_t> next = extents;
    for (int32_t output : llvm::seq(function.output_count)) {
      HostTensor tensor = takeShape(function.tensors[function.input_count + output], next);
      pointers.push_back(allocate(tensor.getBytes().size()));
      if (!options.isInPlace || !function.in_place)
        continue;
      for (auto [position, input] : llvm::enumerate(inputs))
        if (function.in_place[output * inputs.size() + position] == TENON_IN_PLACE_DIRECT &&
            input.getElementType() == tensor.getElementType() &&
            input.getShape() == tensor.getShape() &&
            !std::exchange(isOverwritten[position], true)) {
          pointers.back() = pointers[position];
          break;
        }
    }
    for (auto [buffer, isWritten] : llvm::zip(buffers, isOverwritten))
      if (!isWritten)
        buffer.makeReadOnly();
  }

  void placeStates() {
    SmallVector<void *> nextPointers;
    for (auto [declared, state] : llvm::zip(ArrayRef(function.states, states.size()), states)) {
      SmallVector<int64_t> &strides = stateStrides.emplace_back(declared.info.rank);
      int64_t count = 1;
      for (int32_t axis : llvm::reverse(llvm::seq(declared.info.rank))) {
        strides[axis] = count;
        count *= declared.limits[axis] ? declared.limits[axis] : state.getShape()[axis];
      }
      size_t size = count * getByteSize(state.getElementType());
      char *data = allocate(size);
      forEachRow(state, strides, [&](int64_t offset, int64_t denseOffset, int64_t length) {
        std::copy_n(state.getData() + denseOffset, length, data + offset);
      });
      pointers.push_back(data);
      if (!declared.is_in_place)
        buffers.back().makeReadOnly();
      nextPointers.push_back(declared.is_in_place ? data : allocate(size));
    }
    pointers.append(nextPointers);
  }

  /// Fills `tensor` from the state whose memory is `pointer`.
  void readState(size_t index, const void *pointer, HostTensor &tensor) const {
    forEachRow(tensor, stateStrides[index],
               [&](int64_t offset, int64_t denseOffset, int64_t length) {
                 std::copy_n(static_cast<const char *>(pointer) + offset, length,
                             tensor.getMutableData() + denseOffset);
               });
  }

  /// A call that fails must leave them as they were.
  bool areStatesIntact() const {
    return llvm::all_of(llvm::seq(states.size()), [&](size_t index) {
      HostTensor now(states[index].getElementType(), states[index].getShape());
      readState(index, ArrayRef(pointers).take_back(2 * states.size())[index], now);
      return now.getBytes() == states[index].getBytes();
    });
  }

  Tensors readResults() const {
    ArrayRef<int64_t> next = extents;
    Tensors results, nextStates;
    for (auto [index, state] : llvm::enumerate(states)) {
      nextStates.push_back(function.has_sizes
                               ? takeShape(function.states[index].info, next)
                               : HostTensor(state.getElementType(), state.getShape()));
      readState(index, ArrayRef(pointers).take_back(states.size())[index], nextStates.back());
    }
    for (size_t position : llvm::seq(inputs.size(), inputs.size() + function.output_count)) {
      HostTensor &output = results.emplace_back(takeShape(function.tensors[position], next));
      std::copy_n(static_cast<const char *>(pointers[position]), output.getBytes().size(),
                  output.getMutableData());
    }
    results.append(nextStates);
    return results;
  }

  const tenon_function &function;
  ArrayRef<HostTensor> inputs, states;
  const CallOptions &options;
  SmallVector<int64_t> extents;
  std::deque<GuardedBuffer> buffers;
  SmallVector<void *> pointers;
  SmallVector<SmallVector<int64_t>> stateStrides;
};

} // namespace

void forEachRow(const HostTensor &tensor, ArrayRef<int64_t> strides,
                llvm::function_ref<void(int64_t, int64_t, int64_t)> visit) {
  ArrayRef<int64_t> shape = tensor.getShape();
  int64_t size = getByteSize(tensor.getElementType()), length = shape.empty() ? 1 : shape.back();
  for (int64_t first = 0; first < tensor.getElementCount(); first += length) {
    int64_t offset = 0, rest = first;
    for (auto [extent, stride] : llvm::zip_equal(llvm::reverse(shape), llvm::reverse(strides))) {
      offset += rest % extent * stride;
      rest /= extent;
    }
    visit(offset * size, first * size, length * size);
  }
}

CallResult callGuarded(const tenon_function &function, int32_t variant, ArrayRef<HostTensor> inputs,
                       const DimValues &dims, const CallOptions &options) {
  return GuardedCall(function, inputs, options).run(variant, dims);
}

} // namespace tenon::fuzz
