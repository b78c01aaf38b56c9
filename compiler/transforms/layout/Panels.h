// Packs a constant right-hand side as #tenon.encoding describes.
#pragma once

#include "compiler/dialect/HostTensor.h"

namespace tenon {

/// Stores [batch..., depth..., groups * columns] as `shape`, which is [batch, groups, panels,
/// steps, width, lane depth]. The last panel and the last step are filled up with zeros.
HostTensor packPanels(const HostTensor &weight, llvm::ArrayRef<int64_t> shape);

} // namespace tenon
