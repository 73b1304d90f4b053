# Builds standin/cuda/libcuda.so.1 and standin/hipN/libamdhip64.so.N. A program takes one for the
# real library if its folder is on LD_LIBRARY_PATH.

function(nereid_standin name library version)
  add_library(standin_${name} SHARED ${ARGN})
  target_include_directories(standin_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_options(standin_${name} PRIVATE -Wl,--exclude-libs,ALL)
  set_target_properties(
    standin_${name} PROPERTIES OUTPUT_NAME ${library} SOVERSION ${version}
                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin/${name})
  add_dependencies(standins standin_${name})
endfunction()

add_custom_target(standins)
add_compile_options(-O0)
nereid_standin(cuda cuda 1 Common.cpp Cuda.cpp)
# It depends on whichever libcuda.so.1 the loader finds, which supplies all other functions.
nereid_standin(sm_120a disguise 1 Disguise.cpp)
target_link_libraries(standin_sm_120a PRIVATE -Wl,--no-as-needed standin_cuda)
set_target_properties(standin_sm_120a PROPERTIES SKIP_BUILD_RPATH ON)

add_library(standin_hip_common OBJECT Common.cpp CodeObject.cpp)
target_compile_definitions(standin_hip_common PRIVATE STANDIN_HIP)
target_include_directories(standin_hip_common PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(standin_hip_common PUBLIC nereid_llvm)
foreach(version 5 6 7)
  nereid_standin(hip${version} amdhip64 ${version} Hip.cpp)
  target_compile_definitions(standin_hip${version} PRIVATE STANDIN_HIP=${version})
  target_link_libraries(standin_hip${version} PRIVATE standin_hip_common)
endforeach()
