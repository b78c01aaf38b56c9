add_subdirectory(dialect)
add_subdirectory(emit)
add_subdirectory(tools)
