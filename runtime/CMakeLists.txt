file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(nereid_rt STATIC ${sources})
target_include_directories(nereid_rt PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(nereid_rt PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_features(nereid_rt PUBLIC cxx_std_20)
set_target_properties(nereid_rt PROPERTIES EXPORT_NAME runtime)
add_library(Nereid::runtime ALIAS nereid_rt)
