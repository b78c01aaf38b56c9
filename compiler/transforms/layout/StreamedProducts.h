// Makes streams of a microcontroller's matmuls and convolutions; see dialect/Streams.h.
#pragma once

#include "compiler/transforms/layout/SharedPanels.h"

namespace tenon {

/// Whether a matmul or convolution has the shapes of a stream, and is for a target that has those.
/// Its right-hand side must also be a weight.
bool suitsStreams(Operation *op);

/// Replaces `op` by a streamed contraction, if it can be one.
bool tryStreaming(Operation *op, SharedPanels &shared);

} // namespace tenon
