# Builds unit tests a second time under a sanitizer. Only the target tenon_sanitized builds these,
# since they need the sanitizers' libraries.

add_custom_target(tenon_sanitized)

set(TENON_SANITIZE_address -fsanitize=address,undefined -fno-sanitize-recover=all)
set(TENON_SANITIZE_thread -fsanitize=thread)
set(TENON_SANITIZED_LAUNCHER ${TENON_PYTHON} ${CMAKE_CURRENT_LIST_DIR}/sanitizers/launch.py)

# Makes `copy` compile as `original` does, but instrumented, and unknown to clang-tidy.
function(tenon_instrument copy original sanitizer)
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${copy} PROPERTY ${property} $<TARGET_PROPERTY:${original},${property}>)
  endforeach()
  set_property(TARGET ${copy} PROPERTY EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${copy} PRIVATE ${TENON_SANITIZE_${sanitizer}} -g1 -funwind-tables
    -fno-omit-frame-pointer)
endfunction()

# Sets `result` to the full paths of the files that `target` compiles.
function(tenon_get_sources result target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# tenon_sanitize(test address|thread LIBRARIES ... [SOURCES ...]) builds and registers TEST_address
# or TEST_thread. It has instrumented objects of the LIBRARIES, which come before any archive of
# the same. SOURCES are compiled again, instrumented; without any, the test's objects are reused.
# That will not do for ThreadSanitizer, which has to see how a test's own threads synchronize.
function(tenon_sanitize test sanitizer)
  cmake_parse_arguments(ARG "" "" "LIBRARIES;SOURCES" ${ARGN})
  set(name ${test}_${sanitizer})
  set(options)
  if(NOT ARG_SOURCES)
    set(ARG_SOURCES $<TARGET_OBJECTS:${test}>)
    get_property(options TARGET ${test} PROPERTY LINK_OPTIONS)
  endif()
  add_executable(${name} EXCLUDE_FROM_ALL ${ARG_SOURCES})
  tenon_instrument(${name} ${test} ${sanitizer})
  foreach(library IN LISTS ARG_LIBRARIES)
    if(NOT TARGET ${library}_${sanitizer})
      tenon_get_sources(sources ${library})
      add_library(${library}_${sanitizer} OBJECT EXCLUDE_FROM_ALL ${sources})
      tenon_instrument(${library}_${sanitizer} ${library} ${sanitizer})
      # The optimizer removes undefined behaviour that it can, and would take twice as long.
      target_compile_options(${library}_${sanitizer} PRIVATE -O0)
      target_compile_definitions(${library}_${sanitizer} PRIVATE _GLIBCXX_ASSERTIONS)
    endif()
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${library}_${sanitizer}>)
  endforeach()
  get_property(linked TARGET ${test} PROPERTY LINK_LIBRARIES)
  target_link_libraries(${name} PRIVATE ${linked})
  # At a fixed address, it cannot be placed where a sanitizer keeps its own memory.
  target_link_options(${name} PRIVATE ${options} ${TENON_SANITIZE_${sanitizer}} -no-pie)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
  add_dependencies(tenon_sanitized ${name})
  add_test(NAME ${name} COMMAND ${TENON_SANITIZED_LAUNCHER} $<TARGET_FILE:${name}>)
endfunction()
