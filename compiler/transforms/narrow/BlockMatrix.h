// A weight that a model spells as (codes - zero points) * scales, as an encoding with blocks has
// it.
#pragma once

#include "compiler/dialect/GraphBuilder.h"

namespace tenon::narrow {

/// Operand `position` of the map beneath the views of `value`, under those views. Null if that is
/// not `function`, or `value` is null.
Value getViewedInput(GraphBuilder &graph, Value value, Function function, unsigned position = 0);
/// The same numbers in the type that they had before they were widened.
Value skipWidening(GraphBuilder &graph, Value value);

/// For how many elements in a row the views of `value` stay the same along its last axis, which is
/// static; the last run may be shorter. 0 if they never change.
int64_t findBlockLength(Value value);

/// The operands of a tenon.contract that belong to its right-hand side.
struct PackedMatrix {
  static constexpr int64_t panel = 16;

  EncodingAttr encoding;
  HostTensor codes, scales;
  std::optional<HostTensor> zeroPoints, table;
};

/// The parts of a matrix [columns, depth] of floats, each under that shape.
class BlockMatrix {
public:
  static std::optional<BlockMatrix> match(GraphBuilder &graph, Value matrix);

  /// The steps of depth that share their scale and zero point; 0 for all.
  int64_t getBlock() const { return block; }
  /// The codes, their scales and their zero points. The last may be null.
  std::array<Value, 3> getParts() const { return {codes, scales, zeroPoints}; }
  /// With as few bits as the codes allow. Nothing if they need more than `maxBits`, or if the parts
  /// are not constants or the blocks too short.
  std::optional<PackedMatrix> pack(GraphBuilder &graph, int64_t maxBits) const;

private:
  friend class Packer;

  Value codes, scales, zeroPoints, table;
  int64_t block = 0;
};

/// Packs each matrix once, however many products, bands and passes have it.
class Packer {
public:
  /// For a CPU, a weight that has one scale for each column is packed only if its codes are less
  /// than bytes.
  std::optional<PackedMatrix> pack(GraphBuilder &graph, const BlockMatrix &matrix);

private:
  /// A part of a matrix, as a view of a constant.
  struct Source {
    mlir::Attribute elements;
    Shape shape, index;

    bool operator==(const Source &) const = default;
  };

  /// By the elements of the codes.
  llvm::DenseMap<mlir::Attribute,
                 std::vector<std::pair<std::vector<Source>, std::optional<PackedMatrix>>>>
      packed;
};

} // namespace tenon::narrow
