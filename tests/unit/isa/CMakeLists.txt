nereid_unit_test(isa LINKS nereid_codegen nereid_backend)

find_program(NEREID_PTXAS ptxas PATHS /usr/local/cuda/bin)
if(NEREID_PTXAS)
  target_compile_definitions(isa_tests PRIVATE NEREID_PTXAS="${NEREID_PTXAS}")
endif()
target_precompile_headers(isa_tests PRIVATE TestKernel.h)
