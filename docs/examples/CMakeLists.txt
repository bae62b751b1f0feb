cmake_minimum_required(VERSION 3.21)
project(symprim_examples C)

if(SYMPRIM_URL)
  include(FetchContent)
  FetchContent_Declare(symprim GIT_REPOSITORY ${SYMPRIM_URL} GIT_TAG main)
  FetchContent_MakeAvailable(symprim)
else()
  find_package(symprim 0.1 REQUIRED)
endif()

foreach(example quickstart custom_op training_loop)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE symprim::lower)
endforeach()

# These two link only what they use.
add_executable(host_compiler host_compiler.c)
target_link_libraries(host_compiler PRIVATE symprim::prim)
add_executable(prove prove.c)
target_link_libraries(prove PRIVATE symprim::symshape)
