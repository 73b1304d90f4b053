add_executable(run_module RunModule.cpp)
target_compile_options(run_module PRIVATE -O0)
target_link_libraries(run_module PRIVATE nereid_simulator)
