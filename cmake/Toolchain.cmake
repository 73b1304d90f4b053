# Finds LLVM, MLIR and LLD, and sets the flags that building with them needs.

set(NEREID_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and LLD 22 are installed")
find_package(ZLIB REQUIRED)
find_library(NEREID_ZSTD zstd REQUIRED)
find_program(NEREID_TABLEGEN mlir-tblgen HINTS ${NEREID_LLVM_ROOT}/bin REQUIRED)

# The packages' own CMake targets link the shared libLLVM, which needs z3, ICU and libxml2 and
# would clash with the LLVM inside PyTorch. The archives are named directly instead; LLD takes
# only the members that are used, in any order.
file(GLOB archives ${NEREID_LLVM_ROOT}/lib/libMLIR*.a ${NEREID_LLVM_ROOT}/lib/liblld*.a
     ${NEREID_LLVM_ROOT}/lib/libLLVM*.a ${NEREID_LLVM_ROOT}/lib/libPolly*.a)
list(FILTER archives EXCLUDE REGEX "Test|Fuzz|Exegesis|TableGen|Tblgen|CAPI")
add_library(nereid_llvm INTERFACE)
target_include_directories(nereid_llvm SYSTEM INTERFACE ${NEREID_LLVM_ROOT}/include)
target_link_libraries(nereid_llvm INTERFACE ${archives} ZLIB::ZLIB ${NEREID_ZSTD} Threads::Threads
                      ${CMAKE_DL_LIBS})

add_link_options(-fuse-ld=lld -B${NEREID_LLVM_ROOT}/bin -Wl,--gc-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Lets ccache reuse objects that were built with a precompiled header.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()
