// Converts between views and DLPack's tensors, whose binary layout is restated here.
#include "tenon/dlpack.h"

#include "runtime/core/Allocator.h"
#include "runtime/core/Layout.h"
#include "runtime/core/Tensor.h"

#include <cstring>
#include <iterator>
#include <new>

using namespace tenon::runtime;

namespace {

enum Kind : uint8_t { Signed = 0, Unsigned = 1, Float = 2, BrainFloat = 4, Complex = 5, Bool = 6 };

/// Indexed by tenon_dtype.
constexpr Kind kinds[] = {Bool,       Signed,   Signed,   Signed,   Signed,
                          Unsigned,   Unsigned, Unsigned, Unsigned, Float,
                          BrainFloat, Float,    Float,    Complex,  Complex};
static_assert(std::size(kinds) == std::size(elementTypes));

/// The devices whose memory the CPU can address.
enum Device : int32_t { Cpu = 1, CudaPinned = 3, RocmPinned = 11, CudaManaged = 13 };

/// DLTensor.
struct Description {
  void *data;
  int32_t device, deviceNumber;
  int32_t rank;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *shape;
  int64_t *strides; ///< Null for a dense tensor, before version 1.2.
  uint64_t byteOffset;
};

/// A DLManagedTensorVersioned, and after it what that points to.
struct Export {
  uint32_t majorVersion, minorVersion;
  void *owner;
  void (*deleter)(Export *self);
  uint64_t flags;
  Description description;

  tenon_tensor view;
  void (*release)(void *owner);
  tenon_allocator allocator;
};

void deleteExport(Export *self) {
  if (self->release)
    self->release(self->owner);
  releaseTo(self->allocator, self);
}

/// -1 if there is none.
tenon_dtype findType(const Description &source) {
  for (tenon_dtype dtype = 0; dtype < std::ssize(kinds); ++dtype)
    if (source.kind == kinds[dtype] && source.bits == elementTypes[dtype].size * 8 &&
        source.lanes == 1)
      return dtype;
  return -1;
}

} // namespace

tenon_status tenon_tensor_from_dlpack(const void *dl_tensor, tenon_tensor *view) {
  if (!dl_tensor || !view)
    return TENON_INVALID_ARGUMENT;
  Description source;
  memcpy(&source, dl_tensor, sizeof(source));
  if (source.device != Cpu && source.device != CudaPinned && source.device != RocmPinned &&
      source.device != CudaManaged)
    return TENON_INVALID_ARGUMENT;
  tenon_dtype dtype = findType(source);
  if (dtype < 0)
    return TENON_TYPE_MISMATCH;
  if (source.rank > TENON_MAX_RANK)
    return TENON_SHAPE_MISMATCH;
  // The offset is in bytes, and need not be a whole number of elements.
  auto address = reinterpret_cast<uintptr_t>(source.data);
  if (address && __builtin_add_overflow(address, source.byteOffset, &address))
    return TENON_INVALID_ARGUMENT;
  tenon_tensor result =
      tenon_tensor_view(reinterpret_cast<void *>(address), dtype, source.rank, source.shape);
  if (tenon_tensor_size(&result) < 0)
    return TENON_INVALID_ARGUMENT;
  if (source.strides)
    std::copy_n(source.strides, source.rank, result.strides);
  *view = result;
  return TENON_OK;
}

tenon_status tenon_tensor_to_dlpack(const tenon_tensor *view, void (*release)(void *owner),
                                    void *owner, const tenon_allocator *allocator,
                                    DLManagedTensorVersioned **managed) {
  if (!managed)
    return TENON_INVALID_ARGUMENT;
  *managed = nullptr;
  int64_t size = tenon_tensor_size(view);
  if (Span span; size < 0 || (size > 0 && (!view->data || !findSpan(*view, span))))
    return TENON_INVALID_ARGUMENT;
  void *block = allocate(allocator, sizeof(Export));
  if (!block)
    return TENON_OUT_OF_MEMORY;
  auto *created =
      new (block) Export{1, 0, owner, deleteExport, 0, {}, *view, release, orHeap(allocator)};
  uint8_t elementSize = elementTypes[view->dtype].size;
  // The offset goes into the pointer, since some consumers refuse any other than 0.
  created->description = {size ? Layout::of(*view).origin : nullptr,
                          Cpu,
                          0,
                          view->rank,
                          kinds[view->dtype],
                          static_cast<uint8_t>(elementSize * 8),
                          1,
                          created->view.shape,
                          created->view.strides,
                          0};
  *managed = reinterpret_cast<DLManagedTensorVersioned *>(created);
  return TENON_OK;
}
