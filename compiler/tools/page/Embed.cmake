# Writes page.html to OUTPUT as a C++ string, with the files that it names as {{NAME.js}} in place.
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(REGEX MATCHALL "{{[a-z]+\\.[a-z]+}}" placeholders "${page}")
foreach(placeholder IN LISTS placeholders)
  string(REGEX REPLACE "[{}]" "" name ${placeholder})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} text)
  string(REPLACE ${placeholder} "${text}" page "${page}")
endforeach()
file(WRITE ${OUTPUT} "R\"page(${page})page\"\n")
