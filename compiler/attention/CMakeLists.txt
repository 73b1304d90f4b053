# These sources join the JIT library, whose public API they extend.
set(embedded ${PROJECT_BINARY_DIR}/generated/compiler/attention/Kernels.inc)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels/attention.py)
file(READ kernels/attention.py kernels)
file(CONFIGURE OUTPUT ${embedded} CONTENT "R\"kernels(@kernels@)kernels\"\n" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nereid_attention INTERFACE)
target_sources(nereid_attention INTERFACE ${sources})
