# The runtime against each stand-in. A process opens one library for good, so each gets its own.

foreach(chip gfx942 gfx1201)
  add_custom_command(
    OUTPUT ${chip}.hsaco
    COMMAND ${NEREID_LLVM_ROOT}/bin/clang --target=amdgcn-amd-amdhsa -mcpu=${chip} -nogpulib -O2 -w
            -cl-no-stdinc -mcode-object-version=5 ${CMAKE_CURRENT_SOURCE_DIR}/fixture/probe.cl
            -o ${chip}.hsaco
    DEPENDS fixture/probe.cl VERBATIM)
endforeach()

add_library(driver_fixture STATIC fixture/Images.cpp gfx942.hsaco gfx1201.hsaco)
target_compile_definitions(driver_fixture PRIVATE NEREID_FIXTURE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(driver_fixture PUBLIC -O0)
target_link_libraries(driver_fixture PUBLIC nereid_rt)

add_executable(write_launchers fixture/WriteLaunchers.cpp)
target_link_libraries(write_launchers PRIVATE driver_fixture)
add_custom_command(OUTPUT picks.h picks.c COMMAND write_launchers DEPENDS write_launchers)

nereid_unit_test(driver LINKS driver_fixture)
target_sources(driver_tests PRIVATE FromC.c ${CMAKE_CURRENT_BINARY_DIR}/picks.c)
target_include_directories(driver_tests SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(driver_tests standins)

set(standins ${PROJECT_BINARY_DIR}/standin)
set(environment LD_LIBRARY_PATH=${standins}/cuda NEREID_HIP_LIBRARY=
    NEREID_STANDIN_DEVICES=sm_90,sm_120,sm_75)
set_tests_properties(driver PROPERTIES ENVIRONMENT "${environment}")
set_target_properties(driver_tests PROPERTIES NEREID_TEST_ENVIRONMENT "${environment}")
foreach(version 5 6 7)
  add_test(NAME driver_hip${version} COMMAND driver_tests --gtest_filter=-Cuda.*)
  set(environment NEREID_HIP_LIBRARY=${standins}/hip${version}/libamdhip64.so NEREID_CUDA_LIBRARY=
      NEREID_STANDIN_DEVICES=gfx942:sramecc+:xnack-,gfx1201,gfx1030)
  set_tests_properties(driver_hip${version} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
