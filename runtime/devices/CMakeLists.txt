# The device runtimes. Each loads its driver when it is first used, so building needs no SDK.
# Both archives hold the shared code, and a program that links the two gets it once.

add_library(tenon_device_objects OBJECT
  Device.cpp
  Driver.cpp
  Faults.cpp
  Memory.cpp
  Operands.cpp
  Region.cpp
  Resident.cpp
  Session.cpp
  States.cpp
  StepCache.cpp
  Support.cpp
  System.cpp
  Tensors.cpp)

add_library(tenon_opencl STATIC $<TARGET_OBJECTS:tenon_device_objects>
  ProgramCache.cpp
  opencl/Adapters.cpp
  opencl/OpenClDriver.cpp
  opencl/Programs.cpp)

add_library(tenon_webgpu STATIC $<TARGET_OBJECTS:tenon_device_objects>
  webgpu/Adapters.cpp
  webgpu/Pipelines.cpp
  webgpu/WebGpuDriver.cpp)

foreach(library opencl webgpu)
  add_library(Tenon::${library} ALIAS tenon_${library})
  target_link_libraries(tenon_${library} PUBLIC tenon_runtime PRIVATE ${CMAKE_DL_LIBS})
endforeach()

foreach(target tenon_device_objects tenon_opencl tenon_webgpu)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ../include)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE C)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os> -fno-exceptions -fno-rtti
    -ffunction-sections -fdata-sections -fvisibility-inlines-hidden -Wall -Wextra)
endforeach()
