// Encrypts a digest of the node's name and the number of the call under the seed, and then the
// iteration of each loop under the key so far. docs/random.md states the same for users.
#include "compiler/import/RandomKeys.h"

#include "compiler/dialect/Seed.h"
#include "compiler/import/decompose/Generators.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MD5.h"

namespace tenon {

Value getOrAddSeed(GraphBuilder &graph) {
  mlir::Block &body =
      graph.getOpBuilder().getBlock()->getParent()->getParentOfType<FuncOp>().front();
  mlir::MLIRContext *context = graph.getLocation().getContext();
  // The arguments have no names yet, but for those in their locations.
  Location location = getNodeLocation(context, seedName, "seed");
  if (body.args_empty() || body.getArguments().back().getLoc() != location)
    body.addArgument(getSeedType(context), location);
  return body.getArguments().back();
}

Value RandomKeys::make(GraphBuilder &graph, ArrayRef<int64_t> ownSeed) {
  StringRef name = getNodeName(graph.getLocation());
  std::string label = std::to_string(timesBuilt[name]++);
  if (ownSeed.empty())
    label += ":" + name.str();
  for (int64_t part : ownSeed)
    label += " " + std::to_string(part);
  llvm::MD5::MD5Result digest = llvm::MD5::hash(llvm::arrayRefFromStringRef(label));

  // Each of the key's two words is the first of a block of its own, so both come from one kernel.
  Value seed = getOrAddSeed(graph);
  Words<2> counter;
  for (auto [half, word] : llvm::enumerate(counter)) {
    uint64_t pair = half ? digest.high() : digest.low();
    word = graph.map(Function::Xor, {makeWords(graph, {llvm::Lo_32(pair), llvm::Hi_32(pair)}),
                                     pick(graph, seed, 0, 2 + int64_t(half))});
  }
  Value key = threefry(graph, graph.sliceAxis(seed, 0, 0, 2), counter)[0];
  for (mlir::Region *region = graph.getOpBuilder().getBlock()->getParent();
       auto loop = region->getParentOfType<LoopOp>(); region = loop->getParentRegion()) {
    if (repeating.contains(loop))
      continue;
    Value iteration = graph.convert(graph.dim(loop.getIteration()), ElementType::U32);
    key = threefry(graph, key, {iteration, makeWords(graph, {0, 1})})[0];
  }
  return key;
}

} // namespace tenon
