# `test --op` tries the inputs that the ops' own tests hold.
file(GLOB cases CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/prim/ops/*.cases)
add_custom_command(OUTPUT case_files.c DEPENDS ${cases} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${cases}" -DFOLDER=${PROJECT_SOURCE_DIR}/tests/prim/ops
                           -DHEADER=test/test.h -DTYPE=case_file -DOUTPUT=case_files.c
                           -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.c test/*.c)
add_executable(symprim_cli ${sources} case_files.c)
symprim_set_flags(symprim_cli)
target_include_directories(symprim_cli PRIVATE .)
target_link_libraries(symprim_cli PRIVATE symprim::lower)
set_target_properties(symprim_cli PROPERTIES OUTPUT_NAME symprim EXPORT_NAME cli RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
