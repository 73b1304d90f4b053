nereid_unit_test(runtime LINKS nereid_rt ZLIB::ZLIB ${NEREID_ZSTD})

# The vendors' headers, where they are installed, check the runtime's own declarations.
find_path(NEREID_CUDA_INCLUDE cudaTypedefs.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_path(NEREID_HIP_INCLUDE hip/hip_runtime_api.h HINTS /opt/rocm PATH_SUFFIXES include)
foreach(vendor CUDA HIP)
  if(NEREID_${vendor}_INCLUDE)
    target_include_directories(runtime_tests SYSTEM PRIVATE ${NEREID_${vendor}_INCLUDE})
    target_compile_definitions(runtime_tests PRIVATE NEREID_HAS_${vendor}_HEADER)
  endif()
endforeach()
