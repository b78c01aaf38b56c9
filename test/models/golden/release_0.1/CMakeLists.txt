# A project against the CMake package of release 0.1.
cmake_minimum_required(VERSION 3.25)
project(Client C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
find_package(Tenon 0.1 REQUIRED COMPONENTS runtime grad opencl webgpu)

tenon_add_model(affine MODEL affine.json FLAGS --grad /Input.1,@weights --loss mse)
tenon_add_model(table MODEL lookup.json NAME lookup FLAGS --weights file DEPENDS check.h)
tenon_add_model(stream MODEL stream.json
  FLAGS --state total=next_total --state past=next_past --max-dim length=4)
tenon_add_model(on_opencl MODEL affine.json FLAGS --device opencl)
tenon_add_model(on_webgpu MODEL affine.json FLAGS --device webgpu)

add_executable(inference inference.c)
target_link_libraries(inference PRIVATE affine table stream Tenon::runtime)
add_custom_command(TARGET inference POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_PROPERTY:table,TENON_WEIGHTS_FILE> lookup.weights)
add_executable(training training.c)
target_link_libraries(training PRIVATE affine Tenon::grad)
add_executable(owners owners.cpp)
target_link_libraries(owners PRIVATE affine table stream Tenon::grad)
add_executable(devices devices.c)
target_link_libraries(devices PRIVATE on_opencl on_webgpu Tenon::opencl Tenon::webgpu)
