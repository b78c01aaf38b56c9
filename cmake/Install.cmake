# What `cmake --install` writes. Every path in it is relative, so the tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(source_folder ${CMAKE_INSTALL_DATADIR}/tenon)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)

# Builds what is installed, and no tests.
add_custom_target(tenon_distribution)

# Appends to `libraries` the NAME of each Tenon::NAME that `folder` or a folder in it defines.
function(tenon_find_libraries folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    string(REGEX REPLACE "^tenon_" "" name ${target})
    if(TARGET Tenon::${name})
      list(APPEND libraries ${name})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    tenon_find_libraries(${subfolder})
  endforeach()
  set(libraries ${libraries} PARENT_SCOPE)
endfunction()

# The runtime's pkg-config package is "tenon", and another library's is "tenon-NAME".
function(tenon_get_package result name)
  string(REGEX REPLACE "-runtime$" "" package tenon-${name})
  set(${result} ${package} PARENT_SCOPE)
endfunction()

function(tenon_install_pkgconfig name)
  tenon_get_package(package ${name})
  set(requires)
  set(flags -ltenon_${name})
  get_property(linked TARGET tenon_${name} PROPERTY LINK_LIBRARIES)
  foreach(library IN LISTS linked)
    if(library MATCHES "^(tenon_|Tenon::)(.*)")
      tenon_get_package(required ${CMAKE_MATCH_2})
      string(APPEND requires " ${required}")
    elseif(library STREQUAL "Threads::Threads")
      string(APPEND flags " -pthread")
    else()
      string(APPEND flags " -l${library}")
    endif()
  endforeach()
  if(name STREQUAL "runtime")
    string(APPEND flags " -lm") # for models
  endif()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix_from_pkgconfig
    BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR OUTPUT_VARIABLE include_from_prefix
    BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  configure_file(cmake/tenon.pc.in package/${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${package}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tenon)
set(libraries)
tenon_find_libraries(${PROJECT_SOURCE_DIR}/runtime)
foreach(name IN LISTS libraries)
  set_target_properties(tenon_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS tenon_${name} EXPORT TenonTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  tenon_install_pkgconfig(${name})
  add_dependencies(tenon_distribution tenon_${name})
endforeach()
install(DIRECTORY runtime/include/ TYPE INCLUDE)

# Enough of this project to build the runtime with another toolchain.
install(FILES CMakeLists.txt LICENSE DESTINATION ${source_folder})
install(DIRECTORY cmake runtime schemas DESTINATION ${source_folder}
  REGEX "/runtime/python$|/Compiler.cmake$|/[.][^/]*$" EXCLUDE)
if(EXISTS ${PROJECT_SOURCE_DIR}/docs)
  install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tenon
    REGEX "/(build|__pycache__)$" EXCLUDE)
endif()

set(has_executable TRUE)
if(TENON_BUILD_COMPILER)
  include(cmake/InstallCompiler.cmake)
elseif(TENON_EXECUTABLE)
  install(PROGRAMS ${TENON_EXECUTABLE} TYPE BIN RENAME tenon)
else()
  set(has_executable FALSE)
endif()

_tenon_get_triple(triple)
string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
if(NOT configuration)
  set(configuration NOCONFIG)
endif()
configure_package_config_file(cmake/TenonConfig.cmake.in package/TenonConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS source_folder CMAKE_INSTALL_BINDIR
  NO_SET_AND_CHECK_MACRO)
# A later release serves a project that asks for an earlier one. Any architecture will do, since the
# runtime can be built for it.
write_basic_package_version_file(package/TenonConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/package/TenonConfig.cmake
  ${PROJECT_BINARY_DIR}/package/TenonConfigVersion.cmake DESTINATION ${package_folder})
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION ${package_folder})
