// How far a correct compilation may be from the reference, element by element. Compiled code may
// fuse multiplies, reorder sums and keep halves in f32, so no one tolerance is both safe and sharp:
// instead a bound on the error is carried through the graph beside each value.
#pragma once

#include "test/fuzz/graphs/Runs.h"

namespace tenon::fuzz {

using Number = std::complex<double>;

/// The radius of an element that may be anything, such as a comparison of nearly equal numbers.
constexpr double unknown = INFINITY;

struct Bounded {
  HostTensor value;
  /// An f64 tensor of the same shape. Around NaN or an infinity, any finite radius means exact.
  HostTensor radius;
};

using Values = SmallVector<Bounded>;

Values makeExact(ArrayRef<HostTensor> tensors);

/// The ways in which the compiler may lose accuracy on purpose, in contractions of f32.
struct Liberties {
  bool usesWinograd = false, usesBf16 = false;
};

struct Prediction {
  /// The reference evaluator's results, in bytes of their own. There are none if even their shapes
  /// may be anything.
  Values values;
  /// Whether a correct compilation may meet an index out of range.
  bool mayFault = false;
};

llvm::Expected<Prediction> predict(FuncOp function, ArrayRef<Bounded> inputs, const DimValues &dims,
                                   Liberties liberties);

Number getNumber(const HostTensor &tensor, int64_t position);
/// Quicker than std::abs for a real number.
inline double getMagnitude(Number number) {
  return number.imag() == 0 ? std::abs(number.real()) : std::abs(number);
}

//===--- Shared by the rules for each op ---===//

/// The relative error of one rounding, in the reference and the compiled code together.
double getRoundoff(ElementType type);
/// The absolute error of an underflow.
double getUnderflow(ElementType type);
/// Above this magnitude, whether a computation overflows may depend on how it is arranged.
double getSafeLimit(ElementType type);

/// What `op` would give if its result were of `type`, and its function were `function`.
HostTensor evaluateAs(Operation *op, ElementType type, ArrayRef<HostTensor> operands,
                      const DimValues &dims, std::optional<Function> function = std::nullopt);

bool isExact(const Bounded &operand);

/// The radii of `result`, which an op without regions has given.
HostTensor boundOp(Operation *op, ArrayRef<Bounded> operands, const HostTensor &result,
                   const DimValues &dims, Liberties liberties);
HostTensor boundMap(MapOp op, ArrayRef<Bounded> operands, const HostTensor &result,
                    const DimValues &dims);

} // namespace tenon::fuzz
