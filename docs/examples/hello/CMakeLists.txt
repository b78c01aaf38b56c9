cmake_minimum_required(VERSION 3.25)
project(Hello C)
find_package(Tenon REQUIRED)

tenon_add_model(model MODEL model.json)
add_executable(hello main.c)
target_link_libraries(hello PRIVATE model)
