cmake_minimum_required(VERSION 3.21)
project(symprim VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Decomposes tensor ops and their gradients into primitives, with symbolic shapes")

option(SYMPRIM_TESTS "Build the tests, which need Criterion" OFF)
option(SYMPRIM_ONNX "Read and write ONNX models, with protobuf-c" OFF)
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

add_subdirectory(cli)

if(SYMPRIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
