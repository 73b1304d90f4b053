# Writes the modules of this folder to OUTPUT, as C++ initialisers {"dotted.name", "text"}.
file(GLOB sources ${CMAKE_CURRENT_LIST_DIR}/*.tri)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WLE)
  file(READ ${source} text)
  string(APPEND table "{\"${name}\", R\"prelude(${text})prelude\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${table}")
