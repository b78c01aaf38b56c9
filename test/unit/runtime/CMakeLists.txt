add_library(tenon_runtime_support STATIC Modules.cpp System.cpp)
tenon_test_options(tenon_runtime_support)
target_link_libraries(tenon_runtime_support PUBLIC Tenon::runtime)

tenon_unit_test(tenon_runtime_test
  SOURCES CallTest.cpp ContextTest.cpp HostMemoryTest.cpp LoopTest.cpp OverlapTest.cpp
          ProcessTest.cpp StridesTest.cpp SubmitTest.cpp ThreadPoolTest.cpp WrapperTest.cpp
  LINK tenon_runtime_support)
tenon_sanitize(tenon_runtime_test address LIBRARIES tenon_runtime)
tenon_sanitize(tenon_runtime_test thread LIBRARIES tenon_runtime
  SOURCES LoopTest.cpp Modules.cpp SubmitTest.cpp ThreadPoolTest.cpp)

# Linked by the C driver, so it fails if the runtime comes to need the C++ library.
add_test(NAME tenon_runtime_c_client COMMAND sh -c [[
  "$1" -std=c99 -pedantic -Wall -Wextra -Werror $2 -I "$3/runtime/include" \
    "$3/test/unit/runtime/Client.c" "$4" -pthread -o client && ./client]]
  sh ${CMAKE_C_COMPILER} "${CMAKE_C_FLAGS}" ${PROJECT_SOURCE_DIR} $<TARGET_FILE:tenon_runtime>)
