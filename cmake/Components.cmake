# Each folder compiles once, into objects that the static and shared libraries share.
find_package(Threads REQUIRED)

function(symprim_set_flags target)
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden
                                             POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
  # Tables leave trailing fields at zero, callbacks ignore arguments, and no guard reads a local
  # that changed after it was set.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -fno-fast-math -ffp-contract=off
    -Wno-missing-field-initializers -Wno-unused-parameter $<$<C_COMPILER_ID:GNU>:-Wno-clobbered>
    $<$<BOOL:${SYMPRIM_WERROR}>:-Werror>)
endfunction()

set(SYMPRIM_PUBLIC_INCLUDES base/include symshape/include prim/include lower/include)
list(TRANSFORM SYMPRIM_PUBLIC_INCLUDES PREPEND ${PROJECT_SOURCE_DIR}/)

function(symprim_add_objects name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(symprim_${name}_objects OBJECT ${sources})
  symprim_set_flags(symprim_${name}_objects)
  target_include_directories(symprim_${name}_objects PRIVATE ${PROJECT_SOURCE_DIR} ${SYMPRIM_PUBLIC_INCLUDES}
                                                             ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

function(symprim_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "" "OBJECTS;LINKS")
  set(target symprim_${name})
  if(arg_SHARED)
    add_library(${target} SHARED)
    target_link_libraries(${target} PRIVATE ${arg_LINKS})
  else()
    add_library(${target} STATIC)
    target_link_libraries(${target} PUBLIC ${arg_LINKS})
  endif()
  add_library(symprim::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE C)
  foreach(part IN LISTS arg_OBJECTS)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:symprim_${part}_objects>)
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${part}/include>)
  endforeach()
  target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()
