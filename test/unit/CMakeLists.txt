# The Catch2 tests. Each folder here builds one program with tenon_unit_test().

find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  add_library(tenon_catch INTERFACE)
  target_link_libraries(tenon_catch INTERFACE Catch2::Catch2WithMain)
else()
  add_library(tenon_catch STATIC CatchMain.cpp)
  target_link_libraries(tenon_catch PUBLIC Catch2::Catch2)
  target_compile_options(tenon_catch PRIVATE -O0)
endif()

include(Sanitizers.cmake)

# For test code that includes no MLIR.
function(tenon_test_options target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -O0 -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

# tenon_unit_test(name SOURCES ... [PCH core|lowering] [LINK ...] [LAUNCHER ...]) builds
# build/test/unit/NAME. Tests of the compiler name a precompiled header, which brings in MLIR.
function(tenon_unit_test name)
  cmake_parse_arguments(ARG "" "PCH" "SOURCES;LINK;LAUNCHER" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit)
  target_link_libraries(${name} PRIVATE tenon_catch ${ARG_LINK})
  if(ARG_PCH)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE tenon_llvm)
    target_precompile_headers(${name} REUSE_FROM tenon_pch_${ARG_PCH})
  else()
    tenon_test_options(${name})
  endif()
  add_test(NAME ${name} COMMAND ${ARG_LAUNCHER} $<TARGET_FILE:${name}>)
endfunction()

file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  if(TENON_BUILD_COMPILER OR folder MATCHES "^(runtime|sanitizers|tape)$")
    add_subdirectory(${folder})
  endif()
endforeach()
