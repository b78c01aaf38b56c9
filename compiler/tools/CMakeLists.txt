add_executable(tenon-opt TenonOpt.cpp)
target_link_libraries(tenon-opt PRIVATE tenon_dialect)
target_precompile_headers(tenon-opt REUSE_FROM tenon_pch_core)
