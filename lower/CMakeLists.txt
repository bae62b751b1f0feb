symprim_add_objects(lower *.c emit/*.c fuse/*.c runtime/*.c backend/c/*.c host/*.c)
target_compile_definitions(symprim_lower_objects PRIVATE CONTRACTION_IS_OFF)

file(GLOB runtime CONFIGURE_DEPENDS runtime/*)
add_custom_command(OUTPUT sources.c DEPENDS ${runtime} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${runtime}" -DOUTPUT=sources.c -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
target_sources(symprim_lower_objects PRIVATE sources.c)

# matmul is built for each kind of CPU, and one is picked at run time. It is optimised in every
# build type, since its tiles stay in registers only then.
function(add_matmul variant)
  file(CONFIGURE OUTPUT matmul_${variant}.c CONTENT "#include \"lower/host/matmul_variant.h\"\n")
  set(source ${CMAKE_CURRENT_BINARY_DIR}/matmul_${variant}.c)
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "-O2;-DVARIANT=${variant};${ARGN}")
  target_sources(symprim_lower_objects PRIVATE ${source})
endfunction()

add_matmul(baseline -Wno-psabi)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_matmul(avx2 -mavx2 -mfma -mtune=skylake)
  add_matmul(avx512 -mavx512f -mfma)
endif()
