tenon_library(tenon_link SOURCES Link.cpp ScratchFile.cpp)
# Set on the file, so that the target's flags stay those of the precompiled header.
set_source_files_properties(Link.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
tenon_library(tenon_backend PCH lowering SOURCES Backend.cpp Translation.cpp LINK tenon_target)

tenon_library(tenon_header SOURCES ExtentsInC.cpp Header.cpp Identifiers.cpp LINK tenon_emit)

# Link this to include "schemas/module_generated.h".
set(generated)
tenon_flatbuffer(generated module --gen-object-api)
add_library(tenon_metadata INTERFACE ${generated})

tenon_library(tenon_emit PCH lowering LINK tenon_gpu tenon_metadata tenon_transforms SOURCES
  Abi.cpp
  Calls.cpp
  Dispatches.cpp
  HostBuilder.cpp
  InPlace.cpp
  Interface.cpp
  Metadata.cpp
  Model.cpp
  Recording.cpp
  Steps.cpp
  WeightsFile.cpp
  Work.cpp)
set_source_files_properties(Metadata.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
