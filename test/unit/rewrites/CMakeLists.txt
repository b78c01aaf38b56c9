tenon_unit_test(tenon_rewrites_test PCH core LINK tenon_transforms SOURCES
  ComplexTest.cpp
  Differential.cpp
  ExamplesTest.cpp
  RandomGraphTest.cpp
  WeightsTest.cpp)
target_compile_definitions(tenon_rewrites_test PRIVATE
  TENON_LIT_DIR="${PROJECT_SOURCE_DIR}/test/lit")
