# What the importers of all formats share.
tenon_library(tenon_import_support LINK tenon_dialect tenon_reference SOURCES
  Appends.cpp
  FileKinds.cpp
  LooseDims.cpp
  ModelBuilder.cpp
  NodeReader.cpp
  Outputs.cpp
  RandomKeys.cpp
  SliceHoisting.cpp
  States.cpp
  decompose/Activations.cpp
  decompose/Algorithms.cpp
  decompose/Alignments.cpp
  decompose/DataExtents.cpp
  decompose/Distributions.cpp
  decompose/Einsum.cpp
  decompose/Factorizations.cpp
  decompose/Fourier.cpp
  decompose/Generators.cpp
  decompose/Heads.cpp
  decompose/Indexing.cpp
  decompose/Interpolation.cpp
  decompose/Movement.cpp
  decompose/Padding.cpp
  decompose/Quantized.cpp
  decompose/Recurrence.cpp
  decompose/Statistics.cpp
  decompose/Resize.cpp
  decompose/Selection.cpp
  decompose/Suppression.cpp
  decompose/Windows.cpp)

add_subdirectory(graph)
add_subdirectory(onnx)
add_subdirectory(tflite)
add_subdirectory(torch)

tenon_library(tenon_import SOURCES Import.cpp Staged.cpp LINK tenon_graph_format tenon_import_onnx
  tenon_import_tflite tenon_import_torch)
