nereid_unit_test(isa LINKS nereid_codegen nereid_backend)
target_precompile_headers(isa_tests PRIVATE TestKernel.h)
