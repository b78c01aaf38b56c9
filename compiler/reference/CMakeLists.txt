tenon_library(tenon_reference LINK tenon_dialect ${CMAKE_DL_LIBS} SOURCES
  Algorithms.cpp
  Elements.cpp
  Elementwise.cpp
  Evaluator.cpp
  Externs.cpp
  KnownValues.cpp
  Movement.cpp
  Accumulation.cpp
  SymbolicNumbers.cpp
  Work.cpp)

# These loops run over whole weights and networks, so they are worth vectorizing.
set_source_files_properties(Elements.cpp Accumulation.cpp
  PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
