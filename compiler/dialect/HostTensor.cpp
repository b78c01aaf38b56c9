// Storage and single-element access for host tensors.
#include "compiler/dialect/HostTensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemAlloc.h"

#include <cmath>
#include <cstring>

namespace tenon {
namespace {

const llvm::fltSemantics &getHalfSemantics(ElementType type) {
  return type == ElementType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
}

template <typename T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  return std::isnan(value)                ? 0
         : value <= double(Limits::min()) ? Limits::min()
         : value >= double(Limits::max()) ? Limits::max()
                                          : T(value);
}

/// Calls `visit` with a value of the C++ type that stores an integer or bool `type`.
template <typename Visitor>
auto visitInteger(ElementType type, Visitor visit) {
  bool hasSign = isSigned(type);
  switch (getByteSize(type)) {
  case 1:
    return hasSign ? visit(int8_t()) : visit(uint8_t());
  case 2:
    return hasSign ? visit(int16_t()) : visit(uint16_t());
  case 4:
    return hasSign ? visit(int32_t()) : visit(uint32_t());
  default:
    return hasSign ? visit(int64_t()) : visit(uint64_t());
  }
}

} // namespace

int64_t countElements(llvm::ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    count = llvm::SaturatingMultiply(count, uint64_t(extent));
  return int64_t(std::min<uint64_t>(count, INT64_MAX));
}

std::optional<int64_t> countBytes(ElementType type, llvm::ArrayRef<int64_t> shape) {
  int64_t span = getByteSize(type);
  for (int64_t extent : shape)
    if (extent < 0 || llvm::MulOverflow(span, std::max<int64_t>(extent, 1), span) ||
        span > maxTensorBytes)
      return std::nullopt;
  return countElements(shape) * getByteSize(type);
}

HostTensor::HostTensor(ElementType type, llvm::ArrayRef<int64_t> shape) : type(type), shape(shape) {
  constexpr size_t alignment = 64;
  void *memory = llvm::safe_calloc(getBytes().size() + alignment, 1);
  owner = std::shared_ptr<void>(memory, std::free);
  data = static_cast<char *>(memory) + llvm::offsetToAlignedAddr(memory, llvm::Align(alignment));
}

HostTensor::HostTensor(ElementType type, llvm::ArrayRef<int64_t> shape, const void *bytes,
                       std::shared_ptr<const void> owner)
    : type(type), shape(shape), data(static_cast<const char *>(bytes)), owner(std::move(owner)) {
  if (!llvm::isAddrAligned(llvm::Align(getByteSize(getRealType(type))), bytes))
    *this = from(type, shape, getBytes());
}

double HostTensor::getDouble(int64_t position) const {
  if (isComplex(type))
    position *= 2;
  if (getRealType(type) == ElementType::F32)
    return getData<float>()[position];
  if (getRealType(type) == ElementType::F64)
    return getData<double>()[position];
  if (isFloat(type))
    return llvm::APFloat(getHalfSemantics(type), llvm::APInt(16, getData<uint16_t>()[position]))
        .convertToDouble();
  return visitInteger(type, [&]<typename T>(T) { return double(getData<T>()[position]); });
}

int64_t HostTensor::getInteger(int64_t position) const {
  if (isFloat(type) || isComplex(type))
    return saturate<int64_t>(getDouble(position));
  return visitInteger(type, [&]<typename T>(T) { return int64_t(getData<T>()[position]); });
}

void HostTensor::set(int64_t position, double value) {
  if (isComplex(type)) {
    std::memset(getMutableData() + position * getByteSize(type), 0, getByteSize(type));
    position *= 2;
  }
  if (getRealType(type) == ElementType::F32) {
    getMutableData<float>()[position] = float(value);
  } else if (getRealType(type) == ElementType::F64) {
    getMutableData<double>()[position] = value;
  } else if (isFloat(type)) {
    llvm::APFloat rounded(value);
    bool losesInformation = false;
    rounded.convert(getHalfSemantics(type), llvm::APFloat::rmNearestTiesToEven, &losesInformation);
    getMutableData<uint16_t>()[position] = rounded.bitcastToAPInt().getZExtValue();
  } else if (type == ElementType::Bool) {
    getMutableData<uint8_t>()[position] = value != 0;
  } else {
    visitInteger(type, [&]<typename T>(T) { getMutableData<T>()[position] = saturate<T>(value); });
  }
}

} // namespace tenon
