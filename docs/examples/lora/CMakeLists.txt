cmake_minimum_required(VERSION 3.25)
project(Lora C)
find_package(Tenon REQUIRED)

set(BUDGET 176M CACHE STRING "The memory of a step, besides weights, adapters and their moments")
set(MODEL_FLAGS "" CACHE STRING "More flags for tenon compile, with semicolons between words")

tenon_add_model(lora MODEL ${PROJECT_SOURCE_DIR}/lora.pt2
  FLAGS --quantize int4 --grad @weights --memory-budget ${BUDGET} ${MODEL_FLAGS})
add_executable(train train.c)
target_link_libraries(train PRIVATE lora Tenon::grad)
