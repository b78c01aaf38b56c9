cmake_minimum_required(VERSION 3.25)
project(Firmware C)
find_package(Tenon REQUIRED)

# The toolchain file names the board's folder.
if(NOT BOARD)
  message(FATAL_ERROR "Give CMake one of the toolchain files of this folder, with --toolchain")
endif()
add_library(board OBJECT board.c ${BOARD}/start.c)
target_include_directories(board PUBLIC .)
target_link_options(board PUBLIC -nostartfiles -T${CMAKE_CURRENT_SOURCE_DIR}/${BOARD}/memory.ld
  -L${CMAKE_CURRENT_SOURCE_DIR} LINKER:--gc-sections,-z,noexecstack)

tenon_add_model(sensor MODEL sensor.json)
add_executable(correct main.c)
target_link_libraries(correct PRIVATE board sensor)

tenon_add_model(learner MODEL sensor.json FLAGS --grad offset --loss mse)
add_executable(calibrate calibrate.c)
target_link_libraries(calibrate PRIVATE board learner Tenon::grad)
