cmake_minimum_required(VERSION 3.25)
project(Recurrent C)
find_package(Tenon REQUIRED)
find_package(Python REQUIRED)

add_custom_command(OUTPUT cell.json head.json
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/prepare.py DEPENDS prepare.py VERBATIM)
add_custom_target(graphs DEPENDS cell.json head.json)

tenon_add_model(cell MODEL ${PROJECT_BINARY_DIR}/cell.json FLAGS --grad state,@weights DEPENDS graphs)
tenon_add_model(head MODEL ${PROJECT_BINARY_DIR}/head.json
  FLAGS --grad states,@weights --loss cross-entropy DEPENDS graphs)
add_executable(train train.c)
target_link_libraries(train PRIVATE cell head Tenon::grad)
