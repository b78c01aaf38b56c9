# The device runtimes on real drivers, which the launcher finds.
tenon_unit_test(tenon_device_test LINK tenon_opencl tenon_webgpu ${CMAKE_DL_LIBS}
  LAUNCHER ${TENON_PYTHON} ${PROJECT_SOURCE_DIR}/test/models/gpu_support.py
  SOURCES
  CallTest.cpp
  DriverTest.cpp
  LimitTest.cpp
  Rig.cpp)
