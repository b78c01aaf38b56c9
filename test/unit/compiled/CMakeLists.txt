# The runtime with really compiled models, on bad arguments, failing allocations and many threads.

tenon_add_model(tenon_layers MODEL layers.json NAME layers FLAGS --grad x,@weights --weights file)
tenon_add_model(tenon_both MODEL layers.json NAME both
  FLAGS --grad x,@weights --output-tensor y --output-tensor hidden --cpu baseline)
set(states --state total=next_total --state seen=next_seen --max-dim past=8)
tenon_add_model(tenon_stream MODEL stream.json NAME stream FLAGS ${states})
tenon_add_model(tenon_pair MODEL stream.json NAME pair FLAGS ${states} --dim batch=2 --cpu baseline)
tenon_add_model(tenon_learner MODEL stream.json NAME learner
  FLAGS ${states} --grad table --eval ${CMAKE_CURRENT_SOURCE_DIR}/stream.json --cpu baseline)
tenon_add_model(tenon_head MODEL head.json NAME head)
tenon_add_model(tenon_repeat MODEL repeat.json NAME repeat)
set(models tenon_layers tenon_both tenon_stream tenon_pair tenon_learner tenon_head tenon_repeat)
set_target_properties(${models} PROPERTIES SYSTEM ON)

tenon_unit_test(tenon_compiled_test
  SOURCES AllocationTest.cpp ArgumentTest.cpp Failures.cpp StateTest.cpp ThreadTest.cpp ViewTest.cpp
  LINK ${models} tenon_tape_support)
get_target_property(weights tenon_layers TENON_WEIGHTS_FILE)
target_compile_definitions(tenon_compiled_test PRIVATE TENON_LAYERS_WEIGHTS="${weights}"
  TENON_INCLUDE_DIR="${PROJECT_SOURCE_DIR}/runtime/include/tenon")
foreach(function close fstat fsync mmap munmap open pthread_create pthread_join rename write)
  target_link_options(tenon_compiled_test PRIVATE LINKER:--wrap=${function}) # See Failures.cpp.
endforeach()

tenon_sanitize(tenon_compiled_test address LIBRARIES tenon_runtime tenon_grad)
tenon_sanitize(tenon_compiled_test thread LIBRARIES tenon_runtime tenon_grad SOURCES ThreadTest.cpp)
