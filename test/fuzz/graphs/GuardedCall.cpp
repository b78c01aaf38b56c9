// Maps each buffer between inaccessible pages, and stands in for the runtime.
#include "test/fuzz/graphs/GuardedCall.h"

#include "llvm/Support/Process.h"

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

  /// Going backwards exposes a share that depends on an earlier one.
  static void launchShares(tenon_invocation *self, tenon_kernel kernel, void *frame, int64_t) {
    int32_t shares = static_cast<Invocation *>(self)->shares;
    for (int32_t part = shares; part-- > 0;)
      kernel(frame, part, shares);
  }
};

} // namespace

CallResult callGuarded(const tenon_function &function, ArrayRef<HostTensor> inputs,
                       const DimValues &dims, const CallOptions &options) {
  SmallVector<int64_t> dimValues, extents((function.output_count + inputs.size()) * TENON_MAX_RANK);
  for (const char *name : ArrayRef(function.dim_names, function.dim_count))
    dimValues.push_back(dims.lookup(name));
  CallResult result;
  tenon_fault fault{};
  int64_t workspaceSize = 0;
  result.status = function.measure(dimValues.data(), extents.data(), &workspaceSize, &fault);
  if (result.status != TENON_OK)
    return result;

  std::deque<GuardedBuffer> buffers;
  SmallVector<void *> pointers;
  for (const HostTensor &input : inputs) {
    pointers.push_back(buffers.emplace_back(input.getBytes().size(), options).getData());
    llvm::copy(input.getBytes(), buffers.back().getData());
  }
  SmallVector<bool> isOverwritten(inputs.size());
  ArrayRef<int64_t> nextExtents = extents;
  for (int32_t output : llvm::seq(function.output_count)) {
    const tenon_tensor_info &info = function.tensors[function.input_count + output];
    HostTensor &tensor =
        result.outputs.emplace_back(ElementType(info.dtype), nextExtents.take_front(info.rank));
    nextExtents = nextExtents.drop_front(info.rank);
    pointers.push_back(buffers.emplace_back(tensor.getBytes().size(), options).getData());
    if (!options.isInPlace || !function.in_place)
      continue;
    for (auto [position, input] : llvm::enumerate(inputs))
      if (function.in_place[output * inputs.size() + position] == TENON_IN_PLACE_DIRECT &&
          input.getElementType() == tensor.getElementType() &&
          input.getShape() == tensor.getShape() && !std::exchange(isOverwritten[position], true)) {
        pointers.back() = pointers[position];
        break;
      }
  }
  for (auto [buffer, isWritten] : llvm::zip(buffers, isOverwritten))
    if (!isWritten)
      buffer.makeReadOnly();

  Invocation invocation{};
  invocation.launch = Invocation::launchShares;
  invocation.shares = options.shares;
  invocation.dims = dimValues.data();
  invocation.buffers = pointers.data();
  invocation.workspace =
      buffers.emplace_back(llvm::alignTo(workspaceSize, TENON_WORKSPACE_ALIGNMENT), options)
          .getData();
  invocation.fault = &fault;
  invocation.extents = extents.data();
  result.status = function.run(&invocation);

  nextExtents = extents;
  for (HostTensor &output : result.outputs) {
    size_t rank = output.getShape().size();
    output = HostTensor(output.getElementType(), nextExtents.take_front(rank));
    nextExtents = nextExtents.drop_front(rank);
  }
  for (auto [output, pointer] :
       llvm::zip_equal(result.outputs, ArrayRef(pointers).drop_front(inputs.size())))
    std::copy_n(static_cast<char *>(pointer), output.getBytes().size(), output.getMutableData());
  result.hasStrayWrite = llvm::any_of(buffers, std::mem_fn(&GuardedBuffer::hasStrayWrite));
  return result;
}

} // namespace tenon::fuzz
