# Writes OUTPUT, which lists each of FILES with its path from FOLDER on and its text. The list is an
# array of TYPE, which HEADER declares under that name with an s.
set(code "#include \"${HEADER}\"\nconst ${TYPE} ${TYPE}s[] = {\n")
foreach(path IN LISTS FILES)
  file(READ ${path} text)
  string(REPLACE "#pragma once\n" "" text "${text}")
  string(HEX "${text}" bytes)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${FOLDER})
  string(APPEND code "{\"${path}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${code}{0}};\n")
