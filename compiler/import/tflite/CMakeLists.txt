set(generated)
tenon_flatbuffer(generated tflite)

tenon_library(tenon_import_tflite LINK tenon_import_onnx tenon_reference SOURCES
  ${generated}
  Arithmetic.cpp
  File.cpp
  FixedPoint.cpp
  LoopAnalysis.cpp
  ModelImporter.cpp
  Invocation.cpp
  Operators.cpp
  OwnOperators.cpp
  Survey.cpp
  Tensors.cpp
  Variables.cpp
  families/Activations.cpp
  families/ControlFlow.cpp
  families/Elementwise.cpp
  families/Indexing.cpp
  families/Joins.cpp
  families/Pooling.cpp
  families/Products.cpp
  families/Quantization.cpp
  families/Recurrent.cpp
  families/AlongAxes.cpp
  families/Selection.cpp
  families/Sources.cpp
  families/Views.cpp)

# FlexBuffers would need FlatBuffers' library to read a number from a text, which is never asked.
set_source_files_properties(OwnOperators.cpp PROPERTIES
  COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
