# The runtime. It needs only the C library, and an archive member costs nothing until it is used:
# a program without a thread pool links neither ThreadPool.cpp nor PlatformPosix.cpp.

add_library(tenon_runtime STATIC
  core/Allocator.cpp
  core/Call.cpp
  core/Context.cpp
  core/Copy.cpp
  core/Cpu.cpp
  core/CpuAArch64.cpp
  core/CpuLimits.cpp
  core/Crc32.cpp
  core/Dlpack.cpp
  core/HostMemory.cpp
  core/Launch.cpp
  core/Loop.cpp
  core/Layout.cpp
  core/Message.cpp
  core/MissingInputs.cpp
  core/Module.cpp
  core/Overlap.cpp
  core/PlatformNone.cpp
  core/PlatformPosix.cpp
  core/PlatformWindows.cpp
  core/Profile.cpp
  core/Queries.cpp
  core/ReplacementFile.cpp
  core/Seed.cpp
  core/Shapes.cpp
  core/State.cpp
  core/StateAccess.cpp
  core/Status.cpp
  core/Submit.cpp
  core/Tensor.cpp
  core/ThreadPool.cpp
  core/Weights.cpp)

# The tape, optimizers and checkpoints, apart so that inference pays nothing for them.
add_library(tenon_grad STATIC
  grad/Arena.cpp
  grad/Backward.cpp
  grad/CheckpointFile.cpp
  grad/CheckpointImage.cpp
  grad/CheckpointReader.cpp
  grad/CheckpointWriter.cpp
  grad/Joins.cpp
  grad/Loops.cpp
  grad/Model.cpp
  grad/ModelCall.cpp
  grad/ModelStates.cpp
  grad/Optimizers.cpp
  grad/Parameters.cpp
  grad/Tape.cpp
  grad/Variables.cpp)
target_link_libraries(tenon_grad PUBLIC tenon_runtime PRIVATE m)

_tenon_is_bare_metal(is_bare_metal)
foreach(library runtime grad)
  set(target tenon_${library})
  add_library(Tenon::${library} ALIAS ${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  # Without a loader, nothing would fill in the table of addresses that such code goes through.
  if(NOT is_bare_metal)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
  if(TENON_DIAGNOSTICS)
    target_compile_definitions(${target} PRIVATE TENON_DIAGNOSTICS=1)
  endif()
  target_compile_options(${target} PRIVATE
    -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections -fvisibility-inlines-hidden
    -Wall -Wextra -Wno-psabi)
endforeach()

# Inference spends its time in compiled code and the few files named here, so the rest of it is built
# for size alone. Firmware has neither the flash nor the stack for a runtime that is not optimized.
set(optimized $<CONFIG:Release,MinSizeRel>)
if(is_bare_metal)
  set(optimized 1)
  target_compile_options(tenon_grad PRIVATE $<$<NOT:$<CONFIG:Release,RelWithDebInfo>>:-Os>)
endif()
target_compile_options(tenon_runtime PRIVATE $<${optimized}:$<IF:$<CXX_COMPILER_ID:GNU>,-Os,-Oz>>)
set_property(SOURCE core/Call.cpp core/Copy.cpp core/Shapes.cpp core/ThreadPool.cpp
  APPEND PROPERTY COMPILE_OPTIONS $<${optimized}:-Os>)

# Profilers and crash reporters walk the stack by unwind tables. Those for all of inference would be a
# fifth of it, so it has them for what calls a model or a task. Firmware has none.
set(no_tables -fno-asynchronous-unwind-tables -fno-unwind-tables)
target_compile_options(tenon_runtime PRIVATE "$<${optimized}:${no_tables}>")
if(is_bare_metal)
  target_compile_options(tenon_grad PRIVATE ${no_tables})
else()
  set_property(SOURCE core/Call.cpp core/Copy.cpp core/Launch.cpp core/PlatformPosix.cpp
    core/PlatformWindows.cpp core/Profile.cpp core/Submit.cpp core/ThreadPool.cpp
    APPEND PROPERTY COMPILE_OPTIONS -fasynchronous-unwind-tables)
endif()
target_compile_options(tenon_grad PRIVATE -fno-math-errno -ffp-contract=off)

if(is_bare_metal)
  return()
endif()

find_package(Threads)
if(Threads_FOUND)
  target_link_libraries(tenon_runtime PRIVATE Threads::Threads)
endif()

if(UNIX)
  add_subdirectory(devices)
endif()
