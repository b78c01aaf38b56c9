cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(Transcribe CXX)
find_package(Tenon REQUIRED)
add_subdirectory(../common common)
# On Debian: libkissfft-dev libsndfile1-dev libsoxr-dev.
find_package(PkgConfig REQUIRED)
pkg_check_modules(Sound REQUIRED IMPORTED_TARGET kissfft-float sndfile soxr)

set(MODEL ${PROJECT_SOURCE_DIR}/model CACHE PATH "A Whisper model, as Optimum exports it")
set(MODEL_FLAGS "" CACHE STRING "More flags for tenon compile, with semicolons between words")

set_directory_properties(PROPERTIES CMAKE_CONFIGURE_DEPENDS ${MODEL}/preprocessor_config.json)
file(READ ${MODEL}/preprocessor_config.json config)
string(JSON bands GET "${config}" feature_size)
# Some exports also give every attention matrix: 216 MB, even for the smallest Whisper.
tenon_add_model(encoder MODEL ${MODEL}/encoder_model.onnx
  FLAGS --shape input_features=1x${bands}x3000 --output-tensor last_hidden_state ${MODEL_FLAGS})
tenon_add_model(decoder MODEL ${MODEL}/decoder_model_merged.onnx
  FLAGS --state past_key_values.*=present.* --dim batch_size=1 --dim decoder_sequence_length=1
        --max-dim past_decoder_sequence_length=448 --max-dim encoder_sequence_length_out=1500
        --output-tensor logits ${MODEL_FLAGS})
add_executable(transcribe main.cpp)
target_link_libraries(transcribe PRIVATE encoder decoder common PkgConfig::Sound)
