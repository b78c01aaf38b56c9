tenon_unit_test(tenon_reference_test PCH core LINK tenon_reference SOURCES
  EvaluatorTest.cpp
  KnownValuesTest.cpp)
