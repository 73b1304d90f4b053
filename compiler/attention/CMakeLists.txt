# These sources join the JIT library, whose public API they extend.
file(GLOB modules CONFIGURE_DEPENDS kernels/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${modules})
set(table "")
foreach(module ${modules})
  get_filename_component(name ${module} NAME_WLE)
  file(READ ${module} text)
  string(APPEND table "{\"${name}\", R\"kernels(${text})kernels\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/compiler/attention/Kernels.inc
     CONTENT "@table@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nereid_attention INTERFACE)
target_sources(nereid_attention INTERFACE ${sources})
