target_sources(tenon_import_onnx PRIVATE
  Families.cpp)
