add_subdirectory(graphs)
