symprim_add_objects(lower *.c api/*.c backend/prebuilt.c backend/weights.c backend/c/*.c backend/interpreter/operations.c fuse/*.c graph/*.c
                    host/*.c loop/*.c plan/*.c prepare/*.c prepare/chains/*.c sweep/*.c translate/*.c)
target_compile_definitions(symprim_lower_objects PRIVATE CONTRACTION_IS_OFF)

file(GLOB_RECURSE runtime CONFIGURE_DEPENDS runtime/*)
add_custom_command(OUTPUT runtime_text.c DEPENDS ${runtime} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${runtime}" -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/runtime
                           -DHEADER=lower/backend/c/source.h -DTYPE=sp_runtime_file -DOUTPUT=runtime_text.c
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
target_sources(symprim_lower_objects PRIVATE runtime_text.c)

# The runtime and the interpreter's handlers are built for each vector extension, and one is picked
# at run time. They are optimised in every build type, since tiles stay in registers only then, and
# have no debug information, which would be most of the library.
set(SYMPRIM_RUNTIME_FLAGS "-O2" CACHE STRING "For checks that need a quick build: -O0;-DSMALL_CODE")
mark_as_advanced(SYMPRIM_RUNTIME_FLAGS)
function(add_variant variant)
  foreach(part backend/routines_variant.c backend/interpreter/handlers_variant.c)
    cmake_path(GET part STEM name)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}_${variant}.c)
    file(CONFIGURE OUTPUT ${source} CONTENT "#include \"lower/${part}\"\n")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS
                                "${SYMPRIM_RUNTIME_FLAGS};-g1;-fno-math-errno;-Wno-psabi;-DVARIANT=${variant};${ARGN}")
    target_sources(symprim_lower_objects PRIVATE ${source})
  endforeach()
endfunction()

add_variant(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_variant(avx2 -mavx2 -mfma -mf16c -mtune=skylake)
  add_variant(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c -mtune=skylake)
endif()
