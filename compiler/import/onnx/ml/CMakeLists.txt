target_sources(tenon_import_onnx PRIVATE
  Encoders.cpp
  Families.cpp
  Forest.cpp
  Labels.cpp
  Linear.cpp
  Preprocessing.cpp
  Scores.cpp
  Splits.cpp
  SupportVectors.cpp
  Trees.cpp)
