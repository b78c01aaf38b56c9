tenon_library(tenon_scalar_harness PCH lowering SOURCES Cases.cpp Kernels.cpp Oracle.cpp
  LINK tenon_backend tenon_scalar)

tenon_unit_test(tenon_scalar_test PCH lowering SOURCES BackendTest.cpp FunctionsTest.cpp TargetTest.cpp
  LINK tenon_scalar_harness)

# Measures the tables of docs/accuracy.md, with the same harness.
add_executable(tenon-accuracy EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/test/bench/Accuracy.cpp)
target_link_libraries(tenon-accuracy PRIVATE tenon_scalar_harness)
target_precompile_headers(tenon-accuracy REUSE_FROM tenon_pch_lowering)
