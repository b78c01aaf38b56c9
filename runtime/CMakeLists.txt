# The runtime. It needs only the C library, and an archive member costs nothing until it is used:
# a program without a thread pool links neither ThreadPool.cpp nor Platform.cpp.

add_library(tenon_runtime STATIC
  core/Allocator.cpp
  core/Call.cpp
  core/Context.cpp
  core/Copy.cpp
  core/Cpu.cpp
  core/Launch.cpp
  core/Layout.cpp
  core/Message.cpp
  core/Module.cpp
  core/Overlap.cpp
  core/Platform.cpp
  core/Shapes.cpp
  core/Status.cpp
  core/Tensor.cpp
  core/ThreadPool.cpp)
add_library(Tenon::runtime ALIAS tenon_runtime)

target_include_directories(tenon_runtime PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(tenon_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE C)
target_compile_options(tenon_runtime PRIVATE
  -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections -fvisibility-inlines-hidden
  $<$<CONFIG:Release>:-O2> -Wall -Wextra)

find_package(Threads)
if(Threads_FOUND)
  target_link_libraries(tenon_runtime PRIVATE Threads::Threads)
endif()
