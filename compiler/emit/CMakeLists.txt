tenon_library(tenon_link SOURCES Link.cpp ObjectSizes.cpp ScratchFile.cpp)
# Set on the file, so that the target's flags stay those of the precompiled header.
set_source_files_properties(Link.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")
tenon_library(tenon_header SOURCES ExtentsInC.cpp Header.cpp Identifiers.cpp LINK tenon_host)
