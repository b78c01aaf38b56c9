set(generated)
tenon_flatbuffer(generated tflite)

tenon_library(tenon_import_tflite LINK tenon_import_onnx tenon_reference SOURCES
  ${generated}
  Arithmetic.cpp
  CustomOptions.cpp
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
  families/Random.cpp
  families/Recurrent.cpp
  families/AlongAxes.cpp
  families/Selection.cpp
  families/Sources.cpp
  families/Views.cpp
  custom/Audio.cpp
  custom/Detection.cpp
  custom/MediaPipe.cpp
  custom/Quantizers.cpp)
# FlexBuffers can parse a number from a string, which we never ask of it. With this setting that
# needs only the library's headers, as the rest does.
set_source_files_properties(CustomOptions.cpp OwnOperators.cpp PROPERTIES
  COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
