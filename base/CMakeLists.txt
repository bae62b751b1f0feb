symprim_add_objects(base *.c)

# xxHash is used as a header alone, so nothing links to it.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "xxhash.h was not found; on Debian, install libxxhash-dev")
endif()
target_include_directories(symprim_base_objects SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(symprim_base_objects PRIVATE SP_VERSION="${PROJECT_VERSION}")
