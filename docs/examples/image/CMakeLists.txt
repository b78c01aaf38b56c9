cmake_minimum_required(VERSION 3.25)
project(Image C)
find_package(Tenon REQUIRED)

set(MODEL classifier.onnx CACHE FILEPATH "A network from f32[1, 3, H, W] to one logit for each class")
tenon_add_model(classifier MODEL ${MODEL})
add_executable(classify main.c picture.c)
target_link_libraries(classify PRIVATE classifier m)
