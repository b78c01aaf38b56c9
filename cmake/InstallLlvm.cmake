# Runs while installing: copies `linker`, and the large libraries that `tool` needs, into `bundle`.

function(copy source folder name)
  file(REAL_PATH "${source}" source)
  file(INSTALL "${source}" DESTINATION "${bundle}/${folder}" TYPE PROGRAM RENAME ${name})
endfunction()

cmake_path(NORMAL_PATH bundle)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${tool}" RESOLVED_DEPENDENCIES_VAR libraries
  PRE_INCLUDE_REGEXES "^lib(LLVM|MLIR|absl|protobuf|utf8|z3)" PRE_EXCLUDE_REGEXES ".")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  copy("${library}" lib ${name})
endforeach()
copy("${linker}" bin ld.lld)
