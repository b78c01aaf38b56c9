target_sources(tenon_import_onnx PRIVATE
  Attention.cpp
  Blocks.cpp
  Branches.cpp
  Experts.cpp
  Families.cpp
  Fused.cpp
  GroupedAttention.cpp
  Normalization.cpp
  Positions.cpp
  Quantized.cpp
  Recurrent.cpp
  Tensors.cpp)
