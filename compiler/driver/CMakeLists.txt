tenon_library(tenon_pipeline PCH lowering LINK tenon_host tenon_link SOURCES
  CodeGeneration.cpp
  MemoryBudget.cpp
  Pipeline.cpp
  Stages.cpp)

tenon_library(tenon_checkpoint LINK tenon_grad tenon_import SOURCES
  Checkpoint.cpp
  Safetensors.cpp
  StateDict.cpp)

tenon_library(tenon_driver LINK tenon_pipeline tenon_checkpoint tenon_header tenon_import tenon_web
  SOURCES
  Compile.cpp
  OutputFiles.cpp
  Web.cpp)
