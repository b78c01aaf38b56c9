// An oracle for gradients that knows no rule: central differences of the reference evaluator in
// f64.
#pragma once

#include "compiler/autodiff/Differentiate.h"

namespace tenon {

/// The slopes of `sum(cotangent * output)` along some of the elements of each target, and along a
/// direction that involves them all.
class FiniteDifferences {
public:
  struct Verdict {
    bool matches;
    /// The size and place of the worst error.
    std::string summary;
  };

  /// `inputs` are all the objective's arguments. About `budget` multiply-adds are spent, though
  /// never less than two evaluations a target; a small model has each element measured.
  static llvm::Expected<FiniteDifferences> measure(const Objective &objective,
                                                   ArrayRef<HostTensor> inputs,
                                                   ArrayRef<HostTensor> cotangents,
                                                   double budget = 2e8);

  /// One for each gradient. The tolerance follows the model's narrowest float type.
  SmallVector<Verdict> compare(ArrayRef<HostTensor> gradients) const;

private:
  struct Slope {
    /// A real number's position in the target, or -1 for the direction of `getSign`.
    int64_t position;
    /// To the left and to the right, which differ at a kink.
    double lowest, highest;
    /// What rounding may have added to them.
    double noise;
  };

  std::vector<std::vector<Slope>> slopes;
  double tolerance = 0;
};

} // namespace tenon
