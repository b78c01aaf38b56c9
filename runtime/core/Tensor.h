// Facts about element types and shapes that every part of the runtime checks the same way.
#ifndef TENON_RUNTIME_CORE_TENSOR_H
#define TENON_RUNTIME_CORE_TENSOR_H

#include "tenon/tenon.h"

#include <algorithm>

namespace tenon::runtime {

/// The most bytes that a tensor or workspace may span. A few such sizes add up without overflow.
constexpr int64_t maxBytes = std::min<int64_t>(PTRDIFF_MAX, int64_t{1} << 60);

struct ElementType {
  char name[11];
  uint8_t size;
  uint8_t alignment; ///< What compiled code assumes: the size of one scalar.
};

/// Indexed by tenon_dtype.
inline constexpr ElementType elementTypes[] = {
    {"bool", 1, 1}, {"i8", 1, 1},  {"i16", 2, 2}, {"i32", 4, 4},       {"i64", 8, 8},
    {"u8", 1, 1},   {"u16", 2, 2}, {"u32", 4, 4}, {"u64", 8, 8},       {"f16", 2, 2},
    {"bf16", 2, 2}, {"f32", 4, 4}, {"f64", 8, 8}, {"complex64", 8, 4}, {"complex128", 16, 8}};

/// The bytes of a dense tensor, or -1 if an extent is negative or the extents overflow.
int64_t denseSize(int64_t elementSize, int32_t rank, const int64_t *shape);

} // namespace tenon::runtime

#endif
