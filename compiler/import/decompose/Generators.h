// Counter-based generators, of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Each
// element is a function of a key and a counter alone, so they fuse and divide as any map does.
#pragma once

#include "compiler/dialect/Compounds.h"

namespace tenon {

/// The u32 tensors that are the words of a counter, or of the block that it gives.
template <size_t Count>
using Words = std::array<Value, Count>;

/// Threefry-2x32 with 20 rounds. `key` is u32[2]. It needs only 32-bit additions, shifts and xors.
Words<2> threefry(GraphBuilder &graph, Value key, Words<2> counter);
/// Philox-4x32 with 10 rounds. `key` is u32[2].
Words<4> philox(GraphBuilder &graph, Value key, Words<4> counter);

/// A u32 vector.
Value makeWords(GraphBuilder &graph, ArrayRef<uint32_t> words);
/// The low and the high half of 64-bit integers.
Words<2> splitWords(GraphBuilder &graph, Value wide);
/// Their inverse, as u64.
Value joinWords(GraphBuilder &graph, Value low, Value high);
/// The row-major position of each element, as i64.
Value numberElements(GraphBuilder &graph, ShapeRef shape);

} // namespace tenon
