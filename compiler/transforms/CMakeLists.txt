set(generated)
tenon_tablegen(generated Passes.td Passes.h.inc -gen-pass-decls -name Tenon)

tenon_library(tenon_transforms LINK tenon_dialect tenon_reference SOURCES
  ${generated}
  ComplexArithmetic.cpp
  ExpandComplex.cpp
  PrepareContractions.cpp
  PropagateTransposes.cpp
  Rewriting.cpp
  Views.cpp
  cpu/Bands.cpp
  cpu/Winograd.cpp
  fusion/Epilogues.cpp
  fusion/Fuse.cpp
  fusion/FusionPlan.cpp
  fusion/FusionRules.cpp
  memory/Arena.cpp
  memory/CheckMemoryPlan.cpp
  memory/PlanMemory.cpp
  simplify/Algebra.cpp
  simplify/Broadcasts.cpp
  simplify/ConstantFolding.cpp
  simplify/ControlFlow.cpp
  simplify/EmptyTensors.cpp
  simplify/Epilogues.cpp
  simplify/Gathers.cpp
  simplify/Joins.cpp
  simplify/Recovery.cpp
  simplify/Scaling.cpp
  simplify/Simplify.cpp)
