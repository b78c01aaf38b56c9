tenon_library(tenon_pipeline PCH lowering LINK tenon_autodiff tenon_backend tenon_emit tenon_link SOURCES
  CodeGeneration.cpp
  Pipeline.cpp
  Variants.cpp)

tenon_library(tenon_data_files LINK tenon_grad tenon_import_onnx SOURCES
  Checkpoint.cpp Npy.cpp TensorFile.cpp)

# Everything around the pipeline: files, loading and running models, and their inputs.
tenon_library(tenon_driver
  LINK tenon_pipeline tenon_data_files tenon_header tenon_import tenon_link tenon_opencl tenon_webgpu
       ${CMAKE_DL_LIBS}
  SOURCES
  Compare.cpp
  Compile.cpp
  GradientRunner.cpp
  Inputs.cpp
  Library.cpp
  MadeUpInputs.cpp
  OutputFiles.cpp
  Profile.cpp
  Runner.cpp
  TestData.cpp
  Timing.cpp)
