option(SYMPRIM_FUZZ "Link the fuzz targets with libFuzzer, and not with a main that replays files" OFF)

foreach(name dim npy onnx paddle text)
  add_executable(fuzz_${name} ${name}.c harness.c ../support/scratch.c)
  symprim_set_flags(fuzz_${name})
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_${name} PRIVATE symprim::lower)
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(SYMPRIM_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
  endif()
endforeach()

# Tracing each comparison in the prover's inner loops would take nearly all of a fuzzer's time.
if(SYMPRIM_FUZZ)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/symshape/linear.c ${PROJECT_SOURCE_DIR}/symshape/refute.c
                              TARGET_DIRECTORY symprim_symshape_objects
                              PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
