add_executable(launch-cost launch_cost.cpp)
target_link_libraries(launch-cost PRIVATE Nereid::jit ${CMAKE_DL_LIBS})
set_target_properties(launch-cost PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
