add_library(tenon_tape_support STATIC Fixture.cpp Modules.cpp)
tenon_test_options(tenon_tape_support)
target_link_libraries(tenon_tape_support PUBLIC Tenon::grad tenon_runtime_support)

tenon_unit_test(tenon_tape_test
  SOURCES CheckpointTest.cpp JoinTest.cpp MemoryTest.cpp OptimizerTest.cpp TapeTest.cpp
  LINK tenon_tape_support)
target_compile_definitions(tenon_tape_test PRIVATE
  TENON_GOLDEN_DIR="${PROJECT_SOURCE_DIR}/test/models/golden")
tenon_sanitize(tenon_tape_test address LIBRARIES tenon_runtime tenon_grad)
