tenon_library(tenon_data_files LINK tenon_import_onnx SOURCES Npy.cpp TensorFile.cpp)

# Loading, running, checking and timing models.
tenon_library(tenon_harness
  LINK tenon_driver tenon_data_files tenon_opencl tenon_webgpu ${CMAKE_DL_LIBS}
  SOURCES
  Compare.cpp
  GradientRunner.cpp
  Inputs.cpp
  Library.cpp
  MadeUpInputs.cpp
  Profile.cpp
  Runner.cpp
  TestData.cpp
  Timing.cpp)
