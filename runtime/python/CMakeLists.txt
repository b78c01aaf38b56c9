# The Python package. In a build tree it is python/tenon; a wheel takes the .py files by itself.

if(TENON_PYTHON AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${TENON_PYTHON})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

set(package ${PROJECT_BINARY_DIR}/python/tenon)
nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS NB_DOMAIN tenon
  Arrays.cpp
  Bindings.cpp
  Checkpoints.cpp
  Dlpack.cpp
  Library.cpp
  Runner.cpp)
set_target_properties(tenon_python PROPERTIES OUTPUT_NAME _runtime LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(tenon_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tenon_python PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_compile_options(tenon_python PRIVATE -Wall -Wextra)
target_link_libraries(tenon_python PRIVATE tenon_grad tenon_opencl tenon_webgpu Python::NumPy)
# Only the libraries of models call these.
target_link_options(tenon_python PRIVATE
  LINKER:--undefined=tenon_opencl_backend,--undefined=tenon_webgpu_backend)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(tenon_python PRIVATE LINKER:-Bsymbolic LINKER:--version-script=${exports})
set_target_properties(tenon_python PROPERTIES LINK_DEPENDS ${exports})

if(SKBUILD)
  install(TARGETS tenon_python DESTINATION ${SKBUILD_PLATLIB_DIR}/tenon)
  return()
endif()

# The layout of `pip install --target`, so that the package finds the tool in the same way.
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../bin ${PROJECT_BINARY_DIR}/python/bin SYMBOLIC)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tenon tenon/*.py*)
foreach(file IN LISTS files ITEMS py.typed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tenon/${file} ${package}/${file} SYMBOLIC)
endforeach()
# PyTorch finds the backend of torch.compile by the entry point that pyproject.toml gives a wheel.
set(distribution ${PROJECT_BINARY_DIR}/python/tenon_compiler-${PROJECT_VERSION}.dist-info)
file(WRITE ${distribution}/METADATA "Name: tenon-compiler\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${distribution}/entry_points.txt "[torch_dynamo_backends]\ntenon = tenon._dynamo:backend\n")
