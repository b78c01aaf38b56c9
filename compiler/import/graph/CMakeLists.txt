set(generated)
tenon_flatbuffer(generated graph --gen-object-api)

tenon_library(tenon_graph_format LINK tenon_import_support SOURCES
  ${generated}
  Binary.cpp
  Definition.cpp
  Exporter.cpp
  Importer.cpp
  Json.cpp
  JsonDefinitions.cpp
  JsonNumbers.cpp
  JsonReader.cpp
  JsonValues.cpp
  JsonWriter.cpp
  OpBuilders.cpp
  OpTable.cpp
  SliceBounds.cpp
  Spelling.cpp)
