// What the users of a value would make of an error in its last bits. Rewrites that round
// differently ask before they apply.
#pragma once

#include "compiler/dialect/Ops.h"

#include "mlir/IR/PatternMatch.h"

namespace tenon {

/// Follows a value through everything up to the next contraction or normalization, whose own
/// rounding is larger. Answers are kept, and stay valid under a rewriter that this listens to.
class Sensitivity : public mlir::RewriterBase::Listener {
public:
  enum Hazard : uint8_t {
    /// A comparison, a rounding or a conversion to integers.
    Step = 1,
    /// A root, a logarithm or a divisor, which magnify what should have been 0.
    Pole = 2,
    /// An output, or a sum that may cancel, before any function that is approximated itself.
    Exposure = 4,
  };

  /// Whether `value` meets any of `hazards`.
  bool meets(Value value, unsigned hazards);

  void notifyOperationErased(Operation *op) override;

private:
  llvm::DenseMap<Value, unsigned> known;
};

} // namespace tenon
