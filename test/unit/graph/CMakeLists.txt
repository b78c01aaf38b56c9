tenon_unit_test(tenon_graph_test PCH core LINK tenon_graph_format
  SOURCES ExtentsTest.cpp OpTableTest.cpp)
set_source_files_properties(OpTableTest.cpp PROPERTIES
  COMPILE_DEFINITIONS TENON_GRAPH_MANUAL="${PROJECT_SOURCE_DIR}/docs/graph-format.md")
