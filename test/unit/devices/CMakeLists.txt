# The device runtimes on real drivers, which the launcher finds.
set(launcher ${TENON_PYTHON} ${PROJECT_SOURCE_DIR}/test/models/support/gpu_support.py)
tenon_unit_test(tenon_device_test LAUNCHER ${launcher}
  SOURCES AllocationTest.cpp CallTest.cpp DriverTest.cpp LimitTest.cpp Rig.cpp
  LINK tenon_opencl tenon_webgpu tenon_runtime_support ${CMAKE_DL_LIBS})
target_link_options(tenon_device_test PRIVATE
  LINKER:--wrap=malloc,--wrap=realloc,--wrap=free,--wrap=mmap,--wrap=munmap)

list(PREPEND TENON_SANITIZED_LAUNCHER ${launcher})
tenon_sanitize(tenon_device_test address
  LIBRARIES tenon_device_objects tenon_opencl tenon_webgpu tenon_runtime)
