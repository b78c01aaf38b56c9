tenon_unit_test(tenon_tape_test
  SOURCES CheckpointTest.cpp Fixture.cpp JoinTest.cpp MemoryTest.cpp Modules.cpp OptimizerTest.cpp
          TapeTest.cpp ../runtime/Modules.cpp
  LINK Tenon::grad)
target_compile_definitions(tenon_tape_test PRIVATE
  TENON_GOLDEN_DIR="${PROJECT_SOURCE_DIR}/test/models/golden")
