# nereid_example(NAME FOLDER) builds FOLDER/main.cpp. Each Python file there is embedded, so that
# the program runs from anywhere: `#include "kernels.py.inc"` gives its text as a string literal.
function(nereid_example name folder)
  add_executable(${name} ${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE Nereid::jit)
  set_target_properties(${name} PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/*.py)
  foreach(file ${files})
    file(READ ${file} text)
    file(CONFIGURE OUTPUT ${file}.inc CONTENT "R\"python(@text@)python\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT NEREID_CACHE_DIR=)
endfunction()

nereid_example(vector-add vector_add)
nereid_example(nereid-demo demo)
nereid_example(transformer-block transformer)

# It reads its hooks at run time, from the folder that it is given.
add_executable(attention-example attention/main.cpp)
target_link_libraries(attention-example PRIVATE Nereid::jit)
set_target_properties(attention-example PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
add_test(NAME attention-example COMMAND attention-example ${CMAKE_CURRENT_SOURCE_DIR}/attention)
set_tests_properties(attention-example PROPERTIES ENVIRONMENT NEREID_CACHE_DIR=)

# A project of its own, which tests/delivery builds against an installation.
add_subdirectory(aot EXCLUDE_FROM_ALL)
