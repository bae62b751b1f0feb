cmake_minimum_required(VERSION 3.21)
project(symprim VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Decomposes tensor ops and their gradients into primitives, with symbolic shapes")

option(SYMPRIM_TESTS "Build the tests, which need Criterion" OFF)
find_program(SYMPRIM_PROTOC_C protoc-c)
find_library(SYMPRIM_PROTOBUF_C protobuf-c)
if(SYMPRIM_PROTOC_C AND SYMPRIM_PROTOBUF_C)
  set(has_protobuf ON)
endif()
option(SYMPRIM_ONNX "Read and write ONNX models, with protobuf-c" ${has_protobuf})
option(SYMPRIM_STABLEHLO "Write StableHLO text" ON)
find_path(SYMPRIM_JSON_C_INCLUDE json-c/json.h)
find_library(SYMPRIM_JSON_C NAMES libjson-c.a json-c)
if(SYMPRIM_JSON_C_INCLUDE AND SYMPRIM_JSON_C)
  set(has_json_c ON)
endif()
option(SYMPRIM_PADDLE "Read PaddlePaddle programs, with json-c" ${has_json_c})
option(SYMPRIM_PYTHON "Build the Python module" OFF)
option(SYMPRIM_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(SYMPRIM_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Components.cmake)

add_subdirectory(base)
add_subdirectory(symshape)
add_subdirectory(prim)
add_subdirectory(lower)

symprim_add_library(symshape OBJECTS base symshape LINKS m)
symprim_add_library(prim OBJECTS prim LINKS symprim_symshape ${SYMPRIM_PRIM_LIBRARIES})
symprim_add_library(lower OBJECTS lower LINKS symprim_prim Threads::Threads ${CMAKE_DL_LIBS})

symprim_add_library(shared SHARED OBJECTS base symshape prim lower
                    LINKS m ${SYMPRIM_PRIM_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(symprim_shared PROPERTIES OUTPUT_NAME symprim VERSION ${PROJECT_VERSION} SOVERSION 0)
# An archive that is linked in must not clash with a host's own copy.
target_link_options(symprim_shared PRIVATE LINKER:--exclude-libs,ALL)

add_subdirectory(cli)

if(SYMPRIM_PYTHON)
  add_subdirectory(python)
endif()

if(SYMPRIM_INSTALL)
  include(cmake/Install.cmake)
endif()

if(SYMPRIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
