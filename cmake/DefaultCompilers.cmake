# Picks a C++ compiler where whoever started the build had no reason to name one.

# The options that choose a machine or a sanitizer hold for both languages.
if(CMAKE_C_COMPILER_LOADED AND NOT CMAKE_CXX_COMPILER_LOADED)
  if(CMAKE_C_COMPILER_TARGET AND NOT CMAKE_CXX_COMPILER_TARGET)
    set(CMAKE_CXX_COMPILER_TARGET ${CMAKE_C_COMPILER_TARGET})
  endif()
  if(NOT CMAKE_CXX_FLAGS_INIT)
    string(REGEX MATCHALL " (-m|-fsanitize|--target=|--sysroot=|-?-specs=)[^ ]+" options
      " ${CMAKE_C_FLAGS}")
    list(JOIN options "" CMAKE_CXX_FLAGS_INIT)
  endif()
endif()

if(CMAKE_CXX_COMPILER OR DEFINED ENV{CXX})
  return()
endif()

if(CMAKE_C_COMPILER_LOADED)
  # We are part of a C project, whose toolchain may describe only C. CMake infers a C++ compiler
  # from that only in the same project() call, and would otherwise take the host's.
  cmake_path(GET CMAKE_C_COMPILER PARENT_PATH folder)
  cmake_path(GET CMAKE_C_COMPILER FILENAME name)
  string(REGEX REPLACE "gcc([^-]*(-[0-9.]+)?)$" "g++\\1" sibling "${name}")
  string(REGEX REPLACE "clang([^-]*(-[0-9.]+)?)$" "clang++\\1" sibling "${sibling}")
  if(NOT sibling STREQUAL name AND EXISTS "${folder}/${sibling}")
    set(CMAKE_CXX_COMPILER "${folder}/${sibling}" CACHE FILEPATH "The C++ compiler")
  elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "Tenon's runtime is built from C++ sources, but there is no C++ compiler "
      "beside ${CMAKE_C_COMPILER}; install it, or set CMAKE_CXX_COMPILER in the toolchain file")
  endif()
elseif(SKBUILD)
  # pip cannot use the preset. The Clang that comes with LLVM builds the compiler soonest.
  find_program(TENON_CLANG clang++-22)
  if(TENON_CLANG)
    set(CMAKE_CXX_COMPILER ${TENON_CLANG} CACHE FILEPATH "The C++ compiler")
  endif()
endif()
