# Differential tests of the compiler on random graphs; RandomGraphs.cpp says how to use the tool.
add_executable(tenon-random-graphs
  Configurations.cpp
  Coverage.cpp
  DeviceCall.cpp
  Differential.cpp
  ErrorBounds.cpp
  ExpectedCalls.cpp
  Generator.cpp
  GuardedCall.cpp
  LoadedObject.cpp
  MapBounds.cpp
  Operands.cpp
  Prediction.cpp
  RandomGraphs.cpp
  Runs.cpp
  Shrink.cpp
  Slopes.cpp
  TestGraph.cpp
  ThreadedCall.cpp
  Worker.cpp
  families/Algorithms.cpp
  families/Contractions.cpp
  families/ControlFlow.cpp
  families/Elementwise.cpp
  families/Layers.cpp
  families/Movement.cpp
  families/Combining.cpp
  families/States.cpp)
target_link_libraries(tenon-random-graphs PRIVATE tenon_autodiff tenon_harness tenon_reference)
target_precompile_headers(tenon-random-graphs REUSE_FROM tenon_pch_core)
# The models that it loads find the runtime in it.
target_link_options(tenon-random-graphs PRIVATE LINKER:--export-dynamic-symbol=tenon_*
  LINKER:-u,tenon_call_dense,-u,tenon_opencl_backend,-u,tenon_webgpu_backend)

add_test(NAME random_graphs COMMAND tenon-random-graphs --count 400 --require ops)
add_test(NAME random_graphs_second_order COMMAND tenon-random-graphs --only second-order --count 24)
add_test(NAME random_graph_coverage
  COMMAND tenon-random-graphs --survey --count 10000 --require functions)
file(GLOB regressions CONFIGURE_DEPENDS regressions/*.mlir)
add_test(NAME random_graph_regressions COMMAND tenon-random-graphs ${regressions})

# PoCL takes seconds to compile what llvmpipe compiles in a fraction of one.
set(with_drivers ${TENON_PYTHON} ${PROJECT_SOURCE_DIR}/test/models/support/gpu_support.py
  $<TARGET_FILE:tenon-random-graphs>)
add_test(NAME random_graphs_opencl COMMAND ${with_drivers} --only opencl-gradient --count 8)
add_test(NAME random_graphs_webgpu COMMAND ${with_drivers} --only webgpu-gradient --count 20)
