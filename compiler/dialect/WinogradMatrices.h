// Winograd's minimal filtering. Along one axis, `tile` results of a correlation with `window`
// weights come from a patch of `tile + window - 1` inputs, with as many multiplications:
//
//   results = output * ((filter * weights) . (input * patch))
//
// Over several axes the matrices apply to each in turn.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace tenon {

/// How many times the energy of a window that of its patch may be. Rounding errors follow the root
/// of the patch's.
constexpr double maxPatchEnergy = 4096;

/// Longer patches lose about another digit.
constexpr int64_t maxWinogradPatch = 6;

inline bool hasWinogradMatrices(int64_t tile, int64_t window) {
  return tile == 1 || tile + window - 1 == 4 || tile + window - 1 == maxWinogradPatch;
}

struct WinogradMatrices {
  using Matrix = llvm::SmallVector<llvm::SmallVector<double>>;

  /// With a tile of 1 this is the plain sum of products. Otherwise the first point is zero, the
  /// last infinity, and those between come in pairs of opposite signs.
  WinogradMatrices(int64_t tile, int64_t window);

  Matrix input, filter, output;
};

/// The extent of a patch along each axis.
llvm::SmallVector<int64_t> getPatchShape(llvm::ArrayRef<int64_t> tile,
                                         llvm::ArrayRef<int64_t> window);

} // namespace tenon
