find_package(PkgConfig REQUIRED)
pkg_check_modules(Criterion REQUIRED IMPORTED_TARGET criterion)

add_subdirectory(bench)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.c base/*.c symshape/*.c prim/*.c lower/*.c cli/*.c)
list(APPEND sources released/test_released.c)
if(NOT SYMPRIM_ONNX)
  list(FILTER sources EXCLUDE REGEX "/tests/prim/formats/onnx/")
endif()
if(NOT SYMPRIM_PADDLE)
  list(FILTER sources EXCLUDE REGEX "/tests/prim/formats/paddle/")
endif()
if(NOT SYMPRIM_STABLEHLO)
  list(FILTER sources EXCLUDE REGEX "/test_stablehlo.c$")
endif()
add_executable(symprim_tests ${sources})
symprim_set_flags(symprim_tests)
# Criterion's macros define functions without prototypes.
target_compile_options(symprim_tests PRIVATE -Wno-missing-prototypes -Wno-strict-prototypes)
target_include_directories(symprim_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(symprim_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                 SYMPRIM_COMMAND="$<TARGET_FILE:symprim_cli>"
                                                 $<$<BOOL:${SYMPRIM_ONNX}>:HAS_ONNX>)
target_link_libraries(symprim_tests PRIVATE symprim::lower PkgConfig::Criterion
                                            $<TARGET_NAME_IF_EXISTS:symprim_onnx_headers>)
set_target_properties(symprim_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(symprim_tests symprim_cli)
add_test(NAME unit COMMAND symprim_tests)

add_executable(symprim_races races.c)
symprim_set_flags(symprim_races)
target_link_libraries(symprim_races PRIVATE symprim::lower)
set_target_properties(symprim_races PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME races COMMAND symprim_races --fork)
add_subdirectory(fuzz)
add_subdirectory(released)
