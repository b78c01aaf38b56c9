/* Exchanges tensors with other libraries through DLPack, without copying their elements. This works
 * with or without DLPack's own header, of any version. */
#ifndef TENON_DLPACK_H
#define TENON_DLPACK_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

struct DLManagedTensorVersioned;

/* Views the memory of a DLTensor, whose owner must keep it. Fails with TENON_TYPE_MISMATCH for an
 * element type that Tenon lacks, TENON_SHAPE_MISMATCH for a rank above TENON_MAX_RANK, and
 * TENON_INVALID_ARGUMENT for memory that the CPU cannot address. */
tenon_status tenon_tensor_from_dlpack(const void *dl_tensor, tenon_tensor *view);

/* Describes `view` as a DLPack 1.0 tensor, in a block from `allocator`. When the consumer calls its
 * deleter, that frees the block and calls `release(owner)`, unless `release` is null. */
tenon_status tenon_tensor_to_dlpack(const tenon_tensor *view, void (*release)(void *owner),
                                    void *owner, const tenon_allocator *allocator,
                                    struct DLManagedTensorVersioned **managed);

#ifdef __cplusplus
}
#endif

#endif
