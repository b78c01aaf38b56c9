tenon_library(tenon_pipeline PCH lowering LINK tenon_autodiff tenon_backend tenon_emit tenon_link SOURCES
  CodeGeneration.cpp
  Pipeline.cpp
  Variants.cpp)

set(generated)
tenon_flatbuffer(generated checkpoint)

# Everything around the pipeline: files, loading and running models, and their inputs.
tenon_library(tenon_driver
  LINK tenon_pipeline tenon_header tenon_import tenon_link tenon_opencl tenon_webgpu ${CMAKE_DL_LIBS}
  SOURCES
  ${generated}
  Checkpoint.cpp
  Compare.cpp
  Compile.cpp
  GradientRunner.cpp
  Inputs.cpp
  Library.cpp
  Npy.cpp
  Profile.cpp
  Runner.cpp
  TensorFile.cpp
  TestData.cpp
  Timing.cpp)
