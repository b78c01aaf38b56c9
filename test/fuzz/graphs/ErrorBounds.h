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
Tensors getTensors(ArrayRef<Bounded> values);

/// The reference evaluator's results, in bytes of their own, and their bounds.
llvm::Expected<Values> evaluateBounded(FuncOp function, ArrayRef<Bounded> inputs,
                                       const DimValues &dims);

Number getNumber(const HostTensor &tensor, int64_t position);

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

HostTensor boundMap(MapOp op, ArrayRef<Bounded> operands, const HostTensor &result,
                    const DimValues &dims);

} // namespace tenon::fuzz
