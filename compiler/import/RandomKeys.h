// Gives each node that draws random numbers a key of its own.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// A key follows from the node's name, and not from its place, so a node draws the same numbers
/// whatever else of the model is compiled. A node that is built again, as in a loop that is
/// unrolled, gets a new key; to get the same one, go back to an earlier copy of this object.
class RandomKeys {
public:
  /// The u32[2] for the node at the builder's location, which changes with the context's seed, the
  /// call, and the iteration of each loop around it. A seed of the node's own stands in for its
  /// name.
  Value make(GraphBuilder &graph, ArrayRef<int64_t> ownSeed = {});
  /// Makes every iteration of `loop` draw what its body would in the loop's place.
  void repeatIn(Operation *loop) { repeating.insert(loop); }

private:
  llvm::SmallPtrSet<Operation *, 2> repeating;
  llvm::StringMap<int64_t> timesBuilt;
};

/// The seed of the function that is being built, which becomes its last argument when first asked
/// for.
Value getOrAddSeed(GraphBuilder &graph);

} // namespace tenon
