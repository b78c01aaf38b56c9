set(generated)
tenon_tablegen(generated Passes.td Passes.h.inc -gen-pass-decls -name Autodiff)

tenon_library(tenon_autodiff LINK tenon_transforms SOURCES
  ${generated}
  Derivatives.cpp
  Differentiate.cpp
  Evaluation.cpp
  FiniteDifferences.cpp
  Losses.cpp
  MinimumCut.cpp
  Pass.cpp
  Pieces.cpp
  Preparation.cpp
  Recomputation.cpp
  Replay.cpp
  SavedValues.cpp
  Split.cpp
  States.cpp
  Sweep.cpp
  Targets.cpp
  WideRows.cpp
  rules/Attention.cpp
  rules/Branches.cpp
  rules/Contractions.cpp
  rules/Elementwise.cpp
  rules/Externs.cpp
  rules/Indexing.cpp
  rules/Loops.cpp
  rules/Movement.cpp
  rules/Pooling.cpp
  rules/Aggregates.cpp
  rules/Rules.cpp)
