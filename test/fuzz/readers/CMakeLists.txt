# libFuzzer targets for the readers of files; see README.md. Only the preset `fuzz` links them.
# Other builds compile them, so that they stay in step with what they test.

tenon_library(tenon_fuzz_harness SOURCES Harness.cpp)
tenon_library(tenon_fuzz_models SOURCES Models.cpp LINK tenon_import tenon_transforms)
tenon_library(tenon_fuzz_trees SOURCES Trees.cpp LINK flatbuffers)

add_custom_target(fuzzers)
function(tenon_fuzzer name source)
  if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
    add_executable(fuzz-${name} ${source})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${name} OBJECT ${source})
  endif()
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN} tenon_fuzz_harness)
  target_precompile_headers(fuzz-${name} REUSE_FROM tenon_pch_core)
  add_dependencies(fuzzers fuzz-${name})
endfunction()

# Nothing names the mutator in Trees.cpp but libFuzzer, whose reference is weak.
set(trees $<LINK_LIBRARY:WHOLE_ARCHIVE,tenon_fuzz_trees>)
tenon_fuzzer(onnx Onnx.cpp tenon_fuzz_models)
tenon_fuzzer(tflite Tflite.cpp tenon_fuzz_models ${trees})
tenon_fuzzer(torch Torch.cpp tenon_fuzz_models ${trees})
tenon_fuzzer(graph Graph.cpp tenon_fuzz_models ${trees})
tenon_fuzzer(operators Operators.cpp tenon_fuzz_models ${trees})
tenon_fuzzer(tensor Tensor.cpp tenon_data_files)
tenon_fuzzer(weights Weights.cpp Tenon::runtime)
tenon_fuzzer(safetensors Safetensors.cpp tenon_checkpoint)
tenon_fuzzer(checkpoint Checkpoint.cpp tenon_checkpoint Tenon::grad ${trees})
set(generated)
tenon_flatbuffer(generated checkpoint)
target_sources(fuzz-checkpoint PRIVATE ${generated})
if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
  target_sources(fuzz-checkpoint PRIVATE
    ../../unit/runtime/Modules.cpp ../../unit/tape/Fixture.cpp ../../unit/tape/Modules.cpp)
endif()
