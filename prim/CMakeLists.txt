symprim_add_objects(prim tensor/*.c graph/*.c rules/*.c ops/*.c passes/*.c eval/*.c api/*.c
                    formats/text/*.c formats/npy/*.c formats/dot/*.c)

# Each file in ops/ is a family of the op table.
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ops ops/*.c)
list(TRANSFORM families REPLACE "(.*)\\.c" "SP_FAMILY(\\1)\n")
string(JOIN "" families ${families})
file(CONFIGURE OUTPUT op_families.inc CONTENT "${families}")

# What the optional importers share.
if(SYMPRIM_ONNX OR SYMPRIM_PADDLE)
  file(GLOB sources CONFIGURE_DEPENDS formats/import/*.c)
  target_sources(symprim_prim_objects PRIVATE ${sources})
endif()

add_subdirectory(formats/stablehlo)

# Each adds what it needs linked to SYMPRIM_PRIM_LIBRARIES.
add_subdirectory(formats/onnx)
add_subdirectory(formats/paddle)
set(SYMPRIM_PRIM_LIBRARIES ${SYMPRIM_PRIM_LIBRARIES} PARENT_SCOPE)
