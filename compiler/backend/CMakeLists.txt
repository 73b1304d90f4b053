nereid_component(backend)

# The functions of libclc that compiler/codegen/scalar/Math.cpp may call are cut out of its 8 MB
# of bitcode and embedded. `x` stands for each of float and double.
set(NEREID_LIBCLC_DIR /usr/lib/clc CACHE PATH "Where libclc's bitcode is installed")
find_program(NEREID_EXTRACT llvm-extract HINTS ${NEREID_LLVM_ROOT}/bin REQUIRED)
set(functions
    acos:x acosh:x asin:x asinh:x atan:x atan2:xx atanh:x cbrt:x cos:x cosh:x cospi:x erf:d erfc:x
    exp:d exp10:x exp2:d expm1:x fmod:xx hypot:xx ilogb:x ldexp:xi lgamma:x log:d log10:x log1p:x
    log2:d logb:x nextafter:xx pow:xx pown:xi remainder:xx sin:x sinh:x sinpi:x tan:x tanh:d
    tgamma:x)
foreach(function ${functions})
  string(REPLACE ":" ";" parts ${function})
  list(POP_FRONT parts name operands)
  string(LENGTH ${name} length)
  foreach(type f d)
    string(REPLACE x ${type} mangled ${operands})
    list(APPEND selection -func=_Z${length}${name}${mangled})
  endforeach()
endforeach()
list(REMOVE_DUPLICATES selection)

set(triples nvptx64-- amdgcn-amd-amdhsa)
set(embedders nvidia/NvidiaMath.cpp amd/AmdToolchain.cpp)
foreach(triple embedder IN ZIP_LISTS triples embedders)
  set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/${triple}.bc)
  add_custom_command(
    OUTPUT ${bitcode}
    COMMAND ${NEREID_EXTRACT} --recursive ${selection} -rglob=. ${NEREID_LIBCLC_DIR}/${triple}.bc
            -o ${bitcode}
    DEPENDS ${NEREID_LIBCLC_DIR}/${triple}.bc VERBATIM)
  set_property(SOURCE ${embedder} APPEND PROPERTY OBJECT_DEPENDS ${bitcode})
endforeach()
set_property(SOURCE ${embedders} PROPERTY COMPILE_DEFINITIONS
             NEREID_BITCODE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
