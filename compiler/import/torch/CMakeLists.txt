find_package(PkgConfig REQUIRED)
pkg_check_modules(LibZip REQUIRED IMPORTED_TARGET GLOBAL libzip)

tenon_library(tenon_import_torch LINK tenon_import_support PkgConfig::LibZip SOURCES
  Aliases.cpp
  Archive.cpp
  GraphImporter.cpp
  Interface.cpp
  Node.cpp
  Numbers.cpp
  Operators.cpp
  Program.cpp
  families/Activations.cpp
  families/Backward.cpp
  families/ControlFlow.cpp
  families/Elementwise.cpp
  families/Indexing.cpp
  families/Joins.cpp
  families/LinearAlgebra.cpp
  families/Ordering.cpp
  families/Products.cpp
  families/Random.cpp
  families/Reductions.cpp
  families/Sources.cpp
  families/Special.cpp
  families/Spectra.cpp
  families/Views.cpp
  layers/Attention.cpp
  layers/Convolution.cpp
  layers/Dropout.cpp
  layers/Embeddings.cpp
  layers/Losses.cpp
  layers/Normalization.cpp
  layers/Pooling.cpp
  layers/Quantization.cpp
  layers/Recurrent.cpp
  layers/Resampling.cpp)
