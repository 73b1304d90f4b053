# libFuzzer programs under ASan and UBSan, outside CI:
#   ninja -C build source_fuzzer && build/bin/source_fuzzer -max_total_time=60 CORPUS tests/conformance
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

# nereid_fuzzer(NAME source...) makes NAME_fuzzer, instrumenting only the sources given.
function(nereid_fuzzer name)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name}_fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name}_fuzzer PRIVATE -O1 -gline-tables-only ${flags})
  target_link_options(${name}_fuzzer PRIVATE ${flags})
  target_link_libraries(${name}_fuzzer PRIVATE nereid_rt nereid_llvm)
endfunction()

set(frontend ${PROJECT_SOURCE_DIR}/compiler/frontend)
file(GLOB syntax CONFIGURE_DEPENDS ${frontend}/syntax/*.cpp)
nereid_fuzzer(source SourceFuzzer.cpp ${syntax} ${frontend}/Limits.cpp ${frontend}/Signature.cpp
              ${frontend}/typing/DType.cpp)

set(cli ${PROJECT_SOURCE_DIR}/compiler/tools/nereid)
nereid_fuzzer(npy NpyFuzzer.cpp ${cli}/Npy.cpp ${cli}/Array.cpp ${cli}/Text.cpp)
