cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(Chat CXX)
find_package(Tenon REQUIRED)
add_subdirectory(../common common)

set(MODEL ${PROJECT_SOURCE_DIR}/model CACHE PATH "What ONNX Runtime GenAI's model builder wrote")
set(CONTEXT 4096 CACHE STRING "The most tokens in a conversation")
set(MODEL_FLAGS "" CACHE STRING "More flags for tenon compile, with semicolons between words")

set_directory_properties(PROPERTIES CMAKE_CONFIGURE_DEPENDS ${MODEL}/genai_config.json)
file(READ ${MODEL}/genai_config.json config)
string(JSON head_size GET "${config}" model decoder head_size)
tenon_add_model(decoder MODEL ${MODEL}/model.onnx
  FLAGS --state past_key_values.*=present.* --max-dim past_sequence_length=${CONTEXT}
        --dim batch_size=1 --dim kv_cache_dim=${head_size} --output-tensor logits[:,-1:]
        ${MODEL_FLAGS})
add_executable(chat main.cpp)
target_link_libraries(chat PRIVATE decoder common)
