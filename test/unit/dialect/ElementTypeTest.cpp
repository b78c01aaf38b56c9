// The names and promotion of element types.
#include "compiler/dialect/ElementType.h"
#include "test/unit/Catch.h"

using namespace tenon;
using enum ElementType;

TEST_CASE("Promotion picks the higher kind, then a type that holds both") {
  CHECK(promote(Bool, U8) == U8);
  CHECK(promote(I64, F16) == F16);
  CHECK(promote(I8, U8) == I16);
  CHECK(promote(I64, U8) == I64);
  CHECK(promote(I16, U32) == I64);
  CHECK(promote(I8, U64) == I64);
  CHECK(promote(F16, BF16) == F32);
  CHECK(promote(I64, Complex64) == Complex64);
  CHECK(promote(F64, Complex64) == Complex128);
}

TEST_CASE("Promotion ignores order and repeats") {
  for (ElementType a : getAllElementTypes())
    for (ElementType b : getAllElementTypes()) {
      CHECK(promote(a, b) == promote(b, a));
      CHECK(promote(promote(a, b), b) == promote(a, b));
    }
}

TEST_CASE("Every type is parsed from its name") {
  for (ElementType type : getAllElementTypes())
    CHECK(parseElementType(getName(type)) == type);
  CHECK_FALSE(parseElementType("float"));
}
