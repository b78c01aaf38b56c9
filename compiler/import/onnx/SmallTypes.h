// ONNX's element types that the dialect lacks: floats of 4 to 8 bits, and integers of 2 and 4.
//
// Between nodes a tensor of such a type holds its numbers, in f32, i8 or u8, and its Item names the
// type. So every operator can read one, and only those that make one round. Once read from a
// file, and at the model's interface, it has a byte for each element: an integer's value, or a
// float's bits.
#pragma once

#include "compiler/import/onnx/Node.h"

namespace tenon::onnx {

struct SmallType {
  enum Kind : uint8_t {
    Unsigned,
    Signed,
    // The floats, by what their codes hold beside finite numbers.
    Finite,
    Ieee,       ///< infinities and NaNs at the highest exponent
    NanAtTop,   ///< a NaN in place of each largest magnitude
    NanForZero, ///< one NaN, in place of -0
    PowerOfTwo, ///< only an exponent, the highest of which is NaN
  };

  bool isInteger() const { return kind <= Signed; }
  ElementType getStoredType() const { return kind == Signed ? ElementType::I8 : ElementType::U8; }

  StringRef name;
  Kind kind;
  int bits, mantissaBits = 0, bias = 0;
};

/// By ONNX's number for it. Null for any other type.
const SmallType *findSmallType(int64_t dataType);

// With a null type, these three leave a tensor as it is.

/// The numbers of a tensor as TensorReader gives it.
Item fromStored(GraphBuilder &graph, Value stored, const SmallType *type);
/// The same for any bytes, of which only the low bits count.
Item fromBytes(GraphBuilder &graph, Value bytes, const SmallType *type);
Value toBytes(GraphBuilder &graph, Value numbers, const SmallType *type);

struct SmallRounding {
  enum Mode : uint8_t { Up, Down, Nearest };

  /// Whether a number out of a float's range becomes the nearest one, rather than infinity or NaN.
  bool saturates = true;
  /// For powers of two. Other floats round to the nearest, with ties to even.
  Mode mode = Up;
};

/// As Cast does it, so that integers wrap.
Item castToSmall(GraphBuilder &graph, Value x, const SmallType &type, SmallRounding rounding);
/// `scaled` plus a zero point, which may be null, rounded. Integers always saturate.
Item quantizeToSmall(GraphBuilder &graph, Value scaled, Value zeroPoint, const SmallType &type,
                     bool saturates);

} // namespace tenon::onnx
