find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
Python_add_library(symprim_python MODULE WITH_SOABI ${sources})
symprim_set_flags(symprim_python)
target_link_libraries(symprim_python PRIVATE symprim::lower Python::NumPy)
# The module carries its own copy of the library, which must not clash with a host's.
target_link_options(symprim_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(symprim_python PROPERTIES OUTPUT_NAME _core)
if(SKBUILD)
  install(TARGETS symprim_python LIBRARY DESTINATION symprim)
endif()
