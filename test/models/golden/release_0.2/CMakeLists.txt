# A project against what release 0.2 adds to the C API.
cmake_minimum_required(VERSION 3.25)
project(Client C CXX)
set(CMAKE_C_STANDARD 99)
find_package(Tenon REQUIRED)

tenon_add_model(repeat MODEL repeat.json)
add_executable(unbounded unbounded.c)
target_link_libraries(unbounded PRIVATE repeat Tenon::runtime)

tenon_add_model(seeded MODEL seeded.json)
add_executable(seeds seeds.c)
target_link_libraries(seeds PRIVATE seeded Tenon::grad)

tenon_add_model(summing MODEL summing.json FLAGS --state sum=next --grad w
  --eval ${CMAKE_CURRENT_SOURCE_DIR}/summing.json)
add_executable(states states.c)
target_link_libraries(states PRIVATE summing Tenon::grad)

tenon_add_model(scaled MODEL own.onnx OPERATORS own.json)
add_executable(own own.c)
target_link_libraries(own PRIVATE scaled)

add_executable(memory memory.c)
target_link_libraries(memory PRIVATE Tenon::grad)

add_executable(pool pool.c)
target_link_libraries(pool PRIVATE Tenon::grad)

tenon_add_model(last MODEL cache.json FLAGS --output-tensor "tw*[-1:]" --state past=present
  --max-dim length=8 --state-type f16)
add_executable(slices slices.c)
target_link_libraries(slices PRIVATE last)

add_executable(cache cache.c)
target_link_libraries(cache PRIVATE Tenon::opencl)
