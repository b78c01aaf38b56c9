// Adds up the saved values and the arenas.
#include "compiler/transforms/memory/Footprint.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Sizes.h"
#include "compiler/transforms/memory/Arena.h"

namespace tenon {

Footprint::Footprint(ModuleOp module) {
  SmallVector<FuncOp> functions{findFunction(module)};
  if (FuncOp forward = findFunction(module, Role::Forward)) {
    functions = {forward, findFunction(module, Role::Backward)};
    Sizes sizes(forward);
    for (auto [position, type] : llvm::enumerate(forward.getResultTypes()))
      if (forward.getResultAttr(position, savedAttribute))
        saved += estimate(getAllocatedSize(sizes.getLargestType(cast<TensorType>(type)), forward),
                          forward);
  }
  if (getStage(module) < Stage::Plan)
    return;
  for (FuncOp function : functions) {
    int64_t bytes = 0;
    for (const auto &[size, buffers] : divideIntoArenas(function))
      bytes += Arena(function, buffers).size;
    workspace = std::max(workspace, bytes);
  }
}

} // namespace tenon
