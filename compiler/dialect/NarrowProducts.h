// What layout tells code generation about a contraction whose operands are narrower than its sums.
#pragma once

#include "compiler/dialect/Reductions.h"

namespace tenon {

inline bool hasNarrowOperands(Operation *contraction) {
  return llvm::any_of(contraction->getOperands(), [&](Value operand) {
    return elementTypeOf(operand) != elementTypeOf(contraction->getResult(0));
  });
}

/// How many steps of depth each 32-bit lane multiplies and adds up at once: 4 bytes or 2 halves.
/// They divide the lane axis, and the right-hand side is stored with them side by side, as
/// [matrices, panels, depth / lane depth, panelColumns, lane depth].
constexpr llvm::StringLiteral laneDepthAttribute = "tenon.lane_depth";
constexpr int64_t laneBytes = 4, panelColumns = 16, panelStepBytes = panelColumns * laneBytes;

inline int64_t getLaneDepth(Operation *contraction) {
  auto depth = contraction->getAttrOfType<mlir::IntegerAttr>(laneDepthAttribute);
  return depth ? depth.getInt() : 1;
}

/// The last of a contraction's reduction extents that is not 1.
inline size_t getLaneAxis(ShapeRef extents) {
  size_t axis = extents.size() - 1;
  while (axis > 0 && extents[axis] == 1)
    --axis;
  return axis;
}

/// A promise about constant i8 weights that lets their products with any u8 be summed in 16 bits.
/// Each half of a lane has two weights. In every step, those two add up to at most
/// `maxPairWeight` in magnitude, and over every `run` steps their magnitudes to at most
/// `maxRunWeight`, unless `run` is 1.
///
/// What would break the promise is taken out of the panels, and follows them in the same constant
/// as *spilled steps*, whose products belong to the sum too:
///
///   i8[capacity][panelStepBytes]  the weights of each spilled step
///   i32[capacity]                 the step of depth that each belongs to
///   i32[panels + 1]               each panel's first spilled step
struct ShortSums {
  static constexpr llvm::StringLiteral attribute = "tenon.short_sums";
  static constexpr int maxPairWeight = 128, maxRunWeight = 255;

  int64_t run;
  /// Set once the weights are packed: the bytes of all panels, and the room for spilled steps.
  int64_t panelBytes = 0, capacity = 0;

  int64_t getStepsOffset() const { return panelBytes + capacity * panelStepBytes; }
  int64_t getStartsOffset() const { return getStepsOffset() + capacity * 4; }

  static std::optional<ShortSums> find(Operation *contraction) {
    auto fields = contraction->getAttrOfType<mlir::DenseI64ArrayAttr>(attribute);
    return fields ? std::optional(ShortSums{fields[0], fields[1], fields[2]}) : std::nullopt;
  }
  void attach(Operation *contraction) const {
    contraction->setAttr(attribute, mlir::DenseI64ArrayAttr::get(contraction->getContext(),
                                                                 {run, panelBytes, capacity}));
  }
};

} // namespace tenon
