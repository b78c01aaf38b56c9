cmake_minimum_required(VERSION 3.25)
project(Operators C)
find_package(Tenon REQUIRED)

tenon_add_model(model MODEL model.onnx OPERATORS snake.onnx median.json)
add_executable(smooth main.c median.c)
target_link_libraries(smooth PRIVATE model)

# For `tenon run`, `check` and `bench`, and for Python. It needs only the runtime's headers.
add_library(median SHARED median.c)
target_include_directories(median PRIVATE
  $<TARGET_PROPERTY:Tenon::runtime,INTERFACE_INCLUDE_DIRECTORIES>)
