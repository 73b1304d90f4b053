# The extension uses only the stable ABI of 3.10, so the headers of any later Python serve.
file(GLOB system_headers /usr/include/python3.1*)
find_path(NEREID_PYTHON_HEADERS Python.h HINTS ${system_headers} DOC "The folder of Python.h")
if(NOT NEREID_PYTHON_HEADERS)
  find_package(Python3 3.10 COMPONENTS Interpreter Development.Module)
  if(NOT Python3_FOUND)
    message(WARNING "Python.h was not found, so the Python package will not be built")
    return()
  endif()
  set(NEREID_PYTHON_HEADERS ${Python3_INCLUDE_DIRS})
endif()

set(package ${PROJECT_BINARY_DIR}/python/nereid)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(nereid_python_native MODULE ${sources})
target_include_directories(nereid_python_native PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(nereid_python_native SYSTEM PRIVATE ${NEREID_PYTHON_HEADERS})
target_compile_definitions(nereid_python_native PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(nereid_python_native PRIVATE nereid_shared)
# The library lies beside the extension in a wheel, and in lib/ in a build or an installation.
set_target_properties(
  nereid_python_native
  PROPERTIES PREFIX ""
             OUTPUT_NAME _native
             SUFFIX .abi3.so
             LIBRARY_OUTPUT_DIRECTORY ${package}
             BUILD_WITH_INSTALL_RPATH ON
             INSTALL_RPATH "$ORIGIN;$ORIGIN/../../lib")

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/nereid
     nereid/*.py nereid/*.pyi nereid/py.typed)
foreach(file ${files})
  add_custom_command(
    OUTPUT ${package}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/nereid/${file} ${package}/${file}
    DEPENDS nereid/${file}
    COMMENT "Copying nereid/${file}" VERBATIM)
endforeach()
configure_file(nereid-python ${PROJECT_BINARY_DIR}/bin/nereid-python COPYONLY)
list(TRANSFORM files PREPEND ${package}/)
add_custom_target(nereid_python ALL DEPENDS ${files})
add_dependencies(nereid_python nereid_python_native)
