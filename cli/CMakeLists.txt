add_executable(symprim_cli inspect.c main.c options.c program.c progress.c run.c transform.c)
symprim_set_flags(symprim_cli)
target_link_libraries(symprim_cli PRIVATE symprim::lower)
set_target_properties(symprim_cli PROPERTIES OUTPUT_NAME symprim EXPORT_NAME cli RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
