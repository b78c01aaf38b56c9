tenon_unit_test(tenon_dialect_test PCH core LINK tenon_reference SOURCES
  ElementTypeTest.cpp
  ExprTest.cpp
  GraphBuilderTest.cpp
  IndexMapsTest.cpp)
