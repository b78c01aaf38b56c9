# tenon_add_model(), which makes compiling a model a step of a build. docs/embedding.md is its manual.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25)

include("${CMAKE_CURRENT_LIST_DIR}/Machine.cmake")

# Sets `result` to the compiler: a path, or a target of this build.
function(_tenon_get_executable result)
  get_property(own GLOBAL PROPERTY TENON_OWN_EXECUTABLE)
  if(own AND NOT TENON_EXECUTABLE)
    set(${result} "${own}" PARENT_SCOPE)
    return()
  endif()
  find_program(TENON_EXECUTABLE tenon NO_CMAKE_FIND_ROOT_PATH DOC "The Tenon compiler")
  if(NOT EXISTS "${TENON_EXECUTABLE}")
    message(FATAL_ERROR "tenon_add_model needs the program `tenon`; put it on PATH, or set "
      "TENON_EXECUTABLE to its full path")
  endif()
  set(${result} "${TENON_EXECUTABLE}" PARENT_SCOPE)
endfunction()

# Sets `result` to the last value of `flag` in the list `flags`, or to nothing.
function(_tenon_get_flag result flags flag)
  set(${result} "" PARENT_SCOPE)
  if(";${flags}" MATCHES ".*;${flag}[;=]([^;]*)")
    set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
  endif()
endfunction()

function(tenon_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;NAME" "OPERATORS;FLAGS;DEPENDS")
  if(NOT ARG_MODEL OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: tenon_add_model(TARGET MODEL file [NAME name] "
      "[OPERATORS file...] [FLAGS flag...] [DEPENDS file...])")
  endif()
  if(NOT ARG_NAME)
    string(MAKE_C_IDENTIFIER ${target} ARG_NAME)
  endif()
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE)
  _tenon_get_executable(executable)

  # Of two values for one flag the later counts, so FLAGS can override these.
  _tenon_get_flag(triple "${ARG_FLAGS}" --target)
  if(NOT triple)
    _tenon_get_triple(triple)
  endif()
  _tenon_get_cpu_flags(flags ${triple})
  list(PREPEND flags --target ${triple})
  if(TENON_DIAGNOSTICS)
    list(APPEND flags --diagnostics)
  endif()
  foreach(file IN LISTS ARG_OPERATORS)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    list(APPEND flags --operators "${file}")
    list(APPEND ARG_DEPENDS "${file}")
  endforeach()
  list(APPEND flags ${ARG_FLAGS})

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.tenon")
  set(stem "${folder}/${ARG_NAME}")
  set(outputs "${stem}.o" "${stem}.h")
  _tenon_get_flag(weights "${flags}" --weights)
  if(weights STREQUAL "file")
    list(APPEND outputs "${stem}.weights")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  # CMake's Makefiles add each depfile to the earlier ones that this file holds. A data file that
  # has since been renamed would then make the model out of date for ever.
  set(forget)
  if(CMAKE_GENERATOR MATCHES "Makefiles")
    set(forget COMMAND "${CMAKE_COMMAND}" -E rm -f
      "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/compiler_depend.internal")
  endif()
  add_custom_command(OUTPUT ${outputs}
    ${forget}
    COMMAND "${executable}" compile "${ARG_MODEL}" -o "${stem}.o" --depfile "${stem}.d"
            --name ${ARG_NAME} ${flags}
    DEPENDS "${executable}" "${ARG_MODEL}" ${ARG_DEPENDS}
    DEPFILE "${stem}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${ARG_NAME}"
    COMMAND_EXPAND_LISTS VERBATIM)

  _tenon_get_machine_options(language options)
  add_library(${target} STATIC "${stem}.o")
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  _tenon_get_flag(device "${flags}" --device)
  if(TARGET Tenon::${device})
    target_link_libraries(${target} PUBLIC Tenon::${device})
  endif()
  target_link_libraries(${target} PUBLIC Tenon::runtime)
  # On a microcontroller, some functions are the C library's.
  if(NOT WIN32)
    target_link_libraries(${target} PRIVATE m)
  endif()
  if(weights STREQUAL "file")
    set_target_properties(${target} PROPERTIES TENON_WEIGHTS_FILE "${stem}.weights")
  endif()
endfunction()
