// Element types in NumPy's words, for the messages about arrays that were made with it.
#pragma once

#include "compiler/dialect/ElementType.h"

#include <string>

namespace tenon {

/// Such as "float32".
inline std::string getNumPyName(ElementType type) {
  if (type == ElementType::Bool || isComplex(type))
    return getName(type).str();
  std::string kind = type == ElementType::BF16 ? "bfloat"
                     : isFloat(type)           ? "float"
                     : isSigned(type)          ? "int"
                                               : "uint";
  return kind + std::to_string(getByteSize(type) * 8);
}

/// `user` is what the file was given for, such as `input "x"`.
inline std::string explainWrongType(ElementType given, const std::string &user,
                                    ElementType wanted) {
  return "the file holds " + getNumPyName(given) + " but " + user + " is " + getNumPyName(wanted) +
         "; convert the array with astype(\"" + getNumPyName(wanted) + "\")";
}

} // namespace tenon
