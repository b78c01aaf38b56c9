// Copies the rows of a matrix into its panels.
#include "compiler/transforms/layout/Panels.h"

#include "llvm/ADT/Sequence.h"

namespace tenon {

/// Copies `count` elements of `size` bytes to places that are `laneDepth` elements apart.
static void copyToLanes(const char *from, char *to, int64_t count, int64_t size,
                        int64_t laneDepth) {
  if (laneDepth == 1) {
    std::copy_n(from, count * size, to);
    return;
  }
  for (int64_t byte = 0; byte < size; ++byte)
    for (int64_t element = 0; element < count; ++element)
      to[element * laneDepth * size + byte] = from[element * size + byte];
}

HostTensor packPanels(const HostTensor &weight, llvm::ArrayRef<int64_t> shape) {
  auto [batch, groups, panels, steps, width, laneDepth] =
      std::tuple(shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]);
  int64_t size = getByteSize(weight.getElementType()), columns = weight.getShape().back() / groups;
  int64_t depth = weight.getElementCount() / std::max<int64_t>(batch * groups * columns, 1);
  HostTensor packed(weight.getElementType(), shape);
  char *panel = packed.getMutableData();
  for (int64_t matrix : llvm::seq(batch))
    for (int64_t group : llvm::seq(groups))
      for (int64_t first = 0; first < panels * width; first += width) {
        for (int64_t row : llvm::seq(depth)) {
          int64_t from = ((matrix * depth + row) * groups + group) * columns + first;
          int64_t to = row / laneDepth * width * laneDepth + row % laneDepth;
          copyToLanes(weight.getData() + from * size, panel + to * size,
                      std::min(width, columns - first), size, laneDepth);
        }
        panel += steps * laneDepth * width * size;
      }
  return packed;
}

} // namespace tenon
