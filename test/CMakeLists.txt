# Registers the test suites with CTest: unit tests always, and the rest when the compiler is built.

set(default_python $ENV{TENON_PYTHON})
if(NOT default_python)
  set(default_python ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
# Only running the tests needs this, so it does not have to exist yet.
set(TENON_PYTHON ${default_python} CACHE FILEPATH "A Python with test/requirements/test.txt")

add_subdirectory(unit)

if(TENON_BUILD_COMPILER)
  add_subdirectory(fuzz)
  add_subdirectory(lit)
  add_test(NAME models WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${TENON_PYTHON} -m pytest --quiet --numprocesses auto --dist worksteal test/models)
  set_tests_properties(models PROPERTIES
    ENVIRONMENT TENON_BUILD_DIR=${PROJECT_BINARY_DIR} RUN_SERIAL ON)
endif()
