# The JIT in the simulator, and on two stand-in GPUs, which load real PTX and run nothing.
nereid_unit_test(jit LINKS nereid_jit)
target_sources(jit_tests PRIVATE FromC.c ../driver/AllocationCount.cpp)
add_dependencies(jit_tests standin_cuda)
set(environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/standin/cuda NEREID_HIP_LIBRARY=
    NEREID_STANDIN_DEVICES=sm_90,sm_86 NEREID_CACHE_DIR= NEREID_PTXAS=)
set_tests_properties(jit PROPERTIES ENVIRONMENT "${environment}")
set_target_properties(jit_tests PROPERTIES NEREID_TEST_ENVIRONMENT "${environment}")
