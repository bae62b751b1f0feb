if(NOT SYMPRIM_PADDLE)
  target_sources(symprim_prim_objects PRIVATE disabled.c)
  return()
endif()

# The archive comes first, so that what is built needs no json-c where it runs.
find_library(SYMPRIM_JSON_C NAMES libjson-c.a json-c REQUIRED)
find_path(SYMPRIM_JSON_C_INCLUDE json-c/json.h REQUIRED)
set(SYMPRIM_PRIM_LIBRARIES ${SYMPRIM_PRIM_LIBRARIES} ${SYMPRIM_JSON_C} PARENT_SCOPE)

file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
list(FILTER sources EXCLUDE REGEX "/disabled\\.c$")
target_sources(symprim_prim_objects PRIVATE ${sources})
target_include_directories(symprim_prim_objects SYSTEM PRIVATE ${SYMPRIM_JSON_C_INCLUDE})
