# Installs the tool, on request with its own copy of LLVM, and describes the Debian package.

# Laid out like LLVM's own prefix, in which lld looks for libLLVM. Link.cpp knows this place too.
set(bundle ../libexec/tenon)
set_target_properties(tenon PROPERTIES
  INSTALL_RPATH "$ORIGIN/${bundle}/lib" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tenon)
add_dependencies(tenon_distribution tenon)

# The component "llvm": the libraries that another machine is unlikely to have in these versions.
# A library is stored once, under the name that the loader asks for.
install(CODE "
  set(tool [[$<TARGET_FILE:tenon>]])
  set(linker [[${LLVM_TOOLS_BINARY_DIR}/lld]])
  set(bundle \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_BINDIR}/${bundle}\")
  include([[${CMAKE_CURRENT_LIST_DIR}/InstallLlvm.cmake]])"
  COMPONENT llvm EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME tenon)
  set(CPACK_PACKAGE_CONTACT "The Tenon authors")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Tenon compiles a model into an object file and a C header. This package has
the compiler, the runtime's libraries and sources, and files for CMake and
pkg-config.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # dpkg-shlibdeps may overlook libLLVM, which it can reach through a link in another package.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm${LLVM_VERSION_MAJOR}, lld-${LLVM_VERSION_MAJOR}")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake (>= 3.25), pkg-config")
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tenon RENAME copyright)
  include(CPack)
endif()
