add_subdirectory(graphs)
add_subdirectory(readers)
