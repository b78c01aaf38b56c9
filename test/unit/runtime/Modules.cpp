// The descriptors and code of the test modules. They throw when the runtime breaks its side of
// the contract.
#include "test/unit/runtime/Modules.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace tenon::test {
namespace {

void expectAligned(const void *pointer, size_t alignment) {
  if (!pointer || reinterpret_cast<uintptr_t>(pointer) % alignment)
    throw std::logic_error("compiled code was given a null or misaligned pointer");
}

tenon_status measureMix(const int64_t *dims, int64_t *extents, int64_t *workspaceSize,
                        tenon_fault *fault) {
  if (dims[0] == 13 || __builtin_mul_overflow(dims[0], 12, workspaceSize)) {
    *fault = {"node \"mix\": cannot take {0} rows", {dims[0]}};
    return TENON_SHAPE_MISMATCH;
  }
  extents[0] = extents[2] = dims[0];
  extents[1] = extents[3] = 3;
  return TENON_OK;
}

void addShare(void *frame, int32_t part, int32_t parts) {
  const auto &call = *static_cast<tenon_invocation *>(frame);
  auto buffer = [&](int index) { return static_cast<float *>(call.buffers[index]); };
  auto *scratch = static_cast<float *>(call.workspace);
  int64_t count = call.dims[0] * 3;
  for (int64_t index = count * part / parts; index < count * (part + 1) / parts; ++index) {
    scratch[index] = buffer(0)[index] + buffer(1)[index];
    buffer(2)[index] = scratch[index];
  }
}

tenon_status runMix(tenon_invocation *call) {
  auto buffer = [&](int index) { return static_cast<float *>(call->buffers[index]); };
  int64_t count = call->dims[0] * 3;
  for (int index = 0; index < 4; ++index)
    expectAligned(buffer(index), alignof(float));
  if (count == 0)
    return TENON_OK;
  expectAligned(call->workspace, TENON_WORKSPACE_ALIGNMENT);
  if (buffer(1)[0] < 0) {
    *call->fault = {"index {1} is outside [0, {0}) {4} {",
                    {count, static_cast<int64_t>(*buffer(1))}};
    return TENON_INDEX_OUT_OF_RANGE;
  }
  call->launch(call, addShare, call, count * 1000);
  for (int64_t index = 0; index < count; ++index)
    buffer(3)[index] = buffer(0)[count - 1 - index];
  return TENON_OK;
}

const int64_t mixShape[] = {-1, 3};
const tenon_tensor_info mixTensors[] = {{"a", TENON_F32, 2, mixShape, "f32[rows, 3]"},
                                        {"b", TENON_F32, 2, mixShape, "f32[rows, 3]"},
                                        {"sum", TENON_F32, 2, mixShape, "f32[rows, 3]"},
                                        {"reversed", TENON_F32, 2, mixShape, "f32[rows, 3]"}};
const char *const mixDimNames[] = {"rows"};
const int32_t mixInputDims[] = {0, -1, 0, -1};
const uint8_t mixInPlace[] = {TENON_IN_PLACE_REFUSED, TENON_IN_PLACE_DIRECT, TENON_IN_PLACE_STAGED,
                              TENON_IN_PLACE_REFUSED};
const tenon_function mixFunction = {
    2, 2, 1, mixTensors, mixDimNames, mixInputDims, mixInPlace, measureMix, runMix};
const tenon_variant baseline = {"baseline", {}};
const uint8_t mixMetadata[] = {7, 8, 9};

/// Compiled functions have no closure, so only one Identity exists at a time.
Identity *current = nullptr;

} // namespace

const tenon_module mixModule = {TENON_ABI_VERSION, 1,         1,          3, "mix",
                                &mixFunction,      &baseline, mixMetadata};

Identity::Identity(tenon_dtype dtype, int32_t rank, int32_t count) : shape(rank, -1) {
  current = this;
  tensors.assign(count, {"x", dtype, rank, shape.data(), "any"});
  tensors.insert(tensors.end(), count, {"y", dtype, rank, shape.data(), "any"});
  for (int32_t dim = 0; dim < rank * count; ++dim) {
    dimNames.push_back("extent");
    inputDims.push_back(dim);
  }
  function = {count,   count,   rank * count, tensors.data(), dimNames.data(), inputDims.data(),
              nullptr, measure, run};
  module = {TENON_ABI_VERSION, 1, 1, 0, "identity", &function, &baseline, nullptr};
}

Identity::~Identity() { current = nullptr; }

tenon_status Identity::measure(const int64_t *dims, int64_t *extents, int64_t *sizes,
                               tenon_fault *) {
  std::copy_n(dims, current->function.dim_count, extents);
  sizes[0] = 0;
  sizes[1] = current->loop.scratch_size;
  return TENON_OK;
}

tenon_status Identity::run(tenon_invocation *invocation) {
  int32_t count = current->function.input_count;
  const tenon_tensor_info &info = current->tensors[0];
  size_t elementSize = tenon_dtype_size(info.dtype);
  current->buffers.assign(invocation->buffers, invocation->buffers + current->tensors.size());
  current->variant = invocation->variant;
  for (void *buffer : current->buffers)
    expectAligned(buffer, info.dtype >= TENON_COMPLEX64 ? elementSize / 2 : elementSize);
  const int64_t *dim = invocation->dims;
  for (int32_t input = 0; input < count; ++input) {
    size_t size = elementSize;
    for (int32_t axis = 0; axis < info.rank; ++axis)
      size *= *dim++;
    memmove(invocation->buffers[count + input], invocation->buffers[input], size);
  }
  if (current->cost >= 0)
    invocation->launch(invocation, [](void *, int32_t, int32_t) {}, nullptr, current->cost);
  return current->loop.body ? invocation->repeat(invocation, &current->loop) : TENON_OK;
}

tenon_allocator CountingAllocator::hook() {
  return {this, [](void *self, void *pointer, size_t size) -> void * {
            auto &counter = *static_cast<CountingAllocator *>(self);
            if (pointer) {
              --counter.live;
              free(pointer);
              return nullptr;
            }
            if (counter.remaining == 0 || posix_memalign(&pointer, TENON_ALIGNMENT, size))
              return nullptr;
            --counter.remaining;
            ++counter.allocations;
            ++counter.live;
            return memset(pointer, 0xFF, size); // NaN, for whoever counts on zeros.
          }};
}

Context makeContext(const tenon_module &module, const ContextOptions &options) {
  Context context;
  if (tenon_status status = context.create(module, options))
    throw std::runtime_error(tenon_status_message(status));
  return context;
}

tenon_tensor strided(const void *data, tenon_dtype dtype, const std::vector<int64_t> &shape,
                     const std::vector<int64_t> &strides, int64_t offset) {
  tenon_tensor view =
      tenon_tensor_view(data, dtype, static_cast<int32_t>(shape.size()), shape.data());
  std::copy(strides.begin(), strides.end(), view.strides);
  view.offset = offset;
  return view;
}

std::vector<int64_t> elementIndices(const tenon_tensor &view) {
  std::vector<int64_t> indices = {view.offset};
  for (int32_t axis = 0; axis < view.rank; ++axis) {
    std::vector<int64_t> finer;
    for (int64_t start : indices)
      for (int64_t step = 0; step < view.shape[axis]; ++step)
        finer.push_back(start + step * view.strides[axis]);
    indices = std::move(finer);
  }
  return indices;
}

} // namespace tenon::test
