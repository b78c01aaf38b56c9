add_executable(tenon-opt TenonOpt.cpp)
target_link_libraries(tenon-opt PRIVATE tenon_pipeline)
target_precompile_headers(tenon-opt REUSE_FROM tenon_pch_core)

add_executable(tenon-operator-tables OperatorTables.cpp)
target_link_libraries(tenon-operator-tables PRIVATE tenon_import)
target_precompile_headers(tenon-operator-tables REUSE_FROM tenon_pch_core)

file(MAKE_DIRECTORY ${TENON_GENERATED_DIR}/compiler/tools)
file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page ${TENON_GENERATED_DIR}/compiler/tools/Page.inc)
add_custom_command(OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page} -P ${CMAKE_CURRENT_SOURCE_DIR}/page/Embed.cmake
  DEPENDS ${page_files} VERBATIM)

find_program(TENON_LLVM_TBLGEN llvm-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
set(flags ${TENON_GENERATED_DIR}/compiler/tools/Flags.inc)
add_custom_command(OUTPUT ${flags}
  COMMAND ${TENON_LLVM_TBLGEN} -gen-opt-parser-defs -I ${LLVM_INCLUDE_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Flags.td -o ${flags}
  DEPENDS Flags.td VERBATIM)

add_executable(tenon
  ${flags}
  ${page}
  Bench.cpp
  Check.cpp
  CommandLine.cpp
  Departure.cpp
  Depfile.cpp
  Description.cpp
  Devices.cpp
  Flags.cpp
  Inspect.cpp
  Page.cpp
  ProfileReport.cpp
  Run.cpp
  Session.cpp
  Signals.cpp
  Table.cpp
  Tenon.cpp
  Terminal.cpp
  Translate.cpp)
target_link_libraries(tenon PRIVATE tenon_harness tenon_metadata tenon_reference tenon_target)
target_precompile_headers(tenon REUSE_FROM tenon_pch_core)
set_source_files_properties(CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
# The models that the tool loads find the runtime in it.
target_link_options(tenon PRIVATE LINKER:--export-dynamic-symbol=tenon_*)
