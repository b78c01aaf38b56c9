tenon_library(tenon_pipeline PCH lowering LINK tenon_backend tenon_emit tenon_link SOURCES
  CodeGeneration.cpp
  Pipeline.cpp)

# Everything around the pipeline: files, loading and running models, and their inputs.
tenon_library(tenon_driver
  LINK tenon_pipeline tenon_header tenon_import tenon_link tenon_runtime ${CMAKE_DL_LIBS}
  SOURCES
  Compare.cpp
  Compile.cpp
  Inputs.cpp
  Library.cpp
  Npy.cpp
  Runner.cpp
  TensorFile.cpp
  TestData.cpp
  Timing.cpp)
