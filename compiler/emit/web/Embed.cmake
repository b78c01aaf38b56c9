# Writes OUTPUT, a C++ source that defines findWebFile() of WebFiles.h over the list FILES.
set(data "")
set(cases "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  string(MAKE_C_IDENTIFIER "web_${name}" symbol)
  file(SIZE ${path} size)
  # The hash tells a compiler's cache that the file has changed.
  file(SHA1 ${path} hash)
  string(APPEND data "extern \"C\" const char ${symbol}[]; // ${hash}\n"
    "asm(R\"(.pushsection .rodata\n${symbol}: .incbin \"${path}\"\n.popsection)\");\n")
  string(APPEND cases "  if (name == \"${name}\")\n    return {${symbol}, ${size}};\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"compiler/emit/web/WebFiles.h\"\n${data}"
  "std::string_view tenon::findWebFile(std::string_view name) {\n${cases}  return {};\n}\n")
