# Writes OUTPUT, which defines each of FILES as a C string named sp_source_<name>_<ending>.
# The project's own includes and include guards are dropped: the emitter puts the files in order.
set(code "#include \"lower/emit/sources.h\"\n")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(REGEX REPLACE "#(include \"[^\n]*|pragma once)\n+" "" text "${text}")
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  cmake_path(GET path FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} name)
  string(APPEND code "const char sp_source_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${code}")
