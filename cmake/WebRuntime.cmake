# Builds runtime/ for WebAssembly, for the tool to link into the modules that it writes for the web.

# Sets `result` to one archive of the runtime, wasi-libc and the compiler's helpers. Where a part of
# that toolchain is missing it is empty: the tool then builds all the same, and refuses a NAME.mjs.
function(tenon_build_web_runtime result)
  set(${result} "" PARENT_SCOPE)
  find_program(TENON_WASI_CLANG clang++ PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH)
  find_program(TENON_WASI_AR llvm-ar HINTS ${LLVM_TOOLS_BINARY_DIR})
  set(TENON_WASI_SYSROOT /usr CACHE PATH "Where wasi-libc and libc++'s headers for it are")
  set(triples wasm32-wasip1 wasm32-wasi)
  find_file(TENON_WASI_LIBC libc.a PATHS ${TENON_WASI_SYSROOT}/lib PATH_SUFFIXES ${triples}
    NO_DEFAULT_PATH)
  find_path(TENON_WASI_HEADERS c++/v1/span PATHS ${TENON_WASI_SYSROOT}/include
    PATH_SUFFIXES ${triples} NO_DEFAULT_PATH)
  find_file(TENON_WASI_BUILTINS libclang_rt.builtins-wasm32.a
    PATHS ${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/lib PATH_SUFFIXES wasip1 wasi
    NO_DEFAULT_PATH)
  foreach(part CLANG AR LIBC HEADERS BUILTINS)
    if(NOT EXISTS "${TENON_WASI_${part}}")
      message(WARNING "TENON_WASI_${part} is not found, so this tool will not write modules for "
        "the web. docs/web.md lists the packages.")
      return()
    endif()
  endforeach()

  get_target_property(sources tenon_runtime SOURCES)
  list(FILTER sources EXCLUDE REGEX "Dlpack|Posix|Windows|ReplacementFile|Submit|ThreadPool")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/wasm32)
  file(MAKE_DIRECTORY ${folder})
  set(objects)
  foreach(source IN LISTS sources ITEMS ${ARGN})
    cmake_path(GET source STEM name)
    set(object ${folder}/${name}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${TENON_WASI_CLANG} --target=wasm32-wasip1 -nostdlibinc
              -isystem ${TENON_WASI_HEADERS}/c++/v1 -isystem ${TENON_WASI_HEADERS}
              -I ${PROJECT_SOURCE_DIR} -I ${PROJECT_SOURCE_DIR}/runtime/include
              -std=c++20 -Os -DNDEBUG -fno-exceptions -fno-rtti -Wall -Wextra -MD -MF ${object}.d
              -c ${PROJECT_SOURCE_DIR}/runtime/${source} -o ${object}
      DEPENDS ${PROJECT_SOURCE_DIR}/runtime/${source} DEPFILE ${object}.d VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  set(archive ${folder}/runtime.a)
  set(members ${objects} ${TENON_WASI_LIBC} ${TENON_WASI_BUILTINS})
  add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
    COMMAND ${TENON_WASI_AR} qcsL ${archive} ${members}
    DEPENDS ${members} VERBATIM)
  set(${result} ${archive} PARENT_SCOPE)
endfunction()
