// The evaluator computes in four wide types. This moves elements between those and tensors.
#pragma once

#include "compiler/dialect/HostTensor.h"

#include <complex>
#include <vector>

namespace tenon::reference {

using Complex = std::complex<double>;

/// Calls `visit` with a value of the wide type that holds every value of `type` exactly.
template <typename Visitor>
void visitWideType(ElementType type, Visitor visit) {
  if (isComplex(type))
    visit(Complex());
  else if (isFloat(type))
    visit(double());
  else if (isSigned(type))
    visit(int64_t());
  else
    visit(uint64_t());
}

/// Reads `values.size()` elements from `start`, converted as by a cast.
template <typename Wide>
void load(const HostTensor &tensor, int64_t start, llvm::MutableArrayRef<Wide> values);

/// Writes elements from `start`, converted as by a cast: this is where results round or wrap.
template <typename Wide>
void store(HostTensor &tensor, int64_t start, llvm::ArrayRef<Wide> values);

template <typename Wide>
std::vector<Wide> loadAll(const HostTensor &tensor) {
  std::vector<Wide> values(tensor.getElementCount());
  load<Wide>(tensor, 0, values);
  return values;
}

} // namespace tenon::reference
