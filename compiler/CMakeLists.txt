add_subdirectory(dialect)
add_subdirectory(emit)
add_subdirectory(import)
add_subdirectory(tools)
