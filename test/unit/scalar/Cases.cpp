// Special values, and seeded samples that reach every exponent.
#include "test/unit/scalar/Cases.h"

#include <cmath>
#include <numbers>
#include <random>

namespace tenon::test {
namespace {

Pattern getMask(ElementType type) { return ~Pattern(0) >> (64 - 8 * getByteSize(type)); }

/// Numbers of both signs, each with the patterns on either side.
std::vector<Pattern> withNeighbours(llvm::ArrayRef<Number> numbers, ElementType type) {
  std::vector<Pattern> patterns;
  for (Number number : numbers)
    for (Number value : {number, -number})
      for (int step : {-1, 0, 1})
        patterns.push_back((encode(value, type) + step) & getMask(type));
  llvm::sort(patterns);
  patterns.erase(llvm::unique(patterns), patterns.end());
  return patterns;
}

/// The few that are tried in every combination.
std::vector<Pattern> getSpecialValues(ElementType type) {
  if (isFloat(type))
    return withNeighbours({0, 0.5, 1, 2, 3, 0x1p-126, 0x1p24, INFINITY}, type);
  Number width = 8 * getByteSize(type);
  return withNeighbours({0, 2, width, std::exp2(width - 1)}, type);
}

/// The edges of types and of the functions' ranges, and the ties of each float format.
std::vector<Pattern> getEdgeValues(ElementType type) {
  // Of all f32 values, the last two come closest to multiples of pi / 2, small and huge.
  std::vector<Number> numbers{1.5,      2.5,      3.92,          9.01,          17.33, 87.3365,
                              88.72284, 89.41599, 103.97208,     1e4,           65504, 65520,
                              0x1p-25,  0x3p-25,  0x1.f9cbe2p+7, 0x1.f37c8ap+95};
  // The same for f64.
  if (type == ElementType::F64)
    numbers.insert(numbers.end(),
                   {5.92, 19.06, 37.43, 708.3964, 709.7827128933840, 710.4758600739439,
                    745.1332191019411, 0x1p-1074, 0x1p-1022, 0x1p-54, 0x1p20,
                    0x1.fffffffffffffp1023, 0x1.6c6cbc45dc8dep+5, 0x1.6ac5b262ca1ffp+849});
  for (int multiple = 1; multiple <= 16; ++multiple)
    numbers.push_back(multiple * std::numbers::pi / 4);
  for (int exponent :
       {-149, -126, -25, -14, 0, 7, 8, 15, 16, 17, 22, 23, 28, 31, 32, 52, 53, 62, 63, 64, 127})
    for (Number tie : {0.0, 0x1p-8, 0x3p-8, 0x1p-11, 0x3p-11, 0x1p-24, 0x3p-24})
      if (isFloat(type) || exponent <= 64)
        numbers.push_back(std::ldexp(1 + tie, exponent));
  return withNeighbours(numbers, type);
}

/// A number of ordinary size, which random bits seldom are.
Pattern getModestValue(ElementType type, std::mt19937_64 &random) {
  Number fraction = std::ldexp(Number(int64_t(random())), -63);
  int exponent = isFloat(type) ? int(random() % 12) - 3 : int(random() % 64);
  return encode(std::ldexp(fraction, exponent), type);
}

} // namespace

std::vector<Case> getCases(const Signature &signature, size_t count) {
  ElementType type = signature.operandType;
  unsigned operandCount = signature.getOperandCount();
  std::vector<Case> cases;
  std::vector<Pattern> specials = getSpecialValues(type);
  for (Pattern x : specials) {
    if (operandCount == 1)
      cases.push_back({x});
    else
      for (Pattern y : specials)
        cases.push_back(operandCount == 2 ? Case{x, y} : Case{cases.size() % 3, x, y});
  }
  if (operandCount == 1)
    for (Pattern x : getEdgeValues(type))
      cases.push_back({x});

  // Steps of the golden ratio leave no large gap among the bit patterns.
  std::mt19937_64 random(1);
  unsigned unusedBits = 64 - 8 * getByteSize(type);
  for (Pattern index = 0; index < count / 2; ++index) {
    cases.push_back(
        {index * 0x9e3779b97f4a7c15 >> unusedBits, random() >> unusedBits, random() >> unusedBits});
    Case &modest = cases.emplace_back();
    for (unsigned operand = 0; operand < operandCount; ++operand)
      modest[operand] = getModestValue(type, random);
    // The logarithm's error shows most in a power that is close to overflowing.
    if (signature.function == Function::Pow && type == ElementType::F64 && index % 2 == 1)
      modest[1] = encode(700 / std::log(std::abs(decode(modest[0], type))), type);
  }
  return cases;
}

} // namespace tenon::test
