# Finds what the compiler depends on, and defines how its libraries and generated files are built.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_package(Protobuf REQUIRED)
find_program(TENON_FLATC flatc REQUIRED)
find_program(TENON_MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

set(TENON_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

add_library(tenon_llvm INTERFACE)
target_include_directories(tenon_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${TENON_GENERATED_DIR})
target_include_directories(tenon_llvm INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(tenon_llvm INTERFACE MLIR LLVM)
# Compile time is spent inside LLVM, so optimizing our own code harder only slows the build.
target_compile_options(tenon_llvm INTERFACE $<$<CONFIG:Release>:-O1> -Wall -Wextra -Wno-unused-parameter
  -Wno-missing-field-initializers "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# A precompiled header that other targets reuse. Parsing the headers of MLIR and of the dialect costs
# seconds a file.
function(tenon_precompile name)
  file(CONFIGURE OUTPUT ${TENON_GENERATED_DIR}/${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${TENON_GENERATED_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE tenon_llvm)
  target_precompile_headers(${name} PRIVATE ${ARGN})
  add_dependencies(${name} tenon_dialect_headers)
endfunction()

set(TENON_CORE_HEADERS
  <llvm/ADT/MapVector.h> <llvm/ADT/StringExtras.h> <llvm/ADT/StringSet.h> <llvm/ADT/TypeSwitch.h>
  <llvm/Support/Error.h> <llvm/Support/FormatVariadic.h> <llvm/Support/JSON.h>
  <mlir/Dialect/Func/IR/FuncOps.h> <mlir/IR/Builders.h> <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h> <mlir/IR/DialectResourceBlobManager.h> <mlir/IR/IRMapping.h>
  <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h> <complex> <map>
  <compiler/dialect/Ops.h>)
tenon_precompile(tenon_pch_core ${TENON_CORE_HEADERS})
tenon_precompile(tenon_pch_lowering ${TENON_CORE_HEADERS}
  <llvm/IR/IRBuilder.h> <llvm/IR/Module.h> <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/Math/IR/Math.h> <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>)

# tenon_library(name [PCH core|lowering] SOURCES ... [LINK ...]). Generated headers may be SOURCES.
function(tenon_library name)
  cmake_parse_arguments(ARG "" "PCH" "SOURCES;LINK" ${ARGN})
  if(NOT ARG_PCH)
    set(ARG_PCH core)
  endif()
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC tenon_llvm ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM tenon_pch_${ARG_PCH})
endfunction()

# Runs mlir-tblgen on `source`, and appends the result to the list `outputs`. The result is included
# by its would-be place in the source tree, such as "compiler/dialect/Ops.h.inc".
function(tenon_tablegen outputs source result)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(path ${TENON_GENERATED_DIR}/${folder}/${result})
  file(MAKE_DIRECTORY ${TENON_GENERATED_DIR}/${folder})
  add_custom_command(OUTPUT ${path}
    COMMAND ${TENON_MLIR_TBLGEN} ${ARGN} -I ${PROJECT_SOURCE_DIR} -I ${LLVM_INCLUDE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${source} DEPFILE ${path}.d VERBATIM)
  set(${outputs} ${${outputs}} ${path} PARENT_SCOPE)
endfunction()

# Generates "schemas/NAME_generated.h" from schemas/NAME.fbs, and appends it to the list `outputs`.
function(tenon_flatbuffer outputs name)
  set(path ${TENON_GENERATED_DIR}/schemas/${name}_generated.h)
  add_custom_command(OUTPUT ${path}
    COMMAND ${TENON_FLATC} --cpp --scoped-enums ${ARGN} -o ${TENON_GENERATED_DIR}/schemas
            ${PROJECT_SOURCE_DIR}/schemas/${name}.fbs
    DEPENDS ${PROJECT_SOURCE_DIR}/schemas/${name}.fbs VERBATIM)
  set(${outputs} ${${outputs}} ${path} PARENT_SCOPE)
endfunction()
