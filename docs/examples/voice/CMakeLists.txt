cmake_minimum_required(VERSION 3.25)
project(Voice CXX)
find_package(Tenon REQUIRED)

set(MODEL detector.onnx CACHE FILEPATH "Silero's voice detector, or a network with its interface")
tenon_add_model(detector MODEL ${MODEL} FLAGS --shape input=1x576 --state state=stateN)
add_executable(listen main.cpp)
target_compile_features(listen PRIVATE cxx_std_17)
target_link_libraries(listen PRIVATE detector)
