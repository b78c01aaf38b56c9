tenon_library(tenon_target LINK tenon_dialect SOURCES
  Backends.cpp
  Description.cpp
  Features.cpp
  MicroKernels.cpp
  NeonTiles.cpp
  Target.cpp)
