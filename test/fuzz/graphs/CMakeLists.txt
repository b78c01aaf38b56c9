# Differential tests of the compiler on random graphs; RandomGraphs.cpp says how to use the tool.
add_executable(tenon-random-graphs
  DeviceCall.cpp
  Differential.cpp
  ErrorBounds.cpp
  Generator.cpp
  GuardedCall.cpp
  MapBounds.cpp
  Operands.cpp
  Quantized.cpp
  RandomGraphs.cpp
  RandomOps.cpp RandomSizes.cpp
  Runs.cpp
  Shrink.cpp)
target_link_libraries(tenon-random-graphs PRIVATE tenon_autodiff tenon_driver tenon_reference)
target_precompile_headers(tenon-random-graphs REUSE_FROM tenon_pch_core)
# The models that it loads find the runtime in it.
target_link_options(tenon-random-graphs PRIVATE LINKER:--export-dynamic-symbol=tenon_*
  LINKER:-u,tenon_opencl_backend,-u,tenon_webgpu_backend)

add_test(NAME random_graphs COMMAND tenon-random-graphs --seed 1 --count 150)
file(GLOB regressions CONFIGURE_DEPENDS regressions/*.mlir)
add_test(NAME random_graph_regressions COMMAND tenon-random-graphs ${regressions})

# PoCL takes seconds to compile what llvmpipe compiles in a fraction of one.
set(with_drivers ${TENON_PYTHON} ${PROJECT_SOURCE_DIR}/test/models/gpu_support.py
  $<TARGET_FILE:tenon-random-graphs>)
add_test(NAME random_graphs_opencl COMMAND ${with_drivers} --only opencl-gradient --count 8)
add_test(NAME random_graphs_webgpu COMMAND ${with_drivers} --only webgpu-gradient --count 20)
