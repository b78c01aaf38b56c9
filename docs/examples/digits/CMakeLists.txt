# One build prepares the data, trains the network, and compiles the trained one into `classify`.
cmake_minimum_required(VERSION 3.25)
project(Digits C)
find_package(Tenon REQUIRED)
find_package(Python REQUIRED)

set(model ${PROJECT_BINARY_DIR}/digits.onnx)
add_custom_command(OUTPUT ${model} training.bin held_out.bin
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/prepare.py DEPENDS prepare.py VERBATIM)

tenon_add_model(digits MODEL ${model} FLAGS --grad @weights --loss cross-entropy)
add_executable(train train.c)
target_link_libraries(train PRIVATE digits Tenon::grad)

set(checkpoint ${PROJECT_BINARY_DIR}/digits.checkpoint)
add_custom_command(OUTPUT ${checkpoint}
  COMMAND ${CMAKE_COMMAND} -E rm -f ${checkpoint} COMMAND train DEPENDS train VERBATIM)

tenon_add_model(trained MODEL ${model} FLAGS --checkpoint ${checkpoint} DEPENDS ${checkpoint})
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE trained)
