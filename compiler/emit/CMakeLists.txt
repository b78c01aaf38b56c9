tenon_library(tenon_link SOURCES Link.cpp ObjectSizes.cpp ScratchFile.cpp)
# Set on the file, so that the target's flags stay those of the precompiled header.
set_source_files_properties(Link.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
tenon_library(tenon_header SOURCES ExtentsInC.cpp Header.cpp Identifiers.cpp LINK tenon_host)

include(${PROJECT_SOURCE_DIR}/cmake/WebRuntime.cmake)
tenon_build_web_runtime(web_runtime web/WebGpu.cpp)
# Never built: it gives clang-tidy and editors a command for that file.
add_library(tenon_web_backend OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/runtime/web/WebGpu.cpp)
target_include_directories(tenon_web_backend PRIVATE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_compile_options(tenon_web_backend PRIVATE -Wno-unknown-attributes)
file(GLOB web_files CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/runtime/web/*.js ${PROJECT_SOURCE_DIR}/runtime/web/*.ts)
list(APPEND web_files ${web_runtime})
set(embedded ${TENON_GENERATED_DIR}/compiler/emit/WebFiles.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DFILES=${web_files}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/web/Embed.cmake
  DEPENDS ${web_files} web/Embed.cmake VERBATIM)
set_source_files_properties(${embedded} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
tenon_library(tenon_web LINK tenon_host tenon_link SOURCES web/Binary.cpp web/Script.cpp ${embedded})
