nereid_unit_test(targets LINKS nereid_jit)
add_dependencies(targets_tests standins)

# The two halves run side by side.
add_test(NAME targets_amd COMMAND targets_tests)
set(standins ${PROJECT_BINARY_DIR}/standin)
set(environment NEREID_CUDA_LIBRARY=${standins}/cuda/libcuda.so
    NEREID_HIP_LIBRARY=${standins}/hip6/libamdhip64.so NEREID_CACHE_DIR=)
set_tests_properties(targets PROPERTIES ENVIRONMENT "${environment};GTEST_FILTER=*/sm_*")
set_tests_properties(targets_amd PROPERTIES ENVIRONMENT "${environment};GTEST_FILTER=*/gfx*")
