set(schema ${PROJECT_SOURCE_DIR}/schemas/onnx.proto)
set(generated ${TENON_GENERATED_DIR}/schemas/onnx.pb.h ${TENON_GENERATED_DIR}/schemas/onnx.pb.cc)
add_custom_command(OUTPUT ${generated}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${TENON_GENERATED_DIR} ${schema}
  DEPENDS ${schema} VERBATIM)
set_source_files_properties(${generated} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -w)

tenon_library(tenon_import_onnx LINK tenon_graph_format tenon_reference protobuf::libprotobuf-lite
  SOURCES
  ${generated}
  AuditDynamo.cpp
  AuditTorchScript.cpp
  DataFlow.cpp
  GraphImporter.cpp
  Interface.cpp
  Node.cpp
  NodeOrder.cpp
  OperatorFiles.cpp
  Operators.cpp
  OwnOperators.cpp
  SmallTypes.cpp
  Tensors.cpp
  TorchMetadata.cpp
  Untrainable.cpp
  WindowAttributes.cpp
  families/Activations.cpp
  families/Attention.cpp
  families/ControlFlow.cpp
  families/Convolution.cpp
  families/Elementwise.cpp
  families/FlexAttention.cpp
  families/Indexing.cpp
  families/Joins.cpp
  families/Loop.cpp
  families/Losses.cpp
  families/Ngrams.cpp
  families/Normalization.cpp
  families/Optimizers.cpp
  families/PackedBlocks.cpp
  families/Pooling.cpp
  families/Products.cpp
  families/Quantization.cpp
  families/Random.cpp
  families/Recurrent.cpp
  families/Reductions.cpp
  families/Resizing.cpp
  families/Sampling.cpp
  families/Selection.cpp
  families/Sequences.cpp
  families/Signals.cpp
  families/Sources.cpp
  families/Unofficial.cpp
  families/Views.cpp)

add_subdirectory(microsoft)
add_subdirectory(ml)
