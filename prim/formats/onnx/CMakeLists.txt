if(NOT SYMPRIM_ONNX)
  target_sources(symprim_prim_objects PRIVATE disabled.c)
  return()
endif()

find_program(SYMPRIM_PROTOC_C protoc-c REQUIRED)
find_path(SYMPRIM_PROTOBUF_C_INCLUDE protobuf-c/protobuf-c.h REQUIRED)
find_library(SYMPRIM_PROTOBUF_C protobuf-c REQUIRED)
set(SYMPRIM_PRIM_LIBRARIES ${SYMPRIM_PROTOBUF_C} PARENT_SCOPE)
if(SKBUILD)
  # A wheel cannot ask for a system library, so it carries its own copy.
  find_library(SYMPRIM_PROTOBUF_C_STATIC libprotobuf-c.a)
  if(SYMPRIM_PROTOBUF_C_STATIC)
    set(SYMPRIM_PRIM_LIBRARIES ${SYMPRIM_PROTOBUF_C_STATIC} PARENT_SCOPE)
  else()
    message(WARNING "libprotobuf-c.a was not found, so this wheel needs libprotobuf-c wherever it runs")
  endif()
endif()

# Generated while configuring, so that the linter finds the header before any build.
set(generated ${PROJECT_BINARY_DIR}/protobuf)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS onnx.proto)
file(MAKE_DIRECTORY ${generated}/new)
execute_process(COMMAND ${SYMPRIM_PROTOC_C} --c_out=${generated}/new onnx.proto
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
foreach(name onnx.pb-c.c onnx.pb-c.h)
  file(COPY_FILE ${generated}/new/${name} ${generated}/${name} ONLY_IF_DIFFERENT)
endforeach()
set_source_files_properties(${generated}/onnx.pb-c.c TARGET_DIRECTORY symprim_prim_objects
                            PROPERTIES COMPILE_OPTIONS -w)

# Each file in import/ops/ is a family of the importer's table.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/import/ops import/ops/*.c)
list(TRANSFORM families REPLACE "(.*)\\.c" "SP_FAMILY(\\1)\n")
string(JOIN "" families ${families})
file(CONFIGURE OUTPUT ${generated}/onnx_families.inc CONTENT "${families}")

file(GLOB sources CONFIGURE_DEPENDS *.c import/*.c import/ops/*.c export/*.c)
list(FILTER sources EXCLUDE REGEX "/disabled\\.c$")
target_sources(symprim_prim_objects PRIVATE ${sources} ${generated}/onnx.pb-c.c)

add_library(symprim_onnx_headers INTERFACE)
target_include_directories(symprim_onnx_headers SYSTEM INTERFACE ${generated} ${SYMPRIM_PROTOBUF_C_INCLUDE})
target_link_libraries(symprim_prim_objects PRIVATE symprim_onnx_headers)
