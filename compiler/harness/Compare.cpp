// Tolerances by type, and the search for the element that strains them most.
#include "compiler/harness/Compare.h"

#include "compiler/dialect/Expr.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace tenon {
namespace {

/// An element may be off by the sum of these. The second is for sums that cancel, whose error
/// follows the size of their terms and not their own.
struct Tolerance {
  double ofElement, ofLargest, absolute;
};

Tolerance getTolerance(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return {4e-3, 2e-3, 1e-7};
  case ElementType::BF16:
    return {3e-2, 1.6e-2, 1e-7};
  case ElementType::F32:
    return {1e-3, 1e-4, 1e-7};
  default:
    return {1e-7, 1e-10, 1e-15};
  }
}

/// A complex tensor as its real and imaginary parts in turn; any other tensor itself.
HostTensor getScalars(const HostTensor &tensor) {
  ElementType type = tensor.getElementType();
  if (!isComplex(type))
    return tensor;
  return {getRealType(type), 2 * tensor.getElementCount(), tensor.getData(), nullptr};
}

std::string formatElement(const HostTensor &tensor, int64_t position) {
  ElementType type = tensor.getElementType();
  std::string text;
  llvm::raw_string_ostream stream(text);
  HostTensor scalars = getScalars(tensor);
  if (isComplex(type))
    stream << llvm::format("%.9g%+.9gi", scalars.getDouble(2 * position),
                           scalars.getDouble(2 * position + 1));
  else if (isFloat(type))
    stream << llvm::format("%.9g", tensor.getDouble(position));
  else if (isUnsigned(type))
    stream << uint64_t(tensor.getInteger(position));
  else
    stream << tensor.getInteger(position);
  return text;
}

std::string formatPlace(llvm::ArrayRef<int64_t> shape, int64_t position) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    index[axis] = position % shape[axis];
  return toString(index);
}

struct Errors {
  int64_t count = 0; ///< of elements beyond the tolerance
  int64_t worst = 0; ///< the position of the one furthest beyond it
  double worstError = 0, worstAllowed = 0, largestError = 0, largestValue = 0;
};

Errors findExactErrors(const HostTensor &actual, const HostTensor &expected) {
  Errors errors;
  for (int64_t position : llvm::seq(actual.getElementCount()))
    if (actual.getInteger(position) != expected.getInteger(position) && errors.count++ == 0)
      errors.worst = position;
  return errors;
}

Errors findRoundedErrors(const HostTensor &actual, const HostTensor &expected, bool usesBf16) {
  HostTensor have = getScalars(actual), want = getScalars(expected);
  Errors errors;
  for (int64_t position : llvm::seq(want.getElementCount()))
    if (double value = want.getDouble(position); std::isfinite(value))
      errors.largestValue = std::max(errors.largestValue, std::abs(value));

  Tolerance tolerance = getTolerance(usesBf16 ? ElementType::BF16 : want.getElementType());
  int64_t parts = isComplex(actual.getElementType()) ? 2 : 1, lastCounted = -1;
  double worstRatio = 1;
  for (int64_t position : llvm::seq(want.getElementCount())) {
    double a = have.getDouble(position), b = want.getDouble(position);
    if (a == b || (std::isnan(a) && std::isnan(b)))
      continue;
    bool areFinite = std::isfinite(a) && std::isfinite(b);
    double error = areFinite ? std::abs(a - b) : HUGE_VAL;
    double allowed = tolerance.ofElement * (areFinite ? std::abs(b) : 0) +
                     tolerance.ofLargest * errors.largestValue + tolerance.absolute;
    errors.largestError = std::max(errors.largestError, error);
    int64_t element = position / parts;
    if (error > allowed && std::exchange(lastCounted, element) != element)
      ++errors.count;
    if (error / allowed > worstRatio) {
      worstRatio = error / allowed;
      std::tie(errors.worst, errors.worstError, errors.worstAllowed) =
          std::tuple(element, error, allowed);
    }
  }
  return errors;
}

} // namespace

std::string describeType(const HostTensor &tensor) {
  return getName(tensor.getElementType()).str() + toString(toShape(tensor.getShape()));
}

Comparison compareTensors(const HostTensor &actual, const HostTensor &expected, bool usesBf16) {
  ElementType type = actual.getElementType();
  if (type != expected.getElementType() || actual.getShape() != expected.getShape())
    return {false, "it is " + describeType(actual) + " but should be " + describeType(expected)};

  bool isRounded = isFloat(type) || isComplex(type);
  Errors errors =
      isRounded ? findRoundedErrors(actual, expected, usesBf16) : findExactErrors(actual, expected);
  if (errors.count == 0 && errors.largestError == 0)
    return {true, "equal"};
  std::string summary;
  llvm::raw_string_ostream stream(summary);
  if (errors.count == 0) {
    stream << llvm::format("largest error %.3g, in values up to %.3g", errors.largestError,
                           errors.largestValue);
    return {true, summary};
  }
  stream << llvm::formatv("{0} of {1} elements differ; the {2}, at {3}, is {4} but should be {5}",
                          errors.count, actual.getElementCount(), isRounded ? "worst" : "first",
                          formatPlace(actual.getShape(), errors.worst),
                          formatElement(actual, errors.worst),
                          formatElement(expected, errors.worst));
  if (isRounded && std::isfinite(errors.worstError))
    stream << llvm::format(" (error %.3g, allowed %.3g)", errors.worstError, errors.worstAllowed);
  return {false, summary};
}

} // namespace tenon
