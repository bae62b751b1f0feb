include(CMakePackageConfigHelpers)

install(TARGETS symprim_symshape symprim_prim symprim_lower symprim_shared symprim_cli EXPORT symprim)
foreach(folder IN LISTS SYMPRIM_PUBLIC_INCLUDES)
  install(DIRECTORY ${folder}/ TYPE INCLUDE)
endforeach()
install(FILES docs/symprim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES NOTICE TYPE DOC)
install(DIRECTORY docs/ TYPE DOC PATTERN symprim.1 EXCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/symprim)
install(EXPORT symprim NAMESPACE symprim:: FILE symprim-targets.cmake DESTINATION ${package_folder})
# Every release keeps working for programs written against an earlier one.
write_basic_package_version_file(symprim-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/symprim-config.cmake ${PROJECT_BINARY_DIR}/symprim-config-version.cmake DESTINATION ${package_folder})

# With `pkg-config --static`, -lsymprim must find an archive too.
symprim_add_library(archive OBJECTS base symshape prim lower)
set_target_properties(symprim_archive PROPERTIES OUTPUT_NAME symprim)
install(TARGETS symprim_archive)

# The .pc file finds its prefix from where it lies, so that the package can be moved.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_libraries ${SYMPRIM_PRIM_LIBRARIES} m pthread ${CMAKE_DL_LIBS})
# By name, since a path is the build machine's, and a .so cannot be linked statically.
list(TRANSFORM pc_libraries REPLACE "^.*/lib([^/]*)[.](so|a)$" "\\1")
list(TRANSFORM pc_libraries PREPEND -l)
list(JOIN pc_libraries " " pc_libraries)
configure_file(cmake/symprim.pc.in symprim.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/symprim.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The symprim maintainers")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev, libprotobuf-c-dev, libjson-c-dev")
  include(CPack)
endif()
